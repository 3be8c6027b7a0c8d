//! The REST API from the CLI's side.

use std::time::Duration;

use anyhow::{Context, anyhow};
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use warmlap_core::api::{Blob, Page, ProblemDetails, Session};
use warmlap_core::report::Report;

use crate::exit::bad_input;
use crate::options::Remote;
use crate::submission::Submission;

/// A client that suits this URL.
pub fn http(url: &str) -> anyhow::Result<reqwest::Client> {
    let parsed =
        reqwest::Url::parse(url).map_err(|error| bad_input(format!("`{url}` is not a server's URL: {error}")))?;
    let mut http =
        reqwest::Client::builder().connect_timeout(Duration::from_secs(10)).read_timeout(Duration::from_secs(300));
    // Clusters often set a proxy for downloads, which cannot reach this machine's loopback.
    if parsed.host_str().is_some_and(|host| host == "localhost" || host == "[::1]" || host.starts_with("127.")) {
        http = http.no_proxy();
    }
    // Plain HTTP must work on a machine that has no certificates.
    if parsed.scheme() == "http" {
        http = http.tls_certs_only([]);
    }
    Ok(http.build()?)
}

pub struct Client {
    http: reqwest::Client,
    url: String,
    token: String,
}

impl Client {
    pub fn remote(remote: &Remote) -> anyhow::Result<Self> {
        Self::new(&remote.url(), remote.token()?)
    }

    pub fn new(url: &str, token: &str) -> anyhow::Result<Self> {
        Ok(Self { http: http(url)?, url: url.to_owned(), token: token.to_owned() })
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/api/v1{path}", self.url)).bearer_auth(&self.token)
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        let url = &self.url;
        let response = request
            .send()
            .await
            .with_context(|| format!("cannot reach {url}; check that `warmlap serve` is running there"))?;
        let status = response.status();
        if status.is_success() {
            return response
                .json()
                .await
                .with_context(|| format!("{url} did not answer as this version of warmlap expects"));
        }
        let detail = response
            .json::<ProblemDetails>()
            .await
            .map_or_else(|_| format!("{url} answered {status}"), |problem| problem.detail);
        Err(if status.is_client_error() { bad_input(detail) } else { anyhow!(detail) })
    }

    pub async fn submit(&self, submission: &Submission) -> anyhow::Result<Session> {
        for bundle in &submission.bundles {
            let archive = tokio::fs::File::open(&bundle.archive).await?;
            self.send::<Blob>(self.request(Method::POST, "/blobs").body(archive)).await?;
        }
        self.send(self.request(Method::POST, "/sessions").json(&submission.file)).await
    }

    pub async fn sessions(&self) -> anyhow::Result<Page<Session>> {
        self.send(self.request(Method::GET, "/sessions")).await
    }

    pub async fn session(&self, id: &str) -> anyhow::Result<Session> {
        self.send(self.request(Method::GET, &format!("/sessions/{id}"))).await
    }

    pub async fn report(&self, id: &str) -> anyhow::Result<Report> {
        self.send(self.request(Method::GET, &format!("/sessions/{id}/report"))).await
    }

    pub async fn cancel(&self, id: &str) -> anyhow::Result<Session> {
        self.send(self.request(Method::POST, &format!("/sessions/{id}/cancel"))).await
    }
}

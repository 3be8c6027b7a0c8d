//! The REST API from the CLI's side.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use backon::{ExponentialBuilder, Retryable};
use reqwest::header::RETRY_AFTER;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use warmlap_agent::Server;
use warmlap_core::api::{Agent, Blob, Closing, Deleted, Page, ProblemDetails, Session};
use warmlap_core::base::document::plain_text;
use warmlap_core::launch::ProcessId;
use warmlap_core::report::Report;
use warmlap_core::spec::SpecFile;
use warmlap_server::Filter;

use crate::bundle::Bundle;
use crate::exit::bad_input;
use crate::options::Remote;

/// How long one request keeps coming back to a server that says it is too early.
const LONGEST_RATE_LIMIT: Duration = Duration::from_secs(300);

/// Long enough for a server to be restarted or upgraded.
const LONGEST_OUTAGE: Duration = Duration::from_secs(300);

pub fn is_passing_outage(error: &anyhow::Error, heard_at: Instant) -> bool {
    error.is::<reqwest::Error>() && heard_at.elapsed() < LONGEST_OUTAGE
}

/// Asks again while the server does not answer.
pub async fn patiently<T, F: Future<Output = anyhow::Result<T>>>(ask: impl FnMut() -> F) -> anyhow::Result<T> {
    let started = Instant::now();
    ask.retry(ExponentialBuilder::new().with_max_delay(Duration::from_secs(20)).without_max_times())
        .when(|error| is_passing_outage(error, started))
        .notify(|error, _| crate::render::say(format_args!("{error}; trying again")))
        .await
}

fn asked_wait(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
    let wait = Duration::from_secs(seconds.unwrap_or_default().max(1).into());
    (response.status() == StatusCode::TOO_MANY_REQUESTS).then_some(wait)
}

/// Whose log, in a deployment of several processes.
#[derive(Default, clap::Args, serde::Serialize)]
pub struct Process {
    /// Which part of a deployment to show, by its name in the spec [default: the first that runs an engine]
    #[arg(long, value_name = "NAME")]
    pub part: Option<String>,
    /// Which replica of that part, counted from 0 [default: 0]
    #[arg(long, value_name = "N")]
    pub replica: Option<u32>,
    /// Which rank of a replica that spans nodes, counted from 0 [default: 0]
    #[arg(long, value_name = "N")]
    pub rank: Option<u32>,
}

impl From<ProcessId> for Process {
    fn from(ProcessId { part, replica, rank }: ProcessId) -> Self {
        Self { part: Some(part), replica: Some(replica), rank: Some(rank) }
    }
}

pub struct Client {
    http: reqwest::Client,
    pub url: String,
    token: String,
}

impl Client {
    pub fn remote(remote: &Remote) -> anyhow::Result<Self> {
        Self::new(&remote.server()?)
    }

    pub fn new(server: &Server) -> anyhow::Result<Self> {
        let mut http = crate::http::builder(&server.url)?;
        if let Some(pem) = &server.ca_certificate {
            let roots = reqwest::Certificate::from_pem_bundle(pem).ok().filter(|roots| !roots.is_empty());
            http = http.tls_certs_only(roots.ok_or_else(|| {
                bad_input("--ca-cert holds no PEM certificate; give a file that has a BEGIN CERTIFICATE line")
            })?);
        }
        Ok(Self { http: http.build()?, url: server.url.clone(), token: server.token.clone() })
    }

    /// Each part of the path is escaped, since users name some.
    fn request(&self, method: Method, path: &[&str]) -> anyhow::Result<RequestBuilder> {
        let mut url = reqwest::Url::parse(&format!("{}/api/v1", self.url))?;
        url.path_segments_mut()
            .map_err(|()| {
                bad_input(format!("`{}` is not a server's URL; write one like https://head-node:7070", self.url))
            })?
            .extend(path);
        Ok(self.http.request(method, url).bearer_auth(&self.token))
    }

    /// Waits out the rate limit. The server has done nothing for a request that it refused, so any can be sent again.
    async fn answer(&self, request: impl Fn() -> anyhow::Result<RequestBuilder>) -> anyhow::Result<Response> {
        let started = Instant::now();
        loop {
            let response = request()?.send().await.map_err(|error| self.unreachable(error.into()))?;
            match asked_wait(&response).filter(|&wait| started.elapsed() + wait <= LONGEST_RATE_LIMIT) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return Ok(response),
            }
        }
    }

    fn unreachable(&self, error: anyhow::Error) -> anyhow::Error {
        match Server::fix_for(&error.root_cause().to_string()) {
            Some(fix) => bad_input(format!("cannot reach {}: {fix}", self.url)),
            None => error.context(format!("cannot reach {}; check that `warmlap serve` is running there", self.url)),
        }
    }

    async fn accepted(&self, response: Response) -> anyhow::Result<Response> {
        let Err(error) = response.error_for_status_ref() else { return Ok(response) };
        let status = response.status();
        Err(match response.json::<ProblemDetails>().await {
            Ok(problem) if status == StatusCode::TOO_MANY_REQUESTS => anyhow!(problem.detail),
            Ok(problem) if status.is_client_error() => bad_input(problem.detail),
            Ok(problem) if status == StatusCode::INSUFFICIENT_STORAGE => anyhow!(problem.detail),
            // With its cause, by which it is known for an outage that may pass.
            Ok(problem) => anyhow::Error::new(error).context(problem.detail),
            Err(_) if status.is_client_error() => bad_input(format!("{} answered {status}", self.url)),
            // A proxy in front of a server that is restarting.
            Err(_) => error.into(),
        })
    }

    async fn send<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> anyhow::Result<RequestBuilder>,
    ) -> anyhow::Result<T> {
        let response = self.accepted(self.answer(request).await?).await?;
        response.json().await.with_context(|| {
            format!(
                "{} did not answer as this version of warmlap expects; check that it is a warmlap server \
                 of the same version",
                self.url
            )
        })
    }

    /// Nulls in the query are left out.
    pub async fn get<T: DeserializeOwned>(&self, path: &[&str], query: &Value) -> anyhow::Result<T> {
        let given = query.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let given: Vec<_> = given.map(|(name, value)| (name, plain_text(value))).collect();
        self.send(|| Ok(self.request(Method::GET, path)?.query(&given))).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &[&str], body: &impl Serialize) -> anyhow::Result<T> {
        self.send(|| Ok(self.request(Method::POST, path)?.json(body))).await
    }

    pub async fn delete(&self, id: &str) -> anyhow::Result<Deleted> {
        self.send(|| self.request(Method::DELETE, &["sessions", id])).await
    }

    pub async fn rerun(&self, id: &str) -> anyhow::Result<Session> {
        self.post(&["sessions", id, "rerun"], &()).await
    }

    pub async fn close(&self, id: &str, warning: Option<String>) -> anyhow::Result<Session> {
        self.post(&["sessions", id, "close"], &Closing { warning }).await
    }

    pub async fn upload(&self, bundles: &[Bundle]) -> anyhow::Result<()> {
        for bundle in bundles {
            let archive = || std::fs::File::open(&bundle.archive).map(tokio::fs::File::from_std);
            self.send::<Blob>(|| Ok(self.request(Method::POST, &["blobs"])?.body(archive()?))).await?;
        }
        Ok(())
    }

    /// Sending the same `key` again gives the same session.
    pub async fn submit(&self, spec: &SpecFile, key: &str) -> anyhow::Result<Session> {
        self.send(|| Ok(self.request(Method::POST, &["sessions"])?.header("idempotency-key", key).json(spec))).await
    }

    pub async fn sessions(&self, filter: &Filter) -> anyhow::Result<Page<Session>> {
        self.get(&["sessions"], &json!(filter)).await
    }

    pub async fn session(&self, id: &str) -> anyhow::Result<Session> {
        self.get(&["sessions", id], &Value::Null).await
    }

    pub async fn report(&self, id: &str) -> anyhow::Result<Report> {
        self.get(&["sessions", id, "report"], &Value::Null).await
    }

    pub async fn cancel(&self, id: &str) -> anyhow::Result<Session> {
        self.post(&["sessions", id, "cancel"], &()).await
    }

    pub async fn download(&self, path: &[&str]) -> anyhow::Result<Response> {
        self.accepted(self.answer(|| self.request(Method::GET, path)).await?).await
    }

    /// Empty for a job that has printed nothing.
    pub async fn log(&self, id: &str, job: u32, process: &Process, offset: usize) -> anyhow::Result<Vec<u8>> {
        let path = ["sessions", id, "jobs", &job.to_string(), "log"];
        match self.answer(|| Ok(self.request(Method::GET, &path)?.query(&[("offset", offset)]).query(process))).await? {
            missing if missing.status() == StatusCode::NOT_FOUND => Ok(Vec::new()),
            response => Ok(self.accepted(response).await?.bytes().await?.into()),
        }
    }

    pub async fn agents(&self) -> anyhow::Result<Page<Agent>> {
        pages(u32::MAX, async |after, limit| self.get(&["agents"], &json!({"after": after, "limit": limit})).await)
            .await
    }
}

/// Up to `most` items of a list. `page` is given the cursor, and how many are still wanted.
pub async fn pages<T>(
    most: u32,
    page: impl AsyncFn(Option<String>, u32) -> anyhow::Result<Page<T>>,
) -> anyhow::Result<Page<T>> {
    let mut all = page(None, most).await?;
    while all.next.is_some() && all.items.len() < most as usize {
        let more = page(all.next, most - all.items.len() as u32).await?;
        all.items.extend(more.items);
        all.next = more.next;
    }
    Ok(all)
}

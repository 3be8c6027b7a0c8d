//! The part of GitHub's REST API that keeps a comment and a commit status up to date.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, bail};
use backon::{ExponentialBuilder, Retryable};
use reqwest::Method;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use warmlap_core::base::digest::Digest;
use warmlap_core::base::text::shorten;

use super::comment::CiSession;
use crate::environment::variable;
use crate::{http, render};

const PUBLIC_API: &str = "https://api.github.com";
const RETRIES: ExponentialBuilder = ExponentialBuilder::new().with_max_times(3);
const LONGEST_WAIT: Duration = Duration::from_secs(10 * 60);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_PAGES: usize = 100;
const LONGEST_DESCRIPTION: usize = 139;
const LONGEST_CONTEXT: usize = 255;

pub struct GitHub {
    http: reqwest::Client,
    api: String,
    repository: String,
    token: String,
    /// `None` for an app's or a workflow's token, which is no user's.
    login: OnceCell<Option<String>>,
}

type Answer = anyhow::Result<(HeaderMap, Value)>;

pub struct Comment {
    pub id: u64,
    pub body: String,
}

/// A failure after which the request may or may not have taken effect.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Uncertain(String);

#[derive(Debug, thiserror::Error)]
#[error("{said}")]
struct RateLimit {
    said: String,
    /// How long GitHub asks to be left alone, if it says.
    wait: Option<Duration>,
}

fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let number = |name| headers.get(name)?.to_str().ok()?.trim().parse::<u64>().ok();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs();
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    number("retry-after").or(reset.map(|reset| reset.saturating_sub(now) + 1)).map(Duration::from_secs)
}

/// The name of a key's commit status. Long keys that begin alike still get one each.
fn context_of(key: &str) -> String {
    let whole = format!("warmlap/{key}");
    if whole.chars().count() <= LONGEST_CONTEXT {
        return whole;
    }
    let ending = format!(" {}", Digest::of(&key).short());
    shorten(&whole, LONGEST_CONTEXT - ending.len()) + &ending
}

impl GitHub {
    /// `GITHUB_API_URL` differs on GitHub Enterprise.
    pub fn from_env(repository: &str) -> anyhow::Result<Self> {
        let token = variable("GITHUB_TOKEN").or_else(|| variable("GH_TOKEN"));
        let token = token.context("GITHUB_TOKEN is not set; pass it to this step")?;
        let api = variable("GITHUB_API_URL").as_deref().unwrap_or(PUBLIC_API).trim_end_matches('/').to_owned();
        Ok(Self { http: http::client(&api)?, api, repository: repository.to_owned(), token, login: OnceCell::new() })
    }

    fn url(&self, path: &str) -> String {
        format!("{}/repos/{}/{path}", self.api, self.repository)
    }

    /// Waits out rate limits. A server's error is tried again only if doing the call twice is harmless.
    async fn call(&self, method: Method, url: &str, body: Option<&Value>, is_repeatable: bool) -> Answer {
        let wait = |error: &anyhow::Error, backoff: Option<Duration>| match error.downcast_ref::<RateLimit>() {
            Some(limit) => backoff.map(|usual| limit.wait.unwrap_or(usual * 60)).filter(|&wait| wait <= LONGEST_WAIT),
            None => backoff.filter(|_| is_repeatable && error.is::<Uncertain>()),
        };
        let tell = |error: &anyhow::Error, wait: Duration| {
            render::say(format_args!("{error}; trying again in {}s", wait.as_secs()))
        };
        (|| self.call_once(method.clone(), url, body)).retry(RETRIES).adjust(wait).notify(tell).await
    }

    async fn call_once(&self, method: Method, url: &str, body: Option<&Value>) -> Answer {
        let request = self.http.request(method, url).bearer_auth(&self.token).timeout(CALL_TIMEOUT);
        let request =
            request.header("accept", "application/vnd.github+json").header("x-github-api-version", "2022-11-28");
        let request =
            body.into_iter().fold(request.header("user-agent", "warmlap"), |request, body| request.json(body));
        let unreachable = |error| Uncertain(format!("GitHub cannot be reached: {:#}", anyhow::Error::new(error)));
        let response = request.send().await.map_err(unreachable)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let answer: Value = response.json().await.unwrap_or_default();
        let said = format!("GitHub answered {status}: {}", answer["message"].as_str().unwrap_or_default());
        match (status.as_u16(), asked_wait(&headers)) {
            (200..300, _) => Ok((headers, answer)),
            (code @ (403 | 429), wait) if code == 429 || wait.is_some() || said.contains("rate limit") => {
                bail!(RateLimit { said, wait })
            }
            (500.., _) => bail!(Uncertain(said)),
            (403 | 404, _) => bail!(
                "{said}. A fork's pull request gets a read-only token; otherwise grant `pull-requests: write` and `statuses: write`"
            ),
            _ => bail!(said),
        }
    }

    /// The open pull request from `OWNER:BRANCH`.
    pub async fn pull_request_from(&self, head: &str) -> Option<u64> {
        let url = reqwest::Url::parse_with_params(&self.url("pulls"), [("head", head), ("state", "open")]).ok()?;
        let asking = self.call(Method::GET, url.as_str(), None, true);
        tokio::time::timeout(CALL_TIMEOUT, asking).await.ok()?.ok()?.1[0]["number"].as_u64()
    }

    /// The branch and the commit at which a pull request stands now.
    pub async fn head(&self, pull_request: u64) -> Option<(String, String)> {
        let url = self.url(&format!("pulls/{pull_request}"));
        let asking = self.call(Method::GET, &url, None, true);
        let (_, answer) = tokio::time::timeout(CALL_TIMEOUT, asking).await.ok()?.ok()?;
        Some((answer["head"]["ref"].as_str()?.to_owned(), answer["head"]["sha"].as_str()?.to_owned()))
    }

    /// Our own comment that starts with the marker. Anyone can write the marker, so the author is checked too.
    pub async fn find_comment(&self, pull_request: u64, marker: &str) -> anyhow::Result<Option<Comment>> {
        let user = format!("{}/user", self.api);
        let ask = async || Some(self.call(Method::GET, &user, None, true).await.ok()?.1["login"].as_str()?.to_owned());
        let login = self.login.get_or_init(ask).await;
        let is_ours = |user: &Value| login.as_ref().map_or(user["type"] == "Bot", |login| user["login"] == *login);
        let mut next = Some(self.url(&format!("issues/{pull_request}/comments?per_page=100")));
        for _ in 0..MOST_PAGES {
            let Some(url) = next.take() else { break };
            let (headers, page) = self.call(Method::GET, &url, None, true).await?;
            let found = page.as_array().into_iter().flatten().find_map(|comment| {
                let body =
                    comment["body"].as_str().filter(|body| body.starts_with(marker) && is_ours(&comment["user"]))?;
                Some(Comment { id: comment["id"].as_u64()?, body: body.to_owned() })
            });
            if found.is_some() {
                return Ok(found);
            }
            let links = headers.get("link").and_then(|value| value.to_str().ok()).unwrap_or_default();
            let link = links.split(',').find(|link| link.contains(r#"rel="next""#));
            let link = link.and_then(|link| link.split(['<', '>']).nth(1));
            // The token goes to no other host.
            next = link.filter(|link| link.starts_with(&format!("{}/", self.api))).map(str::to_owned);
        }
        Ok(None)
    }

    pub async fn save_comment(&self, pull_request: u64, existing: Option<u64>, body: &str) -> anyhow::Result<()> {
        let (method, path) = match existing {
            Some(id) => (Method::PATCH, format!("issues/comments/{id}")),
            None => (Method::POST, format!("issues/{pull_request}/comments")),
        };
        self.call(method, &self.url(&path), Some(&json!({"body": body})), existing.is_some()).await.map(drop)
    }

    pub async fn set_status(&self, commit: &str, key: &str, standing: &CiSession, link: &str) -> anyhow::Result<()> {
        let (state, description) =
            (standing.result.commit_state(), format!("{}: {}", standing.result, standing.reason));
        // GitHub refuses characters of four bytes here.
        let description = shorten(&description, LONGEST_DESCRIPTION).replace(|c: char| c.len_utf8() == 4, "?");
        let status =
            json!({"state": state, "context": context_of(key), "description": description, "target_url": link});
        self.call(Method::POST, &self.url(&format!("statuses/{commit}")), Some(&status), true).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_context_fits_and_stays_its_keys_own() {
        let longest = "é".repeat(LONGEST_CONTEXT - "warmlap/".len());
        assert_eq!(context_of(&longest), format!("warmlap/{longest}"));
        let [a, b] = ["a", "b"].map(|ending| context_of(&format!("{longest}{ending}")));
        assert!(a != b && a.chars().count() == LONGEST_CONTEXT, "{a}");
    }
}

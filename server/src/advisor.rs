//! Puts a session's question to the advisor. Every question ends in a stored consultation, so no session waits for ever.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use uuid::Uuid;
use warmlap_core::advisor::Question;
use warmlap_core::text::shorten;

use crate::App;

const LARGEST_ANSWER: usize = 1 << 20;

/// Any OpenAI-compatible chat endpoint.
pub struct Advisor {
    pub http: reqwest::Client,
    /// With its `/v1`.
    pub url: String,
    /// The first that the endpoint lists, if absent.
    pub model: Option<String>,
    pub key: Option<String>,
    pub timeout: Duration,
}

impl Advisor {
    async fn exchange(&self, request: reqwest::RequestBuilder) -> anyhow::Result<Value> {
        let request = self.key.iter().fold(request, |request, key| request.bearer_auth(key));
        let (mut response, mut body) = (request.send().await.map_err(reqwest::Error::without_url)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            body.extend(chunk);
            anyhow::ensure!(body.len() <= LARGEST_ANSWER, "its answer is over 1 MiB");
        }
        let text =
            self.key.iter().fold(String::from_utf8_lossy(&body).into_owned(), |text, key| text.replace(key, "***"));
        anyhow::ensure!(response.status().is_success(), "it answered {}: {}", response.status(), shorten(&text, 200));
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    async fn ask(&self, mut request: Value) -> anyhow::Result<Value> {
        request["model"] = match &self.model {
            Some(model) => model.as_str().into(),
            None => self.exchange(self.http.get(format!("{}/models", self.url))).await?["data"][0]["id"].clone(),
        };
        self.exchange(self.http.post(format!("{}/chat/completions", self.url)).json(&request)).await
    }
}

pub(crate) async fn consult(app: Arc<App>, id: Uuid, question: Question) {
    let answer = match &app.options.advisor {
        None => Err("this server has none; start it with --advisor-url".to_owned()),
        Some(advisor) => match tokio::time::timeout(advisor.timeout, advisor.ask(question.request.clone())).await {
            Ok(answer) => answer.map_err(|error| format!("{error:#}")),
            Err(_) => Err(format!("it did not answer within {:?}; raise --advisor-timeout", advisor.timeout)),
        },
    };
    if let Err(error) = app.store.take_advice(id, &question, answer).await {
        tracing::error!(session = %id, "cannot store the advisor's answer, and will ask again: {error}");
        tokio::time::sleep(Duration::from_secs(60)).await;
    }
    if let Some(live) = app.board().sessions.get_mut(&id) {
        live.is_consulting = false;
        live.wake();
    }
}

//! Tells other systems that a session has ended, at least once, signed as the Standard Webhooks specification says.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Context;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use ring::hmac;
use warmlap_core::base::digest::Digest;

use crate::store::{Delivery, Store, now};

const POLL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(15);

/// The waits grow fourfold from 2 seconds to an hour, so these span a day.
const MOST_TRIES: u32 = 30;

const MAKE_SECRET: &str = r#"make one with `echo "whsec_$(openssl rand -base64 32)"`"#;

/// A secret that starts with `whsec_` is base64, and any other is used as it is.
fn key_of(secret: &str) -> anyhow::Result<hmac::Key> {
    let key = match secret.strip_prefix("whsec_") {
        // `openssl` breaks its lines, and some generators leave out the padding.
        Some(encoded) => BASE64_STANDARD_NO_PAD.decode(encoded.replace(['\r', '\n', '='], "")).ok(),
        None => {
            tracing::warn!(
                "the webhook's secret does not start with whsec_, so Standard Webhooks libraries will refuse its \
                 signatures; {MAKE_SECRET}"
            );
            Some(secret.as_bytes().to_vec())
        }
    };
    let key = key.filter(|key| key.len() >= 16);
    let key = key.with_context(|| format!("the webhook's secret is too short or not base64; {MAKE_SECRET}"))?;
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &key))
}

fn signature(key: &hmac::Key, id: &str, timestamp: i64, payload: &str) -> String {
    format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(key, format!("{id}.{timestamp}.{payload}").as_bytes())))
}

#[derive(Clone)]
pub struct Webhook {
    url: String,
    http: reqwest::Client,
    key: hmac::Key,
}

impl Webhook {
    pub fn new(url: &str, http: reqwest::Client, secret: &str) -> anyhow::Result<Self> {
        Ok(Self { url: url.to_owned(), http, key: key_of(secret)? })
    }

    /// What the database knows it by, since a URL can be a secret.
    pub(crate) fn id(&self) -> String {
        Digest::of(&self.url).short().to_owned()
    }

    async fn send(&self, Delivery { id, payload, .. }: &Delivery) -> anyhow::Result<()> {
        let timestamp = now() / 1000;
        let request = (self.http.post(&self.url).timeout(TIMEOUT))
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", signature(&self.key, id, timestamp, payload));
        let status = request.body(payload.clone()).send().await.map_err(reqwest::Error::without_url)?.status();
        anyhow::ensure!(status.is_success(), "it answered {status}");
        Ok(())
    }

    async fn deliver_due(&self, store: &Store) -> sqlx::Result<()> {
        for delivery in store.due_deliveries(&self.id()).await? {
            let wait = self.send(&delivery).await.err().and_then(|error| {
                let backoff = Duration::from_secs((2 << (2 * delivery.tries.min(6))).min(3600));
                let wait = (delivery.tries + 1 < MOST_TRIES).then_some(backoff);
                let next = wait.map_or("giving up".to_owned(), |wait| format!("trying again in {wait:?}"));
                tracing::warn!(delivery = delivery.id, "a webhook failed ({error:#}); {next}");
                wait
            });
            store.settle_delivery(&self.id(), &delivery.id, wait).await?;
        }
        Ok(())
    }
}

/// Each has a loop of its own, so that one that is down delays no other.
pub(crate) async fn run(webhooks: &[Webhook], store: &Store) -> Infallible {
    let serve = async |webhook: &Webhook| {
        loop {
            tokio::time::sleep(POLL).await;
            if let Err(error) = webhook.deliver_due(store).await {
                tracing::error!("cannot deliver webhooks, and will try again: {error}");
            }
        }
    };
    let _: Vec<Infallible> = futures_util::future::join_all(webhooks.iter().map(serve)).await;
    std::future::pending().await
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first is the example with which the Standard Webhooks libraries test themselves.
    #[test]
    fn a_whsec_secret_signs_as_the_standard_says_however_its_base64_is_laid_out() {
        let sign = |secret: &str| {
            signature(
                &key_of(secret).unwrap(),
                "msg_p5jXN8AQM9LWM0D4loKWxJek",
                1_614_265_330,
                r#"{"test": 2432232314}"#,
            )
        };
        assert_eq!(sign("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"), "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
        for secret in ["whsec_MDEyMzQ1Njc4OWFiY2RlZg==", "whsec_MDEyMzQ1Njc4\nOWFiY2RlZg"] {
            assert_eq!(sign(secret), sign("0123456789abcdef"));
        }
        for secret in ["whsec_c2hvcnQ=", "whsec_this is not base64 at all!"] {
            assert!(key_of(secret).unwrap_err().to_string().contains("whsec_$(openssl"));
        }
    }
}

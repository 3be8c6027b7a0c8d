//! A session as server-sent events. They are stored, so a client that comes back misses none.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Query;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use uuid::Uuid;
use warmlap_core::api::{Role, Session, Status};

use super::auth;
use super::extract::{InSession, view};
use crate::app::App;

const POLL: Duration = Duration::from_millis(500);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventsQuery {
    /// Send only the events after the one with this id.
    after: Option<u32>,
    /// `false` ends the stream after the events so far.
    follow: Option<bool>,
}

struct Follower {
    app: Arc<App>,
    headers: HeaderMap,
    id: Uuid,
    after: u32,
    follows: bool,
    sent: Option<Session>,
}

impl Follower {
    /// `None` ends the stream.
    async fn news(&mut self) -> Option<Vec<Event>> {
        if let Some(sent) = &self.sent {
            (self.follows && sent.status != Status::Finished).then_some(())?;
            tokio::time::sleep(POLL).await;
            // Checked again, so that revoking a token ends its streams.
            auth::authorise(&self.app, &self.headers, Role::View.into()).await.ok()?;
        }
        let (session, mut news) = (view(&self.app, self.id).await.ok()?, Vec::new());
        if session.revision > self.after {
            for event in self.app.store.events(self.id, self.after).await.ok()? {
                self.after = event.id;
                news.push(Event::default().event("event").id(event.id.to_string()).json_data(event).ok()?);
            }
        }
        if self.sent.as_ref() != Some(&session) {
            news.push(Event::default().event("session").json_data(&session).ok()?);
        }
        self.sent = Some(session);
        Some(news)
    }
}

pub async fn follow(InSession { app, id, .. }: InSession, query: Query<EventsQuery>, headers: HeaderMap) -> Response {
    let resumed = headers.get("last-event-id").and_then(|value| value.to_str().ok()?.parse().ok());
    let (after, follows) = (resumed.or(query.after).unwrap_or_default(), query.follow.unwrap_or(true));
    app.was_watched.store(true, std::sync::atomic::Ordering::Relaxed);
    let follower = Follower { app, headers, id, after, follows, sent: None };
    let batches = stream::unfold(follower, async |mut follower| Some((stream::iter(follower.news().await?), follower)));
    let events = Sse::new(batches.flatten().map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default());
    // The header keeps nginx from holding events back.
    ([("x-accel-buffering", "no")], events).into_response()
}

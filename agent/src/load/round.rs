//! One pass of requests at a fixed concurrency.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::{JoinSet, LocalSet};
use tokio_util::sync::CancellationToken;
use warmlap_core::metrics::{Metrics, Timing};
use warmlap_core::units::Span;

use super::reply::{Completed, Reply, RequestError};
use super::{Length, Target};

/// Encoded before the round, so that building it costs the round nothing.
pub struct Request {
    pub(super) bytes: Vec<u8>,
    pub(super) length: Length,
}

pub struct Round {
    pub target: Target,
    pub requests: Vec<Request>,
    pub concurrency: u32,
    /// Told how many requests have ended, of how many.
    pub on_progress: Arc<dyn Fn(usize, usize) + Send + Sync>,
}

pub struct Outcome {
    /// By request. One that was never finished, because another ended the round, is `None`.
    pub replies: Vec<Option<Result<Completed, RequestError>>>,
    pub seconds: f64,
}

impl Outcome {
    /// A round counts only if every request completed in full.
    pub fn metrics(self) -> Result<Metrics, RequestError> {
        let timings: Vec<Timing> =
            self.replies.into_iter().flatten().map(|reply| reply.map(|done| done.timing)).collect::<Result<_, _>>()?;
        Ok(Metrics::of_round(&timings, 0, self.seconds))
    }
}

impl Round {
    /// Runs on a thread of its own, where nothing else can delay a timestamp. Dropping the future ends the round.
    pub async fn run(self) -> Outcome {
        let cancel = CancellationToken::new();
        let _cancel_on_drop = cancel.clone().drop_guard();
        let thread = tokio::task::spawn_blocking(move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .expect("a runtime needs only two descriptors");
            LocalSet::new().block_on(&runtime, cancel.run_until_cancelled(self.drive()))
        });
        thread.await.ok().flatten().expect("the round's thread ends early only when this future is dropped")
    }

    async fn drive(self) -> Outcome {
        let total = self.requests.len();
        let started = Instant::now();
        let shared = Rc::new(Shared { target: self.target, last_token: Cell::new(started) });
        let mut replies = vec![None; total];
        let mut unsent = self.requests.into_iter().enumerate();
        let mut running = JoinSet::new();
        for ended in 1.. {
            for (index, request) in unsent.by_ref().take(self.concurrency as usize - running.len()) {
                let shared = shared.clone();
                running.spawn_local(async move { (index, shared.send(request).await) });
            }
            let Some(joined) = running.join_next().await else { break };
            let (index, reply) = joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
            // Load that has lost a request is void, and a server that has stalled will answer no more.
            let is_void = matches!(reply, Err((Length::Exactly(_), _) | (_, RequestError::Stalled(_))));
            replies[index] = Some(reply.map_err(|(_, error)| error));
            (self.on_progress)(ended, total);
            if is_void {
                break;
            }
        }
        Outcome { replies, seconds: started.elapsed().as_secs_f64() }
    }
}

struct Shared {
    target: Target,
    /// On any stream. A request may wait long in a busy server's queue without anything being wrong.
    last_token: Cell<Instant>,
}

impl Shared {
    async fn send(&self, request: Request) -> Result<Completed, (Length, RequestError)> {
        let length = request.length;
        let reply = tokio::select! {
            biased;
            reply = self.exchange(request) => reply,
            () = self.silence(self.target.stall) => Err(RequestError::Stalled(Span(self.target.stall).to_string())),
        };
        reply.map_err(|error| (length, error))
    }

    async fn exchange(&self, request: Request) -> Result<Completed, RequestError> {
        let connected = self.target.origin.connect().await;
        let mut connection = connected.map_err(|error| RequestError::Broken(format!("cannot connect: {error}")))?;
        let mut reply = Reply::new(request.length, &self.target.failed_finish_reasons);
        let began = Instant::now();
        // A server may refuse a request before it has read it, and its answer says more than the failed write.
        drop(connection.send(&{ request.bytes }).await);
        let now = Cell::new(began);
        let take = |status, data: &[u8]| {
            let before = reply.token_chunks();
            let flow = reply.feed(status, data, (now.get() - began).as_secs_f64());
            if reply.token_chunks() > before {
                self.last_token.set(now.get());
            }
            flow
        };
        let ended = connection.receive(take, || now.set(Instant::now())).await;
        reply.finish(ended, (now.get() - began).as_secs_f64())
    }

    /// One timer that is set again only when it fires, rather than at every token.
    async fn silence(&self, length: Duration) {
        let mut deadline = Instant::now() + length;
        while deadline > Instant::now() {
            tokio::time::sleep_until(deadline.into()).await;
            deadline = deadline.max(self.last_token.get() + length);
        }
    }
}

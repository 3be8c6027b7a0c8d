//! The agents' side of the server.

use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::Arc;

use axum::extract::State;
use axum::middleware::{Next, from_fn_with_state};
use futures_util::{Stream, StreamExt};
use opentelemetry::KeyValue;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::io::ReaderStream;
use tonic::{Request, Response, Status, Streaming};
use uuid::Uuid;
use warmlap_core::api::Role;
use warmlap_core::digest::Digest;
use warmlap_core::failure::FailureClass;
use warmlap_core::history::Block;
use warmlap_core::job::JobResult;
use warmlap_proto::agent_message::Kind;
use warmlap_proto::fleet_server::{Fleet, FleetServer};
use warmlap_proto::{
    AGENT_HEADER, Ack, AgentMessage, BlobChunk, BlobRequest, BlockReport, HEARTBEAT_INTERVAL, JobFile, LogChunk,
    MAX_MESSAGE_BYTES, ServerMessage, Welcome, server_message,
};

use crate::App;
use crate::board::{Member, Outbox};

const BLOB_CHUNK_BYTES: usize = 256 << 10;
const HEARTBEATS_PER_LEASE: u32 = 4;

pub fn router(app: Arc<App>) -> axum::Router {
    let service = FleetServer::new(Service(app.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES);
    axum::Router::new().route_service("/warmlap.v1.Fleet/{call}", service).route_layer(from_fn_with_state(app, admit))
}

/// The id of the member that is calling.
#[derive(Clone)]
struct Caller(String);

/// Runs before any of a message is read.
async fn admit(
    State(app): State<Arc<App>>,
    mut request: axum::extract::Request,
    next: Next,
) -> axum::response::Response {
    match identify(&app, request.headers()).await {
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Err(refusal) => refusal.into_http(),
    }
}

async fn identify(app: &App, headers: &axum::http::HeaderMap) -> Result<Caller, Status> {
    let fix = "create one with `warmlap token create --role agent`";
    let token = app.store.authenticate(crate::rest::bearer(headers)).await.map_err(internal)?;
    let token =
        token.ok_or_else(|| Status::unauthenticated(format!("the token is missing, unknown or revoked; {fix}")))?;
    if !token.role.allows(Role::Agent) {
        return Err(Status::permission_denied(format!("this is a {} token; {fix}", token.role)));
    }
    let id = headers.get(AGENT_HEADER).and_then(|value| value.to_str().ok()?.parse::<Uuid>().ok());
    Ok(Caller(format!("{}/{}", token.id, id.ok_or_else(|| Status::invalid_argument("the agent did not give its id"))?)))
}

fn open<T>(request: Request<T>) -> Result<(String, T), Status> {
    let (_, mut extensions, message) = request.into_parts();
    Ok((extensions.remove::<Caller>().ok_or_else(|| Status::unauthenticated("no caller is known"))?.0, message))
}

fn internal(error: impl std::fmt::Display) -> Status {
    tracing::error!("a call from an agent failed: {error}");
    Status::internal(error.to_string())
}

struct Service(Arc<App>);

async fn listen(app: Arc<App>, agent: String, mut inbox: Streaming<AgentMessage>, outbox: Outbox) {
    while let Ok(Some(message)) = inbox.message().await {
        if let Some(Kind::Heartbeat(heartbeat)) = message.kind
            && !app.board().hear(&agent, &outbox, heartbeat)
        {
            break;
        }
    }
    app.board().leave(&agent, &outbox);
    tracing::info!(agent, "an agent disconnected");
}

impl Service {
    /// Stores the results of a running attempt, or gives it up if there are none.
    async fn settle(&self, agent: &str, session: Uuid, block: &Block, report: &BlockReport) -> sqlx::Result<()> {
        let app = &self.0;
        // Results that cannot be read are given up as lost, or the agent would send them for ever.
        let (jobs, why) = match report.results() {
            Ok(results) if (1..=block.jobs.len()).contains(&results.len()) => {
                if app.store.report(&report.attempt, agent, block, &results).await? {
                    self.count(agent, block, &results);
                }
                return Ok(());
            }
            Ok(results) if results.is_empty() => (report.jobs_started, "its agent was restarted".to_owned()),
            Ok(_) => (u32::MAX, "its agent sent more results than it had jobs".to_owned()),
            Err(error) => (u32::MAX, error.message().to_owned()),
        };
        let clock = app.board().sessions.get_mut(&session).and_then(|live| live.clocks()).unwrap_or_default();
        if app.store.lose(&report.attempt, agent, jobs.min(block.jobs.len() as u32), clock.run_seconds, &why).await? {
            tracing::warn!(%session, agent, "a block does not count, because {why}");
            app.metrics.losses.add(1, &[]);
            app.board().note(agent, Some(why));
        }
        Ok(())
    }

    fn count(&self, agent: &str, block: &Block, results: &[JobResult]) {
        let failures = || results.iter().map(|result| result.failure.as_ref());
        for failure in failures() {
            let class = failure.map_or("none".to_owned(), |failure| failure.class.to_string());
            self.0.metrics.jobs.add(1, &[KeyValue::new("failure_class", class)]);
        }
        // A launch that failed by itself, or a probe, says nothing of the node either way.
        let last = failures().flatten().next_back().filter(|failure| failure.class != FailureClass::Cancelled);
        match last {
            Some(failure) if block.blames_node(results) => self.0.board().note(agent, Some(failure.cause.clone())),
            None if results.iter().any(|result| !result.rounds.is_empty()) => self.0.board().note(agent, None),
            _ => {}
        }
    }
}

#[tonic::async_trait]
impl Fleet for Service {
    type LinkStream = UnboundedReceiverStream<Result<ServerMessage, Status>>;
    type FetchBlobStream = Pin<Box<dyn Stream<Item = Result<BlobChunk, Status>> + Send>>;

    async fn link(&self, request: Request<Streaming<AgentMessage>>) -> Result<Response<Self::LinkStream>, Status> {
        let (app, (agent, mut inbox)) = (&self.0, open(request)?);
        let Some(Kind::Hello(hello)) = inbox.message().await?.and_then(|message| message.kind) else {
            return Err(Status::invalid_argument("the stream must open with a Hello"));
        };
        let (protocol, node) = (hello.common_protocol()?, hello.node()?);
        tracing::info!(agent, node = node.name, gpus = node.gpus.len(), "an agent connected");
        let (outbox, sent) = tokio::sync::mpsc::unbounded_channel();
        let member = Member::new(node, hello.held_attempts.clone(), outbox.clone());
        let heartbeat = HEARTBEAT_INTERVAL.min(app.options.lease / HEARTBEATS_PER_LEASE);
        member
            .send(server_message::Kind::Welcome(Welcome { protocol, heartbeat_millis: heartbeat.as_millis() as u32 }));
        app.board().join(&agent, member, hello.state.unwrap_or_default());
        tokio::spawn(listen(app.clone(), agent.clone(), inbox, outbox));
        // The fence: what was given up while the agent was away must stop.
        for attempt in &hello.held_attempts {
            if app.store.running_attempt(attempt, &agent).await.map_err(internal)?.is_none() {
                app.board().members.get(&agent).inspect(|member| member.cancel(attempt));
            }
        }
        Ok(Response::new(sent.into()))
    }

    async fn report(&self, request: Request<BlockReport>) -> Result<Response<Ack>, Status> {
        let (app, (agent, report)) = (self.0.clone(), open(request)?);
        // A task of its own, so that a connection which is cut after the commit cannot keep the driver from waking.
        let settled = tokio::spawn(async move {
            let running = app.store.running_attempt(&report.attempt, &agent).await?;
            match &running {
                Some((session, block)) => Self(app.clone()).settle(&agent, *session, block, &report).await?,
                None => tracing::debug!(agent, "a late or repeated report is not counted"),
            }
            let mut board = app.board();
            board.members.get_mut(&agent).map(|member| member.held.remove(&report.attempt));
            // A session of an earlier `tune` has no driver, and gets none from this.
            match running.and_then(|(session, _)| board.sessions.get_mut(&session)) {
                Some(live) => live.wake(),
                None => board.schedule(),
            }
            Ok::<_, sqlx::Error>(())
        });
        settled.await.map_err(internal)?.map_err(internal)?;
        Ok(Response::new(Ack {}))
    }

    async fn append_log(&self, request: Request<LogChunk>) -> Result<Response<Ack>, Status> {
        let (agent, chunk) = open(request)?;
        if let Some(trouble) = self.0.board().disk_trouble.clone() {
            return Err(Status::resource_exhausted(trouble));
        }
        let running = self.0.store.running_attempt(&chunk.attempt, &agent).await.map_err(internal)?;
        let file = JobFile::from_ending(&chunk.file)
            .filter(|file| chunk.offset.saturating_add(chunk.data.len() as u64) <= file.most_bytes());
        if let Some(((session, _), file)) =
            running.filter(|(_, block)| block.jobs.iter().any(|job| job.number == chunk.job)).zip(file)
        {
            let data = self.0.data.clone();
            let written = tokio::task::spawn_blocking(move || {
                std::fs::create_dir_all(data.session(session))?;
                let path = data.job_file(session, chunk.job, file);
                let file = std::fs::File::options().create(true).write(true).truncate(false).open(path)?;
                file.write_all_at(&chunk.data, chunk.offset)
            });
            written.await.map_err(internal)?.map_err(|error| Status::resource_exhausted(error.to_string()))?;
        }
        Ok(Response::new(Ack {}))
    }

    async fn fetch_blob(&self, request: Request<BlobRequest>) -> Result<Response<Self::FetchBlobStream>, Status> {
        let (agent, BlobRequest { attempt, digest }) = open(request)?;
        let digest = Digest::try_from(digest).map_err(Status::invalid_argument)?;
        let running = self.0.store.running_attempt(&attempt, &agent).await.map_err(internal)?;
        if !running.is_some_and(|(_, block)| block.jobs.iter().any(|job| job.blobs().contains(&digest))) {
            return Err(Status::permission_denied("no job of this agent needs that blob"));
        }
        let file = tokio::fs::File::open(self.0.data.blob(&digest)).await;
        let chunks =
            ReaderStream::with_capacity(file.map_err(|error| Status::not_found(error.to_string()))?, BLOB_CHUNK_BYTES);
        Ok(Response::new(chunks.map(|read| read.map(|data| BlobChunk { data: data.into() }).map_err(internal)).boxed()))
    }
}

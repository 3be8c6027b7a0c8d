//! The agents' side of the server.

use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::io::ReaderStream;
use tonic::metadata::MetadataMap;
use tonic::{Request, Response, Status, Streaming};
use warmlap_core::api::Role;
use warmlap_core::digest::Digest;
use warmlap_proto::agent_message::Kind;
use warmlap_proto::fleet_server::{Fleet, FleetServer};
use warmlap_proto::{
    AGENT_HEADER, Ack, AgentMessage, BlobChunk, BlobRequest, BlockReport, LogChunk, MAX_LOG_BYTES, MAX_MESSAGE_BYTES,
    PROTOCOL, ServerMessage,
};

use crate::App;
use crate::fleet::Outbox;

const BLOB_CHUNK_BYTES: usize = 256 << 10;

pub fn service(app: Arc<App>) -> FleetServer<Service> {
    FleetServer::new(Service(app)).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

#[derive(Clone)]
pub struct Service(Arc<App>);

fn internal(error: impl std::fmt::Display) -> Status {
    tracing::error!("a call from an agent failed: {error}");
    Status::internal(error.to_string())
}

impl Service {
    /// The caller's identity. It includes the token, so that one token cannot speak for another's agents.
    async fn agent(&self, metadata: &MetadataMap) -> Result<String, Status> {
        let header = |name| metadata.get(name).and_then(|value| value.to_str().ok());
        let token = self.0.store.authenticate(header("authorization")).await.map_err(internal)?;
        let fix = "create one with `warmlap token create --role agent`";
        let token =
            token.ok_or_else(|| Status::unauthenticated(format!("the token is missing, unknown or revoked; {fix}")))?;
        if !token.role.allows(Role::Agent) {
            return Err(Status::permission_denied(format!("this is a {} token; {fix}", token.role)));
        }
        let id = header(AGENT_HEADER).ok_or_else(|| Status::invalid_argument("the agent did not give its id"))?;
        Ok(format!("{}/{id}", token.id))
    }

    async fn listen(self, metadata: MetadataMap, agent: String, mut inbox: Streaming<AgentMessage>, outbox: Outbox) {
        while let Ok(Some(message)) = inbox.message().await {
            // Checked again, so that revoking a token also ends its open streams.
            if let Err(refusal) = self.agent(&metadata).await {
                drop(outbox.send(Err(refusal)));
                break;
            }
            if let (Some(Kind::Heartbeat(heartbeat)), Some(member)) =
                (message.kind, self.0.fleet.members().get_mut(&agent))
            {
                member.hear(heartbeat);
            }
        }
        self.0.fleet.leave(&agent, &outbox);
        self.0.changed.notify_one();
        tracing::info!(agent, "an agent disconnected");
    }
}

#[tonic::async_trait]
impl Fleet for Service {
    type LinkStream = UnboundedReceiverStream<Result<ServerMessage, Status>>;
    type FetchBlobStream = Pin<Box<dyn Stream<Item = Result<BlobChunk, Status>> + Send>>;

    async fn link(&self, request: Request<Streaming<AgentMessage>>) -> Result<Response<Self::LinkStream>, Status> {
        let (metadata, _, mut inbox) = request.into_parts();
        let agent = self.agent(&metadata).await?;
        let Some(Kind::Hello(hello)) = inbox.message().await?.and_then(|message| message.kind) else {
            return Err(Status::invalid_argument("the stream must open with a Hello"));
        };
        if hello.protocol != PROTOCOL {
            let message = format!(
                "the agent speaks protocol {} and the server {PROTOCOL}; upgrade the older one",
                hello.protocol
            );
            return Err(Status::failed_precondition(message));
        }
        let node = hello.node()?;
        tracing::info!(agent, node = node.name, gpus = node.gpus.len(), "an agent connected");
        let (outbox, sent) = tokio::sync::mpsc::unbounded_channel();
        self.0.fleet.join(&agent, node, hello.held_attempts, hello.state.unwrap_or_default(), outbox.clone());
        self.0.changed.notify_one();
        tokio::spawn(self.clone().listen(metadata, agent, inbox, outbox));
        Ok(Response::new(sent.into()))
    }

    async fn report(&self, request: Request<BlockReport>) -> Result<Response<Ack>, Status> {
        let agent = self.agent(request.metadata()).await?;
        let report = request.get_ref();
        // Results that cannot be read are given up as lost, or the agent would send them for ever.
        match report.results() {
            Ok(results) if !results.is_empty() => {
                if !self.0.store.report(&report.attempt, &agent, &results).await.map_err(internal)? {
                    tracing::info!(agent, "a late or repeated report is not counted");
                }
            }
            Ok(_) => tracing::warn!(agent, "an agent reported no results"),
            Err(error) => tracing::error!(agent, "{}", error.message()),
        }
        self.0.fleet.members().get_mut(&agent).map(|member| member.held.remove(&report.attempt));
        self.0.changed.notify_one();
        Ok(Response::new(Ack {}))
    }

    async fn append_log(&self, request: Request<LogChunk>) -> Result<Response<Ack>, Status> {
        let agent = self.agent(request.metadata()).await?;
        let chunk = request.into_inner();
        let running = self.0.store.running_attempt(&chunk.attempt, &agent).await.map_err(internal)?;
        let fits = chunk.offset.saturating_add(chunk.data.len() as u64) <= MAX_LOG_BYTES;
        if let Some((session, _)) =
            running.filter(|(_, block)| fits && block.jobs.iter().any(|job| job.number == chunk.job))
        {
            let data = self.0.data.clone();
            let written = tokio::task::spawn_blocking(move || {
                std::fs::create_dir_all(data.session(session))?;
                let file = std::fs::File::options().create(true).write(true).truncate(false).open(data.log(
                    session,
                    chunk.job,
                    chunk.is_records,
                ))?;
                file.write_all_at(&chunk.data, chunk.offset)
            });
            written.await.map_err(internal)?.map_err(internal)?;
        }
        Ok(Response::new(Ack {}))
    }

    async fn fetch_blob(&self, request: Request<BlobRequest>) -> Result<Response<Self::FetchBlobStream>, Status> {
        let agent = self.agent(request.metadata()).await?;
        let BlobRequest { attempt, digest } = request.into_inner();
        let digest = Digest::try_from(digest).map_err(Status::invalid_argument)?;
        let running = self.0.store.running_attempt(&attempt, &agent).await.map_err(internal)?;
        if !running.is_some_and(|(_, block)| block.jobs.iter().any(|job| job.blobs().contains(&digest))) {
            return Err(Status::permission_denied("no job of this agent needs that blob"));
        }
        let file = tokio::fs::File::open(self.0.data.blob(&digest)).await.map_err(internal)?;
        let chunks = ReaderStream::with_capacity(file, BLOB_CHUNK_BYTES);
        Ok(Response::new(chunks.map(|read| read.map(|data| BlobChunk { data: data.into() }).map_err(internal)).boxed()))
    }
}

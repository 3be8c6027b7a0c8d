//! The gRPC calls, with the agent's credentials.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::Stream;
use tokio::io::AsyncWriteExt;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status, Streaming};
use warmlap_core::digest::{Digest, Hasher};
use warmlap_proto::fleet_client::FleetClient;
use warmlap_proto::{
    AGENT_HEADER, AgentMessage, BlobRequest, BlockReport, HEARTBEAT_INTERVAL, LogChunk, MAX_MESSAGE_BYTES,
    ServerMessage,
};

pub struct Client {
    fleet: FleetClient<Channel>,
    authorization: AsciiMetadataValue,
    agent: AsciiMetadataValue,
}

impl Client {
    pub fn new(server: &str, token: &str, agent: &str) -> anyhow::Result<Self> {
        ensure!(
            server.starts_with("http://"),
            "`{server}` is not a server address; write one like http://127.0.0.1:7070"
        );
        // Pings notice a server that vanished without closing the connection.
        let endpoint = Endpoint::from_shared(server.to_owned())
            .with_context(|| format!("`{server}` is not a URL"))?
            .connect_timeout(Duration::from_secs(10))
            .http2_keep_alive_interval(HEARTBEAT_INTERVAL * 3)
            .keep_alive_timeout(HEARTBEAT_INTERVAL * 3);
        Ok(Self {
            fleet: FleetClient::new(endpoint.connect_lazy()).max_decoding_message_size(MAX_MESSAGE_BYTES),
            authorization: format!("Bearer {}", token.trim())
                .parse()
                .context("the token has characters that no token has")?,
            agent: agent.parse()?,
        })
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.metadata_mut().insert("authorization", self.authorization.clone());
        request.metadata_mut().insert(AGENT_HEADER, self.agent.clone());
        request
    }

    pub async fn link(
        &self,
        messages: impl Stream<Item = AgentMessage> + Send + 'static,
    ) -> Result<Streaming<ServerMessage>, Status> {
        Ok(self.fleet.clone().link(self.request(messages)).await?.into_inner())
    }

    pub async fn report(&self, report: BlockReport) -> Result<(), Status> {
        self.fleet.clone().report(self.request(report)).await.map(drop)
    }

    pub async fn append_log(&self, chunk: LogChunk) -> Result<(), Status> {
        self.fleet.clone().append_log(self.request(chunk)).await.map(drop)
    }

    /// The file appears at `path` only whole and with the right digest.
    pub async fn fetch_blob(&self, attempt: &str, digest: &Digest, path: &Path) -> anyhow::Result<()> {
        let request = self.request(BlobRequest { attempt: attempt.to_owned(), digest: digest.to_string() });
        let mut chunks = self.fleet.clone().fetch_blob(request).await?.into_inner();
        let (file, temporary) =
            tempfile::NamedTempFile::new_in(path.parent().context("a blob has a folder")?)?.into_parts();
        let (mut file, mut hasher) = (tokio::fs::File::from_std(file), Hasher::default());
        while let Some(chunk) = chunks.message().await? {
            hasher.update(&chunk.data);
            file.write_all(&chunk.data).await?;
        }
        file.flush().await?;
        file.sync_all().await?;
        ensure!(hasher.finish() == *digest, "what arrived has another digest");
        Ok(temporary.persist(path)?)
    }
}

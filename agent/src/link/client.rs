//! The gRPC calls, with the agent's credentials.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use backon::ExponentialBuilder;
use futures_util::Stream;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Status, Streaming};
use warmlap_core::base::digest::{Digest, Hasher};
use warmlap_disk::AsyncDraft;
use warmlap_proto::fleet_client::FleetClient;
use warmlap_proto::{
    AGENT_HEADER, AgentMessage, BlobRequest, BlockReport, HEARTBEAT_INTERVAL, LogChunk, MAX_MESSAGE_BYTES,
    ServerMessage,
};

/// Between the tries of a call. Jitter, which up to doubles a delay, keeps a fleet from returning all at once.
pub const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(5))
    .with_jitter()
    .without_max_times();

/// Where the server is, and how to prove who is who.
pub struct Server {
    pub url: String,
    pub token: String,
    /// PEM, trusted in place of the system's roots.
    pub ca_certificate: Option<Vec<u8>>,
}

impl Server {
    /// What to do, if this cause of a failed connection is that TLS met a server without it.
    pub fn fix_for(cause: &str) -> Option<&'static str> {
        let fix = "it does not speak TLS; start `warmlap serve` with --tls-cert and --tls-key, or write http:// on a \
                   network that you trust";
        cause.contains("InvalidContentType").then_some(fix)
    }
}

pub struct Client {
    fleet: FleetClient<Channel>,
    /// A connection of its own, so that logs and blobs never hold up a heartbeat.
    bulk: FleetClient<Channel>,
    authorization: AsciiMetadataValue,
    agent: AsciiMetadataValue,
}

impl Client {
    pub fn new(Server { url, token, ca_certificate }: &Server, agent: &str) -> anyhow::Result<Self> {
        let is_tls = url.starts_with("https://");
        let has_scheme = is_tls || url.starts_with("http://");
        ensure!(has_scheme, "`{url}` is not a server address; write one like https://head-node:7070");
        // Pings notice a server that vanished without closing the connection.
        let mut endpoint = Endpoint::from_shared(url.clone())
            .with_context(|| format!("`{url}` is not a URL"))?
            .connect_timeout(Duration::from_secs(10))
            .http2_keep_alive_interval(HEARTBEAT_INTERVAL * 3)
            .keep_alive_timeout(HEARTBEAT_INTERVAL * 3);
        if is_tls {
            let tls = ClientTlsConfig::new().timeout(Duration::from_secs(10));
            let tls = match ca_certificate {
                Some(pem) => tls.ca_certificate(Certificate::from_pem(pem)),
                None => tls.with_native_roots(),
            };
            endpoint = endpoint.tls_config(tls).context("no certificate can be trusted; give one with --ca-cert")?;
        }
        let connection = || FleetClient::new(endpoint.connect_lazy()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let bearer = format!("Bearer {}", token.trim());
        let authorization = bearer
            .parse()
            .context("the token has invalid characters; copy it again, as `warmlap token create` printed it")?;
        Ok(Self { fleet: connection(), bulk: connection(), authorization, agent: agent.parse()? })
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
        self.bulk.clone().append_log(self.request(chunk)).await.map(drop)
    }

    /// The file appears at `path` only whole and with the right digest.
    pub async fn fetch_blob(&self, attempt: &str, digest: &Digest, path: &Path) -> anyhow::Result<()> {
        let request = self.request(BlobRequest { attempt: attempt.to_owned(), digest: digest.to_string() });
        let mut chunks = self.bulk.clone().fetch_blob(request).await?.into_inner();
        let mut draft = AsyncDraft::new(path.parent().context("a blob has a folder")?)?;
        let mut hasher = Hasher::default();
        while let Some(chunk) = chunks.message().await? {
            hasher.update(&chunk.data);
            draft.append(&chunk.data).await?;
        }
        ensure!(hasher.finish() == *digest, "the download has the wrong checksum");
        Ok(draft.publish(path.to_owned()).await?)
    }
}

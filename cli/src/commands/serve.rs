//! `serve`: the central server.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use warmlap_core::base::units::Span;
use warmlap_server::{Options, Server, Tls};

use crate::exit::{bad_input, refuse};
use crate::options::{Advisor, Data, USUAL_MIN_FREE_MIB, Webhooks};
use crate::telemetry::Telemetry;
use crate::{help, signals};

/// Long enough for a network's hiccup, and short beside the boots that it protects.
pub const DEFAULT_LEASE: Span = Span::minutes(2);

const SHORTEST_LEASE_SECONDS: f64 = 2.0;

/// A waiting `warmlap ci` asks twice a second, and all of a project's jobs may share one token.
const USUAL_RATE_LIMIT: u32 = 1000;

#[derive(clap::Args)]
pub struct Serve {
    /// The address and port for the dashboard, the REST API and agents
    #[arg(long, env = "WARMLAP_LISTEN", default_value = "127.0.0.1:7070", value_name = "ADDR")]
    #[arg(value_parser = parse_address)]
    listen: SocketAddr,
    /// The server's certificate chain, as PEM
    #[arg(long, env = "WARMLAP_TLS_CERT", value_name = "FILE", requires = "tls_key", help_heading = help::TLS)]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, env = "WARMLAP_TLS_KEY", value_name = "FILE", requires = "tls_cert", help_heading = help::TLS)]
    tls_key: Option<PathBuf>,
    /// Allow a non-loopback --listen without TLS. Tokens and commands then cross the network unencrypted
    #[arg(long, env = "WARMLAP_ALLOW_PLAINTEXT", help_heading = help::TLS)]
    allow_plaintext: bool,
    /// How long an agent may be silent before its work is given to another node
    #[arg(long, default_value_t = DEFAULT_LEASE, value_name = "TIME")]
    lease: Span,
    /// Take no new work while less than this many MiB of disk are free
    #[arg(long, default_value_t = USUAL_MIN_FREE_MIB, value_name = "MIB")]
    min_free_mib: u32,
    /// REST requests per second for each token, with bursts of ten times as many; 0 for no limit
    #[arg(long, env = "WARMLAP_RATE_LIMIT", default_value_t = USUAL_RATE_LIMIT, value_name = "N")]
    rate_limit: u32,
    /// Start even though secret.key in the data folder has changed. Sessions that hold a secret become unreadable, and
    /// end
    #[arg(long)]
    accept_new_key: bool,
    #[command(flatten)]
    webhooks: Webhooks,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    advisor: Advisor,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs().ok().and_then(|mut all| all.next()).ok_or("write a host and a port, like 127.0.0.1:7070")
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<()> {
        let tls = self.tls_cert.zip(self.tls_key).map(|(certificate, key)| Tls::from_pem_files(&certificate, &key));
        let tls = tls.transpose().map_err(bad_input)?;
        if !self.listen.ip().is_loopback() && tls.is_none() && !self.allow_plaintext {
            let fix = "give --tls-cert and --tls-key, or --allow-plaintext on a network that you trust";
            refuse!("{} is not a loopback address, so tokens would cross the network unencrypted; {fix}", self.listen);
        }
        if self.lease.seconds() < SHORTEST_LEASE_SECONDS {
            refuse!("--lease is too short for agents to report in; give at least {SHORTEST_LEASE_SECONDS}s");
        }
        let webhooks = self.webhooks.all()?;
        // Each agent holds two connections, and the usual soft limit is 1,024.
        let most = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).ok();

        let (interrupted, telemetry) = (signals::interruption()?, Telemetry::start("warmlap-server")?);
        let (data_dir, scheme) = (self.data.dir(), if tls.is_some() { "https" } else { "http" });
        let server = Server::bind(Options {
            data_dir: data_dir.clone(),
            listen: self.listen,
            tls,
            lease: self.lease.0,
            min_free_bytes: u64::from(self.min_free_mib) << 20,
            rate_limit: self.rate_limit,
            accepts_new_key: self.accept_new_key,
            is_embedded: false,
            webhooks,
            advisor: self.advisor.endpoint()?,
            registry: telemetry.registry.clone(),
        })
        .await?;
        tracing::info!("listening on {scheme}://{} with its data in {}", server.address()?, data_dir.display());
        if server.store().tokens().await?.is_empty() {
            tracing::info!("there are no tokens yet; run `warmlap token create --role admin` with the same --data-dir");
        }
        interrupted.run_until_cancelled(server.run()).await.unwrap_or(Ok(()))
    }
}

//! `serve`: the central server.

use std::net::{SocketAddr, ToSocketAddrs};

use warmlap_core::units::Span;
use warmlap_server::{Options, Server};

use crate::exit::bad_input;
use crate::options::Data;
use crate::signals;

/// Long enough for a network's hiccup, and short beside the boots that it protects.
pub const DEFAULT_LEASE: Span = Span::minutes(2);

const SHORTEST_LEASE_SECONDS: f64 = 10.0;

#[derive(clap::Args)]
pub struct Serve {
    /// The address for both REST and gRPC
    #[arg(long, default_value = "127.0.0.1:7070", value_name = "ADDR", value_parser = parse_address)]
    listen: SocketAddr,
    /// Listen beyond loopback although tokens and commands then cross the network unencrypted
    #[arg(long)]
    allow_plaintext: bool,
    /// How long an agent may be silent before its block is tried elsewhere
    #[arg(long, default_value_t = DEFAULT_LEASE, value_name = "TIME")]
    lease: Span,
    #[command(flatten)]
    data: Data,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs().ok().and_then(|mut all| all.next()).ok_or("write a host and a port, like 127.0.0.1:7070")
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<()> {
        if !self.listen.ip().is_loopback() && !self.allow_plaintext {
            return Err(bad_input(format!(
                "{} is not a loopback address, and the server has no TLS; tunnel to it, or add --allow-plaintext on a network that you trust",
                self.listen
            )));
        }
        if self.lease.seconds() < SHORTEST_LEASE_SECONDS {
            return Err(bad_input(format!(
                "--lease must span two heartbeats; give at least {SHORTEST_LEASE_SECONDS}s"
            )));
        }
        let interrupted = signals::interruption()?;
        let data_dir = self.data.dir();
        let server = Server::bind(Options {
            data_dir: data_dir.clone(),
            listen: self.listen,
            lease: self.lease.0,
            resumes: true,
        })
        .await?;
        tracing::info!("listening on http://{} with its data in {}", server.address()?, data_dir.display());
        if server.store().tokens().await?.is_empty() {
            tracing::info!("there are no tokens yet; run `warmlap token create --role admin` with the same --data-dir");
        }
        interrupted.run_until_cancelled(server.run()).await.unwrap_or(Ok(()))
    }
}

//! `agent`: one node's worker.

use std::net::{IpAddr, ToSocketAddrs, UdpSocket};
use std::time::{Duration, Instant, SystemTime};

use warmlap_agent::Shift;
use warmlap_core::base::units::Span;

use crate::exit::bad_input;
use crate::options::{Data, Node, Remote};
use crate::telemetry::Telemetry;
use crate::{help, signals};

#[derive(clap::Args)]
pub struct Agent {
    #[command(flatten)]
    remote: Remote,
    /// What the server calls this node [default: its host name]
    #[arg(long, env = "WARMLAP_NODE_NAME")]
    name: Option<String>,
    /// The address at which other nodes reach this one. It is needed only for deployments that span nodes
    #[arg(long, env = "WARMLAP_ADVERTISE", value_name = "HOST", value_parser = parse_address)]
    advertise: Option<IpAddr>,
    /// A label that a spec's `placement.labels` can select this node by, like rack=a; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    /// Exit at this time, and start no work that would not end by then. Give a duration like 4h, an RFC 3339 time, or
    /// Unix seconds [default: never]
    #[arg(long, value_name = "TIME", value_parser = parse_end, help_heading = help::STOPPING)]
    until: Option<Duration>,
    /// Exit after this long without work, or after 30s if you give no time [default: never]
    #[arg(long, value_name = "TIME", num_args = 0..=1, default_missing_value = "30s", help_heading = help::STOPPING)]
    exit_when_idle: Option<Span>,
    /// On SIGTERM or Ctrl-C, let running boots finish for up to this long [default: stop them at once]
    #[arg(long, value_name = "TIME", help_heading = help::STOPPING)]
    drain_timeout: Option<Span>,
    /// Pass the agent's whole environment to engines, except secrets, as `tune` does. Use it when the agent runs inside
    /// the engine's image
    #[arg(long, env = "WARMLAP_INHERIT_ENV", value_parser = clap::builder::BoolishValueParser::new())]
    inherit_env: bool,
    /// Run engines as this user, so that they cannot read the agent's token. The agent must run as root, and then
    /// starts no containers
    #[arg(long, value_name = "USER")]
    run_as: Option<String>,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    node: Node,
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write KEY=VALUE, like rack=a")
}

/// Engines bind it, so it must be one of this machine's own.
fn parse_address(host: &str) -> Result<IpAddr, String> {
    let fix = "give the IP address at which the other nodes reach this one";
    let found = (host, 0).to_socket_addrs().map_err(|error| format!("{error}; {fix}"))?.map(|found| found.ip());
    // Many hosts give their own name a loopback address, which no other node can reach.
    let is_meant =
        |address: &IpAddr| !address.is_unspecified() && (!address.is_loopback() || host.parse::<IpAddr>().is_ok());
    let own = found.filter(is_meant).filter(|&address| UdpSocket::bind((address, 0)).is_ok());
    own.min().ok_or(format!("it names no address of this machine that others can reach; {fix}"))
}

fn parse_end(text: &str) -> Result<Duration, String> {
    let unix = text.parse::<u32>().ok().map(|seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.into()));
    let Some(end) = unix.or_else(|| humantime::parse_rfc3339(text).ok()) else {
        return text
            .parse()
            .map(|Span(left)| left)
            .map_err(|cause| format!("{cause}; or give a time, like 2030-01-31T18:00:00Z or 1896112800"));
    };
    end.duration_since(SystemTime::now())
        .map_err(|_| "that time has passed; for a duration, add a unit, like 90m".to_owned())
}

impl Agent {
    pub async fn run(self) -> anyhow::Result<()> {
        let (server, _telemetry) = (self.remote.server()?, Telemetry::start("warmlap-agent")?);
        let shift = Shift {
            stop: signals::interruption()?,
            drain_timeout: self.drain_timeout.map(|span| span.0),
            ends_at: self.until.map(|left| Instant::now() + left),
            idle_timeout: self.exit_when_idle.map(|span| span.0),
        };
        let (labels, mut node) = (self.label.into_iter().collect(), self.node.agent(self.data.dir()));
        node.env.is_whole = self.inherit_env;
        let options =
            warmlap_agent::Options { name: self.name, address: self.advertise, labels, run_as: self.run_as, ..node };
        warmlap_agent::Agent::start(options).await.map_err(bad_input)?.serve(&server, shift).await
    }
}

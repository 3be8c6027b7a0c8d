//! Prints the figures about the server's scale in docs/benchmarks.md. `scripts/bench-scale.sh` builds and runs it.

mod archive;
mod fleet;
mod long;

use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::Parser;
use serde_json::Value;

#[derive(Parser)]
struct Options {
    /// The binary to measure
    warmlap: PathBuf,
    #[arg(long, default_value_t = 1000)]
    agents: usize,
    #[arg(long, default_value_t = 200)]
    sessions: usize,
    /// Finished sessions of 50 jobs each, in the larger of two stores
    #[arg(long, default_value_t = 10_000)]
    stored: u32,
    /// Measure only the CPU for a boot of a long session
    #[arg(long)]
    long: bool,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

impl Process {
    fn peak_megabytes(&self) -> anyhow::Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok());
        Ok(peak.context("no VmHWM")? * 1024.0 / 1e6)
    }

    fn cpu_seconds(&self) -> anyhow::Result<f64> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.0.id()))?.flatten();
        let nanoseconds = threads.filter_map(|thread| {
            std::fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
        });
        Ok(nanoseconds.sum::<f64>() / 1e9)
    }
}

#[derive(Clone)]
struct Api {
    http: reqwest::Client,
    url: String,
    token: String,
}

impl Api {
    async fn fetch(&self, path: &str) -> reqwest::Result<reqwest::Response> {
        self.http.get(format!("{}/api/v1{path}", self.url)).bearer_auth(&self.token).send().await?.error_for_status()
    }

    async fn get(&self, path: &str) -> anyhow::Result<Value> {
        Ok(self.fetch(path).await?.json().await?)
    }

    /// In milliseconds, to the last byte.
    async fn time(&self, path: &str) -> anyhow::Result<f64> {
        let started = Instant::now();
        self.fetch(path).await?.bytes().await?;
        Ok(started.elapsed().as_secs_f64() * 1e3)
    }
}

fn serve(warmlap: &Path, data: &Path, token: &str) -> anyhow::Result<(Process, Api)> {
    let mut command = Command::new(warmlap);
    let mut server = Process(
        command.args(["serve", "--listen", "127.0.0.1:0", "--data-dir"]).arg(data).stderr(Stdio::piped()).spawn()?,
    );
    let mut lines = BufReader::new(server.0.stderr.take().context("no pipe")?).lines().map_while(Result::ok);
    let url = lines
        .find_map(|line| Some(line.split_once("listening on ")?.1.split(' ').next()?.to_owned()))
        .context("the server did not start")?;
    std::thread::spawn(move || lines.filter(|line| line.contains("ERROR")).for_each(|line| eprintln!("{line}")));
    Ok((
        server,
        Api { http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?, url, token: token.to_owned() },
    ))
}

fn percentile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(((values.len() as f64 - 1.0) * share).ceil() as usize).copied().unwrap_or(f64::NAN)
}

/// A dispatch waits for commits, so the disk's own stalls bound it. Milliseconds for each of many small synced writes.
fn sync_times(folder: &Path, period: Duration) -> std::io::Result<Vec<f64>> {
    let (file, started, mut times) = (tempfile::tempfile_in(folder)?, Instant::now(), Vec::new());
    while started.elapsed() < period {
        let asked = Instant::now();
        file.write_all_at(&[0; 4096], 0).and_then(|()| file.sync_data())?;
        times.push(asked.elapsed().as_secs_f64() * 1e3);
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(times)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let (options, scratch) = (Options::parse(), tempfile::tempdir()?);
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
    drop(warmlap_agent::load::tls_provider().install_default());
    let new_token = |data: &Path| {
        let made = Command::new(&options.warmlap)
            .args(["token", "create", "--role", "admin", "--data-dir"])
            .arg(data)
            .output()?;
        anyhow::Ok(String::from_utf8(made.stdout)?.trim().to_owned())
    };

    let data = scratch.path().join("long");
    long::measure(&options.warmlap, &data, &new_token(&data)?).await?;
    if options.long {
        return Ok(());
    }

    let data = scratch.path().join("busy");
    let (server, api) = serve(&options.warmlap, &data, &new_token(&data)?)?;
    let mut agent = Command::new(&options.warmlap);
    agent
        .args(["agent", "--gpus", "none", "--server", &api.url, "--data-dir"])
        .arg(scratch.path())
        .env("WARMLAP_TOKEN", &api.token);
    let agent = Process(agent.stderr(Stdio::null()).spawn()?);
    tokio::time::sleep(Duration::from_secs(2)).await;
    let (since, used) = (Instant::now(), agent.cpu_seconds()?);
    fleet::measure(&api, options.agents, options.sessions).await?;
    println!("The server's peak memory: {:.0} MB", server.peak_megabytes()?);
    let share = (agent.cpu_seconds()? - used) / since.elapsed().as_secs_f64();
    println!("An idle agent: {:.1} MB and {:.3}% of a core", agent.peak_megabytes()?, share * 100.0);
    drop((server, agent));

    let data = scratch.path().join("archive");
    archive::measure(&options.warmlap, &data, &new_token(&data)?, options.stored).await
}

//! Drives the engine's own profiler over a short round, then keeps and sums up its traces.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::read::{GzEncoder, MultiGzDecoder};
use warmlap_core::job::Stage;
use warmlap_core::launch::failure::{Failure, FailureClass};
use warmlap_core::measure::profile::Tally;
use warmlap_core::measure::workload::Workload;
use warmlap_disk::{Draft, Survives};
use warmlap_proto::{JobFile, MOST_TRACES};

use super::load::Driver;
use super::rounds::progress;
use crate::deployment::{Launcher, Replica, Servers};
use crate::node::{Host, node_fault};
use crate::recorder::Recorder;

/// Some engines answer before their workers have written. The folder must stay unchanged for this long.
const QUIET: Duration = Duration::from_secs(3);

/// For the first trace to appear.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

fn failure(cause: String) -> Failure {
    Failure::new(FailureClass::Request, cause)
}

/// Each trace in the folder, with its size.
fn traces_in(host: &Host, folder: &Path) -> Vec<(PathBuf, Option<u64>)> {
    let is_trace = |path: &PathBuf| [".json", ".json.gz"].iter().any(|end| path.to_string_lossy().ends_with(end));
    let traces = host.job_files(folder).into_iter().filter(is_trace);
    traces.map(|path| (path.clone(), path.metadata().ok().map(|meta| meta.len()))).collect()
}

async fn tell_all(
    servers: &Servers<'_>,
    path: &str,
    body: serde_json::Value,
    timeout: Duration,
) -> Result<(), Failure> {
    for Replica { origin, .. } in servers.workers().filter(|it| it.launcher.part.engine.is_none()) {
        match origin.call(path, Some(&body), timeout).await {
            Ok((200..300, _)) => {}
            Ok((status, answer)) => return Err(failure(format!("the engine answered {path} with {status}: {answer}"))),
            Err(error) => return Err(failure(format!("{path} failed: {error}"))),
        }
    }
    Ok(())
}

/// Returns once the engine has written its traces.
pub async fn profiled_round(
    servers: &Servers<'_>,
    driver: &mut Driver,
    workload: &Workload,
    recorder: &mut Recorder,
) -> Result<(), Failure> {
    let Launcher { host, assignment, traces, .. } = servers.site.main;
    if servers.spans_nodes {
        recorder.warn(format!("the profile covers only the processes on {}", host.node.name));
    }
    let (timeout, settings) = (assignment.timeouts.eval.0, assignment.engine.profiler.clone().unwrap_or_default());
    let progress = progress(recorder, Stage::Profile, workload);
    tell_all(servers, "/start_profile", settings.request.into(), timeout).await?;
    let round = driver.round(workload, progress).await;
    recorder.enter(Stage::Profile)("the engine is writing its traces".to_owned());
    round.outcome.first_error().map_or(Ok(()), |error| Err(error.failure_of("the profiled round")))?;
    tell_all(servers, "/stop_profile", serde_json::json!({}), timeout).await?;

    let look = || traces.as_ref().map_or_else(Vec::new, |folder| traces_in(host, folder.path()));
    let (stopped_at, mut written) = (Instant::now(), look());
    loop {
        tokio::time::sleep(QUIET).await;
        let is_quiet = std::mem::replace(&mut written, look()) == written;
        if is_quiet && (!written.is_empty() || stopped_at.elapsed() > LONGEST_SILENCE) || stopped_at.elapsed() > timeout
        {
            return Ok(());
        }
    }
}

/// Stores a trace compressed, unless it is too large. Returns the compressed copy, and whether it is kept.
fn keep(mut trace: File, kept: &Path) -> io::Result<(File, bool)> {
    let mut magic = [0; 2];
    trace.read_exact(&mut magic).and_then(|()| trace.rewind())?;
    let draft = Draft::new(kept.parent().unwrap_or(kept))?;
    let mut copy = draft.file().try_clone()?;
    let bytes = match magic {
        [0x1F, 0x8B] => io::copy(&mut trace, &mut copy)?,
        _ => io::copy(&mut GzEncoder::new(trace, Compression::fast()), &mut copy)?,
    };
    let fits = bytes <= JobFile::Trace(0).most_bytes();
    if fits {
        draft.publish(kept, Survives::Crash)?;
    }
    copy.rewind().map(|()| (copy, fits))
}

/// After teardown, so that no engine waits for it.
pub async fn sum_up_traces(host: &Host, folder: &Path, recorder: &mut Recorder) -> Result<(), Failure> {
    recorder.enter(Stage::Profile)("reading the traces".to_owned());
    let (written, mut tally, mut names) = (traces_in(host, folder), Tally::default(), Vec::new());
    if written.len() > MOST_TRACES as usize {
        let count = written.len();
        recorder.warn(format!("the engine wrote {count} traces, and only {MOST_TRACES} are kept and summed up"));
    }
    for (path, _) in written.into_iter().take(MOST_TRACES as usize) {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let Some(trace) = host.as_job(|| File::open(&path).ok()) else { continue };
        let kept = recorder.path(JobFile::Trace(names.len() as u32));
        let read = tokio::task::spawn_blocking(move || {
            let add = |(copy, is_kept)| tally.read(BufReader::new(MultiGzDecoder::new(copy))).map(|()| is_kept);
            (keep(trace, &kept).map_err(|error| error.to_string()).and_then(add), tally)
        });
        let is_kept;
        (is_kept, tally) = read.await.map_err(node_fault("read a trace"))?;
        match is_kept {
            Ok(true) => {}
            Ok(false) => {
                recorder.warn(format!("the trace {name} is counted in the profile, but its file is too large to keep"))
            }
            Err(why) => recorder.warn(format!("the trace {name} cannot be read, and is left out of the sums: {why}")),
        }
        names.push(name);
    }
    let cause = if names.is_empty() { "the engine wrote no trace" } else { "the engine's traces hold no GPU kernel" };
    recorder.result.profile = Some(tally.profile(recorder.job, names).ok_or_else(|| failure(cause.to_owned()))?);
    Ok(())
}

//! Drives the engine's own profiler over a short round, then keeps and sums up its traces.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use warmlap_core::failure::{Failure, FailureClass};
use warmlap_core::job::Stage;
use warmlap_core::profile::Tally;
use warmlap_core::workload::Workload;
use warmlap_proto::{JobFile, MOST_TRACES};

use super::explain::request_failure;
use super::harness::files_under;
use super::measure::Instance;
use super::{Run, node_fault};
use crate::load::Driver;

/// Some engines answer before their workers have written. The folder must stay unchanged for this long.
const QUIET: Duration = Duration::from_secs(3);

/// For the first trace to appear.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

fn failure(cause: String) -> Failure {
    Failure::new(FailureClass::Request, cause)
}

/// Stores a trace compressed, unless it is too large to keep, and adds it to the tally.
fn keep(mut trace: File, kept: &Path, tally: &mut Tally) -> Result<bool, String> {
    let mut store = || {
        let mut magic = [0; 2];
        trace.read_exact(&mut magic).and_then(|()| trace.rewind())?;
        let mut copy = tempfile::NamedTempFile::new_in(kept.parent().unwrap_or(kept))?;
        if magic == [0x1F, 0x8B] {
            io::copy(&mut trace, &mut copy)?;
        } else {
            let mut packer = GzEncoder::new(&mut copy, Compression::fast());
            io::copy(&mut trace, &mut packer).and_then(|_| packer.finish())?;
        }
        let (whole, fits) = (copy.reopen()?, copy.as_file().metadata()?.len() <= JobFile::Trace(0).most_bytes());
        if fits {
            copy.persist(kept)?;
        }
        io::Result::Ok((whole, fits))
    };
    let (whole, fits) = store().map_err(|error| error.to_string())?;
    tally.read(BufReader::new(MultiGzDecoder::new(whole))).map(|()| fits)
}

impl Run<'_> {
    fn traces_written(&self) -> Vec<(PathBuf, u64)> {
        let is_trace = |path: &PathBuf| [".json", ".json.gz"].iter().any(|end| path.to_string_lossy().ends_with(end));
        let folder = self.traces.as_ref().map(|folder| folder.path());
        self.block.agent.as_job(|| {
            let paths = folder.into_iter().flat_map(files_under).filter(is_trace);
            paths
                .filter_map(|path| Some((path.metadata().ok().filter(|meta| meta.is_file())?.len(), path)))
                .map(|(bytes, path)| (path, bytes))
                .collect()
        })
    }

    pub(super) async fn profile(
        &mut self,
        driver: &mut Driver,
        instances: &[Instance],
        workload: &Workload,
    ) -> Result<(), Failure> {
        let (timeout, settings) =
            (self.block.assignment.timeouts.eval.0, self.dialect.engine.profiler.clone().unwrap_or_default());
        let tell_all = async |path: &str, body: serde_json::Value| {
            for instance in instances {
                match instance.origin.call(path, Some(&body), timeout).await {
                    Ok((200..300, _)) => {}
                    Ok((status, answer)) => {
                        return Err(failure(format!("the engine answered {path} with {status}: {answer}")));
                    }
                    Err(error) => return Err(failure(format!("{path} failed: {error}"))),
                }
            }
            Ok(())
        };
        let progress = self.progress(Stage::Profile, workload);
        tell_all("/start_profile", settings.request.into()).await?;
        let round = driver.round(workload, progress).await;
        self.stages.enter(Stage::Profile)("the engine is writing its traces".to_owned());
        round.outcome.first_error().map_or(Ok(()), |error| Err(request_failure("the profiled round", error)))?;
        tell_all("/stop_profile", serde_json::json!({})).await?;

        let (stopped_at, mut written) = (Instant::now(), self.traces_written());
        loop {
            tokio::time::sleep(QUIET).await;
            let before = std::mem::replace(&mut written, self.traces_written());
            if written == before && (!written.is_empty() || stopped_at.elapsed() > LONGEST_SILENCE)
                || stopped_at.elapsed() > timeout
            {
                return Ok(());
            }
        }
    }

    /// After teardown, so that no engine waits for it.
    pub(super) async fn sum_up_traces(&mut self) -> Result<(), Failure> {
        self.stages.enter(Stage::Profile)("reading the traces".to_owned());
        let (mut tally, mut names) = (Tally::default(), Vec::new());
        let written = self.traces_written();
        if written.len() > MOST_TRACES as usize {
            self.warn(format!(
                "the engine wrote {} traces, and only {MOST_TRACES} are kept and summed up",
                written.len()
            ));
        }
        for (path, _) in written.into_iter().take(MOST_TRACES as usize) {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let Some(trace) = self.block.agent.as_job(|| File::open(&path).ok()) else { continue };
            let kept = self.block.logs.join(JobFile::Trace(names.len() as u32).name(self.job.number));
            let read = tokio::task::spawn_blocking(move || (keep(trace, &kept, &mut tally), tally));
            let outcome;
            (outcome, tally) = read.await.map_err(node_fault("read a trace"))?;
            match outcome {
                Ok(true) => {}
                Ok(false) => self.warn(format!("the trace {name} is summed up, and too large to keep")),
                Err(error) => {
                    self.warn(format!("the trace {name} cannot be read, and is left out of the sums: {error}"))
                }
            }
            names.push(name);
        }
        let cause =
            if names.is_empty() { "the engine wrote no trace" } else { "the engine's traces hold no GPU kernel" };
        self.result.profile = Some(tally.profile(self.job.number, names).ok_or_else(|| failure(cause.to_owned()))?);
        Ok(())
    }
}

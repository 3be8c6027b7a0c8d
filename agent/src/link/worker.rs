//! Runs a block that the server has assigned, and delivers what it produces.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};
use warmlap_core::digest::Digest;
use warmlap_core::failure::{Failure, FailureClass};
use warmlap_core::job::JobResult;
use warmlap_proto::{Assign, BlockReport};

use super::{FIRST_RETRY, LONGEST_RETRY, Link};
use crate::job::Block;
use crate::spool::Entry;

const LOG_INTERVAL: Duration = Duration::from_secs(1);

/// The first call after a connection was cut fails.
const LOG_TRIES: u32 = 3;

/// How long a stopping agent tries to deliver before it leaves the results to its next run.
const LAST_DELIVERY: Duration = Duration::from_secs(3);

impl Link {
    pub(super) async fn work(self: Arc<Self>, assign: Assign, cancel: CancellationToken) {
        let mut entry = Entry::create(&self.agent.dir.join("spool"), &assign.attempt);
        let ran = match &mut entry {
            Ok(entry) => self.run(&assign, entry, &cancel).await,
            Err(error) => Err(format!("cannot write to its data folder: {error}")),
        };
        let results = ran.unwrap_or_else(|cause| {
            let failure = Failure::new(FailureClass::Node, format!("the agent on {} {cause}", self.agent.node.name));
            vec![JobResult { failure: Some(failure), ..JobResult::default() }]
        });
        let report = BlockReport::new(&assign.attempt, &results);
        if let Ok(Err(error)) = entry.as_ref().map(|entry| entry.save(&report)) {
            tracing::warn!("cannot save the results, so they would not survive a restart: {error}");
        }
        self.state.send_modify(|state| drop(state.heartbeat.progress_json.remove(&assign.attempt)));
        self.deliver(entry.ok(), report).await;
    }

    /// Waits out an outage, since the lease stands and the block can still run.
    async fn fetch(&self, attempt: &str, digest: &Digest) -> anyhow::Result<()> {
        let (path, mut delay) = (self.agent.blob(digest), FIRST_RETRY);
        let is_outage =
            |status: &Status| !matches!(status.code(), Code::NotFound | Code::PermissionDenied | Code::InvalidArgument);
        while !path.exists() {
            match self.client.fetch_blob(attempt, digest, &path).await {
                Err(error) if error.downcast_ref().is_some_and(is_outage) => tokio::time::sleep(delay).await,
                fetched => fetched?,
            }
            delay = LONGEST_RETRY.min(delay * 2);
        }
        Ok(())
    }

    async fn run(
        self: &Arc<Self>,
        assign: &Assign,
        entry: &mut Entry,
        cancel: &CancellationToken,
    ) -> Result<Vec<JobResult>, String> {
        let assignment = assign.assignment().map_err(|status| format!("cannot read its job: {}", status.message()))?;
        for digest in assignment.jobs.iter().flat_map(|job| job.blobs()) {
            let fetched = cancel.run_until_cancelled(self.fetch(&assign.attempt, digest)).await;
            fetched.transpose().map_err(|error| format!("cannot fetch {digest}: {error:#}"))?;
        }
        let (link, attempt, logs) = (self.clone(), assign.attempt.clone(), entry.dir.clone());
        let report =
            Arc::new(move |progress| link.state.send_modify(|state| state.heartbeat.set_progress(&attempt, &progress)));
        let block =
            Block { agent: &self.agent, assignment: &assignment, logs: &logs, report, cancel, trace: assign.trace() };
        let stream_logs = async {
            loop {
                tokio::time::sleep(LOG_INTERVAL).await;
                drop(self.send_logs(entry).await);
            }
        };
        tokio::select! {
            results = block.run() => Ok(results),
            never = stream_logs => never,
        }
    }

    async fn send_logs(&self, entry: &mut Entry) -> Result<(), Status> {
        while let Some(chunk) = entry.unsent() {
            self.client.append_log(chunk.clone()).await?;
            entry.mark_sent(&chunk);
        }
        Ok(())
    }

    /// Keeps trying for as long as the agent runs.
    pub(super) async fn deliver(&self, mut entry: Option<Entry>, mut report: BlockReport) {
        let send = async {
            let mut delay = FIRST_RETRY;
            loop {
                // A log that the server cannot store must not hold back the results.
                for _ in 0..LOG_TRIES {
                    let Some(entry) = &mut entry else { break };
                    drop(self.send_logs(entry).await);
                }
                match self.client.report(report.clone()).await {
                    Ok(()) => return,
                    Err(refusal) if refusal.code() == Code::OutOfRange => {
                        tracing::error!(
                            "the server cannot take these results, so the block is given up: {}",
                            refusal.message()
                        );
                        report = BlockReport::abandoned(&report.attempt, u32::MAX);
                    }
                    Err(_) => {}
                }
                tokio::time::sleep(delay).await;
                delay = LONGEST_RETRY.min(delay * 2);
            }
        };
        let give_up = async {
            self.shutdown.cancelled().await;
            tokio::time::sleep(LAST_DELIVERY).await;
        };
        tokio::select! {
            () = send => {}
            () = give_up => return,
        }
        tracing::info!(attempt = report.attempt, "the server has the results");
        entry.into_iter().for_each(Entry::remove);
        self.held.send_modify(|held| drop(held.remove(&report.attempt)));
    }
}

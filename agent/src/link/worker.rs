//! Runs the blocks that the server assigns, one at a time, and delivers what they produce.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use warmlap_core::failure::{Failure, FailureClass};
use warmlap_core::job::JobResult;
use warmlap_proto::{Assign, BlockReport};

use super::{FIRST_RETRY, LONGEST_RETRY, Link};
use crate::job::Block;
use crate::spool::Entry;

const LOG_INTERVAL: Duration = Duration::from_secs(1);

/// How long a stopping agent tries to deliver before it leaves the results to its next run.
const LAST_DELIVERY: Duration = Duration::from_secs(3);

impl Link {
    pub(super) async fn work(
        self: Arc<Self>,
        undelivered: Vec<(Entry, BlockReport)>,
        mut queue: mpsc::UnboundedReceiver<Assign>,
    ) {
        for (entry, report) in undelivered {
            self.deliver(Some(entry), report).await;
        }
        while let Some(assign) = self.shutdown.run_until_cancelled(queue.recv()).await.flatten() {
            let cancel = self.held().get(&assign.attempt).cloned().unwrap_or_default();
            let mut entry = Entry::create(&self.agent.dir.join("spool"), &assign.attempt);
            let ran = match &mut entry {
                Ok(entry) => self.run(&assign, entry, &cancel).await,
                Err(error) => Err(format!("cannot write to its data folder: {error}")),
            };
            let results = ran.unwrap_or_else(|cause| {
                let failure =
                    Failure::new(FailureClass::Node, format!("the agent on {} {cause}", self.agent.node.name));
                vec![JobResult { failure: Some(failure), ..JobResult::default() }]
            });
            let report = BlockReport::new(&assign.attempt, &results);
            if let Ok(Err(error)) = entry.as_ref().map(|entry| entry.save(&report)) {
                tracing::warn!("cannot save the results, so they would not survive a restart: {error}");
            }
            self.state.send_replace(Default::default());
            self.deliver(entry.ok(), report).await;
        }
    }

    async fn run(
        self: &Arc<Self>,
        assign: &Assign,
        entry: &mut Entry,
        cancel: &CancellationToken,
    ) -> Result<Vec<JobResult>, String> {
        let assignment = assign.assignment().map_err(|status| format!("cannot read its job: {}", status.message()))?;
        for digest in assignment.jobs.iter().flat_map(|job| job.blobs()) {
            let path = self.agent.blob(digest);
            if !path.exists() {
                let fetched = cancel.run_until_cancelled(self.client.fetch_blob(&assign.attempt, digest, &path)).await;
                fetched.transpose().map_err(|error| format!("cannot fetch {digest}: {error:#}"))?;
            }
        }
        let (link, attempt, logs) = (self.clone(), assign.attempt.clone(), entry.dir.clone());
        let report = Arc::new(move |progress| link.state.send_modify(|state| state.set_progress(&attempt, &progress)));
        let block = Block { agent: &self.agent, assignment: &assignment, logs: &logs, report, cancel };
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
    async fn deliver(&self, mut entry: Option<Entry>, report: BlockReport) {
        let send = async {
            let mut delay = FIRST_RETRY;
            loop {
                // A log that the server cannot store must not hold back the results.
                let logs = match &mut entry {
                    Some(entry) => self.send_logs(entry).await,
                    None => Ok(()),
                };
                let is_reachable = logs.err().is_none_or(|status| status.code() == tonic::Code::Internal);
                if is_reachable && self.client.report(report.clone()).await.is_ok() {
                    return;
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
        self.held().remove(&report.attempt);
        entry.into_iter().for_each(Entry::remove);
    }
}

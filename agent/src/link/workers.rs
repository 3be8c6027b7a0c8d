//! Runs the blocks that the server assigns, and delivers what they produce.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, Retryable};
use tokio::sync::{RwLock, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::{Code, Status};
use warmlap_core::base::digest::Digest;
use warmlap_core::job::JobResult;
use warmlap_core::launch::failure::{Failure, FailureClass};
use warmlap_proto::{Assign, BlockReport, Heartbeat, Relay};

use super::client::{BACKOFF, Client};
use super::spool::SpooledAttempt;
use crate::deployment::CrewLink;
use crate::job::BlockRunner;
use crate::node::{Host, caches};

const LOG_INTERVAL: Duration = Duration::from_secs(1);

const LOGS_BEFORE_NEWS: Duration = Duration::from_secs(3);

/// The first call after a connection was cut fails.
const LOG_TRIES: u32 = 3;

/// How long a stopping agent tries to deliver before it leaves the results to its next run.
const LAST_DELIVERY: Duration = Duration::from_secs(3);

/// A task for each attempt that the agent holds.
pub struct Workers {
    pub host: Arc<Host>,
    pub client: Client,
    /// The attempts that are running or undelivered, each with the means to stop it.
    pub held: watch::Sender<BTreeMap<String, CancellationToken>>,
    pub heartbeat: watch::Sender<Heartbeat>,
    /// 0 while no server has welcomed the agent.
    pub server_protocol: watch::Sender<u32>,
    /// By attempt, for the running blocks that have other nodes too.
    crews: parking_lot::Mutex<BTreeMap<String, Arc<CrewLink>>>,
    /// Each running block reads it, since it counts on the uploads that it has found.
    uploads: RwLock<()>,
    tasks: TaskTracker,
    shutdown: CancellationToken,
}

impl Workers {
    /// Begins with what an earlier run left undelivered.
    pub fn start(host: Arc<Host>, client: Client) -> std::io::Result<Arc<Self>> {
        let (held, heartbeat, server_protocol, crews, uploads, tasks, shutdown) = Default::default();
        let workers =
            Arc::new(Self { host, client, held, heartbeat, server_protocol, crews, uploads, tasks, shutdown });
        for (spooled, report) in SpooledAttempt::undelivered(&workers.host.dir.join("spool"))? {
            workers.hold(&spooled.attempt);
            workers.tasks.spawn(workers.clone().deliver(Some(spooled), report));
        }
        Ok(workers)
    }

    pub fn assign(self: &Arc<Self>, assign: Assign) {
        if let Some(cancel) = self.hold(&assign.attempt) {
            self.tasks.spawn(self.clone().work(assign, cancel));
        }
    }

    pub fn cancel(self: &Arc<Self>, attempt: &str) {
        match self.hold(attempt) {
            // It never came, or its report crossed this stream's Hello. Either way it is over.
            Some(_) => drop(self.tasks.spawn(self.clone().deliver(None, BlockReport::abandoned(attempt, 0)))),
            None => self.held.borrow().get(attempt).into_iter().for_each(CancellationToken::cancel),
        }
    }

    pub fn hear(&self, relay: &Relay) {
        self.crews
            .lock()
            .get(&relay.attempt)
            .into_iter()
            .for_each(|crew| crew.hear(&relay.messages_json, relay.quietest()));
    }

    /// Returns once every engine is down.
    pub async fn stop(&self) {
        self.crews.lock().values().for_each(|crew| crew.hang_up());
        self.shutdown.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// The means to stop the attempt, unless it is held already.
    fn hold(&self, attempt: &str) -> Option<CancellationToken> {
        let cancel = self.shutdown.child_token();
        let is_new = self.held.send_if_modified(|held| {
            !held.contains_key(attempt) && held.insert(attempt.to_owned(), cancel.clone()).is_none()
        });
        is_new.then_some(cancel)
    }

    async fn work(self: Arc<Self>, assign: Assign, cancel: CancellationToken) {
        let mut spooled = SpooledAttempt::create(&self.host.dir.join("spool"), &assign.attempt);
        let ran = match &mut spooled {
            Ok(spooled) => self.run(&assign, spooled, &cancel).await,
            Err(error) => Err(format!("cannot write to its data folder: {error}")),
        };
        let results = ran.unwrap_or_else(|cause| {
            let failure = Failure::new(FailureClass::Node, format!("the agent on {} {cause}", self.host.node.name));
            vec![JobResult { failure: Some(failure), ..JobResult::default() }]
        });
        let report = BlockReport::new(&assign.attempt, &results);
        if let Ok(Err(error)) = spooled.as_ref().map(|spooled| spooled.save(&report)) {
            tracing::warn!("cannot save the results, so they would not survive a restart: {error}");
        }
        self.crews.lock().remove(&assign.attempt);
        self.heartbeat.send_modify(|heartbeat| {
            heartbeat.progress_json.remove(&assign.attempt);
            heartbeat.crew_json.remove(&assign.attempt);
        });
        self.deliver(spooled.ok(), report).await;
    }

    /// Waits out an outage, since the lease stands and the block can still run.
    async fn fetch(&self, attempt: &str, digest: &Digest) -> anyhow::Result<()> {
        let path = self.host.blob(digest);
        if path.exists() {
            return Ok(());
        }
        let is_outage =
            |status: &Status| !matches!(status.code(), Code::NotFound | Code::PermissionDenied | Code::InvalidArgument);
        let fetch = || self.client.fetch_blob(attempt, digest, &path);
        fetch.retry(BACKOFF).when(|error| error.downcast_ref().is_some_and(is_outage)).await
    }

    async fn run(
        &self,
        assign: &Assign,
        spooled: &mut SpooledAttempt,
        cancel: &CancellationToken,
    ) -> Result<Vec<JobResult>, String> {
        let assignment = assign.assignment().map_err(|status| format!("cannot read its job: {}", status.message()))?;
        let crew = Arc::new(CrewLink::new(assignment.crew.clone()));
        let mut said = crew.said.subscribe();
        let tell =
            |message| self.heartbeat.send_modify(|it| drop(it.crew_json.insert(assign.attempt.clone(), message)));
        if !crew.is_alone() {
            self.crews.lock().insert(assign.attempt.clone(), crew.clone());
            tell(String::new());
        }
        if let Ok(_alone) = self.uploads.try_write() {
            let needed =
                Vec::from_iter(assignment.jobs.iter().flat_map(|job| job.blobs()).map(|digest| self.host.blob(digest)));
            tokio::task::block_in_place(|| caches::prune_uploads(&self.host, &needed));
        }
        let _in_use = self.uploads.read().await;
        for digest in assignment.jobs.iter().flat_map(|job| job.blobs()) {
            let fetched = cancel.run_until_cancelled(self.fetch(&assign.attempt, digest)).await;
            fetched.transpose().map_err(|error| format!("cannot fetch the uploaded file {digest}: {error:#}"))?;
        }
        let (heartbeat, attempt, logs) = (self.heartbeat.clone(), assign.attempt.clone(), spooled.dir.clone());
        let report =
            Arc::new(move |progress| heartbeat.send_modify(|heartbeat| heartbeat.set_progress(&attempt, &progress)));
        let (host, trace) = (&self.host, assign.trace());
        let block = BlockRunner { host, assignment: &assignment, crew: &crew, logs: &logs, report, cancel, trace };
        let stream_logs = async {
            loop {
                let has_news = tokio::time::timeout(LOG_INTERVAL, said.changed()).await.is_ok() && !crew.is_alone();
                let message = has_news.then(|| said.borrow_and_update().clone());
                // The logs go first, since the server takes none once the leader has reported. They never hold news up for long.
                let patience = if crew.is_alone() { Duration::MAX } else { LOGS_BEFORE_NEWS };
                drop(tokio::time::timeout(patience, self.send_logs(spooled)).await);
                message.into_iter().for_each(tell);
            }
        };
        tokio::select! {
            results = block.run() => Ok(results),
            never = stream_logs => never,
        }
    }

    async fn send_logs(&self, spooled: &mut SpooledAttempt) -> Result<(), Status> {
        while let Some(chunk) = spooled.unsent() {
            self.client.append_log(chunk.clone()).await?;
            spooled.mark_sent(&chunk);
        }
        Ok(())
    }

    /// Keeps trying for as long as the agent runs.
    async fn deliver(self: Arc<Self>, mut spooled: Option<SpooledAttempt>, mut report: BlockReport) {
        let send = async {
            for delay in BACKOFF.build() {
                // An older server would misread the results, so they stay in the spool until it is upgraded.
                drop(self.server_protocol.subscribe().wait_for(|&protocol| protocol >= report.protocol).await);
                // A log that the server cannot store must not hold back the results.
                for _ in 0..LOG_TRIES {
                    let Some(spooled) = &mut spooled else { break };
                    drop(self.send_logs(spooled).await);
                }
                match self.client.report(report.clone()).await {
                    Ok(()) => return,
                    Err(refusal) if refusal.code() == Code::OutOfRange => {
                        let why = refusal.message();
                        tracing::error!("the server cannot take these results, so they are dropped: {why}");
                        report = BlockReport::abandoned(&report.attempt, u32::MAX);
                    }
                    Err(_) => {}
                }
                tokio::time::sleep(delay).await;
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
        spooled.into_iter().for_each(SpooledAttempt::remove);
        self.held.send_modify(|held| drop(held.remove(&report.attempt)));
    }
}

//! What a session is doing at this moment, which its history does not show.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::board::{Board, Standing};
use super::claims::Lease;
use crate::base::units::clock;
use crate::job::Stage;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunningJob {
    pub number: u32,
    pub name: String,
    pub node: String,
    /// All of them, if it has several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    pub stage: Stage,
    /// How long it has been in this stage, as far as the server has seen.
    pub stage_seconds: f64,
    pub detail: String,
}

impl RunningJob {
    pub fn of(board: &Board, lease: &Lease) -> Option<Self> {
        let member = board.members.get(&lease.agents[0]).filter(|member| member.is_connected)?;
        let progress = member.vitals.progress.get(&lease.attempt)?;
        let (number, name) = lease.jobs.iter().find(|(number, _)| *number == progress.job)?.clone();
        let stage_seconds = (board.now - *member.stage_began_at.get(&lease.attempt)?).as_secs_f64();
        let (node, detail) = (member.node.name.clone(), progress.detail.clone());
        let mates = lease.agents.iter().filter(|_| lease.agents.len() > 1).filter_map(|it| board.members.get(it));
        let nodes = mates.map(|mate| mate.node.name.clone()).collect();
        Some(Self { number, name, node, nodes, stage: progress.stage, stage_seconds, detail })
    }
}

#[derive(Default)]
pub struct Activity {
    pub jobs: Vec<RunningJob>,
    /// Why no job is running.
    pub waiting_reason: Option<String>,
}

impl Activity {
    pub fn of(board: &Board, session: Uuid) -> Self {
        let Some(claims) = board.sessions.get(&session) else { return Self::default() };
        let jobs: Vec<RunningJob> = claims.leases.iter().filter_map(|lease| RunningJob::of(board, lease)).collect();
        let is_away = |it: &Lease| board.standings(it).any(|it| matches!(it, Standing::Away | Standing::Expired));
        let waiting_reason = match (claims.leases.first(), &claims.queued) {
            (None, Some(queued)) => queued.reason.clone(),
            (None, None) if claims.is_consulting => Some("it is waiting for the advisor's reply".to_owned()),
            (None, None) => claims.stays_open.then(|| "it is open for more variants".to_owned()),
            _ if jobs.iter().any(|job| job.stage != Stage::WaitingForGpus) => None,
            (Some(lease), _) if is_away(lease) => Some("its agent is not connected, and may come back".to_owned()),
            _ => jobs.first().map(|job| format!("{}: {}", job.node, job.detail)),
        };
        Self { jobs, waiting_reason }
    }

    /// What the session is stuck in, or waiting for.
    pub(super) fn holdup(self) -> Option<String> {
        let stuck = self.jobs.first().map(|RunningJob { number, stage, node, stage_seconds, detail, .. }| {
            let place = format!("job {number} was in {} on {node} for {}", stage.in_words(), clock(*stage_seconds));
            if detail.is_empty() { place } else { format!("{place}: {detail}") }
        });
        stuck.or(self.waiting_reason)
    }
}

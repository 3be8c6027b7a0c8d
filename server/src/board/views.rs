//! What the API shows of the board.

use std::collections::HashMap;

use uuid::Uuid;
use warmlap_core::api::{Agent, AgentState, RunningBlock, RunningJob, Session, Status};
use warmlap_core::job::Stage;
use warmlap_core::units::clock;

use super::live::Lease;
use super::{Board, Member, Standing};
use crate::store::rfc3339;

impl Board {
    /// With the reason why it takes no work, if it takes none.
    pub fn state_of(&self, member: &Member) -> (AgentState, Option<String>) {
        if !member.is_connected() {
            (AgentState::Away, Some("is not connected".to_owned()))
        } else if member.state.is_draining || self.drained.contains(&member.node.name) {
            (AgentState::Draining, Some("is draining".to_owned()))
        } else if let Some(trouble) = &member.state.trouble {
            (AgentState::Unfit, Some(trouble.clone()))
        } else if let Some(reason) = member.record.quarantine() {
            (AgentState::Quarantined, Some(reason))
        } else {
            (if member.held.is_empty() { AgentState::Idle } else { AgentState::Busy }, None)
        }
    }

    fn job_of(&self, lease: &Lease) -> Option<RunningJob> {
        let member = self.members.get(&lease.agent).filter(|member| member.is_connected())?;
        let (progress, since) = member.progress.get(&lease.attempt)?;
        let (number, name) = lease.jobs.iter().find(|(number, _)| *number == progress.job)?.clone();
        Some(RunningJob {
            number,
            name,
            node: member.node.name.clone(),
            stage: progress.stage,
            stage_seconds: since.elapsed().as_secs_f64(),
            detail: progress.detail.clone(),
        })
    }

    /// The jobs that are running, or else why none is.
    fn activity(&self, id: Uuid) -> (Vec<RunningJob>, Option<String>) {
        let Some(live) = self.sessions.get(&id) else { return (Vec::new(), None) };
        let jobs: Vec<RunningJob> = live.leases.iter().filter_map(|lease| self.job_of(lease)).collect();
        let reason = match live.leases.first() {
            None if live.queued.is_none() && live.is_consulting => Some("the advisor is thinking".to_owned()),
            None if live.queued.is_none() && live.stays_open => Some("it is open for more variants".to_owned()),
            None => live.queued.as_ref().and_then(|queued| queued.reason.clone()),
            Some(_) if jobs.iter().any(|job| job.stage != Stage::WaitingForGpus) => None,
            Some(lease)
                if matches!(self.standing(&lease.agent, &lease.attempt), Standing::Away | Standing::Expired) =>
            {
                Some("its agent is not connected, and may come back".to_owned())
            }
            Some(_) => jobs.first().map(|job| format!("{}: {}", job.node, job.detail)),
        };
        (jobs, reason)
    }

    /// What a session is waiting for or stuck in, which the planner cannot see.
    pub fn circumstance(&self, id: Uuid) -> Option<String> {
        let (jobs, reason) = self.activity(id);
        let stuck = jobs.first().map(|RunningJob { number, stage, node, stage_seconds, detail, .. }| {
            let place = format!("job {number} was in {} on {node} for {}", stage.in_words(), clock(*stage_seconds));
            if detail.is_empty() { place } else { format!("{place}: {detail}") }
        });
        stuck.or(reason)
    }

    /// Adds to a stored session what has happened since it was written.
    pub fn refresh(&mut self, mut session: Session) -> Session {
        let Some(id) = session.id.parse().ok().filter(|_| session.status != Status::Finished) else { return session };
        (session.jobs, session.waiting_reason) = self.activity(id);
        session.job = session.jobs.first().cloned();
        if let Some(live) = self.sessions.get_mut(&id) {
            let (budget, mut spent) = (session.summary.budget.clone(), session.summary.spent);
            if let Some(summary) = &live.summary {
                (spent.boots, spent.gpu_seconds) = (summary.spent.boots, summary.spent.gpu_seconds);
                session.summary.clone_from(summary);
            }
            if let Some(clocks) = live.clocks() {
                (spent.queued_seconds, spent.run_seconds) = (clocks.queued_seconds, clocks.run_seconds);
            }
            (session.summary.budget, session.summary.spent) = (budget, spent);
            session.last_progress_at = session.last_progress_at.max(rfc3339(live.progressed_at));
        }
        session
    }

    /// In the order of their ids.
    pub fn agents(&self, after: &str, most: usize, is_wanted: impl Fn(&Member) -> bool) -> Vec<Agent> {
        let mut leases: HashMap<&str, Vec<_>> = HashMap::new();
        for (id, live) in &self.sessions {
            live.leases.iter().for_each(|lease| leases.entry(&lease.agent).or_default().push((id, live, lease)));
        }
        let page = self.members.iter().filter(|(id, member)| id.as_str() > after && is_wanted(member)).take(most);
        let agents = page.map(|(id, member)| {
            let blocks = leases.get(id.as_str()).into_iter().flatten().map(|(session, live, lease)| RunningBlock {
                session: session.to_string(),
                session_name: live.summary.as_ref().map(|summary| summary.name.clone()).unwrap_or_default(),
                gpus: lease.gpus,
                exclusive: lease.is_exclusive,
                job: self.job_of(lease),
            });
            let (state, reason) = self.state_of(member);
            Agent {
                id: id.clone(),
                node: member.node.clone(),
                state,
                reason: reason.map(|reason| format!("{} {reason}", member.node.name)),
                blocks: blocks.collect(),
                quarantined: member.state.quarantined.clone().into_iter().collect(),
                silent_seconds: member.silence.as_secs_f64(),
                seconds_left: member.state.seconds_left,
            }
        });
        agents.collect()
    }
}

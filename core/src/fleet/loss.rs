//! Attempts that end without results, and what they are charged.

use super::blame::Fall;
use super::claims::{OpenAttempt, SessionView};
use super::strikes::Conduct;
use crate::history::Block;
use crate::job::JobResult;
use crate::launch::failure::FailureClass;

#[derive(Clone, Debug, PartialEq)]
pub enum LossCause {
    Silence,
    Restart {
        jobs_started: u32,
    },
    /// One of the agents that do not lead was stopped.
    Left {
        jobs_started: u32,
    },
    /// With what is wrong with it.
    BadReport(String),
    /// It never reached its agent, which has come back outdated or on other hardware.
    Undeliverable,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    pub attempt: String,
    /// The one that went down.
    pub agent: String,
    /// All of the attempt's.
    pub agents: Vec<String>,
    /// The name of that one's node.
    pub node: String,
    pub cause: LossCause,
    pub jobs_started: u32,
    /// The number of the job that was running when its agent went down, if that is known.
    pub job: Option<u32>,
    pub seconds: f64,
    /// What is stored in place of the loss, if the launch is to blame for it.
    pub blame: Option<Vec<JobResult>>,
}

/// The results of a report, or why its attempt is lost.
///
/// Results that cannot be read are given up, or the agent would send them for ever. An agent that does not lead holds
/// a block until it is told that it is over, so its report means that it has dropped out.
pub fn usable_results(
    block: &Block,
    is_leader: bool,
    results: Result<Vec<JobResult>, String>,
    jobs_started: u32,
) -> Result<Vec<JobResult>, LossCause> {
    match results.map_err(LossCause::BadReport)? {
        results if results.is_empty() => Err(LossCause::Restart { jobs_started }),
        results if !is_leader => Err(match results.last().and_then(|last| last.failure.as_ref()) {
            Some(failure) if failure.class == FailureClass::Node => LossCause::BadReport(failure.cause.clone()),
            _ => LossCause::Left { jobs_started: results.len() as u32 },
        }),
        results if results.len() <= block.jobs.len() => Ok(results),
        _ => Err(LossCause::BadReport("its agent sent more results than it had jobs".to_owned())),
    }
}

impl Loss {
    pub fn of(session: &SessionView<'_>, open: OpenAttempt<'_>, agent: &str, cause: LossCause) -> Self {
        Self::during(session, open, agent, cause, None)
    }

    /// Charges the run clock's time since the attempt was sent, and every boot that may have happened.
    /// `last_heard_of` is the job that a silent agent was running at its last heartbeat.
    pub(super) fn during(
        session: &SessionView<'_>,
        open: OpenAttempt<'_>,
        agent: &str,
        cause: LossCause,
        last_heard_of: Option<u32>,
    ) -> Self {
        let jobs = open.attempt.block.jobs.len() as u32;
        let seconds = session.history.clocks.run_seconds - open.attempt.start_seconds;
        let (jobs_started, seconds) = match cause {
            // A silent agent may be running them all at this moment, so none of their boots is issued again.
            LossCause::Silence | LossCause::BadReport(_) => (jobs, seconds),
            LossCause::Restart { jobs_started } | LossCause::Left { jobs_started } => (jobs_started.min(jobs), seconds),
            // The others of its crew have held their GPUs while they waited for it.
            LossCause::Undeliverable => (0, if open.agents.len() > 1 { seconds } else { 0.0 }),
        };
        let (attempt, agent) = (open.id.to_owned(), agent.to_owned());
        let place = open.agents.iter().position(|own| *own == agent).and_then(|at| open.attempt.nodes.get(at));
        let (agents, node) = (open.agents.to_vec(), place.map(|node| node.name.clone()).unwrap_or_default());
        let jobs = &open.attempt.block.jobs;
        let job = match cause {
            LossCause::Silence => last_heard_of,
            LossCause::Restart { .. } => jobs[..jobs_started as usize].last().map(|job| job.number),
            LossCause::Left { .. } | LossCause::BadReport(_) | LossCause::Undeliverable => None,
        };
        let is_down = matches!(cause, LossCause::Silence | LossCause::Restart { .. }) && jobs_started > 0;
        let fall = Fall { history: session.history, attempt: open.attempt, job, jobs_started, seconds };
        // Any of several nodes may go down by itself, so two such losses say nothing of the launch.
        let blame = (is_down && agents.len() == 1 && session.stop.is_none()).then(|| fall.blame()).flatten();
        Self { attempt, agent, agents, node, cause, jobs_started, job, seconds, blame }
    }

    pub fn why(&self) -> &str {
        match &self.cause {
            LossCause::Silence => "its agent went silent",
            LossCause::Restart { .. } => "its agent was restarted",
            LossCause::Left { .. } => "its agent was stopped",
            LossCause::BadReport(flaw) => flaw,
            LossCause::Undeliverable => "it never reached its agent, which can no longer run it",
        }
    }

    pub(super) fn conduct(&self) -> Option<Conduct> {
        match self.cause {
            _ if self.blame.is_some() => None,
            LossCause::Silence => Some(Conduct::Faulty("it stopped responding during a boot".to_owned())),
            LossCause::Restart { .. } | LossCause::BadReport(_) => Some(Conduct::Faulty(self.why().to_owned())),
            LossCause::Left { .. } | LossCause::Undeliverable => None,
        }
    }
}

//! The agents and the unfinished sessions as they are now. Nothing here needs to survive a restart.

mod live;
mod member;
mod views;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMapExt, HashSetExt};
use tokio::sync::Notify;
use tonic::Status;
use uuid::Uuid;
use warmlap_core::schedule::{self, Load, Machine, Need, Request};
use warmlap_proto::Heartbeat;

pub use live::Live;
pub use member::{Member, Outbox};

use crate::store::{Reading, now};
use live::{LONGEST_STEP, Lease};

/// Of a token's GPU time, as it counts against its share.
const HALF_LIFE_SECONDS: f64 = 3600.0;

/// How long an agent that has gone is still listed.
const REMEMBERED: Duration = Duration::from_secs(24 * 3600);

pub struct Board {
    /// By `TOKEN/AGENT`, so that one token cannot speak for another's agents.
    pub members: BTreeMap<String, Member>,
    pub sessions: HashMap<Uuid, Live>,
    /// By node name.
    pub drained: BTreeSet<String>,
    /// Why no new work is taken.
    pub disk_trouble: Option<String>,
    /// By token.
    usage: HashMap<String, f64>,
    lease: Duration,
    quarantines: bool,
    /// Agents get a whole lease from the start to come back.
    uptime: Duration,
    ticked_at: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Held,
    /// Its agent is here and does not have it.
    Missing,
    Away,
    Expired,
}

impl Board {
    pub fn new(lease: Duration, quarantines: bool, drained: BTreeSet<String>) -> Self {
        Self {
            members: BTreeMap::new(),
            sessions: HashMap::new(),
            drained,
            disk_trouble: None,
            usage: HashMap::new(),
            lease,
            quarantines,
            uptime: Duration::ZERO,
            ticked_at: Instant::now(),
        }
    }

    /// Returns the signal for a new driver, if the session had none.
    pub fn wake(&mut self, id: Uuid) -> Option<Arc<Notify>> {
        if let Some(live) = self.sessions.get_mut(&id) {
            live.wake();
            return None;
        }
        Some(self.live(id).signal.clone())
    }

    pub fn live(&mut self, id: Uuid) -> &mut Live {
        self.sessions.entry(id).or_default()
    }

    /// A new stream takes the place of the agent's earlier one.
    pub fn join(&mut self, agent: &str, mut member: Member, state: Heartbeat) {
        if let Some(mut earlier) = self.members.remove(agent) {
            earlier.hang_up(Status::aborted("another agent has connected with the same token and data folder"));
            (member.record, member.progress) = (earlier.record, earlier.progress);
        }
        // A node that came back with another data folder or token is listed once.
        self.members
            .retain(|_, other| other.is_connected() || !other.held.is_empty() || other.node.name != member.node.name);
        member.hear(state);
        self.members.insert(agent.to_owned(), member);
        let has_work_there = |live: &&mut Live| live.leases.iter().any(|lease| lease.agent == agent);
        self.sessions.values_mut().filter(has_work_there).for_each(Live::wake);
        self.schedule();
    }

    /// The member, if this is still its stream.
    fn speaker(&mut self, agent: &str, outbox: &Outbox) -> Option<&mut Member> {
        self.members.get_mut(agent).filter(|member| member.outbox.as_ref().is_some_and(|own| own.same_channel(outbox)))
    }

    /// Whether the stream is still wanted.
    pub fn hear(&mut self, agent: &str, outbox: &Outbox, heartbeat: Heartbeat) -> bool {
        let Some(moved) = self.speaker(agent, outbox).map(|member| member.hear(heartbeat)) else { return false };
        let has_moved = |lease: &Lease| lease.agent == agent && moved.contains(&lease.attempt);
        for live in self.sessions.values_mut().take_while(|_| !moved.is_empty()) {
            if live.leases.iter().any(has_moved) {
                live.progressed_at = now();
            }
        }
        true
    }

    pub fn leave(&mut self, agent: &str, outbox: &Outbox) {
        self.speaker(agent, outbox).into_iter().for_each(|member| member.outbox = None);
    }

    /// Ends the streams of these tokens' agents.
    pub fn dismiss(&mut self, tokens: &HashSet<String>) {
        for (id, member) in &mut self.members {
            if id.split_once('/').is_some_and(|(token, _)| tokens.contains(token)) {
                member.hang_up(Status::unauthenticated("its token has been revoked"));
            }
        }
    }

    /// Notes how one of an agent's blocks went.
    pub fn note(&mut self, agent: &str, fault: Option<String>) {
        if let Some(member) = self.members.get_mut(agent).filter(|_| self.quarantines) {
            member.record.note(fault);
            if let Some(reason) = member.record.quarantine() {
                tracing::warn!(node = member.node.name, "the agent {reason}");
            }
        }
    }

    pub fn standing(&self, agent: &str, attempt: &str) -> Standing {
        match self.members.get(agent) {
            Some(member) if member.is_connected() && member.held.contains(attempt) => Standing::Held,
            Some(member) if member.is_connected() => Standing::Missing,
            away if away.map_or(self.uptime, |member| member.silence) > self.lease => Standing::Expired,
            _ => Standing::Away,
        }
    }

    pub fn tick(&mut self) {
        let step = std::mem::replace(&mut self.ticked_at, Instant::now()).elapsed().min(LONGEST_STEP);
        self.uptime += step;
        self.members.retain(|_, member| {
            member.silence += step;
            if member.silence > self.lease {
                member.hang_up(Status::unavailable("no heartbeat arrived in time"));
            }
            member.silence < REMEMBERED.max(self.lease * 2)
        });
        self.usage.values_mut().for_each(|usage| *usage *= 0.5_f64.powf(step.as_secs_f64() / HALF_LIFE_SECONDS));
        self.usage.retain(|_, usage| *usage > 0.001);
        for live in self.sessions.values_mut() {
            live.clocks();
            let gpus: u32 = live.leases.iter().map(|lease| lease.gpus.max(1)).sum();
            *self.usage.entry(live.owner.clone()).or_default() += f64::from(gpus) * step.as_secs_f64();
        }
        self.schedule();

        let machines = self.after_the_queue(|_| true);
        let is_due = |live: &Live| {
            live.is_overdue()
                || live.leases.iter().any(|lease| {
                    matches!(self.standing(&lease.agent, &lease.attempt), Standing::Missing | Standing::Expired)
                })
                || live.spare.as_ref().is_some_and(|need| schedule::best_fit(need, &machines).is_some())
        };
        let due: Vec<Uuid> = self.sessions.iter().filter(|(_, live)| is_due(live)).map(|(id, _)| *id).collect();
        due.into_iter().for_each(|id| self.live(id).wake());
    }

    pub fn readings(&mut self) -> Vec<Reading> {
        let active = self.sessions.iter_mut().filter(|(_, live)| live.activity() != "paused");
        active
            .filter_map(|(id, live)| {
                Some(Reading { session: *id, clocks: live.clocks()?, progressed_at: live.progressed_at })
            })
            .collect()
    }

    fn connected(&self) -> impl Iterator<Item = (&String, &Member)> {
        self.members.iter().filter(|(_, member)| member.is_connected())
    }

    /// In the order of [`Self::connected`], loaded with the leases that `counts`.
    fn machines(&self, counts: impl Fn(&Lease) -> bool) -> Vec<Machine<'_>> {
        // This runs under the board's lock at every dispatch, and the standard hasher was most of its time.
        let mut loads = foldhash::HashMap::<&str, Load>::with_capacity(self.members.len());
        let mut leased = foldhash::HashSet::with_capacity(self.members.len());
        for lease in self.sessions.values().flat_map(|live| &live.leases).filter(|lease| counts(lease)) {
            loads.entry(&lease.agent).or_default().add(lease.gpus, lease.is_exclusive);
            leased.insert(&lease.attempt);
        }
        let machines = self.connected().map(|(id, member)| {
            let mut load = loads.get(id.as_str()).copied().unwrap_or_default();
            // A block that was given up for lost still has its GPUs until the agent says that it is over.
            load.add(0, member.held.iter().any(|attempt| !leased.contains(attempt)));
            Machine {
                node: &member.node,
                hardware: &member.hardware,
                closed: self.state_of(member).1,
                quarantined_gpus: member.state.quarantined.len() as u32,
                strikes: member.record.strikes,
                seconds_left: member.state.seconds_left,
                load,
            }
        });
        machines.collect()
    }

    fn requests(&self) -> (Vec<Uuid>, Vec<Request<'_>>) {
        let requests = self.sessions.iter().filter_map(|(id, live)| {
            let (queued, usage) = (live.queued.as_ref()?, self.usage.get(&live.owner).copied().unwrap_or_default());
            Some((*id, Request { need: &queued.need, usage, waited_seconds: queued.since.elapsed().as_secs_f64() }))
        });
        requests.unzip()
    }

    /// The machines as they would be once every queued block had had its turn.
    fn after_the_queue(&self, counts: impl Fn(&Lease) -> bool) -> Vec<Machine<'_>> {
        let mut machines = if self.disk_trouble.is_none() { self.machines(counts) } else { Vec::new() };
        schedule::schedule(&self.requests().1, &mut machines);
        machines
    }

    /// A node that nothing is waiting for, once the leases that `have_ended` are over.
    pub fn spare_node(&self, need: &Need, have_ended: &[String]) -> Option<String> {
        let machines = self.after_the_queue(|lease| !have_ended.contains(&lease.attempt));
        schedule::best_fit(need, &machines).map(|index| machines[index].node.name.clone())
    }

    /// Grants agents to queued blocks and wakes their drivers, and gives the others their reasons for waiting.
    pub fn schedule(&mut self) {
        let (ids, requests) = self.requests();
        let answers = match &self.disk_trouble {
            _ if ids.is_empty() => return,
            Some(trouble) => vec![Err(trouble.clone()); ids.len()],
            None => schedule::schedule(&requests, &mut self.machines(|_| true)),
        };
        let connected: Vec<_> = self.members.iter().filter(|(_, member)| member.is_connected()).collect();
        for (id, answer) in ids.iter().zip(answers) {
            let Some(live) = self.sessions.get_mut(id) else { continue };
            live.clocks();
            live.is_held_up = self.disk_trouble.is_some();
            match answer.map(|index| connected[index]) {
                Ok((agent, member)) => {
                    live.leases.extend(live.queued.take().map(|queued| queued.grant(agent, &member.node)));
                    live.wake();
                }
                Err(reason) => live.queued.iter_mut().for_each(|queued| queued.reason = Some(reason.clone())),
            }
        }
    }
}

//! Fleets in which some nodes are bad for good, and launches that are bad for their node.

use std::collections::BTreeSet;
use std::time::Duration;

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use warmlap_core::fleet::{AgentState, Vitals};
use warmlap_core::history::{Block, Outcome, Phase, Purpose, StopReason, Verdict, VerdictReason};
use warmlap_core::job::{Progress, Stage};
use warmlap_core::launch::failure::FailureClass;
use warmlap_core::report::Report;
use warmlap_core::spec::recipe::FindingKind;
use warmlap_sim::harness::cases::in_parallel;
use warmlap_sim::harness::{Boot, Conditions, Session};

use super::agent::{Agent, Flaw};
use super::audit::TICK;
use super::server::Server;
use crate::session;

const TEN: &str = "a b c d e f g h i j";

/// A fleet whose network never fails.
struct CalmFleet {
    /// Whether a job of this phase and name takes its agent down.
    kills: fn(Phase, &str) -> bool,
    /// Whether such an agent is never heard of again.
    stays_down: bool,
    server: Server,
    agents: Vec<Agent>,
    conditions: Conditions,
    now: Duration,
    /// The sessions, in the order in which they finished, each with the boots of all until then.
    finishes: Vec<(usize, u32)>,
}

impl CalmFleet {
    fn new(flaws: &[Option<Flaw>]) -> Self {
        let nodes = Session::new::<&str>(&[]).on_nodes(flaws.len()).nodes;
        let mut agents: Vec<Agent> = nodes.into_iter().enumerate().map(|(at, node)| Agent::new(at, node)).collect();
        agents.iter_mut().zip(flaws).for_each(|(agent, flaw)| agent.flaw = *flaw);
        let mut server = Server::default();
        server.restart();
        let (kills, stays_down) = ((|_, name| name == "killer") as fn(Phase, &str) -> bool, false);
        Self {
            kills,
            stays_down,
            server,
            agents,
            conditions: Conditions::USUAL,
            now: Duration::ZERO,
            finishes: Vec::new(),
        }
    }

    fn tick(&mut self) {
        let Self { kills, stays_down, server, agents, conditions, now, finishes } = self;
        *now += TICK;
        server.tick(TICK);
        for agent in agents.iter_mut().filter(|agent| agent.stopped_until < *now) {
            let mut running = agent.running(server).into_iter();
            if let Some((id, job)) =
                running.find(|(id, job)| kills(server.attempt(*id).block.purpose.phase(), &job.name))
            {
                let progress = Progress { job: job.number, stage: Stage::Boot, detail: String::new() };
                agent.die(server);
                if *stays_down {
                    server
                        .board
                        .hear(&agent.id, Vitals { progress: [(id.text(), progress)].into(), ..Vitals::default() });
                    agent.stopped_until = Duration::MAX;
                    continue;
                }
            }
            agent.converse(server, *now);
            agent.work(server, *conditions, *now);
            for delivery in agent.deliveries() {
                agent.acknowledge(delivery.id);
                server.report(delivery);
            }
        }
        while let Some(&index) = server.woken.first() {
            server.take_turn(index);
            if server.sessions[index].is_finished && finishes.iter().all(|(other, _)| *other != index) {
                finishes.push((index, server.sessions.iter().map(|it| it.session.history.spent().0).sum()));
            }
        }
    }

    fn run(&mut self, sessions: impl IntoIterator<Item = Session>) -> Vec<Report> {
        sessions.into_iter().for_each(|session| self.server.submit(session, true));
        while self.finishes.len() < self.server.sessions.len() {
            assert!(self.now < Duration::from_secs(200 * 3600), "a session never ends");
            self.tick();
        }
        let stored = self.server.sessions.iter();
        stored.map(|it| Report::build("any", &it.session.spec, &it.session.history, it.stop.as_ref())).collect()
    }
}

fn failed(report: &Report) -> Vec<(&str, Option<FailureClass>)> {
    let entries = report.variants.iter().chain([&report.baseline]).filter(|entry| entry.outcome == Outcome::Failed);
    entries.map(|entry| (entry.name.as_str(), entry.failure_class)).collect()
}

#[test]
fn every_variant_is_measured_on_the_good_node_and_one_warning_names_the_bad_one() {
    for flaw in [Flaw::LacksProgram, Flaw::LacksWeights] {
        for (flaws, bad) in [([Some(flaw), None], "node-0"), ([None, Some(flaw)], "node-1")] {
            let mut fleet = CalmFleet::new(&flaws);
            let report = fleet.run([session(TEN, &["gpus=8"])]).remove(0);
            assert_eq!((report.verdict, failed(&report)), (Some(Verdict::ValidatedWin), vec![]), "{flaws:?}");
            assert!(report.variants.iter().all(|entry| entry.outcome == Outcome::Measured), "{flaws:?}");
            assert_eq!(report.warnings.iter().filter(|it| it.starts_with(&format!("{bad} was left out"))).count(), 1);
            assert_eq!(report.evidence.jobs.iter().filter(|job| job.failure_class.is_some()).count(), 1, "{flaws:?}");
            let recipe = fleet.server.sessions[0].session.recipe().unwrap();
            assert!(recipe.findings.iter().all(|finding| finding.kind != FindingKind::CannotBoot));
        }
    }
}

#[test]
fn a_launch_that_failed_on_an_unproven_node_is_settled_on_a_proven_one() {
    let bad = Some(Flaw::LacksWeights);
    let report = CalmFleet::new(&[None, bad, bad, bad, bad]).run([session(TEN, &["gpus=8"])]).remove(0);
    assert_eq!((report.verdict, failed(&report)), (Some(Verdict::ValidatedWin), vec![]));
    assert_eq!(report.warnings.iter().filter(|it| it.contains("was left out")).count(), 4);
}

#[test]
fn a_session_that_no_node_can_run_fails_at_once() {
    for (flaw, boots) in [(Flaw::LacksProgram, 0), (Flaw::LacksWeights, 3)] {
        let report = CalmFleet::new(&[Some(flaw); 4]).run([session("a", &[])]).remove(0);
        assert_eq!((report.stop_reason, report.spent.boots), (Some(StopReason::BaselineFailed), boots));
    }
}

#[test]
fn a_variant_that_takes_down_two_agents_has_failed_and_those_beside_it_have_not() {
    for nodes in [1, 3] {
        let report = CalmFleet::new(&vec![None; nodes]).run([session("a b killer c", &[])]).remove(0);
        assert_eq!(failed(&report), [("killer", Some(FailureClass::AgentLost))]);
        assert_eq!(report.evidence.jobs.iter().filter(|job| job.name == "killer").count(), 2);
        assert_eq!(report.verdict, Some(Verdict::ValidatedWin));
    }
}

/// For both orders of a pair, on one node and on several, and with agents that come back or do not.
fn reports_with(kills: fn(Phase, &str) -> bool) -> Vec<Report> {
    let cases = [(1, false), (3, false), (4, true)].into_iter().flat_map(|case| (0..4).map(move |seed| (case, seed)));
    let report_of = |((nodes, stays_down), seed)| {
        let mut fleet = CalmFleet { kills, stays_down, ..CalmFleet::new(&vec![None; nodes]) };
        fleet.run([session("a b", &[&format!("seed={seed}")])]).remove(0)
    };
    cases.map(report_of).collect()
}

#[test]
fn a_candidate_that_takes_down_its_agents_loses_and_the_session_goes_on() {
    let in_pairs = reports_with(|phase, name| phase == Phase::Validate && name == "a");
    let in_sweeps = reports_with(|phase, name| phase == Phase::Sweep && name == "a");
    let falls =
        |report: &Report| report.evidence.jobs.iter().filter(|job| job.name == "a" && job.score.is_none()).count();
    assert_eq!(BTreeSet::from_iter(in_pairs.iter().map(falls)), [2, 3].into());
    for (reports, reason) in [(in_pairs, VerdictReason::LaunchFailed), (in_sweeps, VerdictReason::DropIn)] {
        for report in reports {
            assert!(report.stop_reason.unwrap().is_orderly(), "{:?}", report.stop_detail);
            assert_eq!((report.verdict_reason, report.best.name.as_str()), (Some(reason), "baseline"));
        }
    }
}

#[test]
fn a_candidate_is_not_blamed_for_agents_that_the_baseline_or_the_node_takes_down() {
    let killers: [fn(Phase, &str) -> bool; 3] = [
        |phase, name| phase == Phase::Validate && name == "baseline",
        |phase, _| phase == Phase::Validate,
        |phase, name| phase == Phase::Sweep && name == "baseline",
    ];
    for report in killers.into_iter().flat_map(reports_with) {
        assert_eq!((report.stop_reason, failed(&report)), (Some(StopReason::AgentLost), vec![]));
        assert!(report.evidence.jobs.iter().all(|job| job.failure_class.is_none()));
    }
}

#[test]
fn pairs_that_cannot_be_used_end_the_session_in_words_that_say_whose_fault_it_was() {
    for (arm, class, words) in [
        ("a", FailureClass::Port, "node-0 could not run the candidate"),
        ("baseline", FailureClass::Port, "node-0 could not run the baseline"),
        ("baseline", FailureClass::OutOfMemory, "the baseline failed"),
    ] {
        let report = session("a", &[]).run(|scene| match scene.block.purpose.phase() {
            Phase::Validate if scene.job.name == arm => Boot::fails(class),
            _ => Boot::serves(if scene.has("a") { 1200.0 } else { 1000.0 }),
        });
        assert!(format!("{:?}", report.stop_detail).contains(words), "{:?}", report.stop_detail);
    }
}

#[test]
fn a_control_goes_to_its_own_node_whatever_became_of_the_last() {
    let mut fleet = CalmFleet::new(&[None, Some(Flaw::LacksWeights)]);
    fleet.run([session(TEN, &["gpus=8"])]);
    let mut history = fleet.server.sessions[0].session.history.clone();
    history.attempts.truncate(history.attempts.iter().position(|it| it.doubts_its_node()).unwrap() + 1);
    let trial = history.attempts.last().unwrap().block.clone();
    assert!(history.needs_a_proven_node(&trial));
    history.attempts.last_mut().unwrap().block.purpose = Purpose::Control;
    assert!(!history.needs_a_proven_node(&Block { purpose: Purpose::Control, ..trial }));
}

#[test]
fn a_small_first_node_does_not_cap_the_search() {
    let variants = "variants=[{name: tp8, add: -tp 8}, {name: tp16, add: -tp 16}]";
    let mut fleet = CalmFleet::new(&[None, None]);
    fleet.agents[0].node.gpus.truncate(2);
    let settings =
        ["command=vllm serve M -tp 2", "gpus=null", "playbook=false", "objective.metric=p99_tpot_ms", variants];
    let report = fleet.run([Session::new(&settings)]).remove(0);
    assert_eq!(report.evidence.node.as_ref().unwrap().name, "node-0");
    assert_eq!(report.variants[0].outcome, Outcome::Measured);
    assert_eq!(report.variants[1].reason.as_deref(), Some("it needs 16 GPUs, and no node like node-0 has more than 8"));
}

#[test]
fn a_tokens_oldest_session_finishes_first() {
    // The server gives every other session to the same token, and those between want hardware that it lacks.
    let other = || session("", &["placement.gpu=H100", "budget.queue=1m"]);
    let own = || session("a b c d", &["gpus=8", "budget.queue=100h"]);
    let mut fleet = CalmFleet::new(&[None]);
    let boots = Vec::from_iter(fleet.run([own(), other(), own(), other(), own()]).iter().map(|it| it.spent.boots));
    let expected = [(0, boots[0]), (2, boots[0] + boots[2]), (4, boots.iter().sum())];
    assert_eq!(fleet.finishes[2..], expected);
}

#[test]
fn a_quarantine_outlives_the_server() {
    let mut fleet = CalmFleet::new(&[None]);
    fleet.agents[0].failing_until = Duration::MAX;
    fleet.run([session("a", &[])]);
    fleet.server.restart();
    fleet.tick();
    let board = &fleet.server.board;
    assert_eq!(board.state_of(&board.members["node-0"]).0, AgentState::Quarantined);
}

/// `WARMLAP_FLEET_SESSIONS` makes it longer.
#[test]
fn a_quarter_of_bad_nodes_fails_no_good_launch_and_costs_few_boots() {
    let fleets = std::env::var("WARMLAP_FLEET_SESSIONS").map_or(24, |count| count.parse::<u64>().unwrap()).div_ceil(3);
    let boots_of = |seed: u64, has_bad_nodes: bool| {
        let (mut rng, mut fleet) = (ChaCha8Rng::seed_from_u64(seed), CalmFleet::new(&[None; 8]));
        fleet.conditions.seed = 3 * seed;
        let mut agents = Vec::from_iter(&mut fleet.agents);
        agents.shuffle(&mut rng);
        for agent in agents.into_iter().take(if has_bad_nodes { 2 } else { 0 }) {
            match [Flaw::LacksProgram, Flaw::LacksWeights, Flaw::HasStranger].get(rng.random_range(0..4)) {
                Some(&flaw) => agent.flaw = Some(flaw),
                None => agent.node.gpus.truncate(2),
            }
        }
        let settings = |gpus| [format!("gpus={gpus}"), format!("seed={seed}"), "accuracy.task=none".to_owned()];
        let reports = fleet.run([2, 4, 8].map(|gpus| session(TEN, &settings(gpus).each_ref().map(String::as_str))));
        for report in &reports {
            assert!(failed(report).is_empty() && report.stop_reason.unwrap().is_orderly(), "seed {seed}: {report:?}");
        }
        reports.iter().map(|report| report.spent.boots).sum::<u32>()
    };
    let each = in_parallel(fleets, |seed| [false, true].map(|has_bad_nodes| boots_of(seed, has_bad_nodes)));
    let [usual, needed] = [0, 1].map(|arm| each.iter().map(|both| f64::from(both[arm])).sum::<f64>());
    println!("{} sessions took {needed} boots, and {usual} with no bad node", 3 * fleets);
    assert!(needed <= 1.15 * usual);
}

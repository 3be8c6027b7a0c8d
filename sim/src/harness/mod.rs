//! Drives the real planner through a whole session in virtual time.

use warmlap_core::accuracy::parity::{Answer, ParityRun};
use warmlap_core::accuracy::{Evaluation, probes};
use warmlap_core::failure::{Failure, FailureClass};
use warmlap_core::history::{Attempt, Block, History, State};
use warmlap_core::job::{Job, JobResult, Measurement, Probe, Round, Stage, Task};
use warmlap_core::metrics::{Metrics, Timing};
use warmlap_core::node::Node;
use warmlap_core::planner::{self, Step, Stop};
use warmlap_core::report::Report;
use warmlap_core::spec::Spec;
use warmlap_core::workload::Workload;

/// The field's usual costs, with which 16 hours buy about 64 boots.
pub const BOOT_SECONDS: f64 = 420.0;
pub const ROUND_SECONDS: f64 = 240.0;

/// What one boot does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Boot {
    /// At this many output tokens a second.
    Serves(f64),
    /// The same, with wrong answers.
    Lies(f64),
    Fails(FailureClass),
    /// Its agent goes away.
    Lost,
}

pub struct Session {
    pub spec: Spec,
    pub node: Node,
    /// What a probe finds.
    pub probe: Probe,
    pub history: History,
}

impl Session {
    pub fn new(spec: Spec, node: Node) -> Self {
        Self { spec, node, probe: Probe::default(), history: History::default() }
    }

    /// Runs to the stop, asking `world` what each boot does.
    pub fn run(&mut self, mut world: impl FnMut(&Block, &Job) -> Boot) -> Report {
        loop {
            if let Some(stop) = self.step(&mut world) {
                return Report::build("simulated", &self.spec, &self.history, Some(&stop));
            }
        }
    }

    /// Plans and runs one block.
    pub fn step(&mut self, world: &mut impl FnMut(&Block, &Job) -> Boot) -> Option<Stop> {
        let block = match planner::plan(&self.spec, &self.history) {
            Step::Start(block) => block,
            Step::Stop(stop) => return Some(stop),
            Step::Wait => unreachable!("every block has ended before the next plan"),
        };
        let state = self.run_block(&block, world);
        self.history.clocks.run_seconds += match &state {
            State::Reported(results) => results.iter().map(JobResult::busy_seconds).sum(),
            _ => BOOT_SECONDS,
        };
        self.history.attempts.push(Attempt { block, node: Some(self.node.clone()), state });
        None
    }

    fn run_block(&self, block: &Block, world: &mut impl FnMut(&Block, &Job) -> Boot) -> State {
        let mut results = Vec::new();
        for (jobs_started, job) in (1..).zip(&block.jobs) {
            let mut result = JobResult { simulated: true, ..JobResult::default() };
            let Task::Measure(measurement) = &job.task else {
                results.push(JobResult { probe: Some(self.probe.clone()), ..result });
                continue;
            };
            result.booted = true;
            result.gpus = self.node.gpus.iter().take(block.gpus.on(&self.node) as usize).cloned().collect();
            result.seconds.insert(Stage::Boot, BOOT_SECONDS);
            match world(block, job) {
                Boot::Lost => return State::Lost { jobs_started, seconds: BOOT_SECONDS },
                Boot::Fails(class) => {
                    result.failure = Some(Failure::new(class, format!("a simulated {class} failure")))
                }
                Boot::Serves(speed) => measure(&mut result, measurement, speed, true),
                Boot::Lies(speed) => measure(&mut result, measurement, speed, false),
            }
            let is_last = result.failure.is_some() && block.stops_at_failure();
            results.push(result);
            if is_last {
                break;
            }
        }
        State::Reported(results)
    }
}

fn measure(result: &mut JobResult, measurement: &Measurement, speed: f64, is_right: bool) {
    let round = |workload: &Workload| {
        let seconds = f64::from(workload.osl.mean()) / speed;
        let timing = Timing {
            input_tokens: workload.isl.mean(),
            output_tokens: workload.osl.mean(),
            e2el: seconds,
            ..Timing::default()
        };
        Round {
            concurrency: workload.concurrency,
            metrics: Ok(Metrics::of_round(&[&timing], 0, seconds)),
            telemetry: None,
            rate_steps: Vec::new(),
        }
    };
    result.rounds = measurement.rounds.iter().map(round).collect();
    result.seconds.extend([(Stage::Warmup, ROUND_SECONDS), (Stage::Timed, ROUND_SECONDS * result.rounds.len() as f64)]);
    let answer = |probe: probes::Probe| {
        let reply = Ok(probe.expected.clone().filter(|_| is_right).unwrap_or_else(|| "some other words".to_owned()));
        Answer { id: probe.id, kind: probe.kind, expected: probe.expected, reply }
    };
    let parity = || ParityRun { answers: probes::all(0).into_iter().map(answer).collect(), again: Vec::new() };
    result.evaluation = (measurement.parity_passes > 0).then(|| Evaluation { parity: parity(), task: None });
}

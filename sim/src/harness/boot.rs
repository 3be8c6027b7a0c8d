//! What an agent would report of one simulated boot.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use warmlap_core::accuracy::parity::{Answer, ParityRun};
use warmlap_core::accuracy::scored::{Mark, Score, TaskRun};
use warmlap_core::accuracy::{Evaluation, Task, probes};
use warmlap_core::failure::{Failure, FailureClass};
use warmlap_core::job::{JobResult, Measurement, Round, Stage};
use warmlap_core::metrics::Metrics;
use warmlap_core::node::Gpu;
use warmlap_core::spec::Mode;
use warmlap_core::workload::Workload;
use warmlap_core::workload::hopeless::SLOWNESS;

/// The field's usual costs, with which 16 hours buy about 64 boots. A round takes this long at 1,000 tokens a second.
pub const BOOT_SECONDS: f64 = 420.0;
pub const ROUND_SECONDS: f64 = 240.0;

/// The share of a task's questions that the model gets right.
const TASK_SCORE: f64 = 0.9;

#[derive(Clone, Debug, PartialEq)]
pub enum Boot {
    Serves(Serving),
    /// With this line in its log.
    Fails(FailureClass, String),
    /// Its agent goes away.
    Lost,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Serving {
    /// Output tokens a second.
    pub speed: f64,
    pub tpot_ms: f64,
    /// The share of answers that go from right to wrong.
    pub lost_answers: f64,
    /// The share of a task's answers that change, either way alike.
    pub flipped_answers: f64,
    /// Chooses those answers.
    pub seed: u64,
}

impl Serving {
    pub fn at(speed: f64) -> Self {
        Self { speed, tpot_ms: 32_000.0 / speed, ..Self::default() }
    }

    fn round(self, workload: &Workload, gpus: u32) -> Round {
        let mut metrics = Metrics::default();
        metrics.set("duration", self.round_seconds());
        metrics.set("output_throughput", self.speed);
        metrics.set("request_throughput", f64::from(workload.requests) / self.round_seconds());
        metrics.set("median_tpot_ms", self.tpot_ms);
        metrics.set("p99_tpot_ms", self.tpot_ms);
        metrics.add_per_gpu(gpus);
        Round { concurrency: workload.concurrency, metrics: Ok(metrics), telemetry: None, rate_steps: Vec::new() }
    }

    fn round_seconds(self) -> f64 {
        ROUND_SECONDS * 1000.0 / self.speed
    }

    fn evaluation(self, task: Option<&Task>) -> Evaluation {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        let answer = |probe: probes::Probe| {
            let right = probe.expected.clone().filter(|_| !rng.random_bool(self.lost_answers));
            Answer {
                id: probe.id,
                kind: probe.kind,
                expected: probe.expected,
                reply: Ok(right.unwrap_or_else(|| "some other words".to_owned())),
            }
        };
        let parity = ParityRun { answers: probes::all(0).into_iter().map(answer).collect(), again: Vec::new() };
        let Some(Task::Gsm8k(questions)) = task else { return Evaluation { parity, task: None } };
        let mark = |index: u32| {
            let is_easy = f64::from(index) < TASK_SCORE * f64::from(questions.limit);
            let has_flipped =
                rng.random_bool(self.flipped_answers / 2.0 / if is_easy { TASK_SCORE } else { 1.0 - TASK_SCORE });
            (index.to_string(), if is_easy != has_flipped { Mark::Right } else { Mark::Wrong })
        };
        let marks: Vec<(String, Mark)> = (0..questions.limit).map(mark).collect();
        let share = marks.iter().filter(|(_, mark)| *mark == Mark::Right).count() as f64 / marks.len() as f64;
        let scores = vec![Score::new("gsm8k", share, Some(marks.len()), "simulated")];
        Evaluation { parity, task: Some(TaskRun { scores, marks, error: None }) }
    }
}

impl Boot {
    pub fn serves(speed: f64) -> Self {
        Self::Serves(Serving::at(speed))
    }

    /// It serves, and gets every answer wrong.
    pub fn lies(speed: f64) -> Self {
        Self::Serves(Serving { lost_answers: 1.0, ..Serving::at(speed) })
    }

    pub fn fails(class: FailureClass) -> Self {
        Self::Fails(class, format!("a simulated {class} failure"))
    }

    pub fn result(&self, measurement: &Measurement, gpus: &[Gpu]) -> JobResult {
        let mut result = JobResult { simulated: true, booted: true, gpus: gpus.to_vec(), ..JobResult::default() };
        result.seconds.insert(Stage::Boot, BOOT_SECONDS);
        let serving = match self {
            Self::Serves(serving) => *serving,
            Self::Lost => return result,
            Self::Fails(class, line) => {
                return JobResult {
                    failure: Some(Failure { log_lines: vec![line.clone()], ..Failure::new(*class, line) }),
                    ..result
                };
            }
        };
        let round = serving.round_seconds();
        if let Some(par) = measurement.par_seconds.filter(|par| round > SLOWNESS as f64 * par) {
            result.seconds.insert(Stage::Warmup, SLOWNESS as f64 * par);
            return JobResult { pruned_at: Some(par / round), ..result };
        }
        let untimed = if measurement.mode == Mode::WarmServer { round } else { round / 20.0 };
        result.seconds.extend([(Stage::Warmup, untimed), (Stage::Timed, round * measurement.rounds.len() as f64)]);
        if let Some(most) = measurement.most_seconds.filter(|&most| result.busy_seconds() > most) {
            let failure = Some(Failure::new(FailureClass::Hang, "it ran out of time"));
            return JobResult { failure, seconds: [(Stage::Boot, most)].into(), ..result };
        }
        let gpus = measurement.gpus_used.unwrap_or(gpus.len() as u32);
        result.rounds = measurement.rounds.iter().map(|workload| serving.round(workload, gpus)).collect();
        result.evaluation = (measurement.parity_passes > 0).then(|| serving.evaluation(measurement.task.as_ref()));
        result
    }
}

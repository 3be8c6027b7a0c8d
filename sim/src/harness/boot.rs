//! What an agent would report of one simulated boot.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use warmlap_core::base::node::{Gpu, Telemetry};
use warmlap_core::job::{Inspected, JobResult, Mode, Procedure, Round, Stage};
use warmlap_core::launch::failure::{Failure, FailureClass};
use warmlap_core::measure::abilities::{Abilities, Errand, Errands, Showing};
use warmlap_core::measure::accuracy::divergence::NextToken;
use warmlap_core::measure::accuracy::parity::{Answer, ParityRun};
use warmlap_core::measure::accuracy::scored::{Mark, Score, TaskRun};
use warmlap_core::measure::accuracy::{AccuracyTask, Evaluation, probes};
use warmlap_core::measure::metrics::Measurements;
use warmlap_core::measure::workload::Workload;
use warmlap_core::measure::workload::hopeless::SLOWNESS;

use super::queue::Queue;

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
    /// In place of those two: every request is simulated.
    pub queue: Option<Queue>,
    /// The speed at which a round takes [`ROUND_SECONDS`], if not 1,000.
    pub speed_of_a_usual_round: Option<f64>,
    pub queueing: Option<Queueing>,
    /// A concurrency, and what the speed is multiplied by there.
    pub at_level: Option<(u32, f64)>,
    /// The slowest requests' wait for their first token, if it is measured.
    pub p99_ttft_ms: Option<f64>,
    /// Requests a second that meet the SLOs.
    pub goodput: Option<f64>,
    /// How much probability it moves between the two likeliest tokens: 0.1 is more than rounding, and 0.25 far more.
    pub blur: f64,
    /// The share of a task's answers, and of generated questions, that it loses on every boot alike.
    pub lost_task_answers: f64,
    /// How long it takes to answer parity once.
    pub parity_seconds: u16,
    /// The highest concurrency that it lives through.
    pub crashes_above: Option<u32>,
    pub cannot: Option<Errand>,
    /// The most words of a prompt that it serves, where its context is said to be 16,000.
    pub breaks_above_words: Option<u32>,
    /// A context that is too long to be tried.
    pub tells_context: Option<u32>,
    /// Its errands never end in time.
    pub is_too_slow_for_errands: bool,
    pub strains_the_client: bool,
    pub has_stranger: bool,
    /// The share of answers that go from right to wrong.
    pub lost_answers: f64,
    /// The share of a task's answers that change, either way alike.
    pub flipped_answers: f64,
    /// Chooses those answers.
    pub seed: u64,
}

/// What its own metrics say throughout a round.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Queueing {
    pub running: f64,
    pub waiting: f64,
    pub kv_cache: Option<f64>,
}

impl Serving {
    pub fn at(speed: f64) -> Self {
        Self { speed, tpot_ms: 32_000.0 / speed, ..Self::default() }
    }

    fn round(self, workload: &Workload, gpus: u32) -> Round {
        let (mut measured, tpot) = (Measurements::default(), Some(self.tpot_ms));
        (measured.duration, measured.tpot.p50, measured.tpot.p99) = (Some(self.round_seconds()), tpot, tpot);
        let factor =
            self.at_level.filter(|(level, _)| *level == workload.concurrency).map_or(1.0, |(_, factor)| factor);
        measured.throughput.output_tokens = Some(self.speed * factor);
        measured.throughput.requests = Some(f64::from(workload.requests) / self.round_seconds());
        (measured.ttft.p99, measured.request_goodput) = (self.p99_ttft_ms, self.goodput);
        measured.completed = Some(workload.requests.into());
        if let Some(Queueing { running, waiting, kv_cache }) = self.queueing {
            let signals = &mut measured.engine;
            (signals.running_mean, signals.running_peak) = (Some(running), Some(running));
            (signals.waiting_mean, signals.kv_cache_peak) = (Some(waiting), kv_cache);
        }
        measured.add_per_gpu(gpus, None);
        let telemetry = self
            .has_stranger
            .then(|| Telemetry { stranger: Some("a stranger used GPU 0".to_owned()), ..Telemetry::default() });
        let strain = self.strains_the_client.then(|| "the client was the bottleneck".to_owned());
        Round {
            strain,
            concurrency: workload.concurrency,
            measurements: Ok(measured),
            telemetry,
            rate_steps: Vec::new(),
            course: Vec::new(),
        }
    }

    fn round_seconds(self) -> f64 {
        ROUND_SECONDS * self.speed_of_a_usual_round.unwrap_or(1000.0) / self.speed
    }

    fn marks(self, questions: std::ops::Range<u32>) -> Vec<(String, Mark)> {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed ^ u64::from(questions.start + 1) << 32);
        let mark = |index: u32| {
            // Evenly spread over any run of 200 questions.
            let place = f64::from(index * 77 % 200) / 200.0;
            let is_easy = (self.lost_task_answers..TASK_SCORE).contains(&place);
            let has_flipped =
                rng.random_bool(self.flipped_answers / 2.0 / if is_easy { TASK_SCORE } else { 1.0 - TASK_SCORE });
            (index.to_string(), if is_easy != has_flipped { Mark::Right } else { Mark::Wrong })
        };
        questions.map(mark).collect()
    }

    fn inspected(self, Procedure { inspection, task, .. }: &Procedure) -> Inspected {
        let top = [("a", 0.5 + self.blur), ("b", 0.3 - self.blur)]
            .map(|(token, chance)| (token.to_owned(), chance.ln() as f32));
        let pass = |number| {
            vec![
                Some(NextToken { token: "a".to_owned(), top: top.to_vec() });
                32 * usize::from(inspection.next_token_passes >= number)
            ]
        };
        let mut inspected = Inspected { next_tokens: pass(1), next_tokens_again: pass(2), ..Inspected::default() };
        if let Some(further) = &inspection.questions {
            let first =
                further.skip + if let Some(AccuracyTask::Questions(questions)) = task { questions.limit } else { 0 };
            inspected.marks = self.marks(first..first + further.count);
        }
        Inspected { abilities: self.abilities(&inspection.errands), ..inspected }
    }

    fn abilities(self, errands: &Errands) -> Abilities {
        let context_words =
            self.breaks_above_words.map(|_| errands.context_words.or(errands.most_context).unwrap_or(16_000));
        let show = |&errand: &Errand| {
            let cannot =
                self.cannot == Some(errand) || errand >= Errand::LongPrompt && context_words > self.breaks_above_words;
            let failures = vec!["it is simulated not to".to_owned(); if cannot { 2 } else { 0 }];
            let showing = Showing { passed: 2 - failures.len() as u8, failures };
            (errand, if self.is_too_slow_for_errands { Showing::default() } else { showing })
        };
        Abilities {
            shown: errands.wanted.iter().map(show).collect(),
            context_words,
            untried_context: self.tells_context.filter(|_| errands.wanted.contains(&Errand::LongPrompt)),
            awaits_long_prompt: false,
            is_cut_short: self.is_too_slow_for_errands,
        }
    }

    fn evaluation(self, task: Option<&AccuracyTask>) -> Evaluation {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        let answer = |probes::ParityProbe { id, kind, expected, .. }| {
            let right = expected.clone().filter(|_| !rng.random_bool(self.lost_answers));
            Answer { id, kind, expected, reply: Ok(right.unwrap_or_else(|| "some other words".to_owned())) }
        };
        let parity = ParityRun { answers: probes::all(0).into_iter().map(answer).collect(), again: Vec::new() };
        let Some(AccuracyTask::Questions(questions)) = task else { return Evaluation { parity, task: None } };
        let marks = self.marks(0..questions.limit);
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

    pub fn result(&self, procedure: &Procedure, gpus: &[Gpu]) -> JobResult {
        let mut result = JobResult { simulated: true, booted: true, gpus: gpus.to_vec(), ..JobResult::default() };
        result.seconds.insert(Stage::Boot, BOOT_SECONDS);
        let serving = match self {
            Self::Serves(serving) => *serving,
            Self::Lost => return result,
            Self::Fails(class, line) => {
                let failure = Failure { log_lines: vec![line.clone()], ..Failure::new(*class, line) };
                return JobResult { failure: Some(failure), ..result };
            }
        };
        let gpus = procedure.gpus_used.unwrap_or(gpus.len() as u32);
        let (round, queued) = (serving.round_seconds(), serving.queue.map(|queue| queue.rounds(procedure, gpus)));
        if let Some(par) = procedure.par_seconds.filter(|par| queued.is_none() && round > SLOWNESS as f64 * par) {
            result.seconds.insert(Stage::Warmup, SLOWNESS as f64 * par);
            return JobResult { pruned_at: Some(par / round), ..result };
        }
        let untimed = if procedure.mode == Mode::WarmServer { round } else { round / 20.0 };
        let [untimed, timed] = queued.as_ref().map_or([untimed, round * procedure.rounds.len() as f64], |it| it.1);
        result.seconds.extend([(Stage::Warmup, untimed), (Stage::Timed, timed)]);
        let eval = f64::from(serving.parity_seconds) * f64::from(procedure.parity_passes);
        result.seconds.extend((eval > 0.0).then_some((Stage::Eval, eval)));
        if let Some(most) = procedure.most_seconds.filter(|&most| result.busy_seconds() > most) {
            let failure = Some(Failure::out_of_time(most));
            return JobResult { failure, seconds: [(Stage::Boot, most)].into(), ..result };
        }
        let served =
            procedure.rounds.iter().take_while(|it| serving.crashes_above.is_none_or(|most| it.concurrency <= most));
        result.failure =
            (served.clone().count() < procedure.rounds.len()).then(|| Failure::new(FailureClass::Crash, "it crashed"));
        result.inspected = serving.inspected(procedure);
        result.rounds =
            queued.map_or_else(|| served.map(|workload| serving.round(workload, gpus)).collect(), |it| it.0);
        result.evaluation = (procedure.parity_passes > 0).then(|| serving.evaluation(procedure.task.as_ref()));
        result
    }
}

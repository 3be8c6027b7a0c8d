//! From the time of a step to what a client would see.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rig::{Pool, Rig};
use super::sheets::{DataSheet, GIB};
use super::step::{Batch, Corrections, Worker};
use crate::base::node::{Anatomy, ModelFacts, Shape};
use crate::evidence::Evidence;
use crate::launch::Deployment;
use crate::launch::engine::{Limit, Quantity};
use crate::measure::metrics::{Latency, Measurements, Slo};
use crate::measure::workload::Pace;

/// No engine runs more on one rank.
const LARGEST_BATCH: f64 = 4096.0;

const BISECTIONS: usize = 12;

/// An estimate from data sheets. A real engine is often a third off, and can be further.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Prediction {
    pub gpus: f64,
    /// On each GPU of the workers that decode.
    pub weights_gib: f64,
    /// Of one data-parallel rank of those. Absent if the model's cache does not grow with its tokens.
    pub kv_cache_tokens: Option<f64>,
    /// Whether the model divides among each worker's GPUs, and leaves room for one request.
    pub fits: bool,
    /// The requests that are decoded at once, over all workers.
    pub batch: f64,
    /// A step that only decodes.
    pub step_ms: f64,
    pub ttft_ms: f64,
    pub tpot_ms: f64,
    pub output_throughput: f64,
    pub limit: Limit,
}

/// One model on one kind of GPU, under one workload.
#[derive(Clone)]
pub struct Predictor {
    shape: Shape,
    anatomy: Anatomy,
    pub(super) sheet: DataSheet,
    pub(super) corrections: Corrections,
    pub(super) isl: f64,
    pub(super) osl: f64,
    /// The tokens of a prompt that no cache holds.
    pub(super) uncached: f64,
    concurrency: f64,
    pace: Option<Pace>,
    slo: Slo,
}

/// The largest value up to `most` at which something holds, which it does at all lower ones.
fn highest(most: f64, holds: impl Fn(f64) -> bool) -> f64 {
    if holds(most) {
        return most;
    }
    let halve = |(low, high): (f64, f64), _| {
        let middle = (low * high).sqrt();
        if holds(middle) { (middle, high) } else { (low, middle) }
    };
    (0..BISECTIONS).fold((most.min(0.25), most), halve).0
}

impl Predictor {
    /// For the session's GPUs, or before it has any for those of `placement.gpu`. The error says what is missing.
    pub fn of(evidence: &Evidence<'_>, model: Option<&ModelFacts>) -> Result<Self, String> {
        Self::by(evidence, model, DataSheet::of)
    }

    pub(super) fn by(
        evidence: &Evidence<'_>,
        model: Option<&ModelFacts>,
        sheet_of: fn(&str) -> Result<DataSheet, String>,
    ) -> Result<Self, String> {
        let (spec, gpu) = (evidence.spec, evidence.probed.node.and_then(|node| node.gpus.first()));
        ensure!(spec.gpus != Some(0), "no GPU is used");
        let name = gpu.map(|gpu| &gpu.model).or(spec.placement.gpu.as_ref());
        let unknown = match evidence.probed.node {
            Some(_) => "no GPU was found on this node",
            None => "the GPU is not known; if the engine uses one, name it, as with --set placement.gpu=H100",
        };
        let mut sheet = sheet_of(name.ok_or(unknown)?)?;
        sheet.memory =
            gpu.map(|gpu| gpu.memory_mib as f64 * GIB / 1024.0).filter(|&it| it > 0.0).unwrap_or(sheet.memory);
        let sizes = model.and_then(|model| model.shape).and_then(|shape| Some((shape, shape.anatomy?)));
        let (shape, anatomy) =
            sizes.ok_or("the model's config.json was not found, or is of a kind that warmlap cannot size")?;
        let [isl, osl] = [spec.workload.isl, spec.workload.osl].map(|lengths| f64::from(lengths.mean().max(1)));
        let measured = evidence.baseline.as_ref().and_then(|it| it.assessment.measurements.as_ref());
        let shared = spec.workload.prefix.map(|prefix| f64::from(prefix.tokens) / isl);
        let cached = measured.and_then(|it| it.cached_share.or(it.engine.prefix_hit_rate)).or(shared).unwrap_or(0.0);
        Ok(Self {
            shape,
            anatomy,
            sheet,
            corrections: Corrections::default(),
            isl,
            osl,
            uncached: (isl * (1.0 - cached)).max(1.0),
            concurrency: spec.workload.concurrency.into(),
            pace: spec.workload.pace(),
            slo: spec.objective.slo.clone(),
        })
    }

    pub fn predict(&self, evidence: &Evidence<'_>, deployment: &Deployment) -> Result<Prediction, String> {
        let model = |deployment: &Deployment| evidence.dialect().meaning(deployment.launch()).model();
        ensure!(model(deployment) == model(&evidence.spec.baseline), "it serves another model");
        let unknown = || format!("the description of {} does not say what its flags mean", evidence.spec.engine.name);
        Ok(self.of_rig(&Rig::of(evidence, deployment).ok_or_else(unknown)?))
    }

    pub(super) fn worker<'a>(&'a self, pool: &'a Pool) -> Worker<'a> {
        Worker {
            shape: &self.shape,
            anatomy: &self.anatomy,
            sheet: &self.sheet,
            corrections: &self.corrections,
            pool,
            length: self.isl + self.osl,
        }
    }

    /// The workers that decode, and those that only prefill if there are any. Further pools are left out.
    pub(super) fn roles<'a>(&'a self, rig: &'a Rig) -> (Worker<'a>, Option<Worker<'a>>) {
        let find = |prefills: bool| rig.0.iter().find(|pool| pool.has(Quantity::PrefillOnly) == prefills);
        (self.worker(find(false).unwrap_or(&rig.0[0])), find(false).and(find(true)).map(|pool| self.worker(pool)))
    }

    /// The most that one rank can decode at once, and what sets it.
    fn capacity(&self, decoder: Worker<'_>) -> (f64, Limit) {
        let (by_cache, by_flag) = (decoder.kv_tokens() / (self.isl + self.osl), decoder.pool.rank_limit());
        match by_flag.unwrap_or(LARGEST_BATCH) {
            by_flag if by_cache < by_flag => (by_cache.floor().max(1.0), Limit::KvCache),
            by_flag => (by_flag, Limit::BatchLimit),
        }
    }

    pub(super) fn of_rig(&self, rig: &Rig) -> Prediction {
        let (decoder, prefiller) = self.roles(rig);
        let ((most, bound), ranks) = (self.capacity(decoder), decoder.pool.all_ranks());
        let at = |batch: f64| self.at(rig, batch);
        let rate = |it: &Prediction| it.output_throughput / self.osl;
        if decoder.pool.has(Quantity::LoadFillsBatch) {
            return Prediction { limit: bound, ..at(most) };
        }
        // Where prefill falls behind, the requests wait there and decode runs a smaller batch.
        let fed = prefiller.map_or(most, |_| highest(most, |batch| at(batch).limit != Limit::Prefill));
        let (most, bound) = if fed < most { (fed, Limit::Prefill) } else { (most, bound) };
        let in_flight = |it: &Prediction| it.batch + prefiller.map_or(0.0, |_| rate(it) * it.ttft_ms / 1e3);
        let batch = match self.pace {
            Some(Pace::PerSecond(wanted)) => highest(most, |batch| rate(&at(batch)) <= wanted),
            Some(Pace::Auto) => highest(most, |batch| self.slo.slack(&self.measurements(&at(batch))) >= Some(0.0)),
            _ if prefiller.is_some() => highest(most, |batch| in_flight(&at(batch)) <= self.concurrency),
            _ => most.min(self.concurrency / ranks),
        };
        let mut served = at(batch);
        // In an open loop, what the server falls behind by in a minute.
        let queued = match self.pace {
            Some(Pace::PerSecond(wanted)) => 60.0 * (wanted - rate(&served)),
            Some(Pace::Auto) => 0.0,
            _ => self.concurrency - in_flight(&served),
        };
        if batch >= most && queued > 0.0 {
            (served.ttft_ms, served.limit) = (served.ttft_ms + 1e3 * queued / rate(&served), bound);
        }
        served
    }

    /// With this many requests in flight on each rank that decodes, and none waiting.
    fn at(&self, rig: &Rig, batch: f64) -> Prediction {
        let (&Self { isl, osl, uncached, .. }, (decoder, prefiller)) = (self, self.roles(rig));
        let step = |worker: Worker<'_>, decodes: f64, prompt_tokens: f64| {
            worker.seconds(Batch { decodes, context: isl + osl / 2.0, prompt_tokens, prompt: isl })
        };
        // A pipeline has a part of the batch in each stage.
        let (stages, ranks) = (decoder.pool.stages(), decoder.pool.all_ranks());
        let own = (batch / stages).max(batch.min(1.0));
        let plain = step(decoder, own, 0.0);
        let (ttft, tpot, rate, is_prefill_bound) = match prefiller {
            Some(prefiller) => {
                let (pool, budget) = (prefiller.pool, prefiller.pool.token_budget());
                let prompts = (budget / uncached).max(1.0).min(pool.rank_limit().unwrap_or(f64::MAX));
                let pass = step(prefiller, 0.0, prompts * uncached);
                let [fed, decoded] = [pool.all_ranks() * pool.stages() * prompts / pass, ranks * batch / (osl * plain)];
                // A prompt waits for half of the pass that is under way.
                (1.5 * pass, plain, fed.min(decoded), fed < decoded)
            }
            // In the time of one reply, each request of the batch is replaced once. Its prompt rides in the others' steps.
            None => {
                let chunk = decoder.pool.token_budget().min(own.max(1.0) * uncached);
                let mixed_steps = own * uncached / chunk;
                let mixed = step(decoder, own * (osl / mixed_steps).min(1.0), chunk);
                let cycle = mixed_steps * mixed + (osl - mixed_steps).max(0.0) * plain;
                let ttft = ((uncached / chunk).ceil() + 0.5) * mixed;
                (ttft, cycle / osl.max(mixed_steps), ranks * batch / cycle, cycle > 2.0 * osl * plain)
            }
        };
        Prediction {
            gpus: rig.0.iter().map(Pool::gpus).sum(),
            weights_gib: decoder.weights() / GIB,
            kv_cache_tokens: Some(decoder.kv_tokens().floor()).filter(|tokens| tokens.is_finite()),
            fits: rig.0.iter().map(|pool| self.worker(pool)).all(|it| it.is_divisible() && it.kv_tokens() >= isl + osl),
            batch: batch * ranks,
            step_ms: 1e3 * plain,
            ttft_ms: 1e3 * ttft,
            tpot_ms: 1e3 * tpot,
            output_throughput: rate * osl,
            limit: if is_prefill_bound { Limit::Prefill } else { Limit::Decode },
        }
    }

    /// So that any objective or SLO can be read from it. All requests are taken to be alike.
    pub(super) fn measurements(&self, predicted: &Prediction) -> Measurements {
        let alike = |millis: f64| {
            let all = Some(millis);
            Latency { mean: all, std: None, p50: all, p90: all, p95: all, p99: all }
        };
        let (ttft, tpot, requests) = (predicted.ttft_ms, predicted.tpot_ms, predicted.output_throughput / self.osl);
        let [ttft, tpot, e2el] = [ttft, tpot, ttft + (self.osl - 1.0) * tpot].map(alike);
        let mut measured = Measurements { ttft, tpot, itl: tpot, e2el, ..Measurements::default() };
        measured.throughput.requests = Some(requests);
        measured.throughput.output_tokens = Some(requests * self.osl);
        measured.throughput.total_tokens = Some(requests * (self.isl + self.osl));
        // The share of good requests falls from all to none around the bounds.
        let bounds = self.slo.0.iter().filter(|(metric, _)| metric.bounds_requests());
        let slacks = bounds.filter_map(|(metric, &bound)| Some(metric.log_gain(bound, metric.read(&measured)?)));
        measured.request_goodput = Some(slacks.fold(requests, |good, slack| good / (1.0 + (-4.0 * slack).exp())));
        measured.add_per_gpu(predicted.gpus as u32, Some(1.0));
        measured
    }
}

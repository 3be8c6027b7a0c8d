//! The decode ceiling that a GPU's data sheet sets for a model, and whether the model's weights fit at all.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rig::{Pool, Rig};
use super::sheets::DataSheet;
use crate::base::node::Shape;
use crate::base::text::count;
use crate::evidence::Evidence;
use crate::launch::engine::Quantity;
use crate::launch::failure::{Failure, FailureClass};
use crate::launch::{Deployment, Launch};

/// A launch is skipped only if its weights are this much larger than its memory, since they are an estimate.
const FIT_MARGIN: f64 = 1.05;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Roofline {
    /// Output tokens a second, at the workload's concurrency. It ignores prefill and communication.
    pub ceiling: Option<f64>,
    /// `memory bandwidth` or `compute`.
    pub bound_by: Option<String>,
    /// The best launch's output throughput against the ceiling.
    pub reached_pct: Option<f64>,
    /// Whether `objective.target` is above the ceiling. Absent for a target on another metric.
    pub target_out_of_reach: Option<bool>,
    /// Why there is no ceiling.
    pub unknown: Option<String>,
}

/// All that a launch says, its config file included, since engines have many spellings for each of these things.
fn mentions(evidence: &Evidence<'_>, launch: &Launch, parts: &[&str]) -> bool {
    let dialect = evidence.dialect();
    let flags = dialect.args(launch).into_iter().filter(|arg| !arg.is_positional());
    let words = flags.map(|arg| arg.name + " " + &arg.spelling).chain(launch.env.keys().cloned());
    let mut texts = words.chain(dialect.config(launch).map(ToString::to_string)).map(|text| text.to_lowercase());
    texts.any(|text| parts.iter().any(|part| text.contains(part)))
}

fn shape(evidence: &Evidence<'_>, launch: &Launch) -> Option<Shape> {
    let model = |launch| evidence.dialect().meaning(launch).model();
    evidence.model()?.shape.filter(|_| model(launch) == model(evidence.spec.baseline.launch()))
}

fn gpus_of(evidence: &Evidence<'_>, deployment: &Deployment) -> Option<u32> {
    let of_node = || Some(evidence.dialect().gpus(deployment).on(evidence.probed.node?));
    evidence.spec.gpus_used(evidence.dialect(), deployment).or_else(of_node).filter(|&gpus| gpus > 0)
}

pub fn weights_too_large(evidence: &Evidence<'_>, deployment: &Deployment) -> Option<Failure> {
    let main = deployment.main();
    let gpus = match deployment.behind.is_empty() {
        true => gpus_of(evidence, deployment)? / main.replicas,
        false => {
            Some(evidence.dialect().gpus_of_a_rank(main).on(evidence.probed.node?)).filter(|&it| it > 0)? * main.nodes
        }
    };
    misfit(evidence, &main.launch, gpus.max(1))
}

/// How a launch would fail whose weights are too large for this many GPUs.
pub fn misfit(evidence: &Evidence<'_>, launch: &Launch, gpus: u32) -> Option<Failure> {
    let weights = shape(evidence, launch).filter(|_| evidence.spec.probe)?.weight_bytes();
    let memory = f64::from(gpus) * (evidence.probed.node?.gpus.first()?.memory_mib << 20) as f64;
    let shrinkers = ["quant", "offload", "cpu", "override", "nodes", "torchao", "load-format", "load_format"];
    (memory > 0.0 && weights > memory * FIT_MARGIN && !mentions(evidence, launch, &shrinkers)).then(|| {
        let (weights, memory, gpus) = (weights / 1e9, memory / 1e9, count(gpus, "GPU"));
        let cause = format!(
            "its weights take about {weights:.0} GB, against {memory:.0} GB on {gpus}; use more GPUs, or set \
                 `probe: false` to boot it anyway"
        );
        Failure::new(FailureClass::OutOfMemory, cause)
    })
}

/// With what binds it, and the number of GPUs.
fn ceiling(evidence: &Evidence<'_>, deployment: &Deployment) -> Result<(f64, &'static str, f64), String> {
    let launch = deployment.launch();
    let gpu = evidence.probed.node.and_then(|node| node.gpus.first()).ok_or("no GPU was used")?;
    let gpus = f64::from(gpus_of(evidence, deployment).ok_or("the number of GPUs in use is not known; set `gpus`")?);
    let sheet = DataSheet::of(&gpu.model)?;
    let shape = shape(evidence, launch)
        .ok_or("the model's config.json was not found on the node, or is of a kind that warmlap cannot size")?;
    let workload = &evidence.spec.workload;
    let is_shared = workload.prefix.is_some() || workload.has_conversations();
    let is_plain = !workload.has_dataset() && workload.mix.is_empty() && !is_shared && workload.pace().is_none();
    ensure!(
        is_plain,
        "it can be computed only for a fixed concurrency and prompts of known length with no shared prefix"
    );
    let is_altered = mentions(evidence, launch, &["speculative", "draft", "override"]);
    ensure!(!is_altered, "it cannot be computed with speculative decoding or an override of the model's config");
    let pool = Rig::of(evidence, deployment).map_or(Pool::default(), |rig| rig.0[0]);
    let is_unsized = !pool.has(Quantity::WeightBits)
        && mentions(evidence, launch, &["quantization", "quant_config", "quant-config"]);
    // The fewest bits that there are, so that the ceiling stays one.
    let bytes = if is_unsized { shape.bytes_per_parameter.min(0.5) } else { pool.weight_bytes(&shape) };
    let is_unsized =
        evidence.spec.engine.quantities.is_empty() && mentions(evidence, launch, &["kv-cache-dtype", "kv_cache"]);
    let kv_bytes = shape.kv_values_per_token * if is_unsized { 0.5 } else { pool.kv_bytes() };

    let batch =
        f64::from(workload.concurrency) / f64::from(deployment.servers().map(|it| it.replicas).min().unwrap_or(1));
    let read = shape.dense_parameters + shape.expert_parameters * (1.0 - (1.0 - shape.active_share).powf(batch));
    let context = f64::from(workload.isl.mean()) + f64::from(workload.osl.mean()) / 2.0;
    let by_memory = sheet.bandwidth * gpus / (read * bytes / batch + kv_bytes * context);
    let active = shape.dense_parameters + shape.expert_parameters * shape.active_share;
    let by_compute = sheet.flops(bytes) * gpus / (2.0 * active);
    Ok(if by_memory < by_compute { (by_memory, "memory bandwidth", gpus) } else { (by_compute, "compute", gpus) })
}

impl Roofline {
    /// `reached` is the output throughput that was measured.
    pub fn of(evidence: &Evidence<'_>, deployment: &Deployment, reached: Option<f64>) -> Self {
        let (ceiling, bound_by, gpus) = match ceiling(evidence, deployment) {
            Ok(found) => found,
            Err(why) => return Roofline { unknown: Some(why), ..Roofline::default() },
        };
        let (objective, workload) = (&evidence.spec.objective, &evidence.spec.workload);
        let (input, output) = (f64::from(workload.isl.mean()), f64::from(workload.osl.mean()));
        let best_possible = match objective.metric.name().trim_end_matches("_per_gpu") {
            "output_throughput" => Some(ceiling),
            "total_token_throughput" => Some(ceiling * (input + output) / output),
            "request_throughput" | "request_goodput" => Some(ceiling / output),
            _ => None,
        };
        let best_possible = best_possible.map(|value| if objective.metric.is_per_gpu() { value / gpus } else { value });
        Roofline {
            ceiling: Some(ceiling),
            bound_by: Some(bound_by.to_owned()),
            reached_pct: reached.map(|reached| 100.0 * reached / ceiling),
            target_out_of_reach: objective.target.zip(best_possible).map(|(target, best)| target > best),
            unknown: None,
        }
    }
}

//! A spec's GPUs: what fits in its total, and how launches of different sizes are compared.

use super::stored::Terms;
use crate::base::node::GpuNeed;
use crate::base::text::count;
use crate::launch::{Deployment, Dialect, Part};

/// A plain command that asks for no more than this stays on one node.
pub const USUAL_NODE_GPUS: u32 = 8;

/// Whether a deployment fits in the GPUs that the spec gives. For one process, the spec may know better than its flags.
pub fn check_total(dialect: Dialect<'_>, deployment: &Deployment, given: Option<u32>) -> Result<(), String> {
    let Some(gpus @ 1..) = given.filter(|_| deployment.processes().nth(1).is_some()) else { return Ok(()) };
    let of_part = |part: &Part| {
        let least = u32::from(deployment.is_server(part) && part.gpus.is_none());
        let each = if let GpuNeed::Count(each) = dialect.gpus_of_a_rank(part) { each.max(least) } else { 1 };
        each.saturating_mul(part.replicas).saturating_mul(part.nodes)
    };
    let needed = deployment.parts().map(of_part).fold(0, u32::saturating_add);
    match deployment.front.instances().filter(|_| deployment.is_plain()) {
        _ if needed <= gpus => Ok(()),
        Some(instances) => {
            bail!("{instances} instances need {needed} GPUs, and `gpus` is {gpus}; lower the parallel size of each")
        }
        None => bail!("it needs {}, and `gpus` is {gpus}; raise `gpus`, or use fewer GPUs", count(needed, "GPU")),
    }
}

/// Warns of each replica that is on one node, and needs more GPUs than a node usually has.
pub(super) fn wider_than_a_node(dialect: Dialect<'_>, deployment: &Deployment) -> impl Iterator<Item = String> {
    deployment.parts().filter(|part| part.nodes == 1).filter_map(move |part| match dialect.gpus_of_a_rank(part) {
        GpuNeed::Count(gpus) if gpus > USUAL_NODE_GPUS => Some(format!(
            "{} needs {gpus} GPUs on one node; if it spans nodes, write `nodes: {}`",
            part.name,
            gpus.div_ceil(USUAL_NODE_GPUS)
        )),
        _ => None,
    })
}

impl Terms {
    /// The GPUs over which the playbook lays the baseline out. A latency would gain from any further GPU.
    pub fn gpus_for_layouts(&self) -> Option<u32> {
        let given = self.gpus.filter(|&given| self.playbook && given > 1)?;
        let own = self.dialect().resizable(&self.baseline)? * self.baseline.front.replicas;
        Some(if self.objective.metric.is_latency() { own.min(given) } else { given })
    }

    /// Makes a throughput one per GPU if any of these, or a layout, has more or fewer GPUs than the baseline.
    /// Returns what to tell the user.
    pub(super) fn compare_fairly(&mut self, mut others: impl Iterator<Item = Deployment>) -> Option<String> {
        let dialect = self.dialect();
        let used = |deployment: &Deployment| match (dialect.gpus(deployment), self.gpus) {
            (GpuNeed::Count(count), Some(given)) if deployment.processes().nth(1).is_none() => {
                GpuNeed::Count(count.min(given))
            }
            (GpuNeed::All, Some(given)) => GpuNeed::Count(given),
            (need, _) => need,
        };
        let own = used(&self.baseline);
        let Some(per_gpu) = self.objective.metric.per_gpu() else {
            let is_larger = |it| matches!((used(&it), own), (GpuNeed::Count(a), GpuNeed::Count(b @ 1..)) if a > b);
            let warning = "some launches use more GPUs than the baseline, so a lower latency may come from the extra \
                     GPUs alone";
            return (self.objective.metric.is_latency() && others.any(is_larger)).then(|| warning.to_owned());
        };
        let differs = |other: GpuNeed| other != own && ![own, other].contains(&GpuNeed::Count(0));
        let is_uneven = self.gpus_for_layouts().map(GpuNeed::Count).is_some_and(differs)
            || others.any(|other| differs(used(&other)));
        let scale = if let GpuNeed::Count(count) = own { Some(f64::from(count)) } else { None };
        if !is_uneven || self.gpus == Some(0) {
            return None;
        }
        let objective = &mut self.objective;
        let dropped = objective.target.is_some() && scale.is_none();
        objective.target = objective.target.zip(scale).map(|(target, gpus)| target / gpus);
        objective.metric = per_gpu;
        let target = if dropped { ", and objective.target does not apply" } else { "" };
        Some(format!(
            "the launches use different numbers of GPUs, so they are compared by {}{target}",
            objective.metric.name()
        ))
    }
}

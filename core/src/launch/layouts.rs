//! The ways to spend a number of GPUs on one command: smaller replicas, and prefill split from decode.

use itertools::Itertools;

use super::command::Launch;
use super::deployment::{Deployment, Part};
use super::dialect::Dialect;
use super::edit::{Edit, Play};
use super::engine::{Layouts, PlaybookIdea, Split};
use super::scope::{Facts, Scope};
use crate::base::node::GpuNeed;
use crate::base::text::count;

impl Dialect<'_> {
    /// The parallel size of a plain baseline whose GPUs all come from that one flag, so that it can be resized.
    pub fn resizable(&self, baseline: &Deployment) -> Option<u32> {
        let (flag, part) = (&self.engine.layouts.as_ref()?.size, &baseline.front);
        let size = self.meaning(&part.launch).flag(flag).map_or(Some(1), |size| size.as_u64()?.try_into().ok())?;
        let is_alone = baseline.is_plain() && part.gpus.is_none();
        (is_alone && size > 0 && self.gpus_of_a_rank(part) == GpuNeed::Count(size)).then_some(size)
    }

    /// Those that use `total` GPUs, in replicas whose size `fits`. The replicated ones come first.
    pub fn layouts(&self, baseline: &Deployment, total: u32, fits: impl Fn(u32) -> bool) -> Vec<Play> {
        let (Some(Layouts { size: flag, split }), Some(own)) = (&self.engine.layouts, self.resizable(baseline)) else {
            return Vec::new();
        };
        // Halves and quarters still divide the attention heads.
        let sizes =
            [own / 2, own / 4, own, own * 2].into_iter().filter(|&size| size > 0 && own.max(size) % size.min(own) == 0);
        let sizes = sizes.filter(|&size| total.is_multiple_of(size) && fits(size)).collect_vec();
        let resize = |size: u32| Edit { add: vec![flag.clone(), size.to_string()], ..Edit::default() };
        let others = sizes.iter().filter(|&&size| (size, total / size) != (own, baseline.front.replicas));
        let replicated = others.map(|&size| Play {
            key: format!("{}x-tp{size}", total / size),
            why: match size < own {
                true => "Smaller replicas spend less of each step on communication between GPUs.",
                false => "Larger replicas hold fewer copies of the weights, which leaves more for the KV cache.",
            }
            .to_owned(),
            edit: Edit { instances: Some(total / size), ..resize(size) },
        });
        let smallest = sizes.iter().copied().filter(|&size| total / size >= 2).sorted().take(2);
        let ratios = smallest.flat_map(|size| {
            let replicas = total / size;
            [replicas / 2, replicas / 4, replicas - replicas / 4].map(|prefills| (size, prefills, replicas - prefills))
        });
        let split = ratios.filter(|&(_, prefills, decodes)| prefills.min(decodes) > 0).unique().filter_map(|ratio| {
            let (size, prefills, decodes) = ratio;
            let launch = self.apply(&resize(size), baseline.launch()).ok()?.launch;
            let layout = self.split(split.as_ref()?, &launch, [prefills, decodes])?;
            let [prefill, decode] = [prefills, decodes].map(|replicas| count(replicas * size, "GPU"));
            Some(Play {
                key: format!("{prefills}p{decodes}d-tp{size}"),
                why: format!("With {prefill} for prefill and {decode} for decode, prefill never delays decoding."),
                edit: Edit { layout: Some(layout.into()), ..resize(size) },
            })
        });
        replicated.chain(split).collect()
    }

    fn split(&self, split: &Split, launch: &Launch, [prefills, decodes]: [u32; 2]) -> Option<Deployment> {
        let scope = Scope { launch: &self.meaning(launch), facts: Facts::default() };
        let role = |name, replicas, rule: &PlaybookIdea| {
            Some(Part { replicas, ..Part::new(name, self.apply(&rule.edit(&scope)?, launch).ok()?.launch) })
        };
        let behind = vec![role("prefill", prefills, &split.prefill)?, role("decode", decodes, &split.decode)?];
        let mut router = Launch { argv: Some(split.command.clone()).filter(|it| !it.is_empty())?, ..Launch::default() };
        router.container = launch.container.clone().filter(|_| split.in_image).map(|it| it.for_another_command());
        // The router is installed beside the engine, as in one virtual environment.
        if let Some((folder, _)) = launch.argv[0].rsplit_once('/').filter(|_| launch.container.is_none()) {
            router.argv[0] = format!("{folder}/{}", router.argv[0]);
        }
        let mut front = Part { engine: Some(split.router.clone()), ..Part::new("router", router) };
        let key = self.engine.roles.api_key.as_ref().and_then(|flag| scope.launch.text(flag));
        let dialect = self.of(&front);
        let add =
            dialect.engine.roles.api_key.clone().zip(key).map(<[String; 2]>::from).into_iter().flatten().collect();
        let edit = Edit { add, config: split.config.clone(), ..Edit::default() };
        front.launch = dialect.apply(&edit, &front.launch).ok()?.launch;
        Some(Deployment { front, behind })
    }
}

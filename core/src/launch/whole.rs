//! Reads and edits a whole deployment, each part by its own engine's rules.

use itertools::{Itertools, chain};
use serde_json::Value;

use super::args;
use super::deployment::{Deployment, DeploymentId, Part};
use super::dialect::Dialect;
use super::edit::Edit;
use super::engine::Operands;
use super::meaning::Meaning;
use super::scope::{Facts, Scope};
use super::warning::Warning;
use crate::base::digest::Digest;
use crate::base::document::{Problem, Within};
use crate::base::node::GpuNeed;

impl<'a> Dialect<'a> {
    /// That of one part.
    pub fn of(&self, part: &Part) -> Self {
        let own = part.engine.as_ref().and_then(|name| self.others.iter().find(|engine| engine.name == *name));
        Self { engine: own.unwrap_or(self.engine), ..*self }
    }

    pub fn id(&self, deployment: &Deployment) -> DeploymentId {
        let digest = |part: &Part| self.of(part).digest(&part.launch, part.instances());
        let whole = |part: &'_ Part| (part.name.clone(), part.nodes, part.gpus, part.ready, digest(part));
        DeploymentId(match deployment.is_plain() && deployment.front.gpus.is_none() {
            true => digest(&deployment.front),
            false => Digest::of(&deployment.parts().map(whole).collect_vec()),
        })
    }

    /// The GPUs that one process of a part asks for.
    pub fn gpus_of_a_rank(&self, part: &Part) -> GpuNeed {
        let dialect = self.of(part);
        match (part.gpus, part.nodes) {
            (Some(gpus), nodes) => GpuNeed::Count(gpus / nodes),
            (None, 1) => dialect.meaning(&part.launch).gpus(),
            (None, nodes) => {
                let wired = dialect.wire(part, 0).map_texts(|text| text.replace("{nodes}", &nodes.to_string()));
                dialect.meaning(&wired).gpus_on_each_of(nodes)
            }
        }
    }

    /// The GPUs that the flags ask for, over all parts, replicas and ranks.
    pub fn gpus(&self, deployment: &Deployment) -> GpuNeed {
        let add = |total: u32, part: &Part| match self.gpus_of_a_rank(part) {
            GpuNeed::Count(each) => {
                Some(total.saturating_add(each.saturating_mul(part.replicas).saturating_mul(part.nodes)))
            }
            GpuNeed::All => None,
        };
        deployment.parts().try_fold(0, add).map_or(GpuNeed::All, GpuNeed::Count)
    }

    /// Whether anything tells how many GPUs its servers use.
    pub fn knows_gpus(&self, deployment: &Deployment) -> bool {
        deployment.servers().all(|part| part.gpus.is_some() || !self.of(part).engine.gpus.is_empty())
    }

    pub fn edited<'e>(
        &self,
        edits: impl IntoIterator<Item = &'e Edit>,
        original: &Deployment,
    ) -> Result<Deployment, Problem> {
        // Other parts, or another command, replace all that came before them, so they go first.
        let mut in_order = edits.into_iter().sorted_by_key(|edit| (edit.layout.is_none(), edit.command.is_none()));
        in_order.try_fold(original.clone(), |deployment, edit| Ok(self.with_edit(edit, deployment)?.0))
    }

    /// With what is doubtful about the edit.
    pub fn with_edit(&self, edit: &Edit, original: Deployment) -> Result<(Deployment, Vec<Warning>), Problem> {
        let (mut deployment, mut warnings) = (edit.layout.as_deref().cloned().unwrap_or(original), Vec::new());
        for edit in edit.with_others() {
            let targets = edit.targets(&deployment).within("part")?;
            for part in deployment.parts_mut().filter(|part| targets.contains(&part.name)) {
                let dialect = self.of(part);
                let edited = dialect.apply(edit, &part.launch)?;
                (part.launch, part.gpus) = (edited.launch, edit.gpus.or(part.gpus));
                part.replicas = edit.instances.unwrap_or(part.replicas).max(1);
                part.nodes = edit.nodes.unwrap_or(part.nodes).max(1);
                dialect.take_nodes(part)?;
                warnings.extend(edited.warnings);
            }
        }
        // A node holds one build of an image at a time, so a router that comes from the same source gets the patch too.
        let built = deployment.launch().build.clone().filter(|_| !edit.patches.is_empty());
        for own in deployment.parts_mut().filter_map(|part| part.launch.build.as_mut()) {
            built.iter().for_each(|built| own.clone_from(built));
        }
        Ok((deployment, warnings))
    }

    /// Understands a pasted `--nnodes 2`: the part gets that many nodes, and each job gives the ranks their flags.
    pub fn take_nodes(&self, part: &mut Part) -> Result<(), String> {
        let Some(spanning) = &self.engine.spanning else { return Ok(()) };
        let mut all = self.args(&part.launch);
        let number = |flag: &str| {
            let name = self.engine.flag_name(flag);
            all.iter().rfind(|arg| arg.name == name)?.values.first()?.parse::<u32>().ok()
        };
        let pasted = number(&spanning.nodes);
        if pasted.unwrap_or(1).max(part.nodes) == 1 {
            return Ok(());
        }
        let nodes = pasted.unwrap_or(part.nodes);
        ensure!(
            number(&spanning.rank).is_none_or(|rank| rank == 0),
            "this command is not the first node's; give the command with {} 0, and warmlap starts the others",
            spanning.rank
        );
        let names = chain([&spanning.nodes, &spanning.rank], &spanning.rendezvous);
        let names = names.map(|flag| self.engine.flag_name(flag)).collect_vec();
        all.retain(|arg| !names.contains(&arg.name));
        (part.launch.argv, part.nodes) = (args::render(self.engine.head(&part.launch.argv), all), nodes.max(1));
        Ok(())
    }

    /// Says so if a config file makes a part of one node wait for others.
    pub fn stray_nodes(&self, part: &Part) -> Option<String> {
        let flag =
            &self.engine.spanning.as_ref().filter(|_| part.nodes == 1 && self.config(&part.launch).is_some())?.nodes;
        let nodes = self.meaning(&part.launch).flag(flag)?.as_u64().filter(|&nodes| nodes > 1)?;
        Some(format!("its config file sets {flag} to {nodes}; remove that key, and write `nodes: {nodes}` in the spec"))
    }

    /// Looks at a deployment as a constraint does.
    pub fn scope(&self, deployment: &'a Deployment, facts: Facts<'a>) -> WholeScope<'a> {
        WholeScope { dialect: *self, deployment, facts, main: self.meaning(deployment.launch()) }
    }

    /// A setting of one of its parts that skips work, and that the baseline does not have.
    pub fn new_speed_fake(&self, baseline: &Deployment, deployment: &Deployment) -> Option<String> {
        let fakes = |part: &Part| self.of(part).speed_fakes(&part.launch);
        deployment.parts().find_map(|part| {
            let own = Some(fakes(part)).filter(|own| !own.is_empty())?;
            let accepted = fakes(baseline.counterpart(part));
            own.into_iter().find(|fake| !accepted.contains(fake))
        })
    }
}

/// A deployment's settings: `decode:-tp` is a part's, and `-tp` the main part's.
pub struct WholeScope<'a> {
    dialect: Dialect<'a>,
    deployment: &'a Deployment,
    facts: Facts<'a>,
    main: Meaning<'a>,
}

/// A word of a constraint or a key of a space, with the part that it names.
pub fn split_part(word: &str) -> (Option<&str>, &str) {
    let is_name = |name: &str| name.starts_with(char::is_alphabetic) && !name.contains(['.', '(']);
    word.split_once(':').filter(|(name, _)| is_name(name)).map_or((None, word), |(name, rest)| (Some(name), rest))
}

impl WholeScope<'_> {
    /// The words that tell of a layout.
    pub const WORDS: [&'static str; 4] = ["replicas", "instances", "nodes", "total_gpus"];

    fn of_launch(&self, part: &Part, word: &str) -> Option<Value> {
        let own = (part.name != self.deployment.main().name).then(|| self.dialect.of(part).meaning(&part.launch));
        Scope { launch: own.as_ref().unwrap_or(&self.main), facts: self.facts }.operand(word)
    }
}

impl Operands for WholeScope<'_> {
    fn operand(&self, word: &str) -> Option<Value> {
        let count = |need| if let GpuNeed::Count(count) = need { Some(count) } else { None };
        let (name, own) = split_part(word);
        let named = name.and_then(|name| self.deployment.part(name).ok());
        // A part that this layout lacks has no settings. Any other word with a colon is plain text.
        let is_setting = own.starts_with(['-', '$']) || own.starts_with("config.") || Self::WORDS.contains(&own);
        if name.is_some() && named.is_none() && is_setting {
            return None;
        }
        let (part, word) = named.map_or((self.deployment.main(), word), |part| (part, own));
        match word {
            "replicas" | "instances" => Some(part.replicas.into()),
            "nodes" => Some(part.nodes.into()),
            "total_gpus" => Some(count(self.dialect.gpus(self.deployment))?.into()),
            "gpus" if named.is_some() => Some((count(self.dialect.gpus_of_a_rank(part))? * part.nodes).into()),
            _ => self.of_launch(part, word),
        }
    }
}

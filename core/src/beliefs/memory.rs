//! The recipes that a session was given, and the key by which they are found.

use crate::base::text::{base_name, shorten};
use crate::evidence::Evidence;
use crate::job::IdeaId;
use crate::launch::{Dialect, Edit};
use crate::measure::profile::Share;
use crate::spec::recipe::{Finding, FindingKind, Key, Recipe};
use crate::spec::{Guard, Idea, Source};

const MOST_REPLAYS: usize = 2;

pub struct Memory<'a> {
    evidence: &'a Evidence<'a>,
    /// The nearest first.
    pub(super) recipes: Vec<&'a Recipe>,
}

pub fn key_of(evidence: &Evidence<'_>) -> Key {
    let (spec, probed, launch) = (evidence.spec, &evidence.probed, evidence.spec.baseline.launch());
    // An engine that is not described has no known model flag, and the words before its flags stand in.
    let words = launch.argv.iter().take_while(|token| !token.starts_with('-'));
    let program = || words.map(|word| base_name(word)).collect::<Vec<_>>().join(" ");
    let model = Dialect::new(&spec.engine).meaning(launch).model();
    Key {
        model: model.map_or_else(program, |model| base_name(model.trim_end_matches('/')).to_owned()),
        architecture: probed.model().and_then(|model| model.family.clone()),
        engine: spec.engine.name.clone(),
        engine_version: evidence.results().find_map(|(_, result)| result.engine_version.clone()),
        hardware: probed.node.map(|node| node.hardware()),
        gpus: probed.facts().gpus,
        workload: spec.workload.to_string(),
        metric: spec.objective.metric.name().to_owned(),
    }
}

/// What to find recipes for, once a node has told of the hardware and the model.
pub fn recipes_due(evidence: &Evidence<'_>) -> Option<Key> {
    (evidence.spec.awaits_recipes() && evidence.probed.node.is_some()).then(|| key_of(evidence))
}

/// A variant that is added later never does, since trials may hold the recipe's own idea by then.
pub(super) fn stands_for(idea: &Idea, edit: &Edit) -> bool {
    idea.source != Source::Advisor && !idea.source.is_added() && idea.edit == *edit
}

impl<'a> Memory<'a> {
    pub(super) fn of(evidence: &'a Evidence<'a>) -> Self {
        let given = evidence.spec.recipes.as_ref().filter(|all| !all.is_empty() && evidence.probed.node.is_some());
        let nearest = given.map(|all| key_of(evidence).nearest(all.iter().map(|recipe| (&recipe.key, recipe))));
        Self { evidence, recipes: nearest.unwrap_or_default() }
    }

    pub(super) fn wins(&self) -> impl Iterator<Item = (&'a Recipe, &'a Finding)> {
        let is_replayable = |finding: &&Finding| finding.kind == FindingKind::Win && !finding.edits.is_empty();
        let wins = self.recipes.iter().filter_map(move |&it| Some((it, it.findings.iter().find(is_replayable)?)));
        wins.take(MOST_REPLAYS)
    }

    /// Adds the changes of the remembered wins that no idea makes yet. A recipe can come from anyone's file.
    pub(super) fn add_ideas(&self, ideas: &mut Vec<Idea>) {
        let guard = Guard::for_recipes(self.evidence.spec);
        for (recipe, edit) in self.wins().flat_map(|(recipe, win)| win.edits.iter().map(move |edit| (recipe, edit))) {
            let name = shorten(&format!("recipe: {}", edit.summary()), 200).replace(char::is_control, " ");
            if ideas.iter().all(|idea| idea.name != name && !stands_for(idea, edit)) && guard.check(edit).is_ok() {
                let why = Some(format!("It was part of a win in session {}.", recipe.id));
                ideas.push(Idea { why, ..Idea::new(IdeaId::Recipe(name.clone()), name, Source::Recipe, edit.clone()) });
            }
        }
    }

    /// From this session's profile, or else from that of the same model on the same hardware.
    pub(super) fn time_shares(&self) -> &[Share] {
        let key = key_of(self.evidence);
        let is_alike = |it: &Key| it.model == key.model && it.hardware == key.hardware && it.gpus == key.gpus;
        let remembered = self.recipes.iter().find(|recipe| is_alike(&recipe.key) && !recipe.profile.is_empty());
        let own = self.evidence.profile().map(|profile| &profile.kinds);
        own.or(remembered.map(|recipe| &recipe.profile)).map_or(&[], Vec::as_slice)
    }
}

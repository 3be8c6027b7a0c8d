//! A report for readers outside the team, such as those of a pull request.

use itertools::{Itertools, chain};

use super::build::Report;
use super::trail::JobEvidence;
use crate::base::{inherited, shell};
use crate::job::Stage;
use crate::launch::Secrets;
use crate::measure::privacy;

impl Report {
    /// What must also be masked in any other text that is published with it.
    pub fn withheld(&self) -> Secrets {
        let (mut secrets, tuning) = (Secrets::default(), &self.evidence.tuning_variables);
        let entries = chain!([&self.baseline], &self.candidate, &self.variants);
        for launch in entries.flat_map(|entry| entry.exact.whole().launches().cloned().collect_vec()) {
            // A path below the home folder is spelled in one way in `env` and in another in `command`.
            let (exact, printed) = (launch.starred(), launch.print());
            let typed =
                exact.map_texts(|text| if inherited::count(text) > 0 { shell::quote(text) } else { text.into() });
            // What the arguments show anyway, such as `fp8` or the model, must stay readable there.
            let is_argument = |value: &String| {
                exact.argv.iter().any(|token| token == value || token.starts_with(&format!("{value}/")))
            };
            let unseen = chain!(&printed.env, &exact.env, &typed.env).filter(|(_, value)| !is_argument(value));
            let unseen = unseen.chain(exact.build.iter().flat_map(|build| &build.env));
            secrets.withhold(unseen, |name| tuning.contains(name));
        }
        secrets
    }

    /// A job's log without those values, and without private text that the engine may have quoted.
    pub fn published_log<'a>(&self, job: &JobEvidence, lines: impl Iterator<Item = &'a str>) -> Vec<String> {
        let (secrets, task) = (self.withheld(), self.evidence.spec["accuracy"]["task"].clone());
        let is_private = serde_json::from_value::<Option<_>>(task)
            .map_or(true, |task| privacy::has_private_text(&self.evidence.workload, task.as_ref()));
        let may_quote = is_private && job.seconds.contains_key(&Stage::Warmup);
        lines.map(|line| secrets.mask(line)).map(|line| if may_quote { privacy::gist(&line) } else { line }).collect()
    }

    /// Without the values of variables that could be keys, in the text that Markdown and JUnit are made from.
    pub fn published(&self) -> Self {
        let secrets = self.withheld();
        let mut report = secrets.mask_all(self.clone());
        for entry in chain!([&mut report.baseline, &mut report.best], &mut report.candidate, &mut report.variants) {
            let of_parts = entry.launch.parts.values_mut().map(|part| &mut part.command);
            chain([&mut entry.launch.command], of_parts).for_each(|command| *command = secrets.mask(command));
        }
        if let Some(patch) = &mut report.patch {
            patch.diff = secrets.mask(&patch.diff);
        }
        let details = chain(
            report.watch.iter_mut().map(|it| &mut it.detail),
            report.bisection.iter_mut().map(|it| &mut it.detail),
        );
        details.for_each(|detail| *detail = secrets.mask(detail));
        report.summary.iter_mut().for_each(|sentence| *sentence = secrets.mask(sentence));
        report.evidence.pairs.iter_mut().for_each(|pair| pair.candidate = secrets.mask(&pair.candidate));
        for point in &mut report.sweep {
            point.variants = point.variants.iter().map(|(name, it)| (secrets.mask(name), it.clone())).collect();
            point.errors = point.errors.iter().map(|(name, error)| (secrets.mask(name), error.clone())).collect();
        }
        report
    }
}

//! A real surface to search: a CSV with a column per knob and a last column of scores, where more is better.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Context;
use warmlap_core::failure::FailureClass;
use warmlap_core::report::Entry;

use super::{Boot, Conditions, Session};

pub struct Table {
    pub name: String,
    knobs: Vec<String>,
    values: Vec<Vec<String>>,
    /// A row that is missing or has no score is a launch that fails.
    scores: HashMap<Vec<String>, f64>,
    median: Vec<String>,
    best: f64,
}

/// How far from a table's best a session ended, in percent.
#[derive(Clone, Copy, Debug)]
pub struct Shortfall {
    /// Of the trial that looked best.
    pub best_seen: f64,
    /// Of the command that the report recommends.
    pub recommended: f64,
    pub boots: f64,
}

impl Table {
    /// Every CSV in a folder, by name.
    pub fn all_in(folder: &Path) -> anyhow::Result<Vec<Self>> {
        let entries = std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
        let mut paths: Vec<_> = entries
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.extension() == Some("csv".as_ref()))
            .collect();
        anyhow::ensure!(!paths.is_empty(), "{} has no CSV files", folder.display());
        paths.sort();
        paths.iter().map(|path| Self::read(path).with_context(|| format!("cannot read {}", path.display()))).collect()
    }

    fn read(path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read_to_string(path)?;
        let mut rows = text
            .lines()
            .filter_map(|line| line.trim().rsplit_once(','))
            .map(|(cells, score)| (cells.split(',').map(str::to_owned).collect::<Vec<_>>(), score));
        let (knobs, _) = rows.next().context("it has no header")?;
        let rows: Vec<_> = rows.filter(|(cells, _)| cells.len() == knobs.len()).collect();
        let column = |index: usize| {
            indexmap::IndexSet::<_>::from_iter(rows.iter().map(|(cells, _)| cells[index].clone())).into_iter().collect()
        };
        let values = (0..knobs.len()).map(column).collect();
        let mut ranked: Vec<(Vec<String>, f64)> =
            rows.into_iter().filter_map(|(cells, score)| Some((cells, score.parse().ok()?))).collect();
        ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
        let best = ranked.last().context("it has no scores")?.1;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self {
            name,
            knobs,
            values,
            median: ranked[ranked.len() / 2].0.clone(),
            best,
            scores: ranked.into_iter().collect(),
        })
    }

    fn score(&self, argv: &[String]) -> Option<f64> {
        let value =
            |knob: &String| Some(argv.windows(2).find(|pair| pair[0].strip_prefix("--") == Some(knob))?[1].clone());
        self.scores.get(&self.knobs.iter().map(value).collect::<Option<Vec<_>>>()?).copied()
    }

    /// One whole session from the row with the median score.
    pub fn search(&self, trials: u32, seed: u64) -> Shortfall {
        let flags: String =
            self.knobs.iter().zip(&self.median).map(|(knob, value)| format!(" --{knob} {value}")).collect();
        let space: Vec<String> = self
            .knobs
            .iter()
            .zip(&self.values)
            .map(|(knob, values)| format!("--{knob}: [{}]", values.join(", ")))
            .collect();
        let mut session = Session::new(&[
            format!("command=serve --port {{port}}{flags}"),
            format!("space={{{}}}", space.join(", ")),
            format!("budget.trials={trials}"),
            format!("seed={seed}"),
            "accuracy.task=none".to_owned(),
        ]);
        let (conditions, usual) = (Conditions { seed, ..Conditions::USUAL }, self.scores[&self.median]);
        let report = session.run(|scene| match self.score(&scene.job.launch.argv) {
            Some(score) => Boot::serves(1000.0 * score / usual * conditions.luck(scene)),
            None => Boot::fails(FailureClass::Crash),
        });
        let seen = |entry: &&Entry| {
            report
                .evidence
                .jobs
                .iter()
                .find(|job| Some(job.number) == entry.job)
                .and_then(|job| job.score)
                .unwrap_or(0.0)
        };
        let best_seen = report
            .variants
            .iter()
            .chain([&report.baseline])
            .max_by(|a, b| seen(a).total_cmp(&seen(b)))
            .unwrap_or(&report.baseline);
        let shortfall = |entry: &Entry| 100.0 * (1.0 - self.score(&entry.launch.argv).unwrap_or(0.0) / self.best);
        Shortfall {
            best_seen: shortfall(best_seen),
            recommended: shortfall(&report.best),
            boots: report.spent.boots.into(),
        }
    }
}

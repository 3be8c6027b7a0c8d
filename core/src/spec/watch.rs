//! Turns a spec with a `series` into a comparison of its build with the series' reference build.

use itertools::Itertools;
use serde_json::json;

use super::builds::without_variants;
use super::file::{OtherBuild, SeriesFile, SpecFile};
use super::series::{Benchmark, WatchedBuild, Watching, bar_after};
use super::settings::Kind;
use super::stored::StoredSpec;
use super::text_or::TextOr;
use super::workload::Surveys;
use crate::base::digest::Digest;
use crate::base::document::{Problem, Within};
use crate::launch::BUILD_NAME;
use crate::launch::engine::Catalog;
use crate::measure::workload::without_paths;

/// It is a part of a URL.
fn check_series_name(name: &str) -> Result<(), String> {
    let is_name =
        name.chars().count() <= 100 && !name.contains(char::is_control) && name.contains(char::is_alphanumeric);
    ensure!(is_name, "a series' name has 1 to 100 characters on one line, like nightly-vllm");
    Ok(())
}

impl SpecFile {
    pub fn series(&self) -> Option<SeriesFile> {
        self.series.clone().map(|series| match series {
            TextOr::Text(name) => SeriesFile { name, against: None },
            TextOr::Structure(series) => series,
        })
    }

    /// What makes two builds' figures alike: all that is measured, but for the build itself.
    fn digest_without_build(&self, catalog: &Catalog, surveys: &Surveys) -> Result<Digest, Problem> {
        let [one, other] = ["one", "other"].map(|name| OtherBuild { name: name.to_owned(), source: None });
        let file = Self { kind: Kind::Compare, ..self.with_builds(one, vec![other], "watch")? };
        let StoredSpec { terms, listed, .. } = file.resolve_as_written(catalog, surveys).map_err(without_variants)?;
        let (dialect, mut baseline) = (terms.dialect(), terms.baseline.clone());
        ensure!(
            self.build.source.is_some()
                || dialect.id(&dialect.edited([&listed.ideas[0].edit], &baseline)?) != dialect.id(&baseline),
            "every build would run the same command; write {BUILD_NAME} where the command, the image or `env` \
             names it"
        );
        baseline.parts_mut().filter_map(|part| part.launch.build.as_mut()).for_each(|build| build.source = None);
        let written = without_paths(json!([self.workload, self.accuracy]));
        // Defaults and new keys of a later warmlap start no segment.
        let keys = written.as_array().into_iter().flatten().filter_map(|it| it.as_object()).flatten();
        let keys = keys.filter(|(_, it)| !it.is_null() && **it != json!([]) && **it != json!({}));
        let keys = keys.map(|(key, value)| format!("{key}={value}")).sorted().collect_vec();
        let objective = (terms.objective.metric.name(), &terms.objective.slo, &terms.objective.levels);
        Ok(Digest::of(&(
            dialect.id(&baseline),
            keys,
            objective,
            terms.gpus,
            terms.validation.mode.unwrap_or(terms.measurement.mode),
        )))
    }

    /// `past` has the series' builds so far, the oldest first.
    pub(super) fn resolve_in_series(
        &self,
        SeriesFile { name: series, against }: SeriesFile,
        past: &[WatchedBuild],
        (catalog, surveys): (&Catalog, &Surveys),
    ) -> Result<StoredSpec, Problem> {
        check_series_name(&series).within("series")?;
        let Some(build) = self.build.name.clone() else {
            bail_at!(
                "series",
                "each build in a series needs a name; name this one with --build NAME, or as `build.name`"
            );
        };
        ensure!(
            matches!(self.kind, Kind::Tune | Kind::Compare),
            "a `{}` session cannot be a part of a series",
            self.kind
        );
        if self.validation.replicas.0.is_some() {
            bail_at!("validation.replicas", "`watch` takes as many pairs as each build needs; remove this key");
        }
        let (spec, last) = (self.digest_without_build(catalog, surveys)?, past.last());
        let current = last.filter(|last| last.carried.spec == spec);
        let segment = past.iter().filter(|it| current.is_some_and(|last| it.segment == last.segment)).collect_vec();
        let against = match against {
            None => current.and_then(|last| last.carried.benchmark.clone()),
            Some(name) if name == build => None,
            Some(name) => {
                let known = segment.iter().rev().filter_map(|it| it.carried.own.clone()).find(|it| it.build == name);
                known.or(Some(Benchmark { build: name, source: None, level: 0.0 }))
            }
        };
        let new = OtherBuild { name: build.clone(), source: self.build.source.clone() };
        let old = against.clone().map(|it| OtherBuild { name: it.build, source: it.source.map(TextOr::Structure) });
        let file = self.with_builds(old.unwrap_or(new.clone()), vec![new], "watch")?;
        let mut stored = Self { kind: Kind::Compare, ..file }.resolve_as_written(catalog, surveys)?;
        let source = self.build.source.as_ref().and_then(|source| source.uploaded().ok()).map(|it| it.digest);
        if against
            .as_ref()
            .is_some_and(|it| it.build == build && it.source.as_ref().map(|it| &it.digest) == source.as_ref())
        {
            let fix = "give each build a name of its own, such as its commit, and not a tag that moves";
            stored
                .listed
                .warnings
                .push(format!("{build} is compared with itself, so no change can show; {fix}").into());
        }
        stored.terms.name = self.name.clone().unwrap_or_else(|| format!("{series}: {build}"));
        let (bar, has_measured_builds) = (bar_after(&segment), segment.iter().any(|it| it.level_pct.is_some()));
        stored.terms.watching =
            Some(Box::new(Watching { series, build, spec, against, bar, has_measured_builds, last: last.cloned() }));
        Ok(stored)
    }
}

//! A spec that repeats a session's validation.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::holes::{fill, hole};
use super::launch::{Export, as_file, with_named_keys};
use crate::base::digest::Digest;
use crate::base::inherited;
use crate::base::keys::MASK;
use crate::base::shell::{command_line, fill_secrets, quote_text, secret_placeholder};
use crate::base::text::base_name;
use crate::launch::engine::Catalog;
use crate::launch::{Container, Deployment, Entrypoint, File, Launch, Part, file_placeholder, map_strings};
use crate::report::{ExactLaunch, Report};

const SETTINGS: [&str; 11] = [
    "gpus",
    "placement",
    "objective",
    "capacity",
    "drop_in",
    "budget",
    "timeouts",
    "measurement",
    "validation",
    "probe",
    "seed",
];
const UPLOADS: [&str; 3] = ["/workload/dataset", "/workload/tokenizer", "/accuracy/dataset"];

fn launches(report: &Report) -> [&ExactLaunch; 2] {
    [&report.baseline.exact, &report.candidate.as_ref().unwrap_or(&report.baseline).exact]
}

/// The path and digest of the upload at a place in the spec as it was written.
fn upload(report: &Report, place: &str) -> Option<(String, Digest)> {
    let given = report.evidence.spec["as_written"].pointer(place)?;
    let digest: Digest = serde_json::from_value(given.get("digest").unwrap_or(given).clone()).ok()?;
    let ending = if place.ends_with("tokenizer") { "json" } else { "jsonl" };
    Some((format!("files/{}-{}.{ending}", base_name(place), digest.short()), digest))
}

fn places_of_uploads(report: &Report) -> impl Iterator<Item = String> {
    let of_classes = (0..report.evidence.workload.mix.len()).map(|class| format!("/workload/mix/{class}/dataset"));
    UPLOADS.map(str::to_owned).into_iter().chain(of_classes)
}

pub(super) fn uploads(report: &Report) -> impl Iterator<Item = (String, Digest)> {
    places_of_uploads(report).filter_map(|place| upload(report, &place)).unique()
}

fn without_nulls(value: &mut Value) {
    if let Value::Object(entries) = value {
        for (key, value) in entries.iter_mut() {
            match key.as_str() {
                // A null there says something.
                "extra_body" => {}
                "mix" => value.as_array_mut().into_iter().flatten().for_each(without_nulls),
                _ => without_nulls(value),
            }
        }
        entries.retain(|_, value| !value.is_null() && *value != json!({}) && *value != json!([]));
    }
}

/// The variables that a spec can pass on by their names. Its `secrets` reach both arms, so both must have had them.
fn passed_on(report: &Report) -> Vec<String> {
    let [baseline, candidate] = launches(report).map(|exact| with_named_keys(report, &exact.launch).env);
    let is_shared =
        |name: &String, value: &String| *value == secret_placeholder(name) && candidate.get(name) == Some(value);
    baseline.into_iter().filter(|(name, value)| is_shared(name, value)).map(|(name, _)| name).collect()
}

/// A part without the config file that an edit made, and that file's keys. Only under `config` do placeholders work.
fn without_config(launch: &Launch) -> (Launch, Option<Value>) {
    let (mut launch, mut config) = (launch.clone(), None);
    for (name, file) in launch.files.clone() {
        let place = launch.argv.iter().position(|token| *token == file_placeholder(&name));
        if let (File::Config(content), Some(at @ 1..)) = (file, place) {
            launch.argv.drain(at - 1..=at);
            launch.files.remove(&name);
            config = Some(content);
        }
    }
    (launch, config)
}

fn has_parts(report: &Report) -> bool {
    launches(report).iter().any(|exact| exact.deployment.is_some())
}

/// The launches of both arms, with the files that the spec names.
pub(super) fn with_own_files(report: &Report) -> Vec<Launch> {
    let own = |launch: &Launch| if has_parts(report) { without_config(launch).0 } else { launch.clone() };
    launches(report).iter().flat_map(|exact| exact.whole().launches().map(own).collect_vec()).collect()
}

/// The `docker run` line, which alone can carry the runtime's options.
fn as_pasted(container: &Container, launch: &Launch) -> Vec<String> {
    // A spec knows an entrypoint by the image's name, which an image's id lacks.
    let known = Catalog::built_in().entrypoint_of(&container.image).unwrap_or_default().len();
    let is_known = container.entrypoint == Entrypoint::Supplies(known);
    let entrypoint = if is_known { container.entrypoint } else { Entrypoint::Replaced };
    Container { entrypoint, ..container.clone() }.as_pasted(container.mounts.clone(), &launch.env, &launch.argv)
}

/// Only a line can say `cd` and `$HOME`.
fn line_or_list(tokens: Vec<String>, folder: Option<&str>) -> Value {
    if folder.is_none() && tokens.iter().all(|token| inherited::count(token) == 0) {
        return tokens.iter().map(|token| inherited::shown(token)).collect();
    }
    let word = |text: &str| fill(&inherited::fill(text, hole), quote_text, |name| format!("\"${name}\""));
    let change = folder.map(|folder| format!("cd {} && ", word(folder))).unwrap_or_default();
    (change + &tokens.iter().map(|token| word(token)).join(" ")).into()
}

/// Says what the reader must fill in. A lone key is written `***`, unless the spec's own text has that too.
fn note_keys(spec: &mut Value) -> String {
    let (mut keys, has_stars) = (BTreeSet::new(), spec.to_string().contains(MASK));
    fill_secrets(&spec.to_string(), |name| {
        keys.insert(secret_placeholder(name));
        String::new()
    });
    if keys.len() == 1 && !has_stars {
        map_strings(spec, &mut |text| fill_secrets(text, |_| MASK.to_owned()));
        keys = [MASK.to_owned()].into();
    }
    let of_launches = keys.iter().map(|key| format!("# Put your key in place of {key}.\n")).join("");
    let has_eval_key = spec["accuracy"]["command"].to_string().contains(MASK);
    of_launches + if has_eval_key { "# Put your key in place of *** in accuracy.command.\n" } else { "" }
}

impl Export<'_> {
    /// The keys that say what to start.
    fn section(&self, deployment: &Deployment) -> Value {
        if !has_parts(self.report) {
            let mut section = self.command(deployment.launch());
            section["instances"] = json!(deployment.front.instances());
            return section;
        }
        let of_part = |part: &Part| {
            let (launch, config) = without_config(&part.launch);
            let mut section = self.command(&launch);
            let engine = part.engine.as_ref().unwrap_or(&self.report.evidence.engine);
            let own = json!({"engine": engine, "replicas": part.replicas, "nodes": part.nodes, "gpus": part.gpus, "ready": part.ready, "config": config});
            own.as_object().into_iter().flatten().for_each(|(key, value)| section[key] = value.clone());
            (part.name.clone(), section)
        };
        json!({"parts": Value::from_iter(deployment.parts().map(of_part)), "front": deployment.front.name})
    }

    fn command(&self, exact: &Launch) -> Value {
        // An edited config has a name that no spec may use.
        let plain = |name: &str| name.replace('.', "-");
        let rename = |text: String, it: &String| text.replace(&file_placeholder(it), &file_placeholder(&plain(it)));
        let named = with_named_keys(self.report, exact);
        let mut launch = named.map_texts(|text| named.files.keys().fold(text.to_owned(), rename));
        passed_on(self.report).iter().for_each(|name| drop(launch.env.remove(name)));
        let mut section = match &launch.container {
            Some(container) if !container.wrapper.is_empty() => {
                json!({"command": line_or_list(as_pasted(container, &launch), None)})
            }
            container => {
                let env = launch.env.iter().map(|(name, value)| format!("{name}={value}"));
                let command = env.chain(launch.argv.iter().cloned()).collect_vec();
                json!({"command": line_or_list(command, launch.folder.as_deref()), "image": launch.image(), "mounts": container.as_ref().map(|it| &it.mounts)})
            }
        };
        let files = launch.files.iter().map(|(name, file)| (plain(name), self.path_of(file).into()));
        section["files"] = files.collect::<Map<_, _>>().into();
        section["expect_log"] = json!(launch.expect_log);
        section
    }

    /// The section `build`, if the launch has one.
    fn build(&self, launch: &Launch) -> Value {
        let Some(build) = &launch.build else { return Value::Null };
        json!({
            "name": build.name,
            "command": build.argv.first().map(|_| command_line(&build.env, &build.argv)),
            "source": build.source.as_ref().map(|source| self.path_of(source)),
            "files": Value::from_iter(build.files.iter().map(|(name, file)| (name, self.path_of(file)))),
            "package": build.package,
            "incremental": build.is_incremental,
            "timeout": build.timeout,
        })
    }

    pub(super) fn spec(&self) -> Result<String, String> {
        let (report, [baseline, launch]) = (self.report, launches(self.report));
        let candidate =
            report.candidate.as_ref().ok_or("the session had no candidate, so there is no validation to repeat")?;
        let (resolved, mut spec) = (&report.evidence.spec, json!({"kind": "compare", "name": report.name}));
        let mut variant = json!({"name": candidate.name});
        let (has_parts, [theirs, ours]) = (has_parts(report), [baseline, launch].map(|it| self.section(&it.whole())));
        for (section, keys) in
            [(&mut spec, theirs), (&mut variant, if has_parts { json!({"layout": ours}) } else { ours })]
        {
            keys.as_object().into_iter().flatten().for_each(|(key, value)| section[key] = value.clone());
        }
        if !has_parts {
            variant["instances"] = json!(launch.instances.or(baseline.instances.map(|_| 1)));
            let expected = launch.launch.expect_log.iter().filter(|text| !baseline.launch.expect_log.contains(text));
            variant["expect_log"] = expected.cloned().collect();
        }
        let [built, other] = [baseline, launch].map(|it| self.build(&it.launch));
        if [&built["name"], &built["source"]] != [&other["name"], &other["source"]] && other["name"].is_string() {
            variant["build"] = json!({"name": other["name"], "source": other["source"]});
        }
        spec["build"] = built;
        variant["patch"] = launch.launch.patches().iter().map(|patch| self.path_of(&as_file(patch))).collect();
        without_nulls(&mut variant);
        spec["variants"] = json!([variant]);

        let masked = passed_on(report);
        let named = resolved["secrets"].as_array().into_iter().flatten().filter_map(Value::as_str);
        spec["secrets"] = json!(named.chain(masked.iter().map(String::as_str)).collect::<BTreeSet<_>>());
        for key in SETTINGS {
            spec[key] = resolved[key].clone();
        }
        for key in ["engine", "workload", "accuracy"] {
            spec[key] = resolved["as_written"][key].clone();
        }
        for ((path, _), place) in places_of_uploads(report).filter_map(|place| Some((upload(report, &place)?, place))) {
            spec.pointer_mut(&place).into_iter().for_each(|given| *given = path.clone().into());
        }
        let engine = spec["engine"].take();
        without_nulls(&mut spec);
        let own = resolved["as_written"].get("engines").filter(|_| has_parts || !engine.is_object());
        own.into_iter().for_each(|own| spec["engines"] = own.clone());
        if !has_parts {
            spec["engine"] = engine;
        }
        Ok(note_keys(&mut spec) + &File::yaml(&spec))
    }
}

//! A spec that repeats a session's validation.

use serde_json::{Map, Value, json};

use super::{Attachment, Export};
use crate::digest::Digest;
use crate::launch::{File, Launch, file_placeholder};
use crate::report::Report;
use crate::text::base_name;

const UPLOADS: [&str; 3] = ["/workload/dataset", "/workload/tokenizer", "/accuracy/dataset"];

pub(super) fn launches(report: &Report) -> [&Launch; 2] {
    [&report.baseline.exact, &report.candidate.as_ref().unwrap_or(&report.baseline).exact]
}

/// The path and digest of the upload at a place in the spec as it was written.
fn upload(report: &Report, place: &str) -> Option<(String, Digest)> {
    let given = report.evidence.spec["as_written"].pointer(place)?;
    let digest: Digest = serde_json::from_value(given.get("digest").unwrap_or(given).clone()).ok()?;
    let ending = if place.ends_with("tokenizer") { "json" } else { "jsonl" };
    Some((format!("files/{}-{}.{ending}", base_name(place), digest.short()), digest))
}

pub(super) fn uploads(report: &Report) -> Vec<(String, Attachment)> {
    UPLOADS
        .iter()
        .filter_map(|place| upload(report, place))
        .map(|(path, digest)| (path, Attachment::Upload(digest)))
        .collect()
}

fn without_nulls(value: &mut Value) {
    if let Value::Object(entries) = value {
        entries.values_mut().for_each(without_nulls);
        entries.retain(|_, value| !value.is_null() && *value != json!({}) && *value != json!([]));
    }
}

impl Export<'_> {
    fn section(&self, launch: &Launch) -> Value {
        // An edited config has a name that no spec may use.
        let plain = |name: &str| name.replace('.', "-");
        let launch = &launch.map_texts(|text| {
            launch.files.keys().fold(text.to_owned(), |text, name| {
                text.replace(&file_placeholder(name), &file_placeholder(&plain(name)))
            })
        });
        let env = launch.env.iter().filter(|(_, value)| *value != "***").map(|(name, value)| format!("{name}={value}"));
        json!({
            "command": env.chain(launch.argv.iter().cloned()).collect::<Vec<_>>(),
            "image": launch.image(),
            "mounts": launch.container.as_ref().map(|container| &container.mounts),
            "instances": launch.instances,
            "files": launch.files.iter().map(|(name, file)| (plain(name), self.path_of(file).into())).collect::<Map<_, _>>(),
            "expect_log": launch.expect_log,
        })
    }

    pub(super) fn spec(&self) -> Result<String, String> {
        let (report, [baseline, launch]) = (self.report, launches(self.report));
        let candidate =
            report.candidate.as_ref().ok_or("the session had no candidate, so there is no validation to repeat")?;
        let (resolved, mut spec) = (&report.evidence.spec, json!({"kind": "compare", "name": report.name}));
        let mut variant = json!({"name": candidate.name});
        for (section, launch) in [(&mut spec, baseline), (&mut variant, launch)] {
            section
                .as_object_mut()
                .into_iter()
                .for_each(|keys| keys.extend(self.section(launch).as_object().cloned().unwrap_or_default()));
        }
        variant["instances"] = json!(launch.instances.or(baseline.instances.map(|_| 1)));
        variant["expect_log"] =
            json!(launch.expect_log.iter().filter(|text| !baseline.expect_log.contains(text)).collect::<Vec<_>>());
        without_nulls(&mut variant);
        spec["variants"] = json!([variant]);

        let masked =
            baseline.env.iter().chain(&launch.env).filter(|(_, value)| *value == "***").map(|(name, _)| name.as_str());
        let named = resolved["secrets"].as_array().into_iter().flatten().filter_map(Value::as_str);
        spec["secrets"] = json!(named.chain(masked).collect::<std::collections::BTreeSet<_>>());
        for key in
            ["gpus", "placement", "objective", "budget", "timeouts", "measurement", "validation", "probe", "seed"]
        {
            spec[key] = resolved[key].clone();
        }
        for key in ["engine", "workload", "accuracy"] {
            spec[key] = resolved["as_written"][key].clone();
        }
        for (place, (path, _)) in UPLOADS.iter().filter_map(|place| Some((place, upload(report, place)?))) {
            spec.pointer_mut(place).into_iter().for_each(|given| *given = path.clone().into());
        }
        let engine = spec["engine"].take();
        without_nulls(&mut spec);
        spec["engine"] = engine;
        let has_key = baseline.argv.iter().chain(&launch.argv).any(|token| token.contains("***"));
        Ok(format!("{}{}", if has_key { "# Put your key in place of ***.\n" } else { "" }, File::yaml(&spec)))
    }
}

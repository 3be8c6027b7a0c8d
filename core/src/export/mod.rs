//! The best launch of a report, in the forms that people deploy.

mod container;
mod spec;

use std::collections::{BTreeMap, BTreeSet};

use crate::digest::Digest;
use crate::launch::{Container, File, Launch, PORT, file_placeholder};
use crate::node::Vendor;
use crate::report::Report;
use crate::shell::{self, HOME};

/// Stands on both sides of the name of a variable that is filled in at run time. No command can hold one.
const HOLE: char = '\0';

/// The variable for the folder that holds the export.
const HERE: &str = "here";

/// The variable for a key that the report masks within the arguments.
const KEY: &str = "ENGINE_KEY";

const IN_CONTAINER: &str = "/warmlap";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Script,
    DockerRun,
    Compose,
    Kubernetes,
    Spec,
}

/// A file that goes beside an export.
#[derive(Clone, Debug, PartialEq)]
pub enum Attachment {
    Text(String),
    /// An upload that is a tar archive, to be unpacked into a folder.
    Bundle(Digest),
    Upload(Digest),
}

pub struct Export<'a> {
    report: &'a Report,
    /// Where each bundle's content lies within its folder, by digest. That is empty for a bundle of several entries.
    entries: BTreeMap<Digest, String>,
    /// For `{port}`.
    port: u16,
    image: Option<&'a str>,
}

fn hole(name: &str) -> String {
    format!("{HOLE}{name}{HOLE}")
}

/// A text with its plain parts and its holes each written in a format's own way.
fn fill(text: &str, plain: impl Fn(&str) -> String, variable: impl Fn(&str) -> String) -> String {
    if !text.contains(HOLE) {
        return plain(text);
    }
    let parts = text.split(HOLE).enumerate().filter(|(_, part)| !part.is_empty());
    parts.map(|(index, part)| if index % 2 == 0 { plain(part) } else { variable(part) }).collect()
}

fn word(text: &str) -> String {
    fill(text, shell::quote, |name| if name == HERE { "\"$here\"".to_owned() } else { format!("\"${{{name}:?}}\"") })
}

fn folder(file: &File) -> String {
    format!("files/{}", file.digest().short())
}

/// A masked key is left without its quotes. That is no valid YAML, so no engine starts with `***` for its key.
fn config_text(content: &serde_json::Value) -> String {
    File::yaml(content).replace("\"***\"", "***").replace("'***'", "***")
}

/// By path. The launches of a spec need more than the best one does.
pub fn attachments(report: &Report, form: Form) -> BTreeMap<String, Attachment> {
    let launches = if form == Form::Spec { spec::launches(report).to_vec() } else { vec![&report.best.exact] };
    let files = launches.into_iter().flat_map(|launch| launch.files.values()).map(|file| match file {
        File::Config(content) => {
            (format!("{}/{}", folder(file), file.shown_path()), Attachment::Text(config_text(content)))
        }
        File::Bundle { digest, .. } => (folder(file), Attachment::Bundle(digest.clone())),
    });
    files.chain(spec::uploads(report).into_iter().filter(|_| form == Form::Spec)).collect()
}

impl<'a> Export<'a> {
    pub fn new(report: &'a Report, entries: BTreeMap<Digest, String>, port: u16, image: Option<&'a str>) -> Self {
        Self { report, entries, port, image }
    }

    pub fn write(&self, form: Form) -> Result<String, String> {
        let body = match form {
            Form::Script if self.image.or(self.report.best.exact.image()).is_none() => self.script(),
            Form::Script | Form::DockerRun => self.docker_run(form == Form::Script)?,
            Form::Compose => self.compose()?,
            Form::Kubernetes => self.pod()?,
            Form::Spec => self.spec()?,
        };
        let report = self.report;
        let gain = report.gain_pct.filter(|_| report.best.digest != report.baseline.digest);
        let claim = gain.map_or("the baseline, since nothing won".to_owned(), |gain| {
            format!("validated at {gain:+.1}% {}", report.metric.name())
        });
        let origin = format!(
            "From warmlap session {}: {claim}{}.",
            report.id,
            if report.simulated { ", simulated" } else { "" }
        );
        let comments: String = [origin]
            .into_iter()
            .chain(self.caveats(form))
            .map(|line| format!("# {}\n", line.replace(char::is_control, " ")))
            .collect();
        Ok(match form {
            Form::Script => format!("#!/bin/sh\n{comments}set -eu\n{body}\n"),
            _ => format!("{comments}{}\n", body.trim_end()),
        })
    }

    /// What this form cannot carry.
    pub fn caveats(&self, form: Form) -> Vec<String> {
        let launch = &self.report.best.exact;
        let options =
            launch.container.iter().map(|container| container.options.join(" ")).find(|options| !options.is_empty());
        let variables: Vec<String> = self.variables(&self.launch(IN_CONTAINER)).into_iter().collect();
        let has_masked_config = attachments(self.report, form)
            .values()
            .any(|file| matches!(file, Attachment::Text(text) if text.contains("***")));
        let caveats = [
            has_masked_config.then(|| "Put your key in place of *** in the config under files/.".to_owned()),
            launch.instances.filter(|_| form != Form::Spec).map(|count| {
                format!("It was measured as {count} servers, each with its own GPUs and port. This starts one.")
            }),
            options
                .filter(|_| !matches!(form, Form::Script | Form::DockerRun))
                .map(|options| format!("These options of the runtime are left out: {options}")),
            (!variables.is_empty() && form != Form::Spec).then(|| match form {
                Form::Kubernetes => format!("It takes {} from the secret called engine.", variables.join(", ")),
                _ => format!("It takes {} from the environment.", variables.join(", ")),
            }),
        ];
        caveats.into_iter().flatten().collect()
    }

    fn path_of(&self, file: &File) -> String {
        let entry = match file {
            File::Config(_) => file.shown_path(),
            File::Bundle { digest, .. } => self.entries.get(digest).cloned().unwrap_or_default(),
        };
        format!("{}/{entry}", folder(file)).trim_end_matches('/').to_owned()
    }

    /// The best launch with its files under `root`, and holes for its secrets.
    fn launch(&self, root: &str) -> Launch {
        let mut launch = self.report.best.exact.clone();
        for (name, value) in launch.env.iter_mut().filter(|(_, value)| *value == "***") {
            *value = hole(name);
        }
        let secrets =
            self.report.evidence.spec["secrets"].as_array().into_iter().flatten().filter_map(|name| name.as_str());
        for name in secrets {
            launch.env.entry(name.to_owned()).or_insert_with(|| hole(name));
        }
        let files = launch.files.clone();
        let place = |text: &str, root: &str| {
            files.iter().fold(text.to_owned(), |text, (name, file)| {
                text.replace(&file_placeholder(name), &format!("{root}/{}", self.path_of(file)))
            })
        };
        let mounts = launch.container.iter_mut().flat_map(|container| &mut container.mounts);
        mounts.for_each(|mount| *mount = place(mount, &hole(HERE)));
        launch.map_texts(|text| {
            let text = text.replace("***", &hole(KEY));
            place(&text, root).replace(PORT, &self.port.to_string()).replace(HOME, &hole("HOME"))
        })
    }

    /// The secrets that a launch's holes ask for.
    fn variables(&self, launch: &Launch) -> BTreeSet<String> {
        let names = launch.texts().flat_map(|text| text.split(HOLE).skip(1).step_by(2));
        names.filter(|name| ![HERE, "HOME"].contains(name)).map(str::to_owned).collect()
    }

    fn in_container(&self) -> Result<(Launch, Container), String> {
        let launch = self.launch(IN_CONTAINER);
        let mut container = launch.container.clone().unwrap_or_default();
        self.image.into_iter().for_each(|image| container.set_image(image));
        if container.image.is_empty() {
            return Err(
                "the session ran without a container; name one that has the same engine with --image".to_owned()
            );
        }
        container
            .mounts
            .extend((!launch.files.is_empty()).then(|| format!("{}/files:{IN_CONTAINER}/files:ro", hole(HERE))));
        Ok((launch, container))
    }

    /// The vendor and number of the GPUs that one server of the best launch had.
    fn gpus(&self) -> Option<(Vendor, usize)> {
        let (best, evidence) = (&self.report.best, &self.report.evidence);
        let job = evidence.jobs.iter().find(|job| Some(job.number) == best.job)?;
        Some((evidence.gpus.first()?.vendor, (job.gpus.len() / best.exact.instances.unwrap_or(1) as usize).max(1)))
    }

    fn script(&self) -> String {
        let launch = self.launch(&hole(HERE));
        let env = launch.env.iter().map(|(name, value)| format!("export {}={}\n", shell::quote(name), word(value)));
        format!("{}{}exec {}", find_here(&launch), env.collect::<String>(), lines(&launch.argv))
    }
}

fn find_here(launch: &Launch) -> &'static str {
    if launch.files.is_empty() { "" } else { "here=$(CDPATH='' cd -- \"$(dirname -- \"$0\")\" && pwd)\n" }
}

/// A flag and its values to a line.
fn lines(tokens: &[String]) -> String {
    let words = tokens.iter().enumerate().map(|(index, token)| match index {
        0 => word(token),
        _ if token.starts_with('-') => format!(" \\\n    {}", word(token)),
        _ => format!(" {}", word(token)),
    });
    words.collect()
}

//! The forms of an export, with the comments and the files that go with each.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
use serde_json::{Value, json};

use super::launch::{Export, IN_CONTAINER, as_file, folder};
use super::{options, spec};
use crate::base::digest::Digest;
use crate::base::keys::MASK;
use crate::base::shell::{SECRET_START, fill_secrets};
use crate::launch::{Container, File, Launch, RuntimeOption, SourcePatch, map_strings};
use crate::report::Report;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Script,
    DockerRun,
    Compose,
    Kubernetes,
    Spec,
    Patch,
}

/// A file that goes beside an export.
#[derive(Clone, Debug, PartialEq)]
pub enum Attachment {
    Text(String),
    /// An upload that is a tar archive, to be unpacked into a folder.
    Bundle(Digest),
    Upload(Digest),
}

fn has_key(report: &Report, config: &Value) -> bool {
    config.to_string().contains(if report.evidence.names_keys { SECRET_START } else { MASK })
}

/// A key is left as `***` without quotes. That is no valid YAML, so no engine starts with `***` for its key.
fn config(report: &Report, content: &Value) -> Attachment {
    const WHOLE_KEY: &str = "warmlap-leaves-this-key-out";
    let mut content = content.clone();
    map_strings(&mut content, &mut |text| match fill_secrets(text, |_| MASK.to_owned()) {
        masked if masked == MASK && (text != MASK || !report.evidence.names_keys) => WHOLE_KEY.to_owned(),
        masked => masked,
    });
    Attachment::Text(File::yaml(&content).replace(WHOLE_KEY, MASK))
}

/// The options that the form has no word for.
fn left_out(container: &Container, form: Form) -> String {
    let is_kept = |RuntimeOption { name, value, .. }: &RuntimeOption<'_>| match form {
        Form::Compose => options::add_to_service(&mut json!({}), name, value),
        Form::Kubernetes => options::add_to_pod(&mut json!({}), name, value) != Ok(false),
        Form::Script | Form::DockerRun | Form::Spec | Form::Patch => true,
    };
    let network = options::network(container, 0).into_iter().filter(|_| form == Form::Compose);
    let lost = chain(network, RuntimeOption::all(&container.options)).filter(|option| !is_kept(option));
    lost.flat_map(|option| option.tokens).join(" ")
}

fn network_caveat(container: &Container, form: Form) -> Option<&'static str> {
    let network = options::network(container, 0);
    let is_confined = network.iter().any(|it| it.name == "--publish" && it.value.matches(':').count() > 1);
    match form {
        Form::Spec => None,
        Form::Kubernetes => is_confined
            .then_some("You published it on one address, but the whole cluster can reach a pod. Add a NetworkPolicy."),
        _ => network.is_empty().then_some("Like your command, it publishes no port."),
    }
}

impl Export<'_> {
    /// Those of all its launches. A config file differs from one process to the next if it holds addresses.
    fn files(&self, form: Form) -> Vec<File> {
        let launches: Vec<Launch> = match form {
            // Beside the diff of a launch file, those of the source are files of their own.
            Form::Patch if self.report.patch.is_some() => {
                return self.report.best.exact.launch.patches().iter().map(as_file).collect();
            }
            Form::Patch => Vec::new(),
            Form::Spec => spec::with_own_files(self.report),
            Form::Kubernetes if self.report.best.exact.deployment.is_some() => {
                self.groups().into_iter().flatten().flat_map(|group| group.launches).collect()
            }
            _ if self.is_spread() && form != Form::Kubernetes => {
                self.spread(|launch| Ok(launch.clone())).into_iter().flatten().map(|server| server.launch).collect()
            }
            _ => vec![self.report.best.exact.launch.clone()],
        };
        let steps = self.build_steps().concat().into_iter().filter(|_| form == Form::Script);
        let of_builds = launches.iter().filter(|_| form == Form::Spec);
        let of_builds =
            of_builds.flat_map(|it| chain(it.all_files().cloned(), it.patches().iter().map(as_file))).collect_vec();
        chain(launches, steps).flat_map(|launch| launch.files.into_values()).chain(of_builds).collect()
    }

    /// By path. The launches of a spec need more than the best one does.
    pub fn attachments(&self, form: Form) -> BTreeMap<String, Attachment> {
        let files = self.files(form).into_iter().map(|file| match &file {
            File::Config(content) => (format!("{}/{}", folder(&file), file.shown_path()), config(self.report, content)),
            File::Text { text, .. } => (
                format!("{}/{}", folder(&file), file.shown_path()),
                Attachment::Text(fill_secrets(text, |_| MASK.to_owned())),
            ),
            File::Bundle { digest, .. } => (folder(&file), Attachment::Bundle(digest.clone())),
        });
        let uploads = spec::uploads(self.report).map(|(path, digest)| (path, Attachment::Upload(digest)));
        files.chain(uploads.filter(|_| form == Form::Spec)).collect()
    }

    fn manifests(&self) -> Result<String, String> {
        let note = "# Copy this folder to /opt/warmlap-export on the node, or change that volume.\n";
        let manifests =
            if self.report.best.exact.deployment.is_some() { self.leader_worker_sets() } else { self.pod() };
        Ok(format!("{}{}", if self.files(Form::Kubernetes).is_empty() { "" } else { note }, manifests?))
    }

    /// How to start one that has several parts or nodes.
    fn directions(&self, form: Form) -> Vec<String> {
        let hosts = self.hosts(self.nodes()).unwrap_or_default();
        let on_each = |command: fn(usize) -> String| {
            let each =
                hosts.iter().enumerate().map(|(node, host)| format!("`{}` on {host}", command(node))).join(", and ");
            (hosts.len() > 1).then(|| format!("Run {each}. For other nodes, export it again with --hosts."))
        };
        let host = "The part that takes the requests listens on 127.0.0.1 unless its command names a host.";
        let directions = match form {
            Form::Script => [on_each(|node| format!("./serve.sh {node}")), Some(host.to_owned())],
            Form::Compose => {
                [on_each(|node| format!("docker compose --profile node-{node} up")), Some(host.to_owned())]
            }
            Form::Kubernetes if self.report.best.exact.deployment.is_some() => [
                Some("It needs the LeaderWorkerSet controller, and the network devices that its nodes had.".to_owned()),
                Some("The whole cluster can reach each of its pods. Add a NetworkPolicy.".to_owned()),
            ],
            _ => [None, None],
        };
        directions.into_iter().flatten().filter(|_| self.is_spread()).collect()
    }

    pub fn write(&self, form: Form) -> Result<String, String> {
        let is_an_image = self.image.is_some() || matches!(form, Form::DockerRun | Form::Compose | Form::Kubernetes);
        ensure!(
            !is_an_image || self.build_steps().is_empty(),
            "this launch runs a build that no image holds; export it as sh, or make an image with what --format patch prints"
        );
        let body = match form {
            Form::Script => self.script()?,
            Form::DockerRun => self.docker_run()?,
            Form::Compose => self.compose()?,
            Form::Kubernetes => self.manifests()?,
            Form::Spec => self.spec()?,
            Form::Patch => return self.patch(),
        };
        let report = self.report;
        let gain = report.gain_pct.filter(|_| report.best.digest != report.baseline.digest);
        let validated = gain.map(|gain| format!("validated at {gain:+.1}% {}", report.metric.name()));
        let claim = validated.as_deref().unwrap_or("the baseline, since nothing won");
        let simulated = if report.simulated { ", simulated" } else { "" };
        let origin = format!("From warmlap session {}: {claim}{simulated}.", report.id);
        let comment = |line: String| format!("# {}\n", line.replace(char::is_control, " "));
        let comments: String = [origin].into_iter().chain(self.caveats(form)).map(comment).collect();
        Ok(match form {
            Form::Script => format!("#!/bin/sh\n{comments}set -eu\n{body}\n"),
            _ => format!("{comments}{}\n", body.trim_end()),
        })
    }

    fn patch(&self) -> Result<String, String> {
        let (Report { best, patch, variants, .. }, source) = (self.report, self.report.best.exact.launch.patches());
        if let Some(patch) = patch {
            return patch.refusal.clone().map_or_else(|| Ok(patch.diff.clone()), Err);
        }
        ensure!(
            variants.iter().any(|entry| !entry.exact.launch.patches().is_empty()),
            "this session has no source patch and was not read from a launch file; give `tune` the file with --from, or choose another format"
        );
        // `patch` and `git apply` skip what stands before the first diff.
        let flags =
            source.first().map(|_| format!("# Measured with: {}\n", best.change.replace(char::is_control, " ")));
        Ok(chain(flags, source.iter().map(|patch| format!("{}\n", patch.text.trim_end_matches('\n')))).collect())
    }

    /// Where the winner's source patches go, unless that is as with any `git diff`.
    fn patch_directions(&self) -> Vec<String> {
        let Some(build) = &self.report.best.exact.launch.build else { return Vec::new() };
        let place =
            build.overlaid().map_or("the source's top folder".to_owned(), |it| format!("the folder that holds {it}"));
        let is_usual =
            |patch: &&SourcePatch| self.report.patch.is_none() && build.overlaid().is_none() && patch.depth(None) == 1;
        let each = build.patches.iter().filter(|patch| !is_usual(patch)).map(|patch| {
            format!("{} applies with `patch -p{}` in {place}.", patch.name(), patch.depth(build.overlaid()))
        });
        each.collect()
    }

    /// What this form cannot carry.
    pub fn caveats(&self, form: Form) -> Vec<String> {
        if form == Form::Patch {
            return self
                .report
                .patch
                .iter()
                .flat_map(|patch| patch.notes.clone())
                .chain(self.patch_directions())
                .collect();
        }
        let (report, container) = (self.report, self.report.best.exact.launch.starred().container);
        let lost = container.as_ref().map(|container| left_out(container, form)).unwrap_or_default();
        let whole = report.best.exact.whole();
        let variables =
            whole.launches().flat_map(|it| self.variables(&self.launch(it, IN_CONTAINER))).sorted().dedup().join(", ");
        let source = if form == Form::Kubernetes { "the secret called engine" } else { "the environment" };
        let has_masked_config =
            self.files(form).iter().any(|file| matches!(file, File::Config(it) if has_key(report, it)));
        let is_local = self.image.is_none() && container.as_ref().is_some_and(|it| it.image.starts_with("sha256:"));
        let caveats = [
            has_masked_config.then(|| "Put your key in place of *** in the config under files/.".to_owned()),
            report.best.exact.instances.filter(|_| form != Form::Spec && whole.behind.is_empty()).map(|count| {
                format!("It starts {count} servers, each with its own GPUs and address. Spread the requests over them.")
            }),
            is_local
                .then(|| "The measured image is in no registry, so only a machine that holds it can run it.".into()),
            container
                .as_ref()
                .filter(|_| !self.is_spread())
                .and_then(|container| network_caveat(container, form))
                .map(str::to_owned),
            (!lost.is_empty()).then(|| format!("These options of the runtime are left out: {lost}")),
            (!variables.is_empty() && form != Form::Spec).then(|| format!("It takes {variables} from {source}.")),
        ];
        self.directions(form).into_iter().chain(caveats.into_iter().flatten()).collect()
    }
}

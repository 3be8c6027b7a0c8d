//! The best launch of a report, with holes for its secrets and paths for its files.

use std::collections::{BTreeMap, BTreeSet};

use super::holes::{HERE, HOLE, hole};
use crate::base::digest::Digest;
use crate::base::document::Document;
use crate::base::inherited;
use crate::base::keys::MASK;
use crate::base::node::Vendor;
use crate::base::shell::{fill_secrets, secret_placeholder};
use crate::launch::engine::{Catalog, Engine};
use crate::launch::{ENGINE_KEY, File, Launch, SourcePatch};
use crate::report::{JobEvidence, Report};

pub(super) const IN_CONTAINER: &str = "/warmlap";

pub struct Export<'a> {
    pub(super) report: &'a Report,
    /// Where each bundle's content lies within its folder, by digest. That is empty for a bundle of several entries.
    entries: BTreeMap<Digest, String>,
    /// For `{port}`.
    pub(super) port: u16,
    pub(super) image: Option<&'a str>,
    /// The address of each node, in place of those that were measured.
    pub(super) hosts: &'a [String],
}

/// One process that an export starts.
pub(super) struct Server {
    pub name: String,
    pub node: u32,
    pub launch: Launch,
    /// Those that its container is given. A variable tells it its share of them.
    pub gpus: Option<(Vendor, usize)>,
    /// The URLs that must answer before it starts.
    pub awaits: Vec<String>,
}

/// The variables that tell a pod its address, its leader's, and its rank.
pub(super) const OF_THE_POD: [&str; 3] = ["POD_IP", "LWS_LEADER_ADDRESS", "LWS_WORKER_INDEX"];

pub(super) fn mask_of(vendor: Vendor) -> &'static str {
    if vendor == Vendor::Amd { "HIP_VISIBLE_DEVICES" } else { "CUDA_VISIBLE_DEVICES" }
}

pub(super) fn folder(file: &File) -> String {
    format!("files/{}", file.digest().short())
}

pub(super) fn as_file(patch: &SourcePatch) -> File {
    File::Text { name: patch.name().to_owned(), text: patch.text.clone() }
}

/// With `{secrets.NAME}` for each key, also where an older report has `***`.
pub(super) fn with_named_keys(report: &Report, exact: &Launch) -> Launch {
    let mut launch = exact.clone();
    if report.evidence.names_keys {
        return launch;
    }
    launch.env.iter_mut().filter(|(_, value)| *value == MASK).for_each(|(name, it)| *it = secret_placeholder(name));
    launch.map_texts(|text| text.replace(MASK, &secret_placeholder(ENGINE_KEY)))
}

impl<'a> Export<'a> {
    pub fn new(report: &'a Report, entries: BTreeMap<Digest, String>, port: u16, image: Option<&'a str>) -> Self {
        Self { report, entries, port, image, hosts: &[] }
    }

    pub fn on_hosts(self, hosts: &'a [String]) -> Self {
        Self { hosts, ..self }
    }

    /// The session's engine, and then the others.
    pub(super) fn engines(&self) -> Result<Vec<Engine>, String> {
        let (mut catalog, spec) = (Catalog::built_in().clone(), &self.report.evidence.spec);
        let written =
            spec["as_written"]["engines"].as_array().into_iter().flatten().chain([&spec["as_written"]["engine"]]);
        for description in written.filter(|it| it.is_object()) {
            catalog.add(&Document::from(description.clone())).map_err(|problem| problem.to_string())?;
        }
        let others = spec["other_engines"].as_array().into_iter().flatten().filter_map(|it| it["name"].as_str());
        [self.report.evidence.engine.as_str()]
            .into_iter()
            .chain(others)
            .map(|name| catalog.named(name).cloned())
            .collect()
    }

    pub(super) fn best_job(&self) -> Option<&JobEvidence> {
        self.report.evidence.jobs.iter().find(|job| Some(job.number) == self.report.best.job)
    }

    /// Whether the best launch is more than copies of one command on one node.
    pub(super) fn is_spread(&self) -> bool {
        self.report.best.exact.deployment.is_some() || self.nodes() > 1
    }

    pub(super) fn nodes(&self) -> u32 {
        self.best_job().into_iter().flat_map(|job| &job.processes).map(|it| it.place + 1).max().unwrap_or(1)
    }

    pub(super) fn path_of(&self, file: &File) -> String {
        let entry = match file {
            File::Config(_) | File::Text { .. } => file.shown_path(),
            File::Bundle { digest, .. } => self.entries.get(digest).cloned().unwrap_or_default(),
        };
        format!("{}/{entry}", folder(file)).trim_end_matches('/').to_owned()
    }

    /// A launch with its files under `root`, and holes for its secrets.
    pub(super) fn launch(&self, best: &Launch, root: &str) -> Launch {
        let best = &best.built_in(&hole(HERE));
        let mut launch = with_named_keys(self.report, best);
        let secrets = self.report.evidence.spec["secrets"].as_array().into_iter().flatten();
        for name in secrets.filter_map(|name| name.as_str()) {
            launch.env.entry(name.to_owned()).or_insert_with(|| hole(name));
        }
        let place = |text: &str, root: &str| best.fill_files(text, |file| format!("{root}/{}", self.path_of(file)));
        let mounts = launch.container.iter_mut().flat_map(|container| &mut container.mounts);
        mounts.for_each(|mount| *mount = place(mount, &hole(HERE)));
        // A config is written as a file of its own, which no variable reaches.
        let files = std::mem::take(&mut launch.files);
        let filled = launch.map_every_text(|text| inherited::fill(&place(&fill_secrets(text, hole), root), hole));
        Launch { files, ..filled }
    }

    /// The secrets that a launch's holes ask for.
    pub(super) fn variables(&self, launch: &Launch) -> BTreeSet<String> {
        let options = launch.container.iter().flat_map(|container| &container.options);
        let names = launch.texts().chain(options).flat_map(|text| text.split(HOLE).skip(1).step_by(2));
        names
            .filter(|name| *name != HERE && inherited::placeholder(name).is_none() && !OF_THE_POD.contains(name))
            .map(str::to_owned)
            .collect()
    }

    /// A launch that has a container. Among several parts, one that has an image keeps it.
    pub(super) fn in_container(&self, best: &Launch) -> Result<Launch, String> {
        let mut launch = self.launch(best, IN_CONTAINER);
        let is_free = best.image().is_none_or(|image| Some(image) == self.report.best.exact.launch.image());
        let container = launch.container.get_or_insert_default();
        container.options.extend(launch.folder.take().into_iter().flat_map(|folder| ["--workdir".to_owned(), folder]));
        self.image.filter(|_| is_free).into_iter().for_each(|image| container.set_image(image));
        let has_image = !container.image.is_empty();
        ensure!(has_image, "the session ran without a container; name an image that has the same engine with --image");
        let files = format!("{}/files:{IN_CONTAINER}/files:ro", hole(HERE));
        container.mounts.extend((!launch.files.is_empty()).then_some(files));
        Ok(launch)
    }

    /// What makes the builds that the best launch runs.
    pub(super) fn build_steps(&self) -> Vec<Vec<Launch>> {
        let (whole, mut seen) = (self.report.best.exact.whole(), BTreeSet::new());
        let built = whole.launches().filter(|it| it.made().is_some_and(|build| seen.insert(build.digest())));
        built.map(|launch| launch.build_steps(&hole(HERE), as_file)).collect()
    }

    pub(super) fn instances(&self) -> usize {
        self.report.best.exact.instances.unwrap_or(1) as usize
    }

    /// The vendor and number of the GPUs that one server of the best launch had.
    pub(super) fn gpus(&self) -> Option<(Vendor, usize)> {
        let job = self.best_job()?;
        let (asked, sharers) =
            (job.processes.first().and_then(|it| it.gpus), job.processes.iter().filter(|it| it.gpus.is_none()));
        let each = asked.map_or(job.gpus.len() / sharers.count().max(self.instances()), |asked| asked as usize);
        Some((self.report.evidence.gpus.first()?.vendor, each.max(1)))
    }
}

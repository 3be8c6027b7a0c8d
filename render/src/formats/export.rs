//! An export with the files that it needs beside it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Component, Path};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use warmlap_core::base::digest::Digest;
use warmlap_core::export::{Attachment, Export, Form};
use warmlap_core::history::Verdict;
use warmlap_core::report::Report;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum ExportFormat {
    /// A shell script
    #[default]
    Sh,
    /// A change to the file that the session was read from, for `patch -p1`
    Patch,
    /// A `docker run` line
    Docker,
    /// A Docker Compose file
    Compose,
    /// A pod with the engine's container, or a LeaderWorkerSet for each part
    Kubernetes,
    /// A spec for `warmlap compare` that repeats the validation
    Spec,
}

impl ExportFormat {
    /// With the name of its file.
    fn form(self) -> (Form, &'static str) {
        match self {
            Self::Sh => (Form::Script, "serve.sh"),
            Self::Patch => (Form::Patch, "warmlap.patch"),
            Self::Docker => (Form::DockerRun, "docker-run.txt"),
            Self::Compose => (Form::Compose, "compose.yaml"),
            Self::Kubernetes => (Form::Kubernetes, "pod.yaml"),
            Self::Spec => (Form::Spec, "spec.yaml"),
        }
    }
}

pub struct Package<'a> {
    pub report: &'a Report,
    pub format: ExportFormat,
    pub port: u16,
    pub image: Option<&'a str>,
    pub hosts: &'a [String],
}

fn header(mode: u32, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_mode(mode);
    header.set_size(size);
    header
}

/// Copies a bundle's entries below `folder`. Returns its one top-level name, which is empty if it has several.
fn copy_bundle(bundle: &File, folder: &str, to: &mut tar::Builder<impl Write>) -> io::Result<String> {
    let mut names = Vec::new();
    for entry in tar::Archive::new(bundle).entries()? {
        let entry = entry?;
        let (path, mut header) = (entry.path()?.into_owned(), entry.header().clone());
        let is_inside = path.components().all(|step| matches!(step, Component::Normal(_) | Component::CurDir));
        if !is_inside || !(header.entry_type().is_file() || header.entry_type().is_dir()) {
            return Err(io::Error::other(format!("{} is a link or lies outside its upload", path.display())));
        }
        names.extend(path.iter().find(|name| *name != ".").map(|name| name.to_string_lossy().into_owned()));
        to.append_data(&mut header, Path::new(folder).join(path), entry)?;
    }
    Ok(names.into_iter().unique().exactly_one().unwrap_or_default())
}

impl Package<'_> {
    fn export(&self, entries: BTreeMap<Digest, String>) -> Export<'_> {
        Export::new(self.report, entries, self.port, self.image).on_hosts(self.hosts)
    }

    fn attachments(&self) -> BTreeMap<String, Attachment> {
        self.export(BTreeMap::new()).attachments(self.format.form().0)
    }

    pub fn file_name(&self) -> &'static str {
        self.format.form().1
    }

    /// It is whole only if it [needs no files](Self::needs_files).
    pub fn text(&self) -> Result<String, String> {
        let is_host =
            |host: &&String| !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c));
        if self.hosts.iter().any(|host| !is_host(&host)) {
            return Err("give the hosts as names or IP addresses, like 10.0.0.1,10.0.0.2".to_owned());
        }
        self.export(BTreeMap::new()).write(self.format.form().0)
    }

    pub fn needs_files(&self) -> bool {
        !self.attachments().is_empty()
    }

    /// Those that [`Self::archive`] must be given.
    pub fn uploads(&self) -> Vec<Digest> {
        let digests = self.attachments().into_values().filter_map(|attachment| match attachment {
            Attachment::Bundle(digest) | Attachment::Upload(digest) => Some(digest),
            Attachment::Text(_) => None,
        });
        digests.collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        let standing =
            self.report.verdict.map_or("there is no verdict yet".to_owned(), |it| format!("the verdict is {it}"));
        let meaning = match self.format {
            _ if self.report.verdict == Some(Verdict::ValidatedWin) => None,
            ExportFormat::Spec => None,
            ExportFormat::Patch => Some(format!("{standing}, so the patch is empty")),
            _ => Some(format!("{standing}, so this is the baseline")),
        };
        meaning.into_iter().chain(self.export(BTreeMap::new()).caveats(self.format.form().0)).collect()
    }

    /// Writes it and its files as a tar archive.
    pub fn archive(&self, uploads: &BTreeMap<Digest, File>, to: impl Write) -> io::Result<()> {
        let (mut archive, mut entries) = (tar::Builder::new(to), BTreeMap::new());
        let upload = |digest: &Digest| {
            let mut file =
                uploads.get(digest).ok_or_else(|| io::Error::other(format!("the upload {digest} is missing")))?;
            file.rewind().map(|()| file)
        };
        for (path, attachment) in self.attachments() {
            match attachment {
                Attachment::Text(text) => {
                    archive.append_data(&mut header(0o644, text.len() as u64), path, text.as_bytes())?
                }
                Attachment::Upload(digest) => {
                    archive.append_data(
                        &mut header(0o644, upload(&digest)?.metadata()?.len()),
                        path,
                        upload(&digest)?,
                    )?;
                }
                Attachment::Bundle(digest) => {
                    drop(entries.insert(digest.clone(), copy_bundle(upload(&digest)?, &path, &mut archive)?))
                }
            }
        }
        let (form, name) = self.format.form();
        let text = self.export(entries).write(form).map_err(io::Error::other)?;
        let mode = if form == Form::Script { 0o755 } else { 0o644 };
        archive.append_data(&mut header(mode, text.len() as u64), name, text.as_bytes())?;
        archive.into_inner()?.flush()
    }
}

//! `report` and `diff`: from a server, a data folder or a file.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;

use anyhow::Context;
use itertools::chain;
use warmlap_core::api::Comparison;
use warmlap_core::base::digest::Digest;
use warmlap_core::report::Report as SessionReport;
use warmlap_server::DataDir;

use crate::client::Client;
use crate::exit::bad_input;
use crate::place::Place;
use crate::render::{self, Output, ReportFormat};

#[derive(clap::Args)]
pub struct Report {
    #[command(flatten)]
    source: ReportSource,
    /// The output format
    #[arg(long, value_enum, default_value = "text", conflicts_with = "json")]
    format: ReportFormat,
    #[command(flatten)]
    output: Output,
}

impl Report {
    pub async fn run(self) -> anyhow::Result<()> {
        let report = self.source.report().await?;
        match self.format {
            ReportFormat::Text => self.output.print(&report, render::report),
            format => render::write_exactly(&format.write(&report)?),
        }
    }
}

#[derive(clap::Args)]
pub struct Diff {
    /// The session to compare with: its id or the id's first characters, or the path of its final.json
    a: String,
    /// The session whose gain or loss over A is shown, given in the same way
    b: String,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

impl Diff {
    pub async fn run(self) -> anyhow::Result<()> {
        let (a, b) = (read(&self.place, Some(&self.a)).await?, read(&self.place, Some(&self.b)).await?);
        self.output.print(&Comparison::of(&a, &b), |comparison| render::comparison(comparison, [&a, &b]))
    }
}

#[derive(clap::Args)]
pub struct ReportSource {
    /// A session's id or its first characters, or the path of a final.json [default: the latest session]
    id: Option<String>,
    #[command(flatten)]
    place: Place,
}

impl ReportSource {
    pub async fn report(&self) -> anyhow::Result<SessionReport> {
        read(&self.place, self.id.as_deref()).await
    }

    /// One of the session's uploads.
    pub async fn blob(&self, digest: &Digest) -> anyhow::Result<File> {
        // A final.json lies in sessions/ID of its data folder.
        let file = as_file(self.id.as_deref()).and_then(|file| std::path::absolute(file).ok());
        let around_file = file.and_then(|file| file.ancestors().nth(3).map(Path::to_owned));
        let mut dirs = chain(self.place.dirs(), around_file);
        if let Some(file) = dirs.find_map(|dir| File::open(DataDir::at(&dir).blob(digest)).ok()) {
            return Ok(file);
        }
        let fix = "give the session's --data-dir, or its server's token";
        let client = Client::remote(&self.place.remote)
            .context(format!("the session's uploaded file {digest} is not on this machine; {fix}"))?;
        let mut download = client.download(&["blobs", &digest.to_string()]).await?;
        let mut file = tempfile::tempfile()?;
        while let Some(chunk) = download.chunk().await? {
            file.write_all(&chunk)?;
        }
        Ok(file.rewind().map(|()| file)?)
    }
}

fn as_file(id: Option<&str>) -> Option<&Path> {
    id.map(Path::new).filter(|path| path.is_file())
}

fn parse(json: &str) -> anyhow::Result<SessionReport> {
    serde_json::from_str(json)
        .context("that is not a warmlap report; give a session's final.json, or its id")
        .map_err(bad_input)
}

async fn read(place: &Place, id: Option<&str>) -> anyhow::Result<SessionReport> {
    if let Some(path) = as_file(id) {
        return parse(&crate::files::read_text(path)?);
    }
    let (sessions, session) = place.find(id).await?;
    sessions.report(&session).await
}

//! `export`: the winner as a file that starts it, or as a patch to the user's own.

use std::collections::BTreeMap;
use std::io::{BufWriter, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use warmlap_core::launch::USUAL_PORT;

use super::report::ReportSource;
use crate::exit::{bad_input, refuse};
use crate::launch_file;
use crate::render::{self, ExportFormat, Package};

#[derive(clap::Args)]
pub struct Export {
    #[command(flatten)]
    source: ReportSource,
    /// What to write
    #[arg(long, value_enum, default_value_t)]
    format: ExportFormat,
    /// Write the export, and any files that it needs, to this new folder [default: print it]
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The container image to run the engine in [default: the image that the session used]
    #[arg(long)]
    image: Option<String>,
    /// The port that replaces {port} in the command
    #[arg(long, default_value_t = USUAL_PORT)]
    port: u16,
    /// The address of each node, for a deployment that spans nodes [default: the nodes that it was measured on]
    #[arg(long, value_name = "HOST,HOST", value_delimiter = ',')]
    hosts: Vec<String>,
    /// With --format patch, the file to patch, if it has moved [default: the file that the session read]
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

impl Export {
    pub async fn run(self) -> Result<()> {
        if self.from.is_some() && self.format != ExportFormat::Patch {
            refuse!("--from names the file to patch; add --format patch, or leave --from out");
        }
        let report = &self.source.report().await?;
        let package =
            Package { report, format: self.format, port: self.port, image: self.image.as_deref(), hosts: &self.hosts };
        let text = package.text().map_err(bad_input)?;
        if let Some(patch) = report.patch.as_ref().filter(|_| self.format == ExportFormat::Patch) {
            launch_file::check_unchanged(patch, self.from.as_deref())?;
        }
        package.warnings().iter().for_each(|warning| render::warn(warning));
        match &self.out {
            Some(out) => self.write_folder(&package, out).await,
            None if package.needs_files() => {
                refuse!("this export has several files; give a folder for them with --out")
            }
            None => render::write_exactly(&text),
        }
    }

    async fn write_folder(&self, package: &Package<'_>, out: &Path) -> Result<()> {
        if std::fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_some()) {
            refuse!("{} is not empty; name a new folder", out.display());
        }
        let (mut uploads, mut archive) = (BTreeMap::new(), tempfile::tempfile()?);
        for digest in package.uploads() {
            uploads.insert(digest.clone(), self.source.blob(&digest).await?);
        }
        package.archive(&uploads, BufWriter::new(&archive)).and_then(|()| archive.rewind())?;
        // The folder appears whole or not at all.
        let (out, failed) = (std::path::absolute(out)?, || format!("cannot write to {}", out.display()));
        let parent = out.parent().with_context(failed)?;
        let draft = std::fs::create_dir_all(parent).and_then(|()| tempfile::tempdir_in(parent)).with_context(failed)?;
        warmlap_agent::unpack(archive, draft.path()).with_context(failed)?;
        std::fs::rename(draft.path(), &out).with_context(failed)?;
        render::print(&format!("{}\n", out.join(package.file_name()).display()))
    }
}

//! Reads a spec's datasets and tokenizer, and uploads only what a session needs of them.

use std::path::Path;

use warmlap_agent::load::{Counter, FileShelf};
use warmlap_core::base::document::{Problem, Within};
use warmlap_core::measure::accuracy::TaskName;
use warmlap_core::measure::accuracy::harm::MOST_FURTHER_QUESTIONS;
use warmlap_core::measure::workload::Uploaded;
use warmlap_core::measure::workload::traffic::{self, Dataset, ReadingPlan};
use warmlap_core::spec::{SpecFile, TextOr};

use crate::bundle::Bundle;
use crate::data_files;
use crate::uploads::{in_folder, uploaded};

/// Reads the part of a traffic file that the workload will use, and puts that part's upload in place of its path.
pub fn take_traffic(
    given: &mut TextOr<Uploaded>,
    folder: &Path,
    reading: ReadingPlan,
) -> Result<(Dataset, Bundle), String> {
    let path = given.written_path().ok_or("give the path of a file")?;
    let (path, cannot_keep) = (in_folder(folder, path), |error| format!("cannot write a temporary file: {error}"));
    let (shelf, kept) = tempfile::NamedTempFile::new().map_err(cannot_keep)?.into_parts();
    let dataset = data_files::read(&path, |file| traffic::read(file, reading, FileShelf::on(shelf)))?;
    let bundle = Bundle::of_file(kept).map_err(cannot_keep)?;
    *given = uploaded(&path, bundle.digest.clone());
    Ok((dataset, bundle))
}

/// Checks each other data file, and replaces its path by the upload of what is needed of it.
pub fn take_data(file: &mut SpecFile, folder: &Path, bundles: &mut Vec<Bundle>) -> Result<(), Problem> {
    let path_of = |entry: &Option<TextOr<Uploaded>>| Some(in_folder(folder, entry.as_ref()?.written_path()?));
    let mut keep = |path: &Path, content: &[u8]| {
        let bundle = Bundle::of_bytes(content).map_err(|error| format!("cannot write a temporary file: {error}"))?;
        Ok::<_, String>(Some(uploaded(path, bundles.push_mut(bundle).digest.clone())))
    };
    if let Some(path) = path_of(&file.workload.tokenizer).map(|path| data_files::tokenizer_path(&path)) {
        let content = Counter::from_file(&path).and_then(|_| Ok(std::fs::read(&path)?));
        let content =
            content.map_err(|error| Problem::at("workload.tokenizer", format!("{}: {error}", path.display())))?;
        file.workload.tokenizer = keep(&path, &content)?;
    }
    if let Some(path) = path_of(&file.accuracy.dataset).filter(|_| file.accuracy.task != Some(TaskName::None)) {
        let (style, metric) = file.accuracy.reading().within("accuracy")?;
        // A validation may ask further ones, but a fault among those is no reason to refuse the ones that were asked for.
        let read = |further| data_files::questions(&path, style, metric, file.accuracy.limit() + further);
        let questions = read(MOST_FURTHER_QUESTIONS)
            .or_else(|_| read(0))
            .map_err(|error| Problem::at("accuracy.dataset", error))?;
        let lines: String = questions.iter().map(|question| format!("{}\n", question.to_json())).collect();
        file.accuracy.dataset = keep(&path, lines.as_bytes())?;
    }
    Ok(())
}

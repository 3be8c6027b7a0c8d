//! Bounds what a spec expands to. Every idea is a whole launch, in memory and in each report.

use serde_json::{Value, json};

use super::idea::Idea;
use crate::launch::{Deployment, Edit, FILE_START, Launch};

/// Linux passes no single argument of more than half of this.
pub const LARGEST_LAUNCH: usize = 256 << 10;
const LARGEST_TOTAL: usize = 8 << 20;

/// What a token or a key costs beyond its text.
const BYTES_PER_VALUE: usize = 32;

fn bytes_of(value: &Value) -> usize {
    BYTES_PER_VALUE
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(bytes_of).sum(),
            Value::Object(entries) => entries.iter().map(|(key, value)| key.len() + bytes_of(value)).sum(),
            _ => 0,
        }
}

fn bounded(bytes: usize) -> Result<usize, String> {
    let fix = "put large values in files of their own, under `files`";
    ensure!(
        bytes <= LARGEST_LAUNCH,
        "this launch comes to {} KiB, and a launch may have {} KiB at most; {fix}",
        bytes >> 10,
        LARGEST_LAUNCH >> 10
    );
    Ok(bytes)
}

/// With its files' paths written out.
pub(super) fn of_launch(launch: &Launch) -> Result<usize, String> {
    let longest_path = launch.files.values().map(|file| file.shown_path().len()).max().unwrap_or_default();
    let placeholders: usize = launch.texts().map(|text| text.matches(FILE_START).count()).sum();
    bounded(bytes_of(&json!(launch)) + placeholders * longest_path)
}

fn of_deployment(deployment: &Deployment) -> Result<usize, String> {
    deployment.launches().map(of_launch).sum()
}

pub(super) fn of_edit(edit: &Edit) -> Result<usize, String> {
    bounded(bytes_of(&json!(edit)))
}

/// The size of all of a session's launches so far.
pub(super) struct TotalSize {
    baseline: usize,
    bytes: usize,
}

impl TotalSize {
    /// Counts the baseline once for each idea, `earlier` or still to come, so that most of what is too large fails at once.
    pub fn new(baseline: &Deployment, earlier: &[Idea], coming: usize) -> Result<Self, String> {
        let mut total = Self { baseline: of_deployment(baseline)?, bytes: 0 };
        let edits: usize = earlier.iter().flat_map(Idea::edits).map(|edit| bytes_of(&json!(edit))).sum();
        total.add(edits + total.baseline * (earlier.len() + coming)).map(|()| total)
    }

    /// Counts what one of the coming ideas adds to the baseline.
    pub fn add_idea(&mut self, edit: &Edit, deployment: &Deployment) -> Result<(), String> {
        self.add(of_edit(edit)?.max(of_deployment(deployment)?.saturating_sub(self.baseline)))
    }

    fn add(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes += bytes;
        let fix = "list fewer variants, or put large values in files of their own, under `files`";
        ensure!(
            self.bytes <= LARGEST_TOTAL,
            "the launches of all variants come to over {} MiB; {fix}",
            LARGEST_TOTAL >> 20
        );
        Ok(())
    }
}

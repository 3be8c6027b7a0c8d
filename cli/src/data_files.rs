//! Reads the data files that a workload or an accuracy task names, and says what is wrong with them before anything runs.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use warmlap_core::base::digest::Digest;
use warmlap_core::base::document::Problem;
use warmlap_core::measure::accuracy::grading::Grader;
use warmlap_core::measure::accuracy::gsm8k;
use warmlap_core::measure::accuracy::questions::{self, Question, Style};

use crate::environment::user_dir;
use crate::exit::refuse;

pub fn read<T>(path: &Path, parse: impl FnOnce(BufReader<File>) -> Result<T, Problem>) -> Result<T, String> {
    let file = File::open(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    parse(BufReader::new(file)).map_err(|problem| format!("{}: {problem}", path.display()))
}

pub fn questions(path: &Path, style: Style, metric: Option<Grader>, limit: u32) -> Result<Vec<Question>, String> {
    read(path, |file| questions::read(file, style, metric, limit))
}

/// A model's folder stands for the `tokenizer.json` in it.
pub fn tokenizer_path(path: &Path) -> PathBuf {
    if path.is_dir() { path.join("tokenizer.json") } else { path.to_owned() }
}

/// GSM8K's test questions, downloaded once.
pub async fn official_questions() -> anyhow::Result<PathBuf> {
    let path = user_dir("XDG_CACHE_HOME", ".cache").join("gsm8k-test.jsonl");
    let is_official = |bytes: &[u8]| Digest::of_bytes(bytes) == gsm8k::official().digest;
    if std::fs::read(&path).is_ok_and(|bytes| is_official(&bytes)) {
        return Ok(path);
    }
    let url = std::env::var("WARMLAP_GSM8K_URL").unwrap_or_else(|_| gsm8k::URL.to_owned());
    let download = async {
        let response = crate::http::client(&url)?.get(&url).timeout(Duration::from_secs(60)).send().await?;
        let bytes = response.error_for_status()?.bytes().await?;
        ensure!(is_official(&bytes), "the download has the wrong checksum");
        std::fs::create_dir_all(path.parent().context("a cached file has a folder")?)?;
        anyhow::Ok(warmlap_disk::write(&path, bytes, warmlap_disk::Survives::Crash)?)
    };
    if let Err(error) = download.await {
        let fix = format!("Fetch that file elsewhere, and give it as the dataset or copy it to {}", path.display());
        refuse!("cannot download GSM8K from {url} ({}). {fix}", error.root_cause());
    }
    Ok(path)
}

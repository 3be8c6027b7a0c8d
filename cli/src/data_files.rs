//! Reads the data files that a workload or an accuracy task names, and says what is wrong with them before anything runs.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use warmlap_core::accuracy::gsm8k::{self, Question};
use warmlap_core::digest::Digest;
use warmlap_core::document::Problem;
use warmlap_core::workload::traffic::{self, Entry, Wanted};

use crate::exit::bad_input;
use crate::options::user_dir;

fn read<T>(path: &Path, parse: impl FnOnce(BufReader<File>) -> Result<T, Problem>) -> Result<T, String> {
    let file = File::open(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    parse(BufReader::new(file)).map_err(|problem| format!("{}: {problem}", path.display()))
}

pub fn traffic(path: &Path, wanted: Wanted) -> Result<Vec<Entry>, String> {
    read(path, |file| traffic::read(file, wanted))
}

pub fn questions(path: &Path, limit: u32) -> Result<Vec<Question>, String> {
    read(path, |file| gsm8k::read(file, limit))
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
        let response = crate::client::http(&url)?.get(&url).timeout(Duration::from_secs(60)).send().await?;
        let bytes = response.error_for_status()?.bytes().await?;
        ensure!(is_official(&bytes), "what came back is another file");
        let folder = path.parent().context("a cached file has a folder")?;
        std::fs::create_dir_all(folder)?;
        let draft = tempfile::NamedTempFile::new_in(folder)?;
        std::fs::write(&draft, bytes)?;
        Ok(draft.persist(&path).map(drop)?)
    };
    download.await.map_err(|error| {
        bad_input(format!(
            "cannot download GSM8K from {url} ({}). Fetch that file elsewhere, and give it as the dataset or copy it to {}",
            error.root_cause(),
            path.display()
        ))
    })?;
    Ok(path)
}

//! An attempt's logs and results, kept on disk until the server has them.

use std::collections::HashMap;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use warmlap_proto::{BlockReport, JobFile, LogChunk};

const RESULTS: &str = "results.json";
const LOG_CHUNK_BYTES: usize = 256 << 10;

pub struct Entry {
    pub attempt: String,
    pub dir: PathBuf,
    /// How much of each job's files the server has.
    sent: HashMap<(u32, String), u64>,
}

impl Entry {
    pub fn create(spool: &Path, attempt: &str) -> io::Result<Self> {
        // The id comes over the network and names a folder.
        let id: uuid::Uuid = attempt.parse().map_err(io::Error::other)?;
        let entry = Self { attempt: attempt.to_owned(), dir: spool.join(id.to_string()), sent: HashMap::new() };
        std::fs::create_dir_all(&entry.dir)?;
        // The server sends a block again only if the agent has no record of it, so the record must survive a reboot.
        std::fs::File::open(spool)?.sync_all().map(|()| entry)
    }

    /// What an earlier run did not deliver. An attempt that it did not finish is given up.
    pub fn undelivered(spool: &Path) -> io::Result<Vec<(Self, BlockReport)>> {
        let mut found = Vec::new();
        for dir in std::fs::read_dir(spool)? {
            let Ok(entry) = Self::create(spool, &dir?.file_name().to_string_lossy()) else { continue };
            let logs = std::fs::read_dir(&entry.dir)?
                .flatten()
                .filter(|file| file.path().extension().is_some_and(|end| end == "log"));
            let mut report = BlockReport::abandoned(&entry.attempt, logs.count() as u32);
            report.results_json = std::fs::read_to_string(entry.dir.join(RESULTS)).unwrap_or(report.results_json);
            found.push((entry, report));
        }
        Ok(found)
    }

    pub fn save(&self, report: &BlockReport) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
        file.write_all(report.results_json.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(self.dir.join(RESULTS))?;
        std::fs::File::open(&self.dir)?.sync_all()
    }

    /// The next piece of any log that the server lacks.
    pub fn unsent(&self) -> Option<LogChunk> {
        std::fs::read_dir(&self.dir).ok()?.flatten().find_map(|file| {
            let name = file.file_name().into_string().ok()?;
            let (job, ending) = name.strip_prefix("job-")?.split_once('.')?;
            let (job, ending) = (job.parse().ok()?, JobFile::from_ending(ending)?.ending());
            let offset = self.sent.get(&(job, ending.clone())).copied().unwrap_or_default();
            let waiting = file.metadata().ok()?.len().checked_sub(offset).filter(|&bytes| bytes > 0)?;
            let mut data = vec![0; LOG_CHUNK_BYTES.min(waiting as usize)];
            std::fs::File::open(file.path()).ok()?.read_exact_at(&mut data, offset).ok()?;
            Some(LogChunk { attempt: self.attempt.clone(), job, offset, data, file: ending })
        })
    }

    pub fn mark_sent(&mut self, chunk: &LogChunk) {
        self.sent.insert((chunk.job, chunk.file.clone()), chunk.offset + chunk.data.len() as u64);
    }

    pub fn remove(self) {
        if let Err(error) = std::fs::remove_dir_all(&self.dir) {
            tracing::warn!("cannot remove {}: {error}", self.dir.display());
        }
    }
}

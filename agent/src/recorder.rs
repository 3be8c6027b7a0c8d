//! What a job leaves behind: its result, its files, and the time, progress and span of each stage.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use opentelemetry::global::{self, BoxedSpan};
use opentelemetry::trace::{Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use serde_json::Value;
use warmlap_core::job::{JobResult, Progress, Stage};
use warmlap_core::launch::failure::Failure;
use warmlap_proto::{JobFile, MAX_LOG_BYTES};

pub type ProgressSink = Arc<dyn Fn(Progress) + Send + Sync>;

pub struct Recorder {
    pub job: u32,
    pub result: JobResult,
    /// Whether the timed rounds are over, so that they stand whatever the engine does now.
    pub is_inspecting: bool,
    /// Whether another of the job's nodes has opened what its patch changed.
    pub is_patch_loaded_elsewhere: bool,
    folder: PathBuf,
    report: ProgressSink,
    /// With the job's own span.
    trace: Context,
    current: Option<(Stage, Instant, BoxedSpan)>,
}

impl Recorder {
    pub fn new(job: u32, name: String, folder: &Path, block: &Context, report: ProgressSink) -> Self {
        let trace = block.with_span(global::tracer("warmlap").start_with_context("job", block));
        let attributes = [KeyValue::new("warmlap.job", i64::from(job)), KeyValue::new("warmlap.launch", name)];
        trace.span().set_attributes(attributes);
        Self {
            job,
            result: JobResult::default(),
            is_inspecting: false,
            is_patch_loaded_elsewhere: false,
            folder: folder.to_owned(),
            report,
            trace,
            current: None,
        }
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        if !self.result.warnings.contains(&warning) {
            self.result.warnings.push(warning);
        }
    }

    /// Where a file is written for it to reach the server.
    pub fn path(&self, file: JobFile) -> PathBuf {
        self.folder.join(file.name(self.job))
    }

    /// Appends to the job's per-request records.
    pub fn keep_records(&mut self, stage: &str, records: impl Iterator<Item = Value>) {
        let file = std::fs::File::options().create(true).append(true).open(self.path(JobFile::Records));
        let kept = file.and_then(|file| {
            let (mut bytes, mut file) = (file.metadata()?.len(), io::BufWriter::new(file));
            for mut record in records {
                record["stage"] = stage.into();
                let line = format!("{record}\n");
                bytes += line.len() as u64;
                if bytes > MAX_LOG_BYTES {
                    return Err(io::Error::other("they are over the limit of 16 MiB"));
                }
                file.write_all(line.as_bytes())?;
            }
            file.flush()
        });
        if let Err(error) = kept {
            self.warn(format!("some per-request records were not kept: {error}"));
        }
    }

    /// Returns the means to say how the stage is going.
    pub fn enter(&mut self, stage: Stage) -> impl Fn(String) + Send + Sync + use<> {
        let say = self.enter_quietly(stage);
        say(String::new());
        say
    }

    /// For a stage that is usually over at once, and worth reporting only when it has something to say.
    pub fn enter_quietly(&mut self, stage: Stage) -> impl Fn(String) + Send + Sync + use<> {
        self.close();
        let span = global::tracer("warmlap").start_with_context(stage.to_string(), &self.trace);
        self.current = Some((stage, Instant::now(), span));
        let (job, report) = (self.job, self.report.clone());
        move |detail| report(Progress { job, stage, detail })
    }

    pub fn stage(&self) -> Option<Stage> {
        self.current.as_ref().map(|(stage, ..)| *stage)
    }

    fn close(&mut self) {
        if let Some((stage, since, _span)) = self.current.take() {
            *self.result.seconds.entry(stage).or_default() += since.elapsed().as_secs_f64();
        }
    }

    pub fn finish(mut self, failure: Option<Failure>) -> JobResult {
        self.close();
        if let Some(failure) = &failure {
            self.trace.span().set_status(Status::error(failure.class.to_string()));
        }
        let meter = global::meter("warmlap");
        let durations = meter.f64_histogram("warmlap.stage.duration").with_unit("s");
        let durations = durations.with_description("The time that a job spent in each stage").build();
        for (stage, seconds) in &self.result.seconds {
            durations.record(*seconds, &[KeyValue::new("stage", stage.to_string())]);
        }
        JobResult { failure, ..self.result }
    }
}

//! Times a job's stages, reports its progress through them, and gives each a span.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use opentelemetry::global::{self, BoxedSpan};
use opentelemetry::trace::{Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use warmlap_core::failure::Failure;
use warmlap_core::job::{Progress, Stage};

pub struct Stages {
    job: u32,
    report: Arc<dyn Fn(Progress) + Send + Sync>,
    /// With the job's own span.
    trace: Context,
    current: Option<(Stage, Instant, BoxedSpan)>,
    seconds: BTreeMap<Stage, f64>,
}

impl Stages {
    pub fn new(job: u32, name: String, block: &Context, report: Arc<dyn Fn(Progress) + Send + Sync>) -> Self {
        let trace = block.with_span(global::tracer("warmlap").start_with_context("job", block));
        trace
            .span()
            .set_attributes([KeyValue::new("warmlap.job", i64::from(job)), KeyValue::new("warmlap.launch", name)]);
        Self { job, report, trace, current: None, seconds: BTreeMap::new() }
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

    pub fn current(&self) -> Option<Stage> {
        self.current.as_ref().map(|(stage, ..)| *stage)
    }

    fn close(&mut self) {
        if let Some((stage, since, _span)) = self.current.take() {
            *self.seconds.entry(stage).or_default() += since.elapsed().as_secs_f64();
        }
    }

    pub fn finish(mut self, failure: Option<&Failure>) -> BTreeMap<Stage, f64> {
        self.close();
        if let Some(failure) = failure {
            self.trace.span().set_status(Status::error(failure.class.to_string()));
        }
        let meter = global::meter("warmlap");
        let durations = meter.f64_histogram("warmlap.stage.duration").with_unit("s");
        let durations = durations.with_description("The time that a job spent in each stage").build();
        for (stage, seconds) in &self.seconds {
            durations.record(*seconds, &[KeyValue::new("stage", stage.to_string())]);
        }
        self.seconds
    }
}

//! Times a job's stages and reports its progress through them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use warmlap_core::job::{Progress, Stage};

pub struct Stages {
    job: u32,
    report: Arc<dyn Fn(Progress) + Send + Sync>,
    current: Option<(Stage, Instant)>,
    seconds: BTreeMap<Stage, f64>,
}

impl Stages {
    pub fn new(job: u32, report: Arc<dyn Fn(Progress) + Send + Sync>) -> Self {
        Self { job, report, current: None, seconds: BTreeMap::new() }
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
        self.current = Some((stage, Instant::now()));
        let (job, report) = (self.job, self.report.clone());
        move |detail| report(Progress { job, stage, detail })
    }

    pub fn current(&self) -> Option<Stage> {
        self.current.map(|(stage, _)| stage)
    }

    fn close(&mut self) {
        if let Some((stage, since)) = self.current.take() {
            *self.seconds.entry(stage).or_default() += since.elapsed().as_secs_f64();
        }
    }

    pub fn finish(mut self) -> BTreeMap<Stage, f64> {
        self.close();
        self.seconds
    }
}

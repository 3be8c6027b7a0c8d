//! Series and bisections of numbered builds, on a node that wanders.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, StandardNormal};
use serde_json::{Value, json};
use warmlap_core::base::document::Document;
use warmlap_core::launch::engine::Catalog;
use warmlap_core::report::Report;
use warmlap_core::spec::SpecFile;
use warmlap_core::spec::series::WatchedBuild;

use super::boot::Boot;
use super::scene::Scene;
use super::session::Session;

const BOOT_NOISE: f64 = 0.016;
const WANDERING: f64 = 0.01;

/// How a node's speed changes by 1% from one build to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wander {
    /// About one level.
    InPlace,
    /// Each change adds to those before.
    Away,
}

pub struct Lab {
    wander: Wander,
    rng: ChaCha8Rng,
    level: f64,
    /// Keys of the spec.
    pub settings: Value,
    pub series: Vec<WatchedBuild>,
}

impl Lab {
    pub fn new(wander: Wander, seed: u64) -> Self {
        let command = "serve --port {port} --build {build}";
        let settings = json!({"command": command, "gpus": 2, "budget": {"time": "1000h"}, "seed": seed});
        Self { wander, rng: ChaCha8Rng::seed_from_u64(seed), level: 0.0, settings, series: Vec::new() }
    }

    fn draw(&mut self, spread: f64) -> f64 {
        spread * Distribution::<f64>::sample(&StandardNormal, &mut self.rng)
    }

    fn wander(&mut self) {
        self.level = self.draw(WANDERING) + if self.wander == Wander::Away { self.level } else { 0.0 };
    }

    fn session(&self, keys: Value) -> Session {
        let mut settings = self.settings.clone();
        keys.as_object().into_iter().flatten().for_each(|(key, value)| settings[key] = value.clone());
        let file: SpecFile = Document::from(settings).read().expect("the spec can be read");
        Session::with_spec(
            file.resolve_after(&self.series, Catalog::built_in(), &[]).expect("the spec is valid").into(),
        )
    }

    fn boot(&mut self, scene: &Scene<'_>, world: &mut impl FnMut(usize, f64) -> Boot) -> Boot {
        let build = scene.value("build").and_then(|name| name.parse().ok()).expect("builds are numbered");
        world(build, 1000.0 * (self.level + self.draw(BOOT_NOISE)).exp())
    }

    /// Adds one build to the series. `world` gets a build's number, and the speed that an unchanged one would have.
    pub fn watch(&mut self, build: usize, mut world: impl FnMut(usize, f64) -> Boot) -> Report {
        self.wander();
        let mut session = self.session(json!({"series": "nightly", "build": {"name": build.to_string()}}));
        let report = session.run(|scene| self.boot(scene, &mut world));
        self.series.extend(report.watch.clone());
        report
    }

    /// The node wanders between any two blocks.
    pub fn bisect(&mut self, builds: usize, mut world: impl FnMut(usize, f64) -> Boot) -> Report {
        let names = Vec::from_iter((0..builds).map(|build| build.to_string()));
        self.session(json!({"kind": "bisect", "builds": names})).run(|scene| {
            if scene.block.jobs[0].number == scene.job.number {
                self.wander();
            }
            self.boot(scene, &mut world)
        })
    }
}

/// A world in which every build from `first_bad` on is slower by this share.
pub fn step(first_bad: usize, loss: f64) -> impl Fn(usize, f64) -> Boot + Copy {
    move |build, speed| Boot::serves(if build >= first_bad { speed * (1.0 - loss) } else { speed })
}

/// One in which each build after `last_good` is slower than the one before by this share.
pub fn slide(last_good: usize, loss: f64) -> impl Fn(usize, f64) -> Boot + Copy {
    move |build, speed| Boot::serves(speed * (1.0 - loss).powi(build.saturating_sub(last_good) as i32))
}

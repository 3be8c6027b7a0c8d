//! The server's instruments. `docs/reference/server.md` lists them.

use opentelemetry::metrics::{Counter, Gauge, Histogram};

const SECONDS: [f64; 11] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];

pub struct Metrics {
    pub sessions: Gauge<u64>,
    pub agents: Gauge<u64>,
    pub free_disk: Gauge<u64>,
    pub finished: Counter<u64>,
    pub jobs: Counter<u64>,
    pub losses: Counter<u64>,
    pub planning: Histogram<f64>,
    pub requests: Histogram<f64>,
}

impl Metrics {
    pub fn new() -> Self {
        let meter = opentelemetry::global::meter("warmlap");
        let gauge = |name: &'static str, about: &'static str| meter.u64_gauge(name).with_description(about);
        let counter = |name: &'static str, about: &'static str| meter.u64_counter(name).with_description(about).build();
        let timer = |name: &'static str, about: &'static str| {
            meter.f64_histogram(name).with_description(about).with_unit("s").with_boundaries(SECONDS.into()).build()
        };
        Self {
            sessions: gauge("warmlap.sessions", "Unfinished sessions, by what they are doing").build(),
            agents: gauge("warmlap.agents", "Agents, by state").build(),
            free_disk: gauge("warmlap.disk.free", "Free space in the data folder").with_unit("By").build(),
            finished: counter("warmlap.sessions.finished", "Sessions that ended, by stop reason"),
            jobs: counter("warmlap.jobs", "Jobs that were reported, by failure class"),
            losses: counter("warmlap.attempts.lost", "Units of work that were lost because their agent went away"),
            planning: timer("warmlap.planner.duration", "The time that the planner takes to decide"),
            requests: timer("http.server.request.duration", "The time until a REST answer begins"),
        }
    }
}

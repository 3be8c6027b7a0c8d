//! Kills, freezes and cuts off a real server and real agents at random, and then audits the books.
//!
//! `WARMLAP_CHAOS_FAULTS` and `WARMLAP_CHAOS_SEED` make it longer or different.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::support::{Background, Run, Scratch, eventually};

const AGENTS: usize = 3;
const SESSIONS_AT_ONCE: usize = 3;
const BOOTS: u64 = 9;

/// Stands between an agent and the server.
struct Wire {
    address: String,
    connections: Arc<Mutex<Vec<TcpStream>>>,
}

impl Wire {
    fn to(server: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let wire = Self { address: listener.local_addr().unwrap().to_string(), connections: Arc::default() };
        let connections = wire.connections.clone();
        std::thread::spawn(move || {
            for (near, far) in
                listener.incoming().flatten().filter_map(|near| Some((near, TcpStream::connect(&server).ok()?)))
            {
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    std::thread::spawn(move || drop((std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both))));
                }
                connections.lock().unwrap().push(near);
            }
        });
        wire
    }

    fn cut(&self) {
        self.connections.lock().unwrap().drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }
}

struct Chaos {
    fleet: Fleet,
    wires: Vec<Wire>,
    agents: Vec<Background>,
    /// Of agents that have been killed.
    logs: String,
    sessions: Vec<String>,
    /// By session and job: every counted result that the API has ever shown.
    shown: BTreeMap<(usize, u64), Value>,
}

fn counted(report: &Value) -> impl Iterator<Item = (u64, Value)> {
    let jobs = report["evidence"]["jobs"].as_array().unwrap().iter().filter(|job| job["counted"] == true);
    jobs.map(|job| (job["number"].as_u64().unwrap(), json!([job["score"], job["seconds"]])))
}

impl Chaos {
    fn agent(&self, index: usize) -> Background {
        let name = format!("node-{index}");
        self.fleet.cli(&["agent", "--name", &name, "--data-dir", &name, "--server", &self.wires[index].address]).start()
    }

    fn keep_busy(&mut self) {
        let unfinished = |id: &&String| self.fleet.get(&format!("/sessions/{id}"))["status"] != "finished";
        let going: Vec<String> = self.sessions.iter().filter(unfinished).cloned().collect();
        for (index, id) in self.sessions.iter().enumerate().filter(|(_, id)| going.contains(id)) {
            for (job, result) in counted(&self.fleet.get(&format!("/sessions/{id}/report"))) {
                assert_eq!(
                    self.shown.entry((index, job)).or_insert(result.clone()),
                    &result,
                    "job {job} of {id} changed"
                );
            }
        }
        for _ in going.len()..SESSIONS_AT_ONCE {
            let command = self.fleet.scratch.sim(&format!("--boot-ms 300 --label session-{}-", self.sessions.len()));
            let variants = json!([{"add": "--token-ms 0.5"}, {"add": "--fault oom-on-boot"}]);
            self.sessions
                .push(self.fleet.submit(json!({"command": command, "variants": variants, "budget": {"boots": BOOTS}})));
        }
        self.end_quarantines();
    }

    /// These nodes earn it, and its term is longer than the test.
    fn end_quarantines(&self) {
        for agent in self.fleet.get("/agents?state=quarantined")["items"].as_array().unwrap() {
            self.fleet.call(
                &self.fleet.admin,
                &format!("POST /api/v1/agents/{}/resume", agent["node"]["name"].as_str().unwrap()),
                "",
            );
        }
    }

    /// A freeze is sometimes shorter than the lease, and sometimes longer.
    fn strike(&mut self, kind: usize, rng: &mut ChaCha8Rng) {
        let (index, pause) = (rng.random_range(0..AGENTS), Duration::from_millis(rng.random_range(100..4000)));
        let freeze = |process: &Background| {
            process.signal(Signal::STOP);
            std::thread::sleep(pause);
            process.signal(Signal::CONT);
        };
        match kind {
            0 => {
                self.fleet.server = None;
                std::thread::sleep(pause / 3);
                self.fleet.restart_server();
            }
            1 => {
                self.agents[index].signal(Signal::KILL);
                self.logs += &self.agents.remove(index).wait().stderr;
                self.agents.insert(index, self.agent(index));
            }
            2 => freeze(self.fleet.server.as_ref().unwrap()),
            3 => freeze(&self.agents[index]),
            _ => self.wires[index].cut(),
        }
    }

    fn audit(&mut self) -> BTreeMap<String, usize> {
        let mut stops = BTreeMap::new();
        for (index, id) in self.sessions.iter().enumerate() {
            let session = self.fleet.await_session(id, |session| {
                self.end_quarantines();
                session["status"] == "finished"
            });
            let stop = session["stop_reason"].as_str().unwrap();
            assert_ne!(stop, "internal_error", "{session}");
            *stops.entry(stop.to_owned()).or_default() += 1;
            let results: BTreeMap<u64, Value> = counted(&self.fleet.await_report(id)).collect();
            for ((_, job), result) in self.shown.range((index, 0)..(index + 1, 0)) {
                assert_eq!(results.get(job), Some(result), "job {job} of {id} was lost");
            }
        }
        eventually("every engine to end", || self.fleet.scratch.living_engines().is_empty().then_some(()));
        for (index, id) in self.sessions.iter().enumerate() {
            let is_own = |start: &&Value| start["argv"].to_string().contains(&format!("session-{index}-"));
            let started = self.fleet.scratch.starts().iter().filter(is_own).count() as u64;
            let charged = self.fleet.get(&format!("/sessions/{id}"))["spent"]["boots"].as_u64().unwrap();
            assert!(
                started <= charged && charged <= BOOTS,
                "{id} started {started} engines and was charged for {charged}"
            );
        }
        let count = |table: &str| self.fleet.sql(&format!("SELECT '' || count(*) FROM {table}"));
        assert_eq!(
            count("events WHERE kind = 'reported'"),
            count("attempts WHERE state = 'reported'"),
            "a result counted twice"
        );
        assert_eq!(self.fleet.sql("PRAGMA integrity_check"), ["ok"]);

        // An acknowledged result is stored, unless its lease had run out before it came.
        self.logs.extend(self.agents.iter().map(Background::stderr));
        let ids = |state: &str| -> BTreeSet<String> {
            self.fleet.sql(&format!("SELECT id FROM attempts WHERE state = '{state}'")).into_iter().collect()
        };
        let (stored, lost) = (ids("reported"), ids("lost"));
        let acknowledged: BTreeSet<String> = self
            .logs
            .split("the server has the results attempt=\"")
            .skip(1)
            .map(|rest| rest[..36].to_owned())
            .collect();
        assert!(
            acknowledged.len() > SESSIONS_AT_ONCE
                && acknowledged.iter().all(|id| stored.contains(id) || lost.contains(id))
        );
        stops.extend([("stored blocks".to_owned(), stored.len()), ("lost blocks".to_owned(), lost.len())]);
        stops
    }
}

#[test]
fn nothing_is_lost_doubled_or_left_running() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |value| value.parse().unwrap());
    let (faults, seed) = (setting("WARMLAP_CHAOS_FAULTS", 15), setting("WARMLAP_CHAOS_SEED", 1));
    let fleet = Fleet::start_with(Scratch::new(), &["--lease", "2s"]);
    let wires = (0..AGENTS).map(|_| Wire::to(fleet.address.clone())).collect();
    let mut chaos =
        Chaos { fleet, wires, agents: Vec::new(), logs: String::new(), sessions: Vec::new(), shown: BTreeMap::new() };
    chaos.agents = (0..AGENTS).map(|index| chaos.agent(index)).collect();
    let mut rng = ChaCha8Rng::seed_from_u64(seed as u64);
    for fault in 0..faults {
        chaos.keep_busy();
        std::thread::sleep(Duration::from_millis(rng.random_range(0..1500)));
        chaos.strike(if fault < 5 { fault } else { rng.random_range(0..5) }, &mut rng);
    }
    println!("{faults} faults with seed {seed}: {:?}", chaos.audit());
}

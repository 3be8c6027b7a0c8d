//! What a job runs: preparing it, booting it, waiting until it serves, and tearing it down.

mod blueprint;
mod builder;
mod container;
mod crew;
mod engines;
mod folders;
mod keys;
mod launcher;
mod loading;
mod model;
mod modules;
mod probe;
mod ready;
mod servers;
mod site;
mod tunings;

pub use blueprint::{Blueprint, Gpus};
pub use builder::build;
pub use container::reap_containers;
pub use crew::{CrewLink, Director};
pub use engines::{Engines, LAST_WORDS, cancelled};
pub use launcher::Launcher;
pub use loading::LoadWatch;
pub use model::{model_facts, model_on_this_machine};
pub use probe::Prober;
pub use ready::{SIMULATED_OWNER, await_front, await_wave};
pub use servers::{Replica, Servers};
pub use site::Site;

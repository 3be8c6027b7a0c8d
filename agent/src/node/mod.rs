//! This machine: its GPUs, container runtimes and caches, the user that jobs run as, and the agent's data folder.

pub mod builds;
pub mod caches;
pub mod env;
pub mod files;
pub mod gpu;
mod host;
mod runtime;
pub mod source;
pub mod user;

pub use env::EnvOptions;
pub use files::unpack;
pub use host::{Host, Options, node_fault};
pub use runtime::{ContainerOptions, Image, Runtime};

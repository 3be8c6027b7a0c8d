//! The file that people deploy: a Compose file, a manifest, a unit or a script. It is read into launches, and patched
//! to start the winner. `docs/reference/launch-files.md` says what is carried over.

mod compose;
mod file;
mod kubernetes;
mod parts;
mod patch;
mod pod_variables;
mod read;
mod script;
mod service;
mod unit;
mod words;
mod yaml;

pub use file::{DeployFile, Provenance};
pub use patch::Patch;
pub use read::Deployed;
pub use service::Service;

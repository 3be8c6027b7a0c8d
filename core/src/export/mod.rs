//! The best launch of a report, in the forms that people deploy.

mod container;
mod forms;
mod groups;
mod holes;
mod launch;
mod options;
mod ports;
mod script;
mod servers;
mod spec;
mod spread;

pub use forms::{Attachment, Form};
pub use launch::Export;

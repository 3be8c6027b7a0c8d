//! Users' own traffic: logged requests, conversations and traces. `docs/reference/traffic.md` lists the formats.

mod chat;
mod dataset;
mod entry;
mod keyed;
mod keys;
mod reader;
mod records;
mod rows;
mod survey;
mod times;

pub use dataset::{Dataset, Shelf};
pub(super) use entry::{Cut, DatasetEntry, Input};
pub use reader::{ReadingPlan, Replaying, read};
pub use records::{JsonObject, JsonObjects};
pub use survey::Survey;

//! The terminal, and through `warmlap_render` all the text that goes to it.

mod output;
mod progress;

pub use output::{Output, confirm, print, report, say, warn, write_exactly};
pub use progress::Progress;
pub use warmlap_render::*;

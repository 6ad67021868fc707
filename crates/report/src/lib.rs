//! Turns a stored run into what people and scripts read.
//!
//! Everything here reads results one at a time, so that memory does not grow with the run.
#![forbid(unsafe_code)]

mod cell;
mod counts;
mod json;
mod junit;
mod model;
mod notes;
mod recorder;
mod table;
mod text;

pub use json::write_json;
pub use junit::write_junit;
pub use model::write_trace;
pub use table::{Look, write_table};
pub use text::printable;

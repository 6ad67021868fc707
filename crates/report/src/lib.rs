//! Turns a stored run into what people and scripts read.
//!
//! Everything here reads results one at a time, so that memory does not grow with the run.
#![forbid(unsafe_code)]

mod cell;
mod json;
mod notes;
mod table;
mod text;

pub use json::write_json;
pub use table::{Look, write_table};
pub use text::printable;

//! Turns stored runs into what people and scripts read.
//!
//! What a run prints reads its results one at a time, so that its memory does not grow with them.
//! Pages and exports are made from a [`Matrix`], which holds them all.

#![forbid(unsafe_code)]

mod cell;
mod counts;
mod export;
mod findings;
mod gate;
mod html;
mod markdown;
mod matrix;
mod model;
mod notes;
mod plot;
mod recorder;
mod source;
mod table;
mod text;

pub use export::{write_bencher, write_csv, write_gbench, write_github, write_json, write_junit};
pub use findings::Findings;
pub use gate::{Ending, Gate, Terms};
pub use markdown::Plots;
pub use matrix::Matrix;
pub use model::write_trace;
pub use source::Source;
pub use table::{Look, write_table};
pub use text::printable;

//! Turns stored runs into what people and scripts read.
//!
//! What a run prints reads its results one case at a time, so that its memory does not grow with them.
//! Pages and exports are made from a [`Matrix`], which holds them all.

#![forbid(unsafe_code)]

// Each group of modules uses only the groups above it.
mod backends;
mod category;
mod source;
mod text;
mod utilisation;

mod heat_map;
mod speedup;

mod notes;
mod plot;
mod ranking;
mod table;

mod busy;
mod matrix;
mod model;
mod recorder;
mod workload;

mod findings;
mod gate;

mod export;
mod sections;
mod terminal;

mod html;
mod markdown;

pub use busy::{busy_warning, write_busy_warning};
pub use export::{write_bencher, write_csv, write_gbench, write_github, write_json, write_junit};
pub use gate::{CompareOptions, Gate, GateOutcome};
pub use markdown::Plots;
pub use matrix::Matrix;
pub use model::write_trace;
pub use sections::Report;
pub use source::Source;
pub use table::TableStyle;
pub use terminal::{write_summary, write_table};
pub use text::printable;
pub use workload::other_calls;

/// The former name of [`GateOutcome`].
#[deprecated(note = "renamed to `GateOutcome`")]
pub type Ending = GateOutcome;
/// The former name of [`Report`].
#[deprecated(note = "renamed to `Report`")]
pub type Findings = Report;
/// The former name of [`TableStyle`].
#[deprecated(note = "renamed to `TableStyle`")]
pub type Look = TableStyle;
/// The former name of [`CompareOptions`].
#[deprecated(note = "renamed to `CompareOptions`")]
pub type Terms = CompareOptions;

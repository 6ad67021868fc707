//! The stored format of a run, and statistics over it.
//!
//! Scripts are written against these names: add fields freely, but never change or remove one.
#![forbid(unsafe_code)]

mod model;
mod record;
mod run;
pub mod stats;
mod store;

pub use model::{
    Latency, ModelInfo, ModelInput, ModelResult, Node, OutputCheck, Pacing, Profile, Show,
    Unsupported,
};
pub use record::{
    Block, Check, ErrorStats, Method, Rate, Record, Setup, Shrunk, Status, Subject, Summary, Timed,
};
pub use run::{BackendInfo, FORMAT, Machine, Run, State, Statistic, Timing};
pub use store::{Error, Store, read_records, read_run};

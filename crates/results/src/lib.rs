//! The stored format of a run, and statistics over it.
//!
//! Scripts are written against these names: add fields freely, but never change or remove one.
#![forbid(unsafe_code)]

mod files;
mod finding;
mod gate;
mod model;
mod read;
mod record;
mod run;
pub mod stats;
mod status;
mod store;
mod workload;

pub use files::Error;
pub use finding::{Finding, FindingKind};
pub use gate::{Comparison, GateInfo, Verdict, students_t};
pub use model::{
    Agreement, DecoderInfo, Latency, ModelInfo, ModelInput, ModelResult, Node, OutputCheck, Pacing,
    Phase, Profile, Rest, Show, Similarity, Unsupported,
};
pub use read::{
    find_runs, read_cases, read_raw_records, read_records, read_records_as, read_run, read_run_as,
};
pub use record::{
    Block, Check, Counters, ErrorStats, Inputs, Method, Rate, Record, Setup, Shrunk, Subject,
    Summary, Timed, Tuning,
};
pub use run::{
    BUSY_WARNING, BackendInfo, CacheRoof, FORMAT, Listed, Machine, Roof, Run, Shard, State,
    Statistic, Timing, UserOpInfo,
};
pub use status::Status;
pub use store::Store;
pub use workload::{OtherCalls, ProgramInfo, Sampling, Weight, WorkloadInfo};

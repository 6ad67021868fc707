//! Suites, inputs, checking and timing: from a selection of cases and backends to stored results.
//!
//! The engine never asks which backend it is talking to, and reaches every verdict itself, outside
//! the worker. Each module below uses only those before it; `driver` is the place to start reading.
#![forbid(unsafe_code)]

mod error;
mod event;
mod random;

mod config;

mod backend;

mod verify;

mod timing;

mod workload;

mod output;

mod driver;

pub use backend::{BackendChoice, BackendRequest, BackendSet};
pub use config::machine::usable_cpus;
pub use config::model::{Feeds, Named, Phases, Request};
pub use config::option_sweep::OptionSweep;
pub use config::select::{
    Axis, EdgeCases, MAX_CASES, NEVER_SAMPLED, NamedStep, Resolved, Selected, Selection, Suite,
    add_large_cases, count_steps, is_suite, prioritise, write_cases, write_counted_cases,
    write_recording,
};
pub use config::shard::ShardSpec;
pub use config::spec::Spec;
pub use driver::{Estimate, Plan, Support, support};
pub use error::Error;
pub use event::Event;
pub use output::Outcome;
pub use verify::{OpFile, with_user_ops};
pub use workload::decoder::DecoderJob;
pub use workload::model::{ModelJob, ModelSource, ModelSweep};

/// The former name of [`BackendChoice`].
#[deprecated(note = "use `BackendChoice`")]
pub type Choice = BackendChoice;
/// The former name of [`BackendRequest`].
#[deprecated(note = "use `BackendRequest`")]
pub type Wanted = BackendRequest;
/// The former name of [`BackendSet`].
#[deprecated(note = "use `BackendSet`")]
pub type Lineup = BackendSet;
/// The former name of [`ShardSpec`].
#[deprecated(note = "use `ShardSpec`")]
pub type Part = ShardSpec;
/// The former name of [`ModelJob`].
#[deprecated(note = "use `ModelJob`")]
pub type Job<'a> = ModelJob<'a>;
/// The former name of [`ModelSource`].
#[deprecated(note = "use `ModelSource`")]
pub type Source = ModelSource;

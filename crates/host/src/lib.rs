//! Finds plugins, starts workers, speaks to them and survives them.
//!
//! Plugin code runs only in [`serve`], which is the whole life of a worker process. Everything
//! else here runs in the parent, and assumes that a worker can die or hang at any moment.

mod child;
mod commands;
mod counters;
mod cpus;
mod discover;
mod exchange;
mod failure;
mod folders;
mod load;
mod output;
mod protocol;
mod python;
mod script;
mod signals;
mod symbols;
mod trace;
mod usage;
mod worker;

pub use child::{serve, serve_python};
pub use commands::CommandList;
pub use counters::Counters;
pub use cpus::allowed_cpus;
pub use discover::{Catalog, Offer, Rejected};
pub use exchange::{Exchange, Mapped, NOT_RETURNED};
pub use failure::{Failure, Phase};
pub use folders::plugin_folders;
pub use load::Load;
pub use protocol::{
    AuditRound, Block, Caches, Described, Description, Fresh, FreshCall, GuardFault, Guarded,
    ModelOutput, Peaks, Region, Sample, Side, Source, TimeSplit, Transfer, Vitals, Work,
};
pub use python::{BRIDGED_BACKEND, MALFORMED_OUTPUT, USER_OPS_VARIABLE, is_python};
pub use script::{Script, ScriptFailure};
pub use signals::pass_signal;
pub use symbols::defines_all;
pub use trace::{Call, Trace, Traced};
pub use usage::Usage;
pub use worker::{Launch, Launcher, WORKER_ARGUMENT, Worker};

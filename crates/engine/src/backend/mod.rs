//! The backends of a run, each with its worker, options and facts.

mod context;
mod files;
mod instance;
mod open;
mod session;
mod set;

pub(crate) use context::RunContext;
pub(crate) use files::{hash_files, is_among};
pub(crate) use instance::{BackendInstance, RepeatSupport, SoakBudget};
pub(crate) use open::{OpenOptions, open_all, open_to_ask};
pub(crate) use session::{BackendSession, if_supported};
pub use set::{BackendChoice, BackendRequest, BackendSet};

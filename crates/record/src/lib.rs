//! Records the BLAS calls of a program, or reads them from a library's log.
//!
//! As a shared library, this crate is an auditor of the dynamic linker, which is loaded into the program before its
//! own libraries. It counts calls in memory that it shares with [`Recorder`], so a program that is killed loses nothing.

mod recording;
mod routine;
mod symbol;
mod table;

mod audit;
mod logs;
mod recorder;

pub use logs::{LOG_SETTINGS, read_log};
pub use recorder::Recorder;
pub use recording::{Recording, Tally};

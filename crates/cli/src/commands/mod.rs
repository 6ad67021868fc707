//! One file a command; `check` is a `run` that times nothing.

mod backends;
mod list;
mod ops;
mod run;

pub use backends::backends;
pub use list::list;
pub use ops::ops;
pub use run::{check, run};

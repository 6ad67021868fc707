//! One file a command; `check` is a `run` that times nothing, and `gate` has `ab` and `compare`.

mod backends;
mod dry_run;
mod gate;
mod list;
mod manual;
mod model;
mod new_plugin;
mod ops;
mod record;
mod report;
mod run;
mod selection;
mod stages;

pub use backends::backends;
pub use gate::{ab, compare};
pub use list::list;
pub use manual::{completions, man};
pub use model::model;
pub use new_plugin::new_plugin;
pub use ops::ops;
pub use record::record;
pub use report::report;
pub use run::{check, run};

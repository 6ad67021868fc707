//! What other programs read.

mod csv;
mod json;
mod junit;
mod trackers;

pub use self::csv::write_csv;
pub use self::json::write_json;
pub use self::junit::write_junit;
pub use self::trackers::{write_bencher, write_gbench, write_github};

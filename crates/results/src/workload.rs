//! What is stored of a workload, which is a table of cases with counts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What one case is to its workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Weight {
    /// How often the workload makes the call.
    pub count: u64,
    /// The time that a recorded program spent in all of those.
    pub recorded_ns: Option<u64>,
    /// Its place in a sample, if the cases are sampled.
    pub sampling: Option<Sampling>,
}

impl Weight {
    /// Of one case that stands for both.
    pub fn plus(self, other: Weight) -> Weight {
        Weight {
            count: self.count.saturating_add(other.count),
            recorded_ns: self.recorded_ns.zip(other.recorded_ns).map(|(a, b)| a.saturating_add(b)),
            sampling: None,
        }
    }
}

impl From<u64> for Weight {
    fn from(count: u64) -> Weight {
        Weight { count, recorded_ns: None, sampling: None }
    }
}

/// A case's place in a priority sample (Duffield, Lund and Thorup, 2007). Cases are measured by falling priority, so a
/// run is a sample wherever it stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Sampling {
    /// The time of its calls in nanoseconds, as recorded or else as estimated.
    pub size: u64,
    /// That over a uniform number from 0 to 1.
    pub priority: u64,
}

/// The whole of a workload, of which a run may have measured only some cases.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct WorkloadInfo {
    /// Its distinct calls.
    pub cases: usize,
    /// The sum of their counts.
    pub calls: u64,
    /// Whether its file gave counts, and did not only repeat some rows.
    pub has_counts: bool,
    /// The sum of their recorded times, if all have one.
    pub recorded_ns: Option<u64>,
    /// The sum of their sizes, if they are sampled.
    pub size: Option<u64>,
    /// The program that it was recorded from.
    pub program: Option<ProgramInfo>,
    /// The calls that are no case, the longest first.
    pub other_calls: Vec<OtherCalls>,
    /// By label, the library of each backend that has every symbol that the program called.
    pub preloads: BTreeMap<String, String>,
}

/// A program that was recorded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct ProgramInfo {
    /// Its command line, quoted for a shell.
    pub command: String,
    /// Its wall time.
    pub ns: f64,
    /// The BLAS library that it spent most time in.
    pub library: Option<String>,
    /// The names that it called routines of BLAS by.
    pub symbols: Vec<String>,
    /// That library's thread count, if it is known.
    pub threads: Option<usize>,
    /// How many of its own threads and processes were making calls at a time, on average.
    pub callers: f64,
}

/// The calls of a routine that Etalon has no op for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct OtherCalls {
    /// Such as `dgetrf`.
    pub routine: String,
    /// How many were made.
    pub count: u64,
    /// Their time in all, or 0 if that is unknown.
    pub ns: f64,
}

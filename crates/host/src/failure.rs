use std::fmt;
use std::time::Duration;

use etalon_core::Status;

/// What a worker was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is named after the entry of the table that it calls")]
pub enum Phase {
    Load,
    Describe,
    Devices,
    Open,
    Alloc,
    Write,
    Prepare,
    Run,
    Read,
    Free,
    Close,
    Feed,
    Fetch,
    Profile,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Why a worker did not do what was asked.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// The plugin answered with an error. The worker lives.
    #[error("failed in {0}: {1}")]
    Refused(Phase, etalon_core::Error),
    /// The worker ended, in the way that the text gives.
    #[error("{1} in {0}")]
    Crashed(Phase, String),
    /// The worker did not answer.
    #[error("hung in {0}: no answer in {seconds} s", seconds = .1.as_secs_f64())]
    Timeout(Phase, Duration),
    /// The worker could not be started or spoken to.
    #[error("lost the worker: {0}")]
    Channel(String),
    /// The user asked the run to stop.
    #[error("interrupted")]
    Interrupted,
}

impl Failure {
    /// The plugin's own error, if it has this status.
    pub fn refusal(&self, status: Status) -> Option<&etalon_core::Error> {
        match self {
            Failure::Refused(_, error) if error.status == status => Some(error),
            _ => None,
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Failure {
        Failure::Channel(error.to_string())
    }
}

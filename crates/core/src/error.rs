use std::fmt;

use crate::Status;

/// The result of a call into a backend.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A status other than OK, with a reason for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Error {
    /// What kind of failure this is.
    pub status: Status,
    /// The cause and, where there is one, the remedy.
    pub reason: String,
    /// The index of the step that could not be prepared.
    pub step: Option<usize>,
}

impl Error {
    /// An error of any status.
    pub fn new(status: Status, reason: impl fmt::Display) -> Error {
        Error { status, reason: reason.to_string(), step: None }
    }

    /// Something went wrong.
    pub fn failed(reason: impl fmt::Display) -> Error {
        Error::new(Status::ERROR, reason)
    }

    /// The backend does not implement what was asked, which is no failure of the run.
    pub fn unsupported(reason: impl fmt::Display) -> Error {
        Error::new(Status::UNSUPPORTED, reason)
    }

    /// The backend cannot run on this machine.
    pub fn unavailable(reason: impl fmt::Display) -> Error {
        Error::new(Status::UNAVAILABLE, reason)
    }

    /// The user mistyped an option.
    pub fn bad_option(reason: impl fmt::Display) -> Error {
        Error::new(Status::BAD_OPTION, reason)
    }

    /// Names the step of a list that the error is about.
    pub fn at_step(self, index: usize) -> Error {
        Error { step: Some(index), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Error {}

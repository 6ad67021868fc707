/// Why a run could not start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user's arguments or files are at fault, as the text says.
    #[error("{0}")]
    Input(String),
    /// A backend that was asked for cannot be used.
    #[error("{backend} is missing: {reason}")]
    Missing {
        /// Its label.
        backend: String,
        /// Why not.
        reason: String,
    },
    /// The results could not be stored.
    #[error(transparent)]
    Store(#[from] etalon_results::Error),
    /// The system refused something that the harness itself needs.
    #[error("cannot set up the workers: {0}")]
    System(#[from] std::io::Error),
}

impl Error {
    /// Bad input, said to be of one of several files unless it names that already.
    pub(crate) fn of_file(self, file: &std::path::Path) -> Error {
        let file = file.display().to_string();
        match self {
            Error::Input(why) if !why.contains(&file) => Error::at(&file, why),
            other => other,
        }
    }

    pub(crate) fn input(message: impl ToString) -> Error {
        Error::Input(message.to_string())
    }

    /// An error in the input at `place`, such as a row of a file.
    pub(crate) fn at(place: &str, message: impl std::fmt::Display) -> Error {
        Error::Input(format!("{place}: {message}"))
    }
}

impl From<etalon_onnx::Error> for Error {
    fn from(error: etalon_onnx::Error) -> Error {
        Error::input(error)
    }
}

/// The user has asked the run to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interrupted;

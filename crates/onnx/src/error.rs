use bytesize::ByteSize;

use crate::{Origin, shape_text};

/// Why a model cannot be read, lowered or evaluated.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The file or the inputs are at fault, as the text says.
    #[error("{0}")]
    Input(String),
    /// These nodes have no steps.
    #[error("{} nodes cannot be lowered", .0.len())]
    Unlowered(Vec<Obstacle>),
    /// The caller asked for it to stop.
    #[error("interrupted")]
    Interrupted,
}

/// A node that has no steps.
#[derive(Clone, Debug)]
pub struct Obstacle {
    /// Which it is.
    pub node: Origin,
    /// Why.
    pub reason: String,
    /// Whether it breaks ONNX's own rules, so that no runtime can be expected to run it.
    pub is_invalid: bool,
}

/// The bytes of memory that are available.
#[derive(Clone, Copy, Debug)]
pub struct Room(pub u64);

impl Room {
    pub(crate) fn holds(self, what: impl FnOnce() -> String, bytes: f64) -> Result<(), Error> {
        if bytes <= self.0 as f64 {
            return Ok(());
        }
        let needed = match bytes < 1e18 {
            true => ByteSize(bytes as u64).to_string(),
            false => format!("{bytes:.1e} bytes"),
        };
        let available = ByteSize(self.0);
        Err(Error::Input(format!(
            "{} cannot fit in memory: it needs {needed}, and {available} is available",
            what()
        )))
    }

    /// The elements of a tensor, unless it is too large. An empty axis counts as one, so that no
    /// product of its sizes can overflow.
    pub fn count(self, what: &str, shape: &[usize], size: usize) -> Result<usize, Error> {
        let bytes = shape.iter().fold(size as f64, |bytes, &len| bytes * len.max(1) as f64);
        self.holds(|| format!("{what}, of shape {},", shape_text(shape)), bytes)?;
        Ok(shape.iter().product())
    }
}

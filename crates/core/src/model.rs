//! For a backend that runs a model's file, and needs no steps.

use std::path::PathBuf;
use std::time::Duration;

use crate::{Error, Result};

/// A model to load.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ModelFile {
    /// Where it is. Its external data is in the same folder.
    pub path: PathBuf,
    /// The sizes that its inputs will give to its named dimensions.
    pub dimensions: Vec<(String, usize)>,
    /// Whether to note each node of each run.
    pub traced: bool,
}

/// An input or an output: row-major, and with no gaps.
#[derive(Clone, Debug)]
pub struct ModelTensor<'a> {
    /// The type of its elements, as ONNX numbers them: 1 is f32.
    pub element: i32,
    /// Its size along each axis.
    pub shape: Vec<usize>,
    /// Its elements, at any alignment.
    pub data: &'a [u8],
}

/// One call to one node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct NodeCall {
    /// The node's name.
    pub name: String,
    /// Its type, such as `Conv`.
    pub kind: String,
    /// Which run of the model it was in, from 0.
    pub run: u64,
    /// When it began, from the start of that run.
    pub start: Duration,
    /// How long it took.
    pub duration: Duration,
    /// The size of its outputs.
    pub bytes: u64,
}

/// What [`Backend::load_model`](crate::Backend::load_model) gives. It is dropped before its backend.
pub trait Model {
    /// Copies an input, for all later runs.
    fn feed(&mut self, name: &str, input: ModelTensor) -> Result<()>;

    /// Computes all outputs once, and returns when that is done.
    fn run(&mut self) -> Result<()>;

    /// An output of the last run; unsupported if that is no tensor of numbers.
    fn fetch(&mut self, name: &str) -> Result<ModelTensor<'_>>;

    /// All that a traced model has noted, in order. It is not run again.
    fn profile(&mut self) -> Result<Vec<NodeCall>> {
        Err(Error::unsupported("it does not time its nodes"))
    }
}

//! A step of a model, with the node that it comes from.

use std::fmt;

use etalon_core::Step;

use crate::Case;

/// A node of a model.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// Its name or, if it has none, that of its first output.
    pub name: String,
    /// Its operator, with the domain of one that is not ONNX's own.
    pub kind: String,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}`", self.kind, self.name)
    }
}

/// A step, and what it is for.
#[derive(Clone, Debug)]
pub struct Scheduled {
    /// What the backend is given.
    pub step: Step,
    /// The case with its op and shapes. The strides of the inputs may differ.
    pub case: Case,
    /// The node that it does work of.
    pub origin: Origin,
    /// The others that are fused into it.
    pub fused: Vec<Origin>,
}

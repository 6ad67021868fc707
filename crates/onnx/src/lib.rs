//! An ONNX file to a static list of steps.
//!
//! A [`Model`] is cut to a [`Graph`], which is lowered, for given inputs, to a [`Program`] of cases
//! from the registry. That is fused, and then given buffers as a [`Schedule`].

#![forbid(unsafe_code)]

mod array_file;
mod data;
mod element;
mod error;
mod evaluate;
mod external;
mod file;
mod fuse;
mod graph;
mod half_precision;
mod indexing;
mod lower;
mod model;
mod npy;
mod origin;
mod perturb;
mod program;
mod proto;
mod rewrite;
mod room;
mod schedule;
mod shape_dependence;
mod view;

pub use array_file::{is_archive, read_archive, read_array};
pub use data::{Data, Memory, shape_text};
pub use element::Element;
pub use error::{Error, Obstacle};
pub use etalon_ops::{Origin, Scheduled};
pub use evaluate::Rounding;
pub use graph::{Cut, Declared, Dimension, Graph};
pub use lower::{IS_RANDOM, Layouts, SMALL_INPUT, operators};
pub use model::Model;
pub use program::Program;
pub use room::Room;
pub use schedule::{Port, Schedule};

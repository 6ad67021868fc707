//! A decoder, from GGUF or from a Hugging Face folder, as steps of registry ops with a key-value cache.
//!
//! A [`Decoder`] is a file's [`Config`] and its mapped weights. Its [`Graph`] is the nodes that a token passes through,
//! which are lowered, for some tokens at some depth, to a [`Schedule`]. [`Graph::forward`] is their reference.
//! An error is a sentence that names its cause.

mod config;
mod decoder;
mod folder;
mod forward;
mod gguf;
mod graph;
mod lower;
mod rope_scaling;
mod rounding;
mod schedule;
mod tensors;

pub use config::Config;
pub use decoder::Decoder;
pub use forward::KvCache;
pub use graph::{Graph, Node, Source};
pub use lower::Span;
pub use rounding::Rounding;
pub use schedule::Schedule;
pub use tensors::Weights;

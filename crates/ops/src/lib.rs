//! The op registry: what each op is called, which parameters it takes, which operands follow from
//! them, and what a call costs. It computes nothing.
#![forbid(unsafe_code)]

mod args;
mod blas_form;
mod boundary_cases;
mod case;
mod definition;
mod derived;
mod edge_cases;
mod error;
mod families;
mod hash;
mod interface;
mod list;
mod low_precision;
mod number;
mod op;
mod param;
pub mod recipe;
mod registry;
mod sampler;
mod scheduled;
mod shrink;
mod signature;
mod substitutes;
mod user;
mod variants;
mod view;
pub mod widening;

pub use case::{Case, Draft};
pub use definition::{Definition, Outline, Slot};
pub use error::{Error, excerpt, suggestion};
pub use families::{
    accumulation, blas, layers, pairwise, quantised, random, transform, transformer,
};
pub use hash::hash;
pub use interface::{Interface, Member};
pub use number::whole;
pub use op::{Group, Op};
pub use param::{Fallback, Kind, MAX_RANK, Param, join};
#[allow(deprecated)]
pub use registry::{OPS, find};
pub use registry::{Registry, RegistryError};
pub use scheduled::{Origin, Scheduled};
pub use signature::{Cost, Numerics, Rate, Reducing, Signature, Tensor, Timed, Values};
pub use substitutes::SubstituteSearch;

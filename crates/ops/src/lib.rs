//! The op registry: what each op is called, which parameters it takes, which operands follow from
//! them, and what a call costs. It computes nothing.
#![forbid(unsafe_code)]

mod args;
mod awkward;
mod case;
mod error;
mod families;
mod hash;
mod interface;
mod number;
mod op;
mod param;
pub mod recipe;
mod shrink;
mod signature;
mod twins;
mod view;

pub use case::{Case, Draft};
pub use error::{Error, suggestion};
pub use families::{OPS, accumulation, blas, find, layers, pairwise, random, transform};
pub use hash::hash;
pub use interface::{Interface, Member};
pub use op::{Group, Op};
pub use param::{Fallback, Kind, MAX_RANK, Param, join};
pub use signature::{Cost, Numerics, Rate, Reducing, Signature, Tensor, Timed, Values};

//! What each op must return, in plain f64 loops, with an error bound for each element.
//!
//! A bound admits every correct implementation, in any order of summation and with or without
//! fused multiply-add, and as little else as the inputs allow.
#![forbid(unsafe_code)]

mod array;
mod bound;
mod families;
mod indexed;
mod lines;
mod narrowed;
mod output;
mod reference;
mod rounded;
mod special;
mod sum;
#[cfg(test)]
mod testing;
mod wording;

pub use array::{Array, Run, axes_last, encode, in_parts, runs, stored, stretches};
pub use bound::{Allowance, Expected, Math, smallest_normal, unit_roundoff};
pub use families::{Claim, Identity, Rotation, Solve, attention_blocks, attention_weights, claim};
pub use output::Output;
pub use reference::Reference;
pub use special::{Allowed, Special, allowed};
pub use wording::{BOUND_SYMBOLS, bound_in_words};

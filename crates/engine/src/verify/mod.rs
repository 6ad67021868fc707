//! Inputs, expected outputs, comparison and diagnosis. Nothing here speaks to a worker.

mod affine;
mod attention;
mod diagnosis;
mod expectation;
pub(crate) mod extremes;
mod index;
mod inputs;
mod kinds;
mod layout;
pub(crate) mod leak;
pub(crate) mod norm;
mod pattern;
mod phase;
mod quantised;
mod saved;
pub(crate) mod special;
pub(crate) mod stray;
mod tally;
mod triangle;
mod unrounded;
mod user;
mod verifier;

use self::index::{element_name, unravel};
pub(crate) use self::inputs::{mark_unwritten, restage, signed, stage};
pub(crate) use self::kinds::InputKind;
pub(crate) use self::layout::{GUARD_BYTES, Layout};
pub(crate) use self::phase::CheckPhase;
pub(crate) use self::saved::expected;
pub(crate) use self::tally::Tally;
pub(crate) use self::unrounded::Unrounded;
pub(crate) use self::user::UserOp;
pub use self::user::{OpFile, with_user_ops};
pub(crate) use self::verifier::{Verdict, Verifier};

//! The ops, one file a family, and the parameters that they share.

pub mod accumulation;
pub mod blas;
pub mod layers;
pub(crate) mod matmul;
pub(crate) mod memory;
pub(crate) mod movement;
pub mod pairwise;
pub mod quantised;
pub mod random;
pub(crate) mod selection;
pub(crate) mod signal;
pub mod transform;
pub mod transformer;

use etalon_core::Dtype;

use crate::view::VIEWS;
use crate::{Fallback, Kind, Param};

pub(crate) const REAL_DTYPE: Param = Param::new(
    "dtype",
    Kind::Dtype(&[Dtype::F32, Dtype::F64, Dtype::F16, Dtype::BF16]),
    Fallback::Is("f32"),
    "the type of the elements",
);
/// For ops that have no half precision.
const WIDE_DTYPE: Param = Param { kind: Kind::Dtype(&[Dtype::F32, Dtype::F64]), ..REAL_DTYPE };
const SHAPE: Param = Param::new("shape", Kind::Shape, Fallback::Required, "the shape of x");
const OFFSET_X: Param = Param::offset("offset_x");
const OFFSET_Y: Param = Param::offset("offset_y");
const OFFSET_Z: Param = Param::offset("offset_z");
const IN_PLACE: Param = Param::flag("in_place", "write to x; there is no z");
const VIEW: Param = Param::word("view", VIEWS, "how the inputs lie in memory");

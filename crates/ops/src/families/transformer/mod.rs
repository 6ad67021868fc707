//! The layers of a transformer, beside `dense`.
//!
//! A tensor of heads is always described as batch, heads, tokens and head_dim: its strides say which layout it has.

mod attention;
mod rms_norm;
mod rope;
mod swiglu;

pub(crate) use attention::ATTENTION;
pub use attention::{Attention, Gradients, Mask};
pub(crate) use rms_norm::RMS_NORM;
pub(crate) use rope::ROPE;
pub use rope::{Pairing, Rope};
pub(crate) use swiglu::SWIGLU;

use crate::args::Args;
use crate::{Param, Tensor};

const LAYOUT: Param =
    Param::word("layout", &["bhsd", "bshd"], "whether heads or tokens come first in memory");
const HEAD_DIM: Param = Param::size("head_dim", "the elements of a head");

/// A tensor of heads in the case's layout, with room for `capacity` tokens in each.
fn laid_out(mut tensor: Tensor, args: &Args, capacity: usize) -> Tensor {
    let tokens = std::mem::replace(&mut tensor.shape[2], capacity);
    let order = if args.word("layout") == "bshd" { [0, 2, 1, 3] } else { [0, 1, 2, 3] };
    tensor = tensor.in_order(&order).of_items();
    tensor.shape[2] = tokens;
    tensor
}

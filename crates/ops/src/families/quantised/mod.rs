//! Affine quantisation, as ONNX and TensorFlow Lite have it: an i8 `q` stands for `(q - zero) * scale`.
//!
//! The scale and the zero point of an operand `x` are the operands `x_scale` and `x_zero`, so a model may compute them as
//! it runs. A model's u8 is an i8 whose values and zero point are 128 less.

mod elementwise;
mod products;

use etalon_core::{Dtype, Flags};

pub(crate) use self::elementwise::{DEQUANTIZE, QADD, QUANTIZE};
pub use self::products::MOST_TERMS;
pub(crate) use self::products::{QCONV2D, QDENSE, QMATMUL};
use crate::{Fallback, Kind, Param, Tensor, Values};

/// The ops on each element.
pub const ELEMENTWISE: [&str; 3] = ["quantize", "dequantize", "qadd"];
/// The ops that sum products, each after the op that it is in floating point.
pub const PRODUCTS: [(&str, &str); 3] =
    [("conv2d", "qconv2d"), ("dense", "qdense"), ("batch_matmul", "qmatmul")];

/// Whether an op is one of these.
pub fn is_quantised(op: &str) -> bool {
    ELEMENTWISE.contains(&op) || PRODUCTS.iter().any(|names| names.1 == op)
}

const I8_DTYPE: Param =
    Param { kind: Kind::Dtype(&[Dtype::I8]), fallback: Fallback::Is("i8"), ..super::REAL_DTYPE };

fn scale(name: &'static str, len: usize) -> Tensor {
    Tensor::dense(name, Dtype::F32, Flags::READ, &[len]).holding(Values::Positive)
}

fn zero(name: &'static str, len: usize) -> Tensor {
    Tensor::dense(name, Dtype::I8, Flags::READ, &[len])
}

//! Which special values each op is given, and how far sound algorithms may differ on them.

use etalon_core::{Flags, Step, Value};
use etalon_ops::blas::structured;
use etalon_ops::{Case, Group, Numerics, Tensor, Timed, Values};

use super::allowed::Allowed;
use crate::Expected;

/// Special values among dense inputs. NaN and infinities are kept apart, since the norm of both is
/// NaN in the reference BLAS and infinite in IEEE 754's `hypot`. The numbers are part of each
/// kind's seed, after those of the engine's other inputs, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    /// A few elements of one operand are NaN.
    Nan = 20,
    /// A few are infinite, of either sign.
    Infinity = 21,
    /// A few elements of one factor are NaN, and the other factor is all zeros.
    NanTimesZero = 22,
    /// About half of x is -inf, in runs, as under an attention mask.
    Masked = 23,
}

/// Ops whose terms are products of their first two operands. The reference BLAS skips a zero factor
/// in rank updates and triangular routines, but not in these.
const NEVER_SKIP_ZEROS: [&str; 15] = [
    "dot",
    "dotc",
    "gemv",
    "gbmv",
    "symv",
    "sbmv",
    "spmv",
    "hemv",
    "hbmv",
    "hpmv",
    "gemm",
    "symm",
    "hemm",
    "dense",
    "batch_matmul",
];

fn is_zero(attributes: &[(String, Value)], name: &str) -> bool {
    attributes.iter().any(|(key, value)| {
        key == name && matches!(value, Value::Reals(parts) if parts.iter().all(|part| *part == 0.0))
    })
}

impl Special {
    /// Every kind.
    pub const ALL: [Special; 4] =
        [Special::Nan, Special::Infinity, Special::NanTimesZero, Special::Masked];

    /// The indices of the operands that may hold them; none if the case says nothing of this kind.
    pub fn operands(self, case: &Case) -> Vec<usize> {
        let signature = case.signature();
        let is_free = |tensor: &Tensor| {
            tensor.flags.contains(Flags::READ)
                && tensor.values == Values::Any
                && !tensor.shape.contains(&0)
        };
        let tensors = signature.tensors.iter().enumerate().filter(|_| is_covered(case));
        let suited = tensors.filter(|(index, own)| is_free(own) && self.suits(case, *index));
        suited.map(|(index, _)| index).collect()
    }

    fn suits(self, case: &Case, operand: usize) -> bool {
        let (op, signature) = (case.op().name, case.signature());
        let name = signature.tensors[operand].name;
        let is_linear = matches!(op, "conv2d" | "dense");
        match (self, op) {
            (Special::Masked, "softmax" | "softmax_cross_entropy" | "max_pool") => {
                name == "x" && (op != "max_pool" || !case.is_backward())
            }
            (Special::Masked, _) => false,
            (Special::NanTimesZero, _) => {
                NEVER_SKIP_ZEROS.contains(&op) && operand < 2 && !case.is_backward()
            }
            // A kernel may multiply a hidden key's value by a weight of zero, or skip it.
            (Special::Nan, "attention") if case.id().contains("/causal=true") => {
                name == "q" && !case.is_backward()
            }
            (Special::Infinity, "attention" | "rms_norm" | "rope" | "swiglu") => false,
            // Only a gradient is linear in dz. What it is at an x that is not finite is not defined.
            _ if case.is_backward() && !is_linear => name == "dz",
            // The result is inf / inf, or else 0 beside it, and libraries differ on both.
            (Special::Infinity, "softmax" | "softmax_cross_entropy" | "lrn") => false,
            (Special::Infinity, _) => signature.numerics != Numerics::Solve || name != "a",
            (Special::Nan, _) => true,
        }
    }
}

fn is_covered(case: &Case) -> bool {
    let (op, signature) = (case.op(), case.signature());
    let is_quantised = case.dtype().is_integer()
        || op.name == "quantize"
        || signature.tensors.iter().any(|tensor| tensor.dtype.block().is_some());
    match op.name {
        // Integers have no special values, and a block format's activations may be rounded to integers.
        _ if is_quantised => false,
        // The reference rotmg never returns from an infinite weight, and rotg has changed between releases.
        "rotg" | "rotmg" => false,
        // Its own inputs have them, and NaN has a place in its order.
        "top_k" => false,
        "scal" | "scal_real" => true,
        // With alpha = 0 the reference BLAS reads no factor, where IEEE 754 would multiply.
        _ if op.level().is_some() => !is_zero(&signature.attributes, "alpha"),
        // A slope of 0 is applied by selecting or by multiplying, which differ on NaN.
        "relu" | "clip" => false,
        "leaky_relu" if is_zero(&signature.attributes, "alpha") => false,
        _ => {
            signature.timed == Timed::Compute
                && (op.groups[0] == Group::Custom || case.is_backward())
        }
    }
}

/// How far sound algorithms for a step may differ from its formula.
#[derive(Clone, Copy, Debug)]
pub(super) struct Latitude {
    /// Whether NaN and the infinities may stand for one another, and one part of an element for both.
    mixes: bool,
    /// Whether a special value may reach outputs that do not depend on it.
    spreads: bool,
    /// Whether a result of NaN stands for one that is not defined.
    nan_is_undefined: bool,
}

impl Latitude {
    pub(super) fn of(step: &Step, special: Special) -> Latitude {
        let (op, is_backward) = (step.op(), step.optional("dz").is_some());
        // A triangle or a band implies zeros, which the reference BLAS skips and IEEE 754 multiplies.
        let has_implied_zeros = structured(step).is_some_and(|matrix| {
            !matrix.is_mirrored() || matrix.filled()[1] + 1 < matrix.columns as isize
        });
        // So does padding. Transforms and running sums mix neighbours, and a gradient may be masked by zeros.
        let spreads = has_implied_zeros
            || matches!(op, "conv2d" | "convolve" | "lrn")
            || (op == "max_pool" && is_backward);
        // These subtract one infinite term from another, in some orders of evaluation only.
        let cancels = matches!(
            op,
            "batch_norm"
                | "layer_norm"
                | "softmax"
                | "softmax_cross_entropy"
                | "sigmoid"
                | "tanh"
                | "gelu"
        );
        // A complex product multiplies each part by both of the other factor's, zeros included.
        let has_complex_products = step.operands()[0].dtype.is_complex()
            && !matches!(op, "copy" | "swap" | "nrm2" | "asum" | "iamax");
        Latitude {
            mixes: has_complex_products || (special == Special::Infinity && (spreads || cancels)),
            spreads,
            // A row that is all masked has no softmax: some libraries give NaN, and some zeros.
            nan_is_undefined: special == Special::Masked,
        }
    }

    /// For one of the parts of an element.
    pub(super) fn allowed(self, part: Expected, element: &[Expected]) -> Allowed {
        if self.nan_is_undefined && part.value.is_nan() {
            return Allowed::Anything;
        }
        if self.mixes && element.iter().any(|part| !part.value.is_finite()) {
            return Allowed::NotFinite;
        }
        // A finite function of an infinite sum, such as its ReLU, has no finite bound.
        let is_bounded = part.bound.is_finite() || !part.value.is_finite();
        match (is_bounded, self.spreads && part.value.is_finite()) {
            (true, false) => Allowed::Near(part),
            (true, true) => Allowed::NearOrNotFinite(part),
            (false, false) => Allowed::Finite,
            (false, true) => Allowed::Anything,
        }
    }
}

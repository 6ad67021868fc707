//! Each op's bound in words, for those who implement it.

use etalon_ops::{Group, Op};

use crate::families::ulps;

/// The symbols of [`bound_in_words`].
pub const BOUND_SYMBOLS: &str = "`u` is 2^-24 in f32 and 2^-53 in f64, `g(n)` is `nu(1 + nu)`, `t` counts the terms \
    that are not zero, and a ULP is a unit in the last place. A sum of integers that cannot round must be exact. \
    In f16 and bf16, a result within the bound of f32 is rounded once, and a bound in ULP grows by one ULP of the dtype.";

const EXACT: &str = "none: the result is exact";
const FORMULA: &str = "carried through its formula, with four roundings for each operation";
const SUM: &str = "`g(t)` times the sum of the terms' absolute values";
const PRODUCT: &str =
    "`g(t + 2)` times the sum of the terms' absolute values, with what is added to them";
const COMPLEX: &str = "if complex, `g(t + 4)`, with `abs(re) + abs(im)` for each size";
const TIES: &str = "z is exact unless that reaches a tie, when either neighbour is right";
const MEAN: &str = "that of the sum, divided by the count, plus `g(6)` of the value";

/// How far an output of the op may be from its true value.
pub fn bound_in_words(op: &Op) -> String {
    let forward = match (op.name, op.groups[0]) {
        _ if op.definition().is_some() => "measured for each element, from runs of the reference in the case's \
            precision and on moved inputs"
            .to_owned(),
        (name, _) if let Some(ulps) = ulps(name) => format!("{ulps} ULP"),
        ("gelu", _) => "20 ULP; below zero, where `1 + erf` cancels, of `max(x, -10) / 2`".to_owned(),
        ("swap" | "copy" | "iamax", _) => EXACT.to_owned(),
        ("scal" | "scal_real" | "axpy" | "rot" | "rotm", _) => "`g(1)` to `g(3)` times the sum of the terms' absolute values".to_owned(),
        ("nrm2", _) => "`g(2t + 32)` of the value; `g(32)` on inputs of ±1".to_owned(),
        ("rotg" | "rotmg", _) => "`g(24)` on each identity: the rotation is one, it zeroes the second component, \
            and it gives the first; `rotg`'s signs and `z` are BLAS's"
            .to_owned(),
        ("trsv" | "tbsv" | "tpsv" | "trsm", _) => "on the residual: that of the product `a * x`, with 10 more roundings, \
            and with twice the largest row sum of `a` times the largest `x` added to each sum, which admits inverted blocks"
            .to_owned(),
        ("sum" | "asum" | "convolve", _) => SUM.to_owned(),
        ("gemm", _) => format!("{PRODUCT}; {COMPLEX}; none in i8"),
        (_, Group::Blas) => format!("{PRODUCT}; {COMPLEX}"),
        ("dense", _) => return format!("{PRODUCT}; a block format also admits activations that are rounded to 8 bits a block"),
        ("batch_matmul", _) => return PRODUCT.to_owned(),
        ("conv2d", _) => return format!("{PRODUCT}; on integers, it need only round to the answer, as a transform would"),
        ("quantize", _) => format!("`g(6)` of the quotient; {TIES}"),
        ("dequantize", _) => "`g(2)` times the scale times `abs(x) + abs(x_zero)`".to_owned(),
        ("qadd", _) => format!("`g(8)` of each term, as for `dequantize`; then as for `quantize`: {TIES}"),
        ("qconv2d" | "qdense" | "qmatmul", _) => format!(
            "none in i32; in f32, `g(8)` times the absolute values of the scaled sum and of what is added to it; \
            in i8, then as for `quantize`: {TIES}"
        ),
        ("resample", _) => format!("{SUM}, with one more rounding"),
        ("mean", _) => MEAN.to_owned(),
        ("avg_pool", _) => return format!("{MEAN}. Backward, {SUM}, each rounded as a share"),
        ("max_pool", _) => return format!("{EXACT}. Backward, {SUM}"),
        ("reduce_dot" | "norm1" | "norm2" | "euclidean_distance" | "manhattan_distance", _) => {
            format!("{SUM}, with up to 3 more roundings, and 4 ULP for a root")
        }
        ("prod", _) => "`g(t)` of the value, for `t` factors that are no power of two".to_owned(),
        (_, Group::SummaryStatistics) => {
            "that of Welford's method, which two passes meet, and the mean of squares less the squared mean does not".to_owned()
        }
        ("batch_norm" | "layer_norm" | "lrn" | "softmax" | "softmax_cross_entropy", _)
        | ("rms_norm" | "swiglu" | "cosine_similarity" | "uniform" | "normal", _) => return FORMULA.to_owned(),
        ("rope", _) => return format!("{FORMULA}, and `g(12)` of each angle"),
        ("attention", _) => return "a score's is that of its sum of products, and moves z by that share of the values' spread \
            around it; the two sums over keys add `g(t + 16)` each, for `t` weights of at least `u`. Weights may be rounded \
            to the dtype of v, and q to a `format`. Backward, these are carried through each product"
            .to_owned(),
        ("img_crop" | "relu" | "clip", _) => return EXACT.to_owned(),
        ("add" | "subtract" | "multiply" | "leaky_relu" | "cast", _) => return "none: the result is the true one, rounded once".to_owned(),
        _ => EXACT.to_owned(),
    };
    if op.takes("pass") { format!("{forward}. Backward, it is {FORMULA}") } else { forward }
}

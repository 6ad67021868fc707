//! The kinds of input, each of which exposes faults that the others let through.

use std::fmt;

use etalon_ops::quantised::is_quantised;
use etalon_ops::{Case, Numerics, Reducing};

/// The numbers are part of each kind's seed, so they never change. The reference's `Special` has 20 to 23.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InputKind {
    /// Uniform in (-1, 1). These are timed.
    Dense = 0,
    /// Small integers. Their sums are exact in any order, so one lost term shows.
    Integers = 1,
    /// Full mantissas, but few terms in each sum, so the bound is tight and low precision shows.
    Sparse = 2,
    /// Magnitudes from 2^-24 to 2^10.
    Wide = 3,
    /// 1 and -1, whose squares add up exactly under any scaling.
    Signs = 4,
    /// So large that squares overflow.
    Huge = 5,
    /// So small that squares underflow.
    Tiny = 6,
    /// The largest magnitude is at a few places, anywhere.
    Ties = 7,
    /// Half are NaN, infinities, zeros and their kin. The rest have any exponent that is normal.
    Special = 8,
    /// Dense, with NaN, an infinity or a zero at a few places in each reduction.
    Spiked = 9,
    /// 0, or so far below that its exponential is 0, as under a mask. Those add up exactly.
    Masked = 10,
    /// Each reduction has a mean and a spread of its own.
    Uneven = 11,
    /// What the earlier steps of a model have made. These are not generated.
    Model = 12,
    /// Dense, with a peak and a trough in each line, at the places where kernels slip. In attention, each query
    /// picks known keys.
    Peaked = 13,
    /// Each line is far from zero, on either side, or has a very small or a very large spread.
    Shifted = 14,
    /// The elements of each line are equal.
    Constant = 15,
    /// Powers of two and their neighbours, where exponents change and integer types end.
    PowersOfTwo = 16,
    /// The first factor of each product is far below the range of f16, and the second far above it.
    Scaled = 17,
    /// The values at which a piecewise layer has no derivative, and their neighbours.
    Kinks = 18,
    /// 1 and -1, with so many zeros that even f16 sums them exactly. In a block format, only two blocks are not zero.
    Thinned = 24,
    /// Integers at both ends of their range.
    FullScale = 25,
    /// The inputs of a user's op, each element with a random sign.
    MixedSigns = 26,
    /// The same, all negated.
    Negated = 27,
    /// The same, 32 times as large.
    ScaledUp = 28,
    /// The same, a 64th as large.
    ScaledDown = 29,
}

impl InputKind {
    /// [`before_dense`](InputKind::before_dense), for a case in its number formats. `may_sum_in_f16` is whether any
    /// backend is allowed that.
    pub(crate) fn of_case(case: &Case, is_timed: bool, may_sum_in_f16: bool) -> Vec<InputKind> {
        use InputKind::*;
        if case.op().definition().is_some() {
            return vec![MixedSigns, Negated, ScaledDown, ScaledUp];
        }
        match case.op().name {
            "quantize" => return vec![Ties, Huge],
            "dequantize" | "qadd" => return vec![FullScale],
            op if is_quantised(op) => return vec![FullScale, Uneven, Integers],
            _ => {}
        }
        let (numerics, tensors) = (&case.signature().numerics, &case.signature().tensors);
        if tensors.iter().any(|tensor| tensor.dtype.block().is_some()) {
            return vec![Integers, Thinned, Sparse];
        }
        let is_sum = matches!(
            numerics,
            Numerics::Sums { .. }
                | Numerics::Reduces { into: Reducing::Sum | Reducing::Distance, .. }
        );
        let first: &[InputKind] = match case.dtype() {
            _ if !is_sum => &[],
            dtype if dtype.is_integer() => return vec![FullScale],
            // Larger sums are rounded, which can hide a term.
            dtype if dtype.is_half_precision() => &[Signs, Thinned],
            _ if may_sum_in_f16 => &[Thinned],
            _ => &[],
        };
        [first, &InputKind::before_dense(numerics, is_timed)].concat()
    }

    /// Whether its values are integers, whose sums are exact.
    pub(crate) fn is_whole(self) -> bool {
        use InputKind::*;
        matches!(self, Integers | Signs | Thinned | FullScale)
    }

    /// The kinds that an op is checked on before the dense ones, the sharpest first. Where it is
    /// timed, the values that no time depends on are left to `etalon check`.
    pub(crate) fn before_dense(numerics: &Numerics, is_timed: bool) -> Vec<InputKind> {
        use InputKind::*;
        let own: &[InputKind] = match numerics {
            Numerics::Elementwise => &[],
            Numerics::Arithmetic => &[Special],
            Numerics::Comparison => &[Integers, Special],
            Numerics::Transcendental => &[Wide, Special],
            Numerics::Slope => &[Integers, Masked, Wide],
            Numerics::Softmax => &[Masked, Wide],
            Numerics::Attention => &[Peaked],
            Numerics::Sums { .. } | Numerics::Solve | Numerics::Rotation { .. } => {
                &[Integers, Sparse]
            }
            Numerics::Reduces { into, .. } => match into {
                Reducing::Sum | Reducing::Distance => &[Integers, Sparse, Spiked],
                Reducing::Product | Reducing::Extreme => &[Ties, Spiked],
                Reducing::Spread => &[Uneven, Spiked],
                Reducing::Moments => &[Uneven],
            },
            Numerics::Norm => &[Signs, Sparse, Huge, Tiny],
            Numerics::Search => &[Signs, Ties],
        };
        let applies = |kind: &InputKind| !(is_timed && matches!(kind, Special | Spiked));
        let untimed: &[InputKind] = match numerics {
            _ if is_timed => &[],
            Numerics::Attention => &[],
            Numerics::Transcendental => &[PowersOfTwo],
            Numerics::Sums { .. } => &[Scaled],
            Numerics::Slope => &[Kinks, Peaked, Shifted, Constant],
            _ => &[Peaked, Shifted, Constant],
        };
        own.iter().chain(untimed).copied().filter(applies).collect()
    }

    /// Whether it is made by reshaping the lines of dense inputs, in as many rounds as a case needs.
    pub(crate) fn is_by_line(self) -> bool {
        matches!(self, InputKind::Peaked | InputKind::Shifted | InputKind::Constant)
    }
}

impl fmt::Display for InputKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            InputKind::Dense => "dense",
            InputKind::Integers => "small-integer",
            InputKind::Sparse => "sparse",
            InputKind::Wide => "wide-range",
            InputKind::Signs => "unit",
            InputKind::Huge => "huge",
            InputKind::Tiny => "tiny",
            InputKind::Ties => "tied",
            InputKind::Special => "special",
            InputKind::Spiked => "spiked",
            InputKind::Masked => "masked",
            InputKind::Uneven => "uneven",
            InputKind::Model => "model",
            InputKind::Peaked => "peaked",
            InputKind::Shifted => "shifted",
            InputKind::Constant => "constant",
            InputKind::PowersOfTwo => "power-of-two",
            InputKind::Scaled => "scaled",
            InputKind::Kinks => "kink",
            InputKind::Thinned => "thinned",
            InputKind::FullScale => "full-scale",
            InputKind::MixedSigns => "mixed-sign",
            InputKind::Negated => "negated",
            InputKind::ScaledUp => "scaled-up",
            InputKind::ScaledDown => "scaled-down",
        })
    }
}

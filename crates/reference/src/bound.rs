//! Error bounds from the standard model: each operation is off by at most one unit roundoff.
//!
//! A bound in f16 or bf16 is that of f32, in which they are computed. `Narrowed` adds the last rounding.

use etalon_core::Dtype;
use etalon_core::format::Float;

#[inline]
fn float(dtype: Dtype) -> &'static Float {
    dtype.float().expect("a floating-point dtype")
}

/// The format that a dtype is computed in.
#[inline]
fn arithmetic(dtype: Dtype) -> &'static Float {
    float(dtype.accumulator())
}

/// Whether a dtype is computed as precisely as the reference is, whose own roundings then count.
#[inline]
pub(crate) fn matches_reference(dtype: Dtype) -> bool {
    dtype.accumulator() == Dtype::F64
}

/// What an element must be.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Expected {
    /// The true value.
    pub value: f64,
    /// How far from it a correct result can be. Below zero if even the sign of a zero is fixed.
    pub bound: f64,
}

impl Expected {
    pub(crate) fn exactly(value: f64) -> Expected {
        Expected { value, bound: 0.0 }
    }

    /// What IEEE 754 makes of a value in a dtype, to the sign of a zero. A subnormal may be flushed.
    #[inline]
    pub(crate) fn nearest(dtype: Dtype, value: f64) -> Expected {
        let float = arithmetic(dtype);
        let held = if dtype == Dtype::F32 { f64::from(value as f32) } else { float.round(value) };
        let tiny = float.smallest_normal;
        if held != 0.0 && held.abs() < tiny {
            Expected { value: held, bound: tiny }
        } else if held != value && held.is_normal() && dtype.is_low_precision() {
            // It may reach half precision directly, or by way of f32.
            Expected { value, bound: (held - value).abs() }
        } else {
            Expected { value: held, bound: -1.0 }
        }
    }

    /// `value`, within `ulps` units in the last place. A unit is at most two roundoffs of the value.
    #[inline]
    pub(crate) fn within_ulps(dtype: Dtype, ulps: f64, value: f64) -> Expected {
        let float = arithmetic(dtype);
        let bound = ulps * 2.0 * float.unit_roundoff * value.abs() + float.smallest_normal;
        if value.abs() < 1e38 {
            return Expected { value, bound };
        }
        match [value.abs() - bound, value.abs() + bound].map(|end| float.round(end).is_finite()) {
            [true, true] => Expected { value, bound },
            // It may overflow or not.
            [true, false] => Expected { value, bound: f64::INFINITY },
            [false, _] => Expected::exactly(float.round(value)),
        }
    }

    /// The result of a library's function, which in half precision may be off by one unit in that last place too.
    #[inline]
    pub(crate) fn or_a_half_precision_ulp(self, dtype: Dtype) -> Expected {
        match dtype.is_low_precision() {
            true => Expected { bound: self.bound + float(dtype).ulp(self.value), ..self },
            false => self,
        }
    }

    /// Whether a result is within the bound. Only NaN stands for NaN, and an infinity for itself.
    #[inline]
    pub fn admits(self, actual: f64) -> bool {
        if self.value.is_finite() && self.bound >= 0.0 {
            return (actual - self.value).abs() <= self.bound;
        }
        actual.to_bits() == self.value.to_bits() || (actual.is_nan() && self.value.is_nan())
    }
}

/// How coarsely a backend may compute a sum of products that is due in f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Math {
    /// As the case says.
    #[default]
    Strict,
    /// With factors of 10 mantissa bits.
    Tf32,
    /// With factors of 7 mantissa bits.
    Bf16,
    /// With factors, products and sums in f16.
    F16,
}

impl Math {
    /// Every mode.
    pub const MODES: &[Math] = &[Math::Strict, Math::Tf32, Math::Bf16, Math::F16];
    /// The modes that round only factors.
    #[deprecated(note = "use `MODES`")]
    pub const ALL: [Math; 3] = [Math::Strict, Math::Tf32, Math::Bf16];

    /// What users call it.
    pub fn word(self) -> &'static str {
        match self {
            Math::Strict => "strict",
            Math::Tf32 => "tf32",
            Math::Bf16 => "bf16",
            Math::F16 => "f16",
        }
    }

    /// [`rounded`], for terms that are products. Hardware may truncate a factor, so each can be off
    /// by a whole unit.
    pub(crate) fn bound(self, dtype: Dtype, roundings: usize, magnitude: f64) -> f64 {
        let unit = match self.within(dtype) {
            Math::Strict => return rounded(dtype, roundings, magnitude),
            Math::Tf32 | Math::F16 => 2.0 * unit_roundoff(Dtype::F16),
            Math::Bf16 => 2.0 * unit_roundoff(Dtype::BF16),
        };
        let coarse = unit * (2.0 + unit) * magnitude;
        match self {
            Math::F16 => coarse + growth(roundings, float(Dtype::F16)) * (magnitude + coarse),
            _ => coarse + rounded(dtype, roundings, magnitude + coarse),
        }
    }

    /// What so many terms lose where f16 holds their factors and sums as subnormal numbers. `reach` is the most by which
    /// anything is multiplied afterwards.
    pub(crate) fn underflow(self, dtype: Dtype, roundings: usize, reach: f64) -> f64 {
        match self.within(dtype) {
            Math::F16 => roundings as f64 * (2.0 * reach + 1.0) * float(Dtype::F16).ulp(0.0),
            _ => 0.0,
        }
    }

    /// [`is_exact`], where the sums may be kept in f16.
    pub(crate) fn is_exact(self, scales: &[f64], magnitude: f64) -> bool {
        let fewer_bits = float(Dtype::F32).precision - float(Dtype::F16).precision;
        is_exact(
            scales,
            if self == Math::F16 { magnitude * f64::from(1 << fewer_bits) } else { magnitude },
        )
    }

    /// The mode as it applies to a dtype: only what is computed in f32 has a choice.
    pub(crate) fn within(self, dtype: Dtype) -> Math {
        if dtype.accumulator() == Dtype::F32 { self } else { Math::Strict }
    }
}

/// All that a backend is allowed on one step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allowance {
    /// What the user allows.
    pub math: Math,
    /// The side of the tiles of a convolution that the backend declares to be transform-based, or else 0.
    pub tile: usize,
}

impl From<Math> for Allowance {
    fn from(math: Math) -> Allowance {
        Allowance { math, tile: 0 }
    }
}

/// The largest relative error of one rounding to a floating-point dtype. For any other it is that of f64.
pub fn unit_roundoff(dtype: Dtype) -> f64 {
    dtype.float().unwrap_or(float(Dtype::F64)).unit_roundoff
}

/// The smallest normal number of the dtype that this one is computed in. A backend may flush anything below it to zero.
pub fn smallest_normal(dtype: Dtype) -> f64 {
    dtype.accumulator().float().unwrap_or(float(Dtype::F64)).smallest_normal
}

/// The relative error of so many roundings.
#[inline]
fn growth(roundings: usize, float: &Float) -> f64 {
    let relative = roundings as f64 * float.unit_roundoff;
    // Up to x = 1.7, x(1 + x) is at least e^x - 1, and so at least (1 + u)^n - 1. Past that, it
    // is several times the whole magnitude.
    relative * (1.0 + relative)
}

/// The bound on a sum whose terms each go through at most `roundings` roundings, and whose
/// absolute values add up to `magnitude`.
#[inline]
pub(crate) fn rounded(dtype: Dtype, roundings: usize, magnitude: f64) -> f64 {
    // The reference's own products and final operations are rounded to f64.
    let (own, float) = (if matches_reference(dtype) { 4 } else { 0 }, arithmetic(dtype));
    growth(roundings + own, float) * magnitude + roundings as f64 * float.smallest_normal
}

/// Whether no rounding can happen in a sum of integer multiples of `scales`, in any order, if the
/// absolute values of its terms add up to at most `magnitude`.
pub(crate) fn is_exact(scales: &[f64], magnitude: f64) -> bool {
    // The limit of f32 serves f64 too, and leaves room there to project exactly.
    const EXACT_INTEGERS: f64 = (1 << f32::MANTISSA_DIGITS) as f64;
    let nonzero = scales.iter().filter(|&&scale| scale != 0.0);
    nonzero.map(|&scale| lowest_bit(scale)).all(|quantum| magnitude <= quantum * EXACT_INTEGERS)
}

/// The largest power of two that divides a normal number.
fn lowest_bit(value: f64) -> f64 {
    let bits = value.abs().to_bits();
    let mantissa = bits & ((1 << 52) - 1) | 1 << 52;
    2f64.powi((bits >> 52) as i32 - 1075 + mantissa.trailing_zeros() as i32)
}

pub(crate) fn is_integer(value: f64) -> bool {
    value == value as i32 as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactness_ends_where_the_mantissa_does() {
        assert!(is_exact(&[1.0, 0.0], 16_777_216.0));
        assert!(!is_exact(&[1.0], 16_777_217.0));
        assert!(is_exact(&[6.0, -0.75], 4_194_304.0));
        assert!(!is_exact(&[6.0, -0.75], 4_194_305.0));
        assert!(!is_exact(&[f64::from(0.7f32)], 2.0));
    }

    #[test]
    fn nan_infinities_and_signed_zeros_stand_only_for_themselves() {
        assert!(!Expected { value: 0.0, bound: f64::INFINITY }.admits(f64::NAN));
        let all = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0];
        for (index, value) in all.into_iter().enumerate() {
            let admitted = all.map(|actual| Expected::nearest(Dtype::F32, value).admits(actual));
            assert_eq!(admitted, std::array::from_fn(|other| other == index), "{value}");
        }
        let overflow = Expected::within_ulps(Dtype::F32, 4.0, -1e39);
        assert!(overflow.admits(f64::NEG_INFINITY) && !overflow.admits(f64::from(f32::MIN)));
    }
}

//! Error bounds from the standard model: each operation is off by at most one unit roundoff.

use etalon_core::Dtype;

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
        let (value, tiny) = (held(dtype, value), smallest_normal(dtype));
        Expected { value, bound: if value != 0.0 && value.abs() < tiny { tiny } else { -1.0 } }
    }

    /// `value`, within `ulps` units in the last place. A unit is at most two roundoffs of the value.
    #[inline]
    pub(crate) fn within_ulps(dtype: Dtype, ulps: f64, value: f64) -> Expected {
        let bound = ulps * 2.0 * unit_roundoff(dtype) * value.abs() + smallest_normal(dtype);
        if value.abs() < 1e38 {
            return Expected { value, bound };
        }
        match [value.abs() - bound, value.abs() + bound].map(|end| held(dtype, end).is_finite()) {
            [true, true] => Expected { value, bound },
            // It may overflow or not.
            [true, false] => Expected { value, bound: f64::INFINITY },
            [false, _] => Expected::exactly(held(dtype, value)),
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

/// How coarsely a backend may round the f32 factors of a sum of products.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Math {
    /// Not at all.
    #[default]
    Strict,
    /// To 10 mantissa bits.
    Tf32,
    /// To 7 mantissa bits.
    Bf16,
}

impl Math {
    /// Every mode.
    pub const ALL: [Math; 3] = [Math::Strict, Math::Tf32, Math::Bf16];

    /// What users call it.
    pub fn word(self) -> &'static str {
        match self {
            Math::Strict => "strict",
            Math::Tf32 => "tf32",
            Math::Bf16 => "bf16",
        }
    }

    /// [`rounded`], for terms that are products. Hardware may truncate a factor, so each can be off
    /// by a whole unit.
    pub(crate) fn bound(self, dtype: Dtype, roundings: usize, magnitude: f64) -> f64 {
        let unit = match (self, dtype) {
            (Math::Tf32, Dtype::F32) => 1.0 / 1024.0,
            (Math::Bf16, Dtype::F32) => 1.0 / 128.0,
            _ => 0.0,
        };
        let coarse = unit * (2.0 + unit) * magnitude;
        coarse + rounded(dtype, roundings, magnitude + coarse)
    }
}

/// The largest relative error of one rounding to a floating-point dtype.
pub fn unit_roundoff(dtype: Dtype) -> f64 {
    if dtype == Dtype::F32 { f64::from(f32::EPSILON) / 2.0 } else { f64::EPSILON / 2.0 }
}

/// The nearest number of a dtype.
#[inline]
fn held(dtype: Dtype, value: f64) -> f64 {
    if dtype == Dtype::F32 { f64::from(value as f32) } else { value }
}

/// The smallest normal number. A backend may flush anything below it to zero.
pub fn smallest_normal(dtype: Dtype) -> f64 {
    if dtype == Dtype::F32 { f64::from(f32::MIN_POSITIVE) } else { f64::MIN_POSITIVE }
}

/// The bound on a sum whose terms each go through at most `roundings` roundings, and whose
/// absolute values add up to `magnitude`.
pub(crate) fn rounded(dtype: Dtype, roundings: usize, magnitude: f64) -> f64 {
    // The reference's own products and final operations are rounded to f64.
    let own = if dtype == Dtype::F64 { 4 } else { 0 };
    let relative = (roundings + own) as f64 * unit_roundoff(dtype);
    // Up to x = 1.7, x(1 + x) is at least e^x - 1, and so at least (1 + u)^n - 1. Past that, it
    // is several times the whole magnitude.
    relative * (1.0 + relative) * magnitude + roundings as f64 * smallest_normal(dtype)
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

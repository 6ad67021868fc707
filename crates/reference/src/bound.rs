//! Error bounds from the standard model: each operation is off by at most one unit roundoff.

use etalon_core::Dtype;

/// What an element must be.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Expected {
    /// The true value.
    pub value: f64,
    /// How far from it a correct result can be.
    pub bound: f64,
}

impl Expected {
    pub(crate) fn exactly(value: f64) -> Expected {
        Expected { value, bound: 0.0 }
    }

    /// Whether a result is within the bound. NaN never is.
    pub fn admits(self, actual: f64) -> bool {
        (actual - self.value).abs() <= self.bound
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

/// The smallest normal number. A backend may flush anything below it to zero.
pub(crate) fn smallest_normal(dtype: Dtype) -> f64 {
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
    fn nan_is_within_no_bound() {
        assert!(!Expected { value: 0.0, bound: f64::INFINITY }.admits(f64::NAN));
    }
}

//! Sums, together with the sum of absolute values that bounds their error.

use std::array;

use etalon_core::Dtype;

use crate::bound::is_integer;

/// A running sum that keeps what each addition rounds away (Knuth's two-sum).
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Compensated {
    high: f64,
    low: f64,
}

impl Compensated {
    pub(crate) fn add(&mut self, term: f64) {
        let sum = self.high + term;
        let from_term = sum - self.high;
        self.low += (self.high - (sum - from_term)) + (term - from_term);
        self.high = sum;
    }

    pub(crate) fn value(self) -> f64 {
        self.high + self.low
    }
}

/// The sum of `a[i] * b[i]`, and of `|a[i] * b_size[i]|`. `dtype` is the one being checked.
// Inlined, so that a product is made once where `b_size` is `b`.
#[inline(always)]
pub(crate) fn dot(dtype: Dtype, a: &[f64], b: &[f64], b_size: &[f64]) -> (f64, f64) {
    if dtype == Dtype::F64 {
        let (mut sum, mut magnitude) = (Compensated::default(), 0.0);
        for ((a, b), size) in a.iter().zip(b).zip(b_size) {
            sum.add(a * b);
            magnitude += (a * size).abs();
        }
        return (sum.value(), magnitude);
    }
    // Several sums at once, so that the additions do not wait for each other.
    const LANES: usize = 4;
    let [(a, a_rest), (b, b_rest), (size, size_rest)] =
        [a, b, b_size].map(<[f64]>::as_chunks::<LANES>);
    let (mut sums, mut magnitudes) = ([0.0; LANES], [0.0; LANES]);
    for ((a, b), size) in a.iter().zip(b).zip(size) {
        sums = array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
        magnitudes = array::from_fn(|lane| magnitudes[lane] + (a[lane] * size[lane]).abs());
    }
    for ((a, b), size) in a_rest.iter().zip(b_rest).zip(size_rest) {
        sums[0] += a * b;
        magnitudes[0] += (a * size).abs();
    }
    (sums.iter().sum(), magnitudes.iter().sum())
}

/// What the bounds need to know of a vector.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Profile {
    /// Adding zero rounds nothing, so only these elements count as terms.
    pub(crate) nonzero: usize,
    pub(crate) absolute_sum: f64,
    pub(crate) largest: f64,
    pub(crate) integers: bool,
}

impl Profile {
    pub(crate) const EMPTY: Profile =
        Profile { nonzero: 0, absolute_sum: 0.0, largest: 0.0, integers: true };

    pub(crate) fn of(values: &[f64]) -> Profile {
        values.iter().fold(Profile::EMPTY, |profile, &value| profile.with(value))
    }

    pub(crate) fn with(self, value: f64) -> Profile {
        Profile {
            nonzero: self.nonzero + usize::from(value != 0.0),
            absolute_sum: self.absolute_sum + value.abs(),
            largest: if value.abs() > self.largest { value.abs() } else { self.largest },
            integers: self.integers & is_integer(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_f64_dot_product_keeps_what_cancellation_would_lose() {
        let a = [1e17, 1.0, -1e17];
        assert_eq!(dot(Dtype::F64, &a, &[1.0; 3], &[1.0; 3]), (1.0, 2e17));
    }
}

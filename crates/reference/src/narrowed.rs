//! Outputs in f16 or bf16: computed in f32, and rounded once.

use etalon_core::format::Float;

use crate::{Expected, Reference};

/// The reference of an output in half precision, from that of the same output in f32.
pub(crate) struct Narrowed<'a> {
    pub(crate) wide: Box<dyn Reference + 'a>,
    pub(crate) to: &'static Float,
}

/// Rounding is monotonic, so a result lies between the roundings of the two ends of its bound. Where they are the same
/// number, no other passes, which is how truncation shows.
#[inline]
fn narrowed(Expected { value, bound }: Expected, to: &Float) -> Expected {
    if bound <= 0.0 || !value.is_finite() {
        return Expected { value: to.round(value), bound };
    }
    match [value - bound, value + bound].map(|end| to.round(end)) {
        [low, high] if low == high && low.is_infinite() => Expected::exactly(low),
        // One that may overflow or not has an infinite bound.
        [low, high] => Expected { value, bound: (value - low).abs().max((high - value).abs()) },
    }
}

impl Reference for Narrowed<'_> {
    fn elements(&self, start: usize, expected: &mut [Expected]) {
        self.wide.elements(start, expected);
        expected.iter_mut().for_each(|one| *one = narrowed(*one, self.to));
    }

    fn values(&self) -> Option<Vec<f64>> {
        self.wide.values()
    }

    fn terms(&self) -> usize {
        self.wide.terms()
    }

    fn project(&self, weights: &[f64]) -> Option<Vec<Expected>> {
        self.wide.project(weights)
    }

    fn projected_axis(&self) -> Option<usize> {
        self.wide.projected_axis()
    }

    fn is_rounded(&self) -> bool {
        self.wide.is_rounded()
    }
}

#[cfg(test)]
mod tests {
    use etalon_core::Dtype;

    use super::*;

    fn admitted<const N: usize>(value: f64, bound: f64, results: [f64; N]) -> [bool; N] {
        let expected = narrowed(Expected { value, bound }, Dtype::F16.float().unwrap());
        results.map(|result| expected.admits(result))
    }

    #[test]
    fn only_the_roundings_of_what_f32_may_give_pass() {
        let around = [2046.0, 2048.0, 2050.0, 2052.0];
        assert_eq!(admitted(2049.2, 0.1, around), [false, false, true, false]);
        assert_eq!(admitted(2049.2, 0.3, around), [false, true, true, false]);
        assert_eq!(admitted(2049.0, 0.0, around), [false, true, false, false]);
    }

    #[test]
    fn a_result_beyond_the_range_is_infinite_and_a_subnormal_one_is_kept() {
        let top = [65504.0, f64::INFINITY];
        assert_eq!(admitted(65519.0, 0.5, top), [true, false]);
        assert_eq!(admitted(65519.0, 2.0, top), [true, true]);
        assert_eq!(admitted(65530.0, 2.0, top), [false, true]);
        assert_eq!(admitted(2.5e-6, 1e-12, [0.0, 42.0 / f64::from(1 << 24)]), [false, true]);
    }
}

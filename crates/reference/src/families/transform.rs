use etalon_core::{Dtype, Result, Step};
use etalon_ops::transform::Transform;

use crate::bound::smallest_normal;
use crate::{Array, Expected, Reference, unit_roundoff};

/// A function of each element.
pub(super) struct Mapped<'a, F> {
    x: Array<'a>,
    function: F,
}

impl<'a, F: Fn(Dtype, f64) -> Expected> Mapped<'a, F> {
    pub(super) fn new(step: &Step, buffers: &[&'a [u8]], function: F) -> Result<Self> {
        Ok(Mapped { x: Array::new(&Transform::read(step)?.x, buffers), function })
    }
}

impl<F: Fn(Dtype, f64) -> Expected + Sync> Reference for Mapped<'_, F> {
    fn elements(&self, start: usize, expected: &mut [Expected]) {
        let x = self.x.values(start, expected.len());
        for (expected, x) in expected.iter_mut().zip(x) {
            *expected = (self.function)(self.x.operand.dtype, x);
        }
    }
}

/// `value`, within `ulps` units in the last place. A unit is at most two roundoffs of the value.
fn within_ulps(dtype: Dtype, ulps: f64, value: f64) -> Expected {
    Expected {
        value,
        bound: ulps * 2.0 * unit_roundoff(dtype) * value.abs() + smallest_normal(dtype),
    }
}

pub(super) fn sigmoid(dtype: Dtype, x: f64) -> Expected {
    // OpenCL, the laxest standard here, allows 3 ULP in exp and 2.5 in a division. The addition
    // takes 0.5, and this very formula in f64 up to 2.
    within_ulps(dtype, 8.0, 1.0 / (1.0 + (-x).exp()))
}

#[cfg(test)]
mod tests {
    use super::super::testing::expected;

    #[test]
    fn sigmoid_is_bounded_relative_to_its_value_even_in_the_tail() {
        let found = expected("sigmoid/shape=2", &[&[0.0, -40.0], &[]]);
        assert!(found[0].admits(0.500_000_4) && !found[0].admits(0.500_000_6));
        assert!(found[1].admits(4.248_354e-18) && !found[1].admits(0.0));
    }
}

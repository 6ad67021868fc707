use etalon_core::{Dtype, Result, Step};
use etalon_ops::pairwise::{Pairwise, Second};

use crate::{Array, Expected, Reference};

/// A function of two elements.
pub(super) struct Paired<'a, F> {
    x: Array<'a>,
    y: Other<'a>,
    function: F,
}

enum Other<'a> {
    Array(Array<'a>),
    Scalar(f64),
}

impl<'a, F: Fn(Dtype, f64, f64) -> Expected> Paired<'a, F> {
    pub(super) fn new(step: &Step, buffers: &[&'a [u8]], function: F) -> Result<Self> {
        let Pairwise { x, y, .. } = Pairwise::read(step)?;
        let y = match y {
            Second::Array(y) => Other::Array(Array::new(&y, buffers)),
            Second::Scalar(value) => Other::Scalar(value),
        };
        Ok(Paired { x: Array::new(&x, buffers), y, function })
    }
}

impl<F: Fn(Dtype, f64, f64) -> Expected + Sync> Reference for Paired<'_, F> {
    fn elements(&self, start: usize, expected: &mut [Expected]) {
        let x = self.x.values(start, expected.len());
        let y = match &self.y {
            Other::Array(y) => y.values(start, x.len()),
            Other::Scalar(value) => vec![*value; x.len()],
        };
        for (expected, (x, y)) in expected.iter_mut().zip(x.into_iter().zip(y)) {
            *expected = (self.function)(self.x.operand.dtype, x, y);
        }
    }
}

/// IEEE 754 fixes the result. Rounding it through f64 on the way to f32 changes nothing.
pub(super) fn add(dtype: Dtype, x: f64, y: f64) -> Expected {
    Expected::exactly(if dtype == Dtype::F32 { f64::from((x + y) as f32) } else { x + y })
}

pub(super) fn less(_: Dtype, x: f64, y: f64) -> Expected {
    Expected::exactly(f64::from(x < y))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{exact, expected};

    #[test]
    fn each_form_gives_its_values() {
        let x = [1., 2., 3., 4.];
        let row = expected("add/shape=2x2/with=2/in_place=true", &[&x, &[10., 20.]]);
        assert_eq!(row, exact(&[11., 22., 13., 24.]));
        let column = expected("add/shape=2x2/with=2x1", &[&x, &[10., 20.], &[]]);
        assert_eq!(column, exact(&[11., 12., 23., 24.]));
        assert_eq!(expected("less/shape=4/scalar=3", &[&x, &[]]), exact(&[1., 1., 0., 0.]));
    }
}

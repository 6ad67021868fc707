use etalon_core::{Result, Step};
use etalon_ops::Timed;

use crate::{Array, Expected, Reference};

/// An array that keeps what was written to it, but for one element that a write replaces.
pub(super) struct Stored<'a> {
    x: Array<'a>,
    replaced: Option<(usize, f64)>,
}

impl<'a> Stored<'a> {
    pub(super) fn new(step: &Step, timed: Timed, buffers: &[&'a [u8]]) -> Result<Self> {
        let replaced = match timed {
            Timed::Write { index } => {
                Some((index, Array::new(step.operand("value")?, buffers).to_vec()[0]))
            }
            Timed::Compute | Timed::Allocation => None,
        };
        Ok(Stored { x: Array::new(step.operand("x")?, buffers), replaced })
    }
}

impl Reference for Stored<'_> {
    fn elements(&self, start: usize, expected: &mut [Expected]) {
        let values = self.x.values(start, expected.len());
        for ((flat, expected), value) in (start..).zip(expected).zip(values) {
            let replacement = self.replaced.filter(|(index, _)| *index == flat);
            *expected = Expected::exactly(replacement.map_or(value, |(_, value)| value));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{exact, expected};

    #[test]
    fn a_write_replaces_one_element() {
        let found = expected("put_scalar/shape=3/index=1", &[&[9.], &[1., 2., 3.]]);
        assert_eq!(found, exact(&[1., 9., 3.]));
    }
}

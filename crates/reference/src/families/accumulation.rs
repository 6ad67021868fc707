use etalon_core::{Result, Step};
use etalon_ops::accumulation::Reduction;

use crate::bound::{is_exact, rounded};
use crate::sum::{Compensated, Profile};
use crate::{Array, Expected, Reference, axes_last};

/// A sum along axes, or a mean.
pub(super) struct Total<'a> {
    /// With the reduced axes last, so that each output's terms follow one another.
    x: Array<'a>,
    terms: usize,
    mean: bool,
}

impl<'a> Total<'a> {
    pub(super) fn sum(step: &Step, buffers: &[&'a [u8]]) -> Result<Self> {
        let reduction = Reduction::read(step)?;
        let x = Array::new(&axes_last(&reduction.x, &reduction.axes), buffers);
        Ok(Total { x, terms: reduction.terms(), mean: false })
    }

    pub(super) fn mean(step: &Step, buffers: &[&'a [u8]]) -> Result<Self> {
        Ok(Total { mean: true, ..Total::sum(step, buffers)? })
    }

    fn element(&self, index: usize, scratch: &mut [f64]) -> Expected {
        let (mut sum, mut profile) = (Compensated::default(), Profile::EMPTY);
        for done in (0..self.terms).step_by(scratch.len()) {
            let len = scratch.len().min(self.terms - done);
            self.x.read(index * self.terms + done, &mut scratch[..len]);
            for &term in &scratch[..len] {
                sum.add(term);
                profile = profile.with(term);
            }
        }
        let dtype = self.x.operand.dtype;
        let exact = profile.integers && is_exact(&[1.0], profile.absolute_sum);
        let bound = if exact { 0.0 } else { rounded(dtype, profile.nonzero, profile.absolute_sum) };
        if !self.mean {
            return Expected { value: sum.value(), bound };
        }
        // One rounding for the count, and 2.5 ULP for the division, as OpenCL allows.
        let (value, bound) = (sum.value() / self.terms as f64, bound / self.terms as f64);
        Expected { value, bound: bound + rounded(dtype, 6, value.abs() + bound) }
    }
}

impl Reference for Total<'_> {
    fn elements(&self, start: usize, expected: &mut [Expected]) {
        let mut scratch = vec![0.0; self.terms.clamp(1, 4096)];
        for (index, expected) in (start..).zip(expected) {
            *expected = self.element(index, &mut scratch);
        }
    }

    fn terms(&self) -> usize {
        self.terms.max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{exact, expected};

    #[test]
    fn any_axes_are_summed() {
        let x: Vec<f32> = (0..12u8).map(f32::from).collect();
        assert_eq!(expected("sum/shape=2x3x2/axis=0x2", &[&x, &[]]), exact(&[14., 22., 30.]));
        assert_eq!(expected("sum/shape=0x2/axis=0", &[&[], &[]]), exact(&[0., 0.]));
    }

    #[test]
    fn one_term_lost_from_a_long_mean_of_integers_shows() {
        let x: Vec<f32> =
            (0..1_000_000).map(|i| if i % 2001 < 1000 { -1.0 } else { 1.0 }).collect();
        let found = expected("mean/shape=1000000", &[&x, &[]])[0];
        assert!(found.admits(f64::from(x.iter().sum::<f32>() * 1e-6)));
        assert!(!found.admits(f64::from(x[1..].iter().sum::<f32>() * 1e-6)));
    }
}

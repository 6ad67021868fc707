use etalon_core::{Result, Step};
use rayon::prelude::*;

use super::{Boxed, array};
use crate::indexed::{ByLine, Index, each};
use crate::rounded::{Rounded, Total};
use crate::{Array, Expected, Reference};

/// An array with the largest element of each line, and the sum of the line's exponentials below that.
struct Logits<'a> {
    x: Array<'a>,
    lines: ByLine<Sums>,
}

struct Sums {
    largest: Rounded,
    sum: Rounded,
    reciprocal: Rounded,
}

impl<'a> Logits<'a> {
    fn new(x: Array<'a>, axis: usize) -> Logits<'a> {
        let lines = ByLine::new(&x.operand.shape, &[axis], |line| {
            let mut largest = Rounded::exact(x.operand.dtype, f64::NEG_INFINITY);
            line.for_each(|index| largest.value = largest.value.max(x.at(index)));
            let sum = line.sum(x.operand.dtype, |index| (x.get(index) - largest).exp());
            Sums { largest, sum, reciprocal: sum.recip() }
        });
        Logits { x, lines }
    }

    fn softmax(&self, index: &Index) -> Rounded {
        let line = self.lines.at(index);
        (self.x.get(index) - line.largest).exp() * line.reciprocal
    }
}

/// The longest rows that `OfRows` takes. A few elements of a longer one would each cost all of it.
const LONGEST_ROW: usize = 4096;

/// The same along the last axis, a row at a time, which takes each exponential once.
struct OfRows<'a>(Array<'a>);

impl OfRows<'_> {
    fn width(&self) -> usize {
        self.0.operand.shape[self.0.operand.shape.len() - 1]
    }
}

fn largest(row: &[f64]) -> f64 {
    row.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

impl Reference for OfRows<'_> {
    fn elements(&self, start: usize, mut expected: &mut [Expected]) {
        let (width, of) = (self.width(), |value| Rounded::exact(self.0.operand.dtype, value));
        let mut at = start;
        while !expected.is_empty() {
            let (row, mut total) =
                (self.0.values(at - at % width, width), Total::new(self.0.operand.dtype));
            let most = of(largest(&row));
            let powers = Vec::from_iter(row.into_iter().map(|own| (of(own) - most).exp()));
            powers.iter().for_each(|&power| total.add(power));
            let (reciprocal, len) = (total.sum().recip(), expected.len().min(width - at % width));
            let own = expected.split_off_mut(..len).expect("no more than it has");
            own.iter_mut()
                .zip(&powers[at % width..])
                .for_each(|(own, &power)| *own = (power * reciprocal).into());
            at += len;
        }
    }

    fn values(&self) -> Option<Vec<f64>> {
        let mut values = self.0.to_vec();
        values.par_chunks_mut(self.width()).for_each(|row| {
            let most = largest(row);
            row.iter_mut().for_each(|own| *own = (*own - most).exp());
            let share = row.iter().sum::<f64>().recip();
            row.iter_mut().for_each(|own| *own *= share);
        });
        Some(values)
    }

    /// Enough that it is computed once, in large parts.
    fn terms(&self) -> usize {
        32
    }
}

pub(super) fn softmax<'a>(step: &Step, buffers: &[&'a [u8]]) -> Result<Boxed<'a>> {
    let (axis, z) = (step.ints("axis")?[0] as usize, array(step, "z", buffers)?);
    let (dtype, shape) = (z.operand.dtype, z.operand.shape.clone());
    let Ok(dz) = array(step, "dz", buffers) else {
        let x = array(step, "x", buffers)?;
        if axis + 1 == shape.len() && (1..=LONGEST_ROW).contains(&shape[axis]) {
            return Ok(Box::new(OfRows(x)));
        }
        let logits = Logits::new(x, axis);
        return Ok(each(&shape, 1, move |index| logits.softmax(index)));
    };
    let sums =
        ByLine::new(&shape, &[axis], |line| line.sum(dtype, |index| z.get(index) * dz.get(index)));
    Ok(each(&shape, 1, move |index| z.get(index) * (dz.get(index) - *sums.at(index))))
}

pub(super) fn cross_entropy<'a>(step: &Step, buffers: &[&'a [u8]]) -> Result<Boxed<'a>> {
    let (logits, labels) =
        (Logits::new(array(step, "x", buffers)?, 1), array(step, "labels", buffers)?.to_vec());
    let shape = logits.x.operand.shape.clone();
    let Ok(dz) = array(step, "dz", buffers) else {
        return Ok(each(&shape[..1], 1, move |index| {
            let line = logits.lines.at(index);
            line.sum.ln() + (line.largest - logits.x.get(&[index[0], labels[index[0]] as usize]))
        }));
    };
    Ok(each(&shape, 1, move |index| {
        let chance = logits.softmax(index);
        (chance - chance.constant(f64::from(labels[index[0]] as usize == index[1]))) * dz.get(index)
    }))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{expected, ragged};

    #[test]
    fn however_long_a_softmax_is_zeros_do_not_pass() {
        let found = expected("softmax/shape=400000", &[&ragged(400_000), &[]]);
        assert!((found.iter().map(|one| one.value).sum::<f64>() - 1.0).abs() < 1e-9);
        assert!(found.iter().all(|one| one.bound < 0.005 * one.value));
    }

    #[test]
    fn one_term_lost_from_a_long_masked_softmax_shows() {
        let x: Vec<f32> =
            (0..400_000).map(|index| if index % 2 == 0 { 0.0 } else { -16384.0 }).collect();
        let found = expected("softmax/shape=400000", &[&x, &[]])[0];
        assert!(found.admits(f64::from(1.0 / 200_000f32)) && !found.admits(1.0 / 199_999.0));
    }
}

use etalon_core::{Result, Step};

use super::{Boxed, array};
use crate::Array;
use crate::indexed::{ByLine, Index, each};
use crate::rounded::Rounded;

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

pub(super) fn softmax<'a>(step: &Step, buffers: &[&'a [u8]]) -> Result<Boxed<'a>> {
    let (axis, z) = (step.ints("axis")?[0] as usize, array(step, "z", buffers)?);
    let (dtype, shape) = (z.operand.dtype, z.operand.shape.clone());
    let Ok(dz) = array(step, "dz", buffers) else {
        let logits = Logits::new(array(step, "x", buffers)?, axis);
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

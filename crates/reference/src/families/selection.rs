//! `top_k`, by a stable sort of each line.

use std::cmp::Ordering;
use std::sync::Arc;

use etalon_core::{Result, Step};

use super::{Boxed, array};
use crate::Expected;
use crate::indexed::{ByLine, each};

/// For z, and for the indices.
pub(super) fn references<'a>(step: &Step, buffers: &[&'a [u8]]) -> Result<Vec<Boxed<'a>>> {
    let (x, kept) = (array(step, "x", buffers)?, &step.operand("z")?.shape);
    let (axis, descends) = (step.ints("axis")?[0] as usize, step.text("keep")? == "largest");
    let sorted = Arc::new(ByLine::new(&x.operand.shape, &[axis], |line| {
        let mut all = Vec::with_capacity(line.len());
        line.for_each(|index| all.push([x.get(index).value, index[axis] as f64]));
        all.sort_by(|[a, _], [b, _]| {
            let rising: Ordering = a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
            if descends { rising.reverse() } else { rising }
        });
        all[..kept[axis]].to_vec()
    }));
    let output = |part: usize| {
        let sorted = Arc::clone(&sorted);
        each(kept, 1, move |index| Expected::exactly(sorted.at(index)[index[axis]][part]))
    };
    Ok(vec![output(0), output(1)])
}

#[cfg(test)]
mod tests {
    use super::super::testing::expected;

    #[test]
    fn nan_is_above_all_numbers() {
        let x = [2.0, f32::NAN, -1.0, f32::INFINITY];
        let first = |keep| {
            let all = expected(&format!("top_k/shape=4/k=3/keep={keep}"), &[&x, &[], &[]]);
            format!("{:?}", Vec::from_iter(all.iter().map(|own| own.value)))
        };
        assert_eq!([first("largest"), first("smallest")], ["[NaN, inf, 2.0]", "[-1.0, 2.0, inf]"]);
    }
}

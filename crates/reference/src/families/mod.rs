//! The references, one file a family.

mod accumulation;
mod blas;
mod memory;
mod pairwise;
mod signal;
mod transform;

use etalon_core::{Result, Step};
use etalon_ops::Timed;

use crate::{Expected, Math};

/// What one output of a step must hold.
pub trait Reference: Sync {
    /// The elements from flat, row-major index `start` on.
    fn elements(&self, start: usize, expected: &mut [Expected]);

    /// About how many terms go into each element.
    fn terms(&self) -> usize {
        1
    }

    /// Cuts each row (the last axis) into groups of `weights.len()` elements, the last of which may
    /// be short, and gives each group's weighted sum, at about the cost of one element a group.
    /// The weights are integers from 1 to 1023, and at most 1024. None if the op has no such way.
    fn project(&self, _weights: &[f64]) -> Option<Vec<Expected>> {
        None
    }
}

/// A reference for each written operand of a step, in order. `buffers`, indexed by buffer id, hold
/// the operands as they are before the call.
pub fn references<'a>(
    step: &Step,
    timed: Timed,
    math: Math,
    buffers: &[&'a [u8]],
) -> Result<Vec<Box<dyn Reference + 'a>>> {
    let only: Box<dyn Reference> = match step.op() {
        "gemm" => Box::new(blas::Product::new(step, math, buffers)?),
        "sigmoid" => Box::new(transform::Mapped::new(step, buffers, transform::sigmoid)?),
        "add" => Box::new(pairwise::Paired::new(step, buffers, pairwise::add)?),
        "less" => Box::new(pairwise::Paired::new(step, buffers, pairwise::less)?),
        "sum" => Box::new(accumulation::Total::sum(step, buffers)?),
        "mean" => Box::new(accumulation::Total::mean(step, buffers)?),
        "convolve" => Box::new(signal::Convolution::new(step, math, buffers)?),
        "linear_view" | "put_scalar" => Box::new(memory::Stored::new(step, timed, buffers)?),
        _ => return Err(step.unsupported()),
    };
    Ok(vec![only])
}

#[cfg(test)]
pub(crate) mod testing {
    use etalon_core::{BufferId, Operand};
    use etalon_ops::Case;

    use super::*;

    /// Hands `check` the reference of an f32 case whose buffers hold `data`.
    pub(crate) fn with<R>(
        id: &str,
        data: &[&[f32]],
        check: impl Fn(&dyn Reference, usize) -> R,
    ) -> R {
        let case: Case = id.parse().unwrap();
        let signature = case.signature().clone();
        let operands = signature.tensors.into_iter().enumerate().map(|(index, tensor)| Operand {
            name: tensor.name.to_owned(),
            buffer: BufferId(index),
            dtype: tensor.dtype,
            flags: tensor.flags,
            shape: tensor.shape,
            strides: tensor.strides,
            offset: 0,
        });
        let step = Step::new(case.op().name, signature.attributes, operands.collect());
        let output = step.operands().iter().rfind(|o| o.flags.contains(etalon_core::Flags::WRITE));
        let buffers: Vec<&[u8]> = data.iter().map(|data| bytemuck::cast_slice(data)).collect();
        check(
            &*references(&step, signature.timed, Math::Strict, &buffers).unwrap()[0],
            output.unwrap().count(),
        )
    }

    pub(crate) fn expected(id: &str, data: &[&[f32]]) -> Vec<Expected> {
        with(id, data, |reference, count| {
            let mut expected = vec![Expected::default(); count];
            reference.elements(0, &mut expected);
            expected
        })
    }

    pub(crate) fn exact(values: &[f64]) -> Vec<Expected> {
        values.iter().copied().map(Expected::exactly).collect()
    }

    /// Checks a projection against the weighted sums of the elements and of their bounds.
    pub(crate) fn assert_projects(id: &str, data: &[&[f32]], row: usize) {
        let weights = [3.0, 700.0, 11.0];
        let projected = with(id, data, |reference, _| reference.project(&weights).unwrap());
        let elements = expected(id, data);
        let groups: Vec<_> = elements.chunks(row).flat_map(|row| row.chunks(3)).collect();
        assert_eq!(projected.len(), groups.len());
        for (found, group) in projected.iter().zip(groups) {
            let weighted = |part: fn(&Expected) -> f64| -> f64 {
                group.iter().zip(weights).map(|(element, weight)| part(element) * weight).sum()
            };
            let (value, bound) = (weighted(|e| e.value), weighted(|e| e.bound));
            assert!((found.value - value).abs() <= 1e-9, "{found:?} against {value}");
            assert!(
                (bound * 0.999..=bound * 3.0).contains(&found.bound),
                "{found:?} against {bound}"
            );
        }
    }

    /// Values with full mantissas.
    pub(crate) fn ragged(count: usize) -> Vec<f32> {
        (1..=count).map(|index| (index as f32).sin()).collect()
    }
}

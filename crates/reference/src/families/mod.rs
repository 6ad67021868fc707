//! The references, one file a family.

mod accumulation;
mod affine;
mod attention;
mod blas;
mod contraction;
mod convolution;
mod memory;
mod movement;
mod normalisation;
mod pairwise;
mod pooling;
mod quantised;
mod random;
mod selection;
mod signal;
mod softmax;
mod tiles;
mod transform;
mod transformer;

use etalon_core::{Operand, Result, Step};
use etalon_ops::quantised::is_quantised;
use etalon_ops::{Group, Registry, Timed};

pub use self::attention::{attention_blocks, attention_weights};
pub use self::blas::{Identity, Rotation, Solve};
pub(crate) use self::transform::ulps;
use crate::narrowed::Narrowed;
use crate::{Allowance, Array, Output, Reference};

/// How the outputs of a step are judged.
pub enum Claim<'a> {
    /// By a reference for each, in order.
    Elements(Vec<Box<dyn Reference + 'a>>),
    /// By whether the one output, put back into the equations, gives what it held before.
    Residual(Solve),
    /// By equations among them.
    Identities(Rotation<'a>),
}

/// What a step must do. `buffers`, indexed by buffer id, hold the operands as they are before the call.
pub fn claim<'a>(
    step: &Step,
    timed: Timed,
    allowance: impl Into<Allowance>,
    buffers: &[&'a [u8]],
) -> Result<Claim<'a>> {
    let narrowed = |(wide, output): (Boxed<'a>, Output)| -> Boxed<'a> {
        let dtype = output.operand.dtype;
        match dtype.float().filter(|_| dtype.is_half_precision()) {
            Some(to) => Box::new(Narrowed { wide, to }),
            None => wide,
        }
    };
    Ok(match before_narrowing(step, timed, allowance.into(), buffers)? {
        Claim::Elements(all) => {
            Claim::Elements(all.into_iter().zip(Output::all(step)).map(narrowed).collect())
        }
        other => other,
    })
}

/// The same, with outputs in half precision as they are in f32.
fn before_narrowing<'a>(
    step: &Step,
    timed: Timed,
    allowance @ Allowance { math, .. }: Allowance,
    buffers: &[&'a [u8]],
) -> Result<Claim<'a>> {
    let only = |reference: Boxed<'a>| vec![reference];
    Ok(Claim::Elements(match step.op() {
        "linear_view" | "put_scalar" => only(Box::new(memory::Stored::new(step, timed, buffers)?)),
        "convolve" => only(Box::new(signal::Convolution::new(step, math, buffers)?)),
        "transpose" | "concat" | "slice" | "gather" | "pad" | "img_crop" => {
            only(movement::reference(step, buffers)?)
        }
        "batch_matmul" => only(convolution::products(step, math, buffers)?),
        "dense" if step.optional("w").is_some_and(|w| w.dtype.block().is_some()) => {
            only(Box::new(quantised::Quantised::new(step, math, buffers)?))
        }
        "conv2d" | "dense" => convolution::references(step, allowance, buffers)?,
        "max_pool" | "avg_pool" => only(pooling::reference(step, buffers)?),
        "batch_norm" | "layer_norm" => normalisation::references(step, buffers)?,
        "lrn" => only(normalisation::lrn(step, buffers)?),
        "softmax" => only(softmax::softmax(step, buffers)?),
        "softmax_cross_entropy" => only(softmax::cross_entropy(step, buffers)?),
        op if is_quantised(op) => only(affine::reference(step, buffers)?),
        "resample" => only(movement::resampled(step, buffers)?),
        "top_k" => selection::references(step, buffers)?,
        "attention" => attention::references(step, math, buffers)?,
        "rms_norm" => only(transformer::rms_norm(step, buffers)?),
        "rope" => only(transformer::rope(step, buffers)?),
        "swiglu" => only(transformer::swiglu(step, buffers)?),
        _ => match Registry::builtin()
            .iter()
            .find(|op| op.name == step.op())
            .ok_or_else(|| step.unsupported())?
            .groups[0]
        {
            Group::Blas => return blas::claim(step, math, buffers),
            Group::Transform => only(transform::reference(step, buffers)?),
            Group::Pairwise => only(pairwise::reference(step, buffers)?),
            Group::Random => only(random::reference(step)?),
            _ => only(accumulation::reference(step, buffers)?),
        },
    }))
}

/// A reference of any kind.
type Boxed<'a> = Box<dyn Reference + 'a>;

/// The operand of this name, with its contents.
fn array<'a>(step: &Step, name: &str, buffers: &[&'a [u8]]) -> Result<Array<'a>> {
    step.operand(name).map(|operand| Array::new(operand, buffers))
}

/// The same, of one that a layer's step must have.
fn given<'a>(operand: &Option<Operand>, buffers: &[&'a [u8]]) -> Array<'a> {
    Array::new(operand.as_ref().expect("an operand that this pass has"), buffers)
}

#[cfg(test)]
pub(crate) mod testing {
    use crate::Math;
    use etalon_ops::Case;

    use super::*;
    use crate::Expected;
    use crate::testing::step;

    /// Hands `check` the first reference of an f32 or c32 case whose buffers hold `data`.
    pub(crate) fn with<R>(
        id: &str,
        data: &[&[f32]],
        check: impl Fn(&dyn Reference, usize) -> R,
    ) -> R {
        let (step, timed) = (step(id), id.parse::<Case>().unwrap().signature().timed);
        let buffers: Vec<&[u8]> = data.iter().map(|data| bytemuck::cast_slice(data)).collect();
        let Ok(Claim::Elements(all)) = claim(&step, timed, Math::Strict, &buffers) else {
            panic!("{id}")
        };
        check(&*all[0], Output::all(&step)[0].count())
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
        let weights = [3.0, 700.0, 11.0, 520.0];
        let projected = with(id, data, |reference, _| reference.project(&weights).unwrap());
        let elements = expected(id, data);
        let groups: Vec<_> =
            elements.chunks(row).flat_map(|row| row.chunks(weights.len())).collect();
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

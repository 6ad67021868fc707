//! What a number format costs: an output's distance from the f64 result of the problem before anything was rounded.
//!
//! Dense inputs in a floating-point dtype are roundings of f64 values, which the same stream gives again. Integers and
//! blocks are drawn directly, so each of their numbers stands for a random real one that is nearest to it.

use std::collections::BTreeSet;

use etalon_core::format::{BlockLayout, Group};
use etalon_core::{Dtype, Flags};
use etalon_ops::Timed;
use etalon_reference::{Array, Claim, Expected, Math, claim};
use rayon::prelude::*;

use super::{InputKind, Layout, restage, signed};
use crate::random::Stream;

/// The elements that the error is estimated from, which gives it to about 2%.
const SAMPLE: usize = 2048;

/// Some elements of a case's first output, by flat index, as the unrounded problem has them.
pub(crate) struct Unrounded(Vec<(usize, f64)>);

impl Unrounded {
    /// For the dense inputs that `streams` have made in `staged`. None unless the op has a choice of precision, and
    /// an output of real numbers.
    pub(crate) fn new(layout: &Layout, streams: [Stream; 2], staged: &[u8]) -> Option<Unrounded> {
        let op = layout.case.op();
        let has_choice =
            op.definition().is_none() && op.dtypes().iter().any(|dtype| dtype.is_low_precision());
        let wide = Layout::new(layout.case.unrounded_case().filter(|_| has_choice)?, 0);
        let output = wide.outputs.first().filter(|output| output.operand.dtype == Dtype::F64)?;
        let mut memory = vec![0u64; wide.extent().end / 8];
        let memory = bytemuck::cast_slice_mut(&mut memory);
        restage(&wide, InputKind::Dense, streams, memory);
        let inputs = layout.operands.iter().filter(|own| own.flags.contains(Flags::READ));
        for own in inputs.filter(|own| wide.operands[own.buffer.0].dtype != own.dtype) {
            let (index, stream) =
                (own.buffer.0, streams[0].branch(u64::MAX - 2 - own.buffer.0 as u64));
            let values = match own.dtype.block() {
                Some(blocks) => {
                    let bytes = &layout.buffers(staged)[index][layout.regions[index].data.clone()];
                    real_weights(blocks, bytes, stream)
                }
                None if own.dtype.is_integer() => (0..)
                    .zip(layout.load(own, staged))
                    .map(|(at, whole)| whole + 0.5 * signed(stream.bits(at), 0.0))
                    .collect(),
                None => continue,
            };
            wide.store(&wide.operands[index], &values, memory);
        }
        let claim = claim(&wide.step(), Timed::Compute, Math::Strict, &wide.buffers(memory));
        let Ok(Claim::Elements(references)) = claim else { return None };
        let (count, picks) = (output.count(), streams[0].branch(u64::MAX - 1));
        let picked: BTreeSet<usize> = match count <= SAMPLE {
            true => (0..count).collect(),
            false => (0..SAMPLE).map(|at| picks.below(at, count)).collect(),
        };
        let element = |flat| {
            let mut expected = [Expected::default()];
            references[0].elements(flat, &mut expected);
            (flat, expected[0].value)
        };
        Some(Unrounded(picked.into_par_iter().map(element).collect()))
    }

    /// The relative error of the returned output in the 2-norm, if that is a number.
    pub(crate) fn error(&self, layout: &Layout, returned: &[u8]) -> Option<f64> {
        let actual = Array::new(&layout.outputs[0].operand, &layout.buffers(returned));
        let (mut errors, mut squares) = (0.0, 0.0);
        for &(flat, value) in &self.0 {
            errors += (actual.values(flat, 1)[0] - value).powi(2);
            squares += value * value;
        }
        Some(f64::sqrt(errors / squares)).filter(|error| error.is_finite())
    }
}

/// For each weight of some blocks, a number from among those that its code is the nearest to.
fn real_weights(layout: &BlockLayout, blocks: &[u8], stream: Stream) -> Vec<f64> {
    const BLOCKS_A_TASK: usize = 256;
    // Levels are integers or halves, from -128 up.
    let slot = |level: f32| (2.0 * level + 256.0) as usize;
    let codes = 0..=u8::MAX >> (8 - layout.code_bits());
    let mut levels = Vec::from_iter(codes.map(|code| layout.level(code)));
    levels.sort_by(f32::total_cmp);
    levels.dedup();
    // The distances to the levels below and above. The first and the last level have the same on both sides.
    let mut gaps = vec![[0.0; 2]; slot(128.0)];
    for (at, &level) in levels.iter().enumerate() {
        let gap = |upper: usize| f64::from(levels[upper] - levels[upper - 1]);
        gaps[slot(level)] = [gap(at.max(1)), gap((at + 1).min(levels.len() - 1))];
    }
    let mut weights = vec![0.0; blocks.len() / layout.size * layout.weights];
    let tasks = weights.par_chunks_mut(BLOCKS_A_TASK * layout.weights);
    let tasks = tasks.zip(blocks.par_chunks(BLOCKS_A_TASK * layout.size)).enumerate();
    tasks.for_each(|(task, (weights, blocks))| {
        let (own, mut done) = (stream.branch(task as u64), 0);
        layout.for_each_group(blocks, &mut |Group { scale, offset, levels, .. }| {
            for &level in levels {
                let share = 0.5 * signed(own.bits(done as u64), 0.0);
                let moved = share * gaps[slot(level)][usize::from(share > 0.0)];
                weights[done] = scale * (f64::from(level) + moved) - offset;
                done += 1;
            }
        });
    });
    weights
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verify::{expected, stage};

    /// The error of the reference's own answer.
    fn error(id: &str) -> Option<f64> {
        let layout = Layout::new(id.parse().unwrap(), 0);
        let mut memory = vec![0u64; layout.extent().end / 8];
        let memory = bytemuck::cast_slice_mut(&mut memory);
        stage(&layout, InputKind::Dense, Stream(3), memory);
        let unrounded = Unrounded::new(&layout, [Stream(3); 2], memory)?;
        let output = &layout.outputs[0].operand;
        let values =
            Vec::from_iter(expected(&layout, memory, &output.name).iter().map(|one| one.value));
        layout.store(output, &values, memory);
        unrounded.error(&layout, memory)
    }

    #[test]
    fn the_error_is_what_the_steps_of_each_format_predict() {
        // Rounding numbers in (-1, 1) to p bits moves them by 0.38 * 2^-p of their root mean square, and there are
        // three such roundings. Uniform codes of b bits are off by 2^-b of theirs.
        let float = |bits: i32| 0.38 * 3f64.sqrt() * 2f64.powi(-bits);
        for (rest, predicted) in [
            ("dense/rows=16/size=256", float(24)),
            ("dense/rows=16/size=256/dtype=f16", float(11)),
            ("dense/rows=16/size=256/format=bf16", float(8) / 3f64.sqrt()),
            ("dense/rows=16/size=256/format=q8_0", 1.0 / 256.0),
            ("dense/rows=16/size=256/format=q4_0", 1.0 / 16.0),
            ("dense/rows=16/size=256/format=q6_k", 1.0 / 64.0),
            ("gemm/size=64/dtype=i8/trans_a=t", 2f64.sqrt() / 256.0),
        ] {
            let found = error(rest).unwrap();
            assert!((0.85..1.15).contains(&(found / predicted)), "{rest}: {found:e}");
        }
        assert_eq!(error("dense/size=8/dtype=f64"), Some(0.0));
        assert_eq!([error("argmax/shape=9/dtype=f16"), error("axpy/n=4")], [None; 2]);
    }
}

//! `MatMulNBits`: weights of a few bits, with a scale and a zero point for each block.

use std::sync::Arc;

use etalon_core::Dtype;
use etalon_ops::recipe::Strided;
use half::f16;

use super::super::builder::Builder;
use super::super::constants::sizes;
use super::super::linear::layer;
use super::super::{Call, Result, ensure, unsupported};
use crate::program::Value;
use crate::{Element, Memory};

/// The `accuracy_level` that lets activations be rounded to 8 bits a block, as a block format does.
const INT8: i64 = 4;
/// The weights in a block of each format that is used.
const BLOCK: usize = 32;

/// A matrix of outputs by inputs.
struct Weights {
    shape: [usize; 2],
    /// Each code less its zero point.
    levels: Vec<f32>,
    /// For each block of each row.
    scales: Vec<f64>,
    block: usize,
}

impl Weights {
    fn read(b: &Builder, call: &Call) -> Result<Weights> {
        let attributes =
            [call.int("N", 0), call.int("K", 0), call.int("bits", 4), call.int("block_size", 0)];
        let &[outputs, inputs, bits, block] = &sizes(&attributes)?[..] else { unreachable!() };
        if call.optional(4).is_some()
            || call.int("weight_prepacked", 0) != 0
            || ![2, 4, 8].contains(&bits)
        {
            return unsupported(
                "it has `g_idx`, prepacked weights, or codes of other than 2, 4 or 8 bits",
            );
        }
        let (codes, scales) =
            (b.numbers(call.input(1)?, "weights")?, b.numbers(call.input(2)?, "scales")?);
        let zeros = call
            .optional(3)
            .map(|own| Ok::<_, super::super::Stop>((own.element, b.numbers(own, "zero points")?)))
            .transpose()?;
        let blocks = inputs.div_ceil(block.max(1));
        let zero_bytes = (blocks * bits).div_ceil(8);
        let count = |each: usize| outputs.checked_mul(each);
        let has_zeros = zeros.as_ref().is_none_or(|(element, all)| {
            Some(all.len()) == count(if *element == Element::U8 { zero_bytes } else { blocks })
        });
        let has_codes =
            block >= 8 && Some(codes.len()) == count(blocks.saturating_mul(block / 8 * bits));
        ensure(
            has_codes
                && block.is_power_of_two()
                && Some(scales.len()) == count(blocks)
                && has_zeros,
            || {
                format!(
                    "its weights, scales and zero points are not those of {outputs} by {inputs} in blocks of {block}"
                )
            },
        )?;
        let code = |bytes: &[f64], at: usize| {
            f32::from(bytes[at * bits / 8] as u8 >> (at * bits % 8) & u8::MAX >> (8 - bits))
        };
        let zero = |row: usize, block: usize| match &zeros {
            None => f32::from(1u8 << (bits - 1)),
            Some((Element::U8, packed)) => code(&packed[row * zero_bytes..], block),
            Some((_, plain)) => plain[row * blocks + block] as f32,
        };
        let places = (0..outputs).flat_map(|row| (0..inputs).map(move |column| (row, column)));
        let levels =
            places.map(|(row, at)| code(&codes, row * blocks * block + at) - zero(row, at / block));
        Ok(Weights { shape: [outputs, inputs], levels: levels.collect(), scales, block })
    }

    fn scale(&self, at: usize) -> f64 {
        let inputs = self.shape[1];
        self.scales[at / inputs * inputs.div_ceil(self.block) + at % inputs / self.block]
    }

    /// In the smallest block format that holds the levels, if any does. That rounds each scale to f16, by a sixteenth of
    /// what the activations may lose.
    fn in_blocks(&self) -> Option<(Dtype, Memory)> {
        let is_held =
            |&scale: &f64| (f16::from_f64(scale).to_f64() - scale).abs() <= scale.abs() / 2048.0;
        let fits = self.block >= BLOCK
            && self.shape[1].is_multiple_of(BLOCK)
            && self.scales.iter().all(is_held);
        let ranges =
            [(Dtype::Q4_0, -8.0..=7.0), (Dtype::Q5_0, -16.0..=15.0), (Dtype::Q8_0, -127.0..=127.0)];
        let (dtype, range) = ranges.into_iter().find(|(_, range)| {
            fits && self.levels.iter().all(|level| level.fract() == 0.0 && range.contains(level))
        })?;
        let (layout, least) =
            (dtype.block()?, if dtype == Dtype::Q8_0 { 0.0 } else { *range.start() });
        let mut memory = Memory::zeroed(self.levels.len() / BLOCK * layout.size);
        for (index, (block, levels)) in
            memory.chunks_mut(layout.size).zip(self.levels.chunks(BLOCK)).enumerate()
        {
            layout.scale.set(block, self.scale(index * BLOCK) as f32);
            for (at, level) in levels.iter().enumerate() {
                layout.set_code(block, at, (level - least) as i8 as u8);
            }
        }
        Some((dtype, memory))
    }
}

pub(super) fn matmul(b: &mut Builder, call: &Call) -> Result<Value> {
    let (x, bias, weights) = (call.ranked(0, 1)?, call.optional(5), Weights::read(b, call)?);
    let ([outputs, inputs], last) = (weights.shape, x.rank() - 1);
    let may_round = call.int("accuracy_level", 0) == INT8
        && x.shape()[last] == inputs
        && x.view.count() * outputs > 0;
    let Some((format, memory)) = may_round.then(|| weights.in_blocks()).flatten() else {
        let w = b.constant(x.element, &weights.shape, |at| {
            f64::from(weights.levels[at]) * weights.scale(at)
        })?;
        return b.affine(x, &w.transposed(), bias);
    };
    let w = Strided {
        is_constant: true,
        ..b.program.add(format, &[outputs, inputs / BLOCK], Some(Arc::new(memory)))
    };
    let rows = b.flatten(x, last).and_then(|rows| b.number(&rows))?;
    let params =
        format!("format={format}/rows={}/inputs={inputs}/outputs={outputs}", rows.shape[0]);
    let z = layer(b, "dense", &params, [&rows, &w], bias)?;
    b.reshape(&x.like(z), &[&x.shape()[..last], &[outputs]].concat())
}

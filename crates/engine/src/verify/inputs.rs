//! Makes inputs of each kind.

use std::ops::Range;

use etalon_core::format::Float;
use etalon_core::{Dtype, Flags, Operand};
use etalon_ops::quantised::is_quantised;
use etalon_ops::{Numerics, Reducing, Values};
use etalon_reference::{Run, axes_last, encode, in_parts, runs, stored, unit_roundoff};
use rayon::prelude::*;

use super::pattern::Pattern;
use super::{InputKind, UserOp, affine, quantised, saved, triangle};
use crate::random::Stream;
use crate::verify::Layout;

/// Sums of up to this many terms have a tight bound as they are.
const FEW_TERMS: usize = 8;
const SPARSE_TERMS: usize = 3;
const LEAST_DENSE: f64 = 1.0 / (1 << 20) as f64;
/// Half of the integers that f32 holds exactly; the rest is room for beta times C.
const EXACT_TERMS: usize = 1 << 23;
/// About how many terms of a thinned sum are not zero: half of the integers that bf16 holds exactly.
const THINNED_TERMS: usize = 128;

/// Fills the case's part of `staged`: inputs, and patterns everywhere else.
pub(crate) fn stage(layout: &Layout, inputs: InputKind, stream: Stream, staged: &mut [u8]) {
    restage(layout, inputs, [stream; 2], staged);
}

/// The same, with the second stream for constant operands, so that they can stay as they were.
pub(crate) fn restage(layout: &Layout, inputs: InputKind, streams: [Stream; 2], staged: &mut [u8]) {
    let user_op = UserOp::of(layout.case.op());
    user_op.inspect(|op| op.stage(layout, inputs, streams[0], staged));
    for (operand, region) in layout.operands.iter().zip(&layout.regions) {
        let (buffer, size) = (&mut staged[region.whole.clone()], operand.dtype.size());
        let stream = streams[usize::from(region.constant)].branch(operand.buffer.0 as u64);
        if !operand.flags.contains(Flags::READ) {
            mark_unwritten(layout, operand, buffer);
        } else if let Some(matrix) =
            triangle::to_condition(layout, inputs).filter(|matrix| matrix.buffer == operand.buffer)
        {
            triangle::fill(matrix, inputs, stream, buffer);
        } else if is_quantised(layout.case.op().name) {
            affine::generate(&layout.case, operand, inputs, stream, buffer);
        } else if user_op.is_none() && !quantised::generate(layout, operand, inputs, stream, buffer)
        {
            generate(layout, operand, inputs, stream, buffer);
        }
        for Range { start, end } in layout.gaps(operand, buffer.len() / size) {
            Pattern::Padding.fill(operand, &mut buffer[start * size..end * size]);
        }
    }
    saved::fill(layout, inputs, streams[0], staged);
}

/// Makes an output show any element that a call leaves alone.
pub(crate) fn mark_unwritten(layout: &Layout, output: &Operand, buffer: &mut [u8]) {
    let size = output.dtype.size();
    for Range { start, end } in layout.used(output) {
        Pattern::Unwritten.fill(output, &mut buffer[start * size..end * size]);
    }
}

fn generate(
    layout: &Layout,
    operand: &Operand,
    inputs: InputKind,
    stream: Stream,
    buffer: &mut [u8],
) {
    let (numerics, index) = (&layout.case.signature().numerics, operand.buffer.0);
    let summed = match numerics {
        Numerics::Sums { operand, axes } => Some((*operand, &axes[..])),
        Numerics::Reduces { axes, into: Reducing::Distance } => Some((index, &axes[..])),
        Numerics::Reduces { axes, .. } => Some((0, &axes[..])),
        Numerics::Norm | Numerics::Search => Some((0, &[0][..])),
        _ => None,
    };
    let length: Option<usize> = summed
        .map(|(index, axes)| axes.iter().map(|&axis| layout.operands[index].shape[axis]).product());
    // The size of a complex product is that of four real ones.
    let terms = length.map(|length| length * operand.dtype.parts().pow(2));
    // Products stay far enough below 2^24 to take a simple alpha and beta exactly.
    let largest = terms.map_or(2, |terms| ((1 << 20) / terms.max(1)).isqrt().clamp(1, 8)) as u64;
    let operand = &in_parts(operand);
    let stored = &stored(operand);
    let lines = summed.zip(length).filter(|((summed, _), _)| *summed == index);
    let lines = lines.map(|((_, axes), length)| (axes_last(operand, axes), length));
    let into = if let Numerics::Reduces { into, .. } = numerics { Some(*into) } else { None };
    let dense = |bits| match into {
        // So close to 1 in size that no product of some of them, in any order, leaves the range.
        Some(Reducing::Product) => {
            let reach = (4.0 / (length.unwrap_or(1) as f64).sqrt()).min(1.0);
            signed(bits, 1.0) * (reach * (2.0 * signed(bits, 0.0).abs() - 1.0)).exp2()
        }
        _ => signed(bits, LEAST_DENSE),
    };
    let wide = |bits: u64| {
        signed(bits, 0.5) * (1u64 << ((bits >> 1 & 0x3FF) % 34)) as f64 / f64::from(1 << 23)
    };
    match (layout.case.signature().tensors[index].values, inputs) {
        (Values::Below(limit), _) => {
            return fill(stored, buffer, stream, |bits| (bits % limit as u64) as f64);
        }
        (Values::Frequencies, _) => {
            return fill(stored, buffer, stream, |bits| (-16.0 * signed(bits, 0.0).abs()).exp2());
        }
        (Values::Whole, _) => {
            let unused = if operand.dtype == Dtype::I32 { 32 } else { 10 };
            let whole = |bits: u64| (bits.cast_signed() >> (unused + bits % (64 - unused))) as f64;
            return fill(stored, buffer, stream, whole);
        }
        (Values::Positive, InputKind::Wide) => {
            return fill(stored, buffer, stream, |bits| wide(bits).abs());
        }
        (Values::Positive, InputKind::PowersOfTwo) => {
            return fill(stored, buffer, stream, |bits| {
                near_power_of_two(operand.dtype, bits).abs()
            });
        }
        (Values::Positive, kind) if kind != InputKind::Special => {
            return fill(stored, buffer, stream, |bits| dense(bits).abs());
        }
        _ => {}
    }
    // Between the square root of the dtype's range and its end, with room for any sum.
    let extreme = |bits: u64, sign: i32| {
        let exponent =
            (67 + (bits >> 1 & 0x3FF) % 40) as i32 * (float(operand.dtype).max_exponent + 1) / 128;
        signed(bits, 0.5) * 2f64.powi(sign * exponent)
    };
    if let Numerics::Rotation { scales, weights } = numerics {
        return fill(stored, buffer, stream, |bits| {
            let value = match inputs {
                InputKind::Integers => integer(bits, largest),
                InputKind::Sparse => signed(bits, 0.5),
                _ => signed(bits, 1.0 / 256.0),
            };
            scales[index] * if index < *weights { value.abs() } else { value }
        });
    }
    match (inputs, lines) {
        (InputKind::Special, _) => {
            fill(stored, buffer, stream, |bits| special(operand.dtype, bits))
        }
        (InputKind::Masked, _) => {
            fill(stored, buffer, stream, |bits| if bits & 1 == 0 { 0.0 } else { -16384.0 })
        }
        (InputKind::Spiked, Some((lines, length @ 1..))) => {
            const SPIKES: [f64; 8] =
                [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 1.0, 1.0, -1.0];
            fill(stored, buffer, stream, dense);
            scatter(&lines, length, buffer, stream, |bits| SPIKES[(bits % 8) as usize]);
        }
        (InputKind::Uneven, Some((lines, length @ 1..))) => {
            // The spread must keep a few bits beside the mean.
            let farthest = (1.0 / 16.0 / float(operand.dtype).unit_roundoff).min(1024.0);
            let reach = if into == Some(Reducing::Spread) { farthest } else { 1.0 };
            uneven(&lines, length, buffer, stream, reach);
        }
        (InputKind::Dense | InputKind::Spiked | InputKind::Uneven | InputKind::Model, _) => {
            fill(stored, buffer, stream, dense)
        }
        (InputKind::Integers | InputKind::Signs, Some(_)) if terms > Some(EXACT_TERMS) => {
            let kept = |bits: u64| (bits >> 1) % terms.unwrap_or(1) as u64 <= EXACT_TERMS as u64;
            fill(stored, buffer, stream, |bits| if kept(bits) { integer(bits, 1) } else { 0.0 });
        }
        (InputKind::Integers, _) => fill(stored, buffer, stream, |bits| integer(bits, largest)),
        (InputKind::Ties, Some((lines, length @ 1..))) => {
            fill(stored, buffer, stream, |bits| integer(bits, 1));
            scatter(&lines, length, buffer, stream, |bits| 2.0 * integer(bits, 1));
        }
        (InputKind::Thinned, Some((lines, length))) if length > THINNED_TERMS => {
            let kept = |bits: u64| (bits >> 1) % length as u64 <= THINNED_TERMS as u64;
            fill(stored, buffer, stream, |bits| if kept(bits) { integer(bits, 1) } else { 0.0 });
            // A sum's first and last terms are those that kernels lose.
            for flat in
                (0..lines.count()).step_by(length).flat_map(|first| [first, first + length - 1])
            {
                for run in runs(&lines, flat..flat + 1) {
                    encode(lines.dtype, buffer, run, |_| integer(stream.bits(flat as u64), 1));
                }
            }
        }
        (InputKind::Signs | InputKind::Ties | InputKind::Thinned | InputKind::FullScale, _) => {
            fill(stored, buffer, stream, |bits| integer(bits, 1))
        }
        (InputKind::Sparse, Some((lines, length))) if length > FEW_TERMS => {
            fill(stored, buffer, stream, |_| 0.0);
            scatter(&lines, length, buffer, stream, |bits| signed(bits, 0.5));
        }
        (InputKind::Sparse, _) => fill(stored, buffer, stream, |bits| signed(bits, 0.5)),
        (InputKind::Peaked | InputKind::Shifted | InputKind::Constant, _) => {
            fill(stored, buffer, stream, dense)
        }
        (InputKind::Scaled, _) => {
            let scale = 2f64.powi([-27, 50].get(index).copied().unwrap_or(0));
            fill(stored, buffer, stream, |bits| scale * signed(bits, 0.5))
        }
        (InputKind::Kinks, _) => fill(stored, buffer, stream, |bits| {
            let (own, kinks) = (Stream(bits), &layout.case.signature().kinks);
            kinks[own.below(0, kinks.len())] + (own.below(1, 3) as f64 - 1.0) / 1024.0
        }),
        (InputKind::PowersOfTwo, _) => {
            fill(stored, buffer, stream, |bits| near_power_of_two(operand.dtype, bits))
        }
        (
            InputKind::MixedSigns
            | InputKind::Negated
            | InputKind::ScaledUp
            | InputKind::ScaledDown,
            _,
        ) => {
            unreachable!("a user's op draws its own inputs")
        }
        (InputKind::Wide, _) => fill(stored, buffer, stream, wide),
        (InputKind::Huge, _) => fill(stored, buffer, stream, |bits| extreme(bits, 1)),
        (InputKind::Tiny, _) => fill(stored, buffer, stream, |bits| extreme(bits, -1)),
    }
}

/// A number of either sign, with a magnitude uniform between `least` and 1.
pub(crate) fn signed(bits: u64, least: f64) -> f64 {
    let uniform = (bits >> 11).cast_signed() as f64 / (1u64 << 53) as f64;
    f64::from_bits((least + (1.0 - least) * uniform).to_bits() | bits << 63)
}

fn float(dtype: Dtype) -> &'static Float {
    dtype.float().expect("a floating-point operand")
}

/// A value that has a rule of its own, or else a normal number of any size.
fn special(dtype: Dtype, bits: u64) -> f64 {
    let Float { largest, smallest_normal: least, max_exponent, .. } = *float(dtype);
    let (own, exponents) = (Stream(bits), max_exponent as usize - 1);
    let sizes = [f64::NAN, f64::INFINITY, 0.0, 0.0, 0.5, 1.0, 2.0, 3.0, largest, least];
    match sizes.get(own.below(0, 2 * sizes.len())) {
        Some(size) => signed(bits, 1.0) * size,
        None => {
            let biased = 1024 - exponents + own.below(1, 2 * exponents + 1);
            signed(bits, 0.5) * 2.0 * f64::from_bits((biased as u64 - 1) << 52)
        }
    }
}

/// A power of two from 2^-8 to 2^64 or the end of the range, of either sign, or one of the two numbers next to it.
fn near_power_of_two(dtype: Dtype, bits: u64) -> f64 {
    let (own, unit) = (Stream(bits), unit_roundoff(dtype));
    let mantissa = [1.0 - unit, 1.0, 1.0 + 2.0 * unit][own.below(0, 3)];
    let exponents = 9 + float(dtype).max_exponent.min(64) as usize;
    signed(bits, 1.0) * mantissa * 2f64.powi(own.below(1, exponents) as i32 - 8)
}

/// An integer of either sign, never zero.
pub(super) fn integer(bits: u64, largest: u64) -> f64 {
    f64::from_bits((((((bits >> 32) * largest) >> 32) + 1) as u32 as f64).to_bits() | bits << 63)
}

/// Sets each element from the bits at its position in memory order.
pub(super) fn fill(
    stored: &Operand,
    buffer: &mut [u8],
    stream: Stream,
    value: impl Fn(u64) -> f64 + Sync,
) {
    const CHUNK: usize = 1 << 16;
    let (dtype, size) = (stored.dtype, stored.dtype.size());
    let from = |first: usize| {
        let value = &value;
        move |index: usize| value(stream.bits((first + index) as u64))
    };
    if stored.is_contiguous() {
        let elements = &mut buffer[stored.offset * size..][..stored.count() * size];
        elements.par_chunks_mut(CHUNK * size).enumerate().for_each(|(chunk, bytes)| {
            encode(
                dtype,
                bytes,
                Run { at: 0, stride: 1, len: bytes.len() / size },
                from(chunk * CHUNK),
            );
        });
    } else {
        let mut done = 0;
        for run in runs(stored, 0..stored.count()) {
            encode(dtype, buffer, run, from(done));
            done += run.len;
        }
    }
}

/// Gives each line of `terms` elements a spread of its own, and a mean of up to `reach`.
fn uneven(lines: &Operand, terms: usize, buffer: &mut [u8], stream: Stream, reach: f64) {
    for line in 0..lines.count() / terms {
        let (own, mut done) = (stream.branch(line as u64), 2);
        let (mean, spread) = (reach * signed(own.bits(0), 0.25), signed(own.bits(1), 0.5));
        for run in runs(lines, line * terms..(line + 1) * terms) {
            encode(lines.dtype, buffer, run, |at| {
                mean + spread * signed(own.bits(done + at as u64), LEAST_DENSE)
            });
            done += run.len as u64;
        }
    }
}

/// Puts a few values at random places in each line of `terms` elements.
fn scatter(
    lines: &Operand,
    terms: usize,
    buffer: &mut [u8],
    stream: Stream,
    value: impl Fn(u64) -> f64,
) {
    let places = stream.branch(0);
    for drawn in 0..lines.count() / terms * SPARSE_TERMS {
        let flat = drawn / SPARSE_TERMS * terms + places.below(drawn, terms);
        for run in runs(lines, flat..flat + 1) {
            encode(lines.dtype, buffer, run, |_| value(stream.bits(drawn as u64 + 1)));
        }
    }
}

#[cfg(test)]
mod tests {
    use etalon_reference::Array;

    use super::*;

    /// The values of each operand.
    fn staged(id: &str, inputs: InputKind) -> Vec<Vec<f64>> {
        let layout = Layout::new(id.parse().unwrap(), 0);
        let mut memory = vec![0u64; layout.extent().end / 8];
        stage(&layout, inputs, Stream(7), bytemuck::cast_slice_mut(&mut memory));
        let buffers = layout.buffers(bytemuck::cast_slice(&memory));
        layout.operands.iter().map(|operand| Array::new(operand, &buffers).to_vec()).collect()
    }

    #[test]
    fn outputs_start_as_nan_and_inputs_never_do() {
        let found = staged("gemm/m=3/n=1/k=2/lda=5/ldc=4", InputKind::Dense);
        assert!(found[..2].concat().iter().all(|value| (1e-7..=1.0).contains(&value.abs())));
        assert!(found[2].iter().all(|&value| Pattern::behind(value) == Some(Pattern::Unwritten)));
    }

    #[test]
    fn every_sum_has_a_few_sparse_terms() {
        let a = &staged("gemm/order=col/m=50/n=2/k=1000", InputKind::Sparse)[0];
        let counts: Vec<_> =
            a.chunks(1000).map(|row| row.iter().filter(|&&v| v != 0.0).count()).collect();
        assert!(counts.iter().all(|count| (1..=SPARSE_TERMS).contains(count)), "{counts:?}");
    }

    #[test]
    fn integers_stay_exact_however_long_the_sum() {
        let short = &staged("sum/shape=1000", InputKind::Integers)[0];
        assert!(
            short.iter().all(|value| value.fract() == 0.0 && (1.0..=8.0).contains(&value.abs()))
        );
        let long = &staged("sum/shape=20000000", InputKind::Integers)[0];
        let magnitude: f64 = long.iter().map(|value| value.abs()).sum();
        assert!((8e6..9e6).contains(&magnitude), "{magnitude}");
    }

    #[test]
    fn the_unused_triangle_and_a_unit_diagonal_hold_nan() {
        let a = &staged("trsv/n=3/diag=unit", InputKind::Dense)[0];
        let is_padding = a.iter().map(|&value| Pattern::behind(value) == Some(Pattern::Padding));
        assert!(is_padding.eq([1, 0, 0, 1, 1, 0, 1, 1, 1].map(|flag| flag == 1)), "{a:?}");
    }

    #[test]
    fn squares_of_huge_and_tiny_inputs_leave_the_dtype() {
        let squares = |inputs| {
            staged("scnrm2/n=99", inputs)[0].iter().map(|&v| (v as f32).powi(2)).sum::<f32>()
        };
        assert!(
            squares(InputKind::Huge).is_infinite() && squares(InputKind::Tiny) < f32::MIN_POSITIVE
        );
    }

    #[test]
    fn wide_inputs_reach_both_ends() {
        let x = &staged("sigmoid/shape=2000", InputKind::Wide)[0];
        assert!(x.iter().any(|&v| v < -512.0) && x.iter().any(|&v| v.abs() < 1.2e-7));
    }
}

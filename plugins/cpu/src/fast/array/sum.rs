//! Sums and means along any axes, in one pass over the input in memory order.

use etalon_core::Result;
use etalon_ops::accumulation::Reduction;

use super::rows::Rows;
use super::{LINE, NANOSECONDS_A_BYTE};
use crate::fast::real::Real;
use crate::fast::simd::Simd;
use crate::fast::{Call, unsupported_layout};

pub fn sum<T: Real>(step: Reduction, mean: bool) -> Result<Call> {
    let divisor = mean.then(|| T::of(step.terms() as f64));
    let Reduction { x, z, axes } = step;
    if let Some(strided) = [&x, &z].into_iter().find(|operand| !operand.is_contiguous()) {
        return Err(unsupported_layout(&strided.name));
    }
    // The output, seen in the input's shape: it stands still along the reduced axes.
    let mut strides = z.strides.clone();
    axes.iter().for_each(|&axis| strides[axis] = 0);
    let rows = Rows::new(&x.shape, [(0, &strides)]);
    let (input, output) = (x.span(), z.span());
    let nanoseconds = (input.len() * size_of::<T>()) as f64 * NANOSECONDS_A_BYTE;
    let mut partial_sums = Vec::new();
    Ok(Box::new(move |cpu, buffers| {
        let (written, inputs) = buffers.split(z.buffer);
        let x = &inputs.get(x.buffer).elements::<T>()[input.clone()];
        let z = &mut written.elements_mut::<T>()[output.clone()];
        let (parts, simd, rows) = (cpu.pool.parts(nanoseconds), cpu.simd, &rows);
        z.fill(T::zero());
        match rows.outermost() {
            // The outermost axis is kept, so each thread can have outputs of its own.
            (size, [stride @ (1..)]) if size >= parts && !x.is_empty() => {
                let terms = x.len() / z.len();
                cpu.pool.split(parts, z, stride as usize, |start, z| {
                    add(simd, rows, x, start * terms..(start + z.len()) * terms, z, start);
                });
            }
            // Each thread sums some of the input into a copy of the output, if that is small beside it.
            _ if parts > 1 && 4 * parts * z.len() <= x.len() => {
                let (copy, share) = (
                    z.len().next_multiple_of(LINE) + LINE,
                    x.len().div_ceil(parts).next_multiple_of(LINE),
                );
                partial_sums.resize(copy * parts, T::zero());
                cpu.pool.split(parts, &mut partial_sums, copy, |start, sums| {
                    let first = x.len().min(start / copy * share);
                    sums.fill(T::zero());
                    add(simd, rows, x, first..x.len().min(first + share), sums, 0);
                });
                partial_sums
                    .chunks(copy)
                    .for_each(|sums| z.iter_mut().zip(sums).for_each(|(z, &sum)| *z += sum));
            }
            _ => add(simd, rows, x, 0..x.len(), z, 0),
        }
        if let Some(divisor) = divisor {
            z.iter_mut().for_each(|z| *z /= divisor);
        }
    }))
}

/// Adds these elements of `x` to their outputs. `z` starts at output `first`.
fn add<T: Real>(
    simd: Simd,
    rows: &Rows<1>,
    x: &[T],
    flat: std::ops::Range<usize>,
    z: &mut [T],
    first: usize,
) {
    let x = &x[flat.clone()];
    simd.vectorised(
        #[inline(always)]
        || {
            rows.for_each(
                flat,
                #[inline(always)]
                |[at], part| match rows.strides() {
                    [0] => z[at - first] += total(&x[part]),
                    _ => z[at - first..].iter_mut().zip(&x[part]).for_each(|(z, &x)| *z += x),
                },
            );
        },
    );
}

/// The compiler may not reorder a sum, so the lanes are written out: many, and then fewer.
#[inline(always)]
fn total<T: Real>(x: &[T]) -> T {
    #[inline(always)]
    fn add_chunks<'a, T: Real, const LANES: usize>(sums: &mut [T; LANES], x: &'a [T]) -> &'a [T] {
        let (chunks, rest) = x.as_chunks::<LANES>();
        for chunk in chunks {
            for lane in 0..LANES {
                sums[lane] += chunk[lane];
            }
        }
        rest
    }
    let (mut few, mut rest) = ([T::zero(); 8], x);
    if x.len() >= 64 {
        let mut many = [T::zero(); 64];
        rest = add_chunks(&mut many, x);
        add_chunks(&mut few, &many);
    }
    let rest = add_chunks(&mut few, rest);
    let [a, b, c, d] = std::array::from_fn(|lane| few[lane] + few[lane + 4]);
    rest.iter().fold((a + c) + (b + d), |sum, &x| sum + x)
}

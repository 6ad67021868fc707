//! Functions of two elements, with either input broadcast.

use bytemuck::Pod;
use etalon_core::{HostBuffer, Operand, OtherBuffers, Result};
use etalon_ops::pairwise::{Pairwise, Second};

use super::rows::Rows;
use super::{LINE, NANOSECONDS_A_BYTE};
use crate::fast::real::Real;
use crate::fast::{Call, unsupported_layout};

/// An input along one row.
#[derive(Clone, Copy)]
enum Row<'a, T> {
    Each(&'a [T]),
    Same(T),
}

/// An input, with a scalar as an array whose strides are all zero.
struct Input<T> {
    array: Option<Operand>,
    scalar: [T; 1],
}

impl<T: Real> Input<T> {
    fn elements<'a>(&'a self, inputs: &OtherBuffers<'a, HostBuffer>) -> &'a [T] {
        self.array.as_ref().map_or(&self.scalar, |array| inputs.get(array.buffer).elements())
    }
}

pub fn arithmetic<T: Real>(
    step: Pairwise,
    f: impl Fn(T, T) -> T + Copy + Sync + 'static,
) -> Result<Call> {
    if step.z.is_some() {
        return by_rows(
            step,
            #[inline(always)]
            move |z, x, y| combine(z, x, y, f),
        );
    }
    by_rows(
        step,
        #[inline(always)]
        move |x: &mut [T], _, y| match y {
            Row::Each(y) => x.iter_mut().zip(y).for_each(|(x, &y)| *x = f(*x, y)),
            Row::Same(y) => x.iter_mut().for_each(|x| *x = f(*x, y)),
        },
    )
}

pub fn comparison<T: Real>(
    step: Pairwise,
    f: impl Fn(T, T) -> bool + Copy + Sync + 'static,
) -> Result<Call> {
    by_rows(
        step,
        #[inline(always)]
        move |z, x, y| combine(z, x, y, |x, y| u8::from(f(x, y))),
    )
}

#[inline(always)]
fn combine<T: Real, U: Copy>(z: &mut [U], x: Row<T>, y: Row<T>, f: impl Fn(T, T) -> U) {
    match (x, y) {
        (Row::Each(x), Row::Each(y)) => {
            for ((z, &x), &y) in z.iter_mut().zip(x).zip(y) {
                *z = f(x, y);
            }
        }
        (Row::Each(x), Row::Same(y)) => z.iter_mut().zip(x).for_each(|(z, &x)| *z = f(x, y)),
        (Row::Same(x), Row::Each(y)) => z.iter_mut().zip(y).for_each(|(z, &y)| *z = f(x, y)),
        (Row::Same(x), Row::Same(y)) => z.fill(f(x, y)),
    }
}

/// Calls `kernel(output, x, y)` on each row. In place, the output holds x, and `x` means nothing.
fn by_rows<T: Real, U: Pod + Send>(
    step: Pairwise,
    kernel: impl Fn(&mut [U], Row<T>, Row<T>) + Sync + 'static,
) -> Result<Call> {
    let output = step.output().clone();
    let x = Input { array: step.z.map(|_| step.x), scalar: [T::zero()] };
    let y = match step.y {
        Second::Array(y) => Input { array: Some(y), scalar: [T::zero()] },
        Second::Scalar(value) => Input { array: None, scalar: [T::of(value)] },
    };
    let still = vec![0; output.shape.len()];
    let views = [&x, &y]
        .map(|input| input.array.as_ref().map_or((0, &still[..]), |a| (a.offset, &a.strides[..])));
    let rows = Rows::new(&output.shape, views);
    let strides = rows.strides();
    if !output.is_contiguous()
        || (output.count() > 0 && !strides.iter().all(|stride| matches!(stride, 0 | 1)))
    {
        return Err(unsupported_layout(&output.name));
    }
    let (span, nanoseconds) =
        (output.span(), (3 * output.count() * size_of::<T>()) as f64 * NANOSECONDS_A_BYTE);
    Ok(Box::new(move |cpu, buffers| {
        let (written, inputs) = buffers.split(output.buffer);
        let (elements, simd) = ([x.elements(&inputs), y.elements(&inputs)], cpu.simd);
        cpu.pool.split(
            cpu.pool.parts(nanoseconds),
            &mut written.elements_mut()[span.clone()],
            LINE,
            |start, z| {
                simd.vectorised(
                    #[inline(always)]
                    || {
                        rows.for_each(
                            start..start + z.len(),
                            #[inline(always)]
                            |at, part| {
                                let row = |input: usize| match strides[input] {
                                    0 => Row::Same(elements[input][at[input]]),
                                    _ => Row::Each(&elements[input][at[input]..][..part.len()]),
                                };
                                kernel(&mut z[part.clone()], row(0), row(1));
                            },
                        );
                    },
                );
            },
        );
    }))
}

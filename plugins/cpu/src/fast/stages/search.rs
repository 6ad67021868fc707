//! Where known extremes are first found.

use std::sync::atomic::{AtomicI64, Ordering};

use etalon_ops::recipe::Strided;

use super::functions::Input;
use super::map::{CHUNK, Feed};
use super::rows::Rows;
use super::{LINE, Pass, Site, memory_order, share};
use crate::fast::gemm::steps;
use crate::fast::pool::NANOSECONDS_A_BYTE;
use crate::fast::real::Real;
use crate::fast::simd::{Vector, on_path};

/// The first index from `start` on at which x is its extreme, or NaN. The processor must have the
/// path, and the rows must have `len` elements.
type Finder<T> = unsafe fn([Input<T>; 2], usize, usize) -> Option<usize>;

fn finder<V: Vector>() -> Finder<V::Real> {
    // SAFETY: as a finder requires.
    |[x, extremes], mut at, len| unsafe {
        V::enabled(
            #[inline(always)]
            || {
                while at < len {
                    let (x, extreme) =
                        (x.load::<V>(at, len - at), extremes.load::<V>(at, len - at));
                    let lane = (x.bits(x.equals(extreme)) | !x.bits(x.equals(x))).trailing_zeros()
                        as usize;
                    if lane < V::LANES {
                        return Some(at + lane).filter(|&found| found < len);
                    }
                    at += V::LANES;
                }
                None
            },
        )
    }
}

pub fn prepare<T: Real>(site: &Site, [x, extremes, z]: [Strided; 3], axes: &[usize]) -> Pass {
    let mut places = Strided { strides: vec![0; x.shape.len()], offset: 0, ..x.clone() };
    let (mut outputs, mut terms) = (z.clone(), 1);
    for &axis in axes.iter().rev() {
        (places.strides[axis], outputs.shape[axis]) = (terms, 1);
        terms *= x.shape[axis] as isize;
    }
    let (order, count) = (memory_order(&x), x.count());
    let rows = Rows::of([&x, &extremes, &z, &places].map(Some), &order);
    let [_, _, z_step, place_step] = rows.strides();
    let feeds = [(&x, 0), (&extremes, 1)]
        .map(|(view, at)| Feed::<T>::new(site, Some(view), rows.strides()[at], 0.0));
    let (output_count, outputs) = (outputs.count(), Rows::of([Some(&outputs)], &order));
    let (z, find) = (site.memory::<i64>(&z), on_path!(site.cpu.simd, T, finder()));
    let parts = site.cpu.pool.parts((count * size_of::<T>()) as f64 * NANOSECONDS_A_BYTE);
    Box::new(move |pool| {
        // SAFETY: z has the elements that are asked for, and while threads run all go through atomics.
        let output = |at: usize, index: usize, step| unsafe {
            AtomicI64::from_ptr(z.at(at).offset(index as isize * step))
        };
        outputs.for_each(0..output_count, |[at], row| {
            (0..row.len()).for_each(|index| {
                output(at, index, outputs.strides()[0]).store(i64::MAX, Ordering::Relaxed)
            });
        });
        pool.run(parts, |part, scratch| {
            rows.for_each(share(count, parts, LINE, part), |at, row| {
                for piece in steps(row.len(), CHUNK) {
                    let mut next = 0;
                    // SAFETY: each view has this piece of a row.
                    let inputs = [0, 1].map(|view| unsafe {
                        feeds[view].read(
                            at[view],
                            piece.start,
                            piece.len(),
                            scratch.start().cast::<T>().add(view * CHUNK),
                        )
                    });
                    // SAFETY: they have just been read.
                    while let Some(found) = unsafe { find(inputs, next, piece.len()) } {
                        let place =
                            at[3] as i64 + ((piece.start + found) as isize * place_step) as i64;
                        let output = output(at[2], piece.start + found, z_step);
                        if place < output.load(Ordering::Relaxed) {
                            output.fetch_min(place, Ordering::Relaxed);
                        }
                        // Along one output's terms, the rest come later.
                        if z_step == 0 {
                            return;
                        }
                        next = found + 1;
                    }
                }
            });
        });
    })
}

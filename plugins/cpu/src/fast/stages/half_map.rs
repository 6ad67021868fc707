//! Maps whose views are all in f16 or all in bf16, a row at a time and with no buffer.

use etalon_core::Dtype;
use etalon_ops::recipe::{Function, Map};
use half::{bf16, f16};

use super::half_functions::{MapKernel, map_kernel};
use super::rows::Rows;
use super::{Address, LINE, Pass, Site, share};
use crate::fast::pool::NANOSECONDS_A_BYTE;
use crate::fast::simd::half::PAIR;

/// Shorter rows pass through buffers, many at a time.
const SHORTEST_ROW: usize = 4 * PAIR;
/// The most elements that a thread takes at a time, so that a faster core can take more.
const PIECE: usize = 1 << 17;

/// None unless all views are in one such dtype, and have long rows with no gaps.
pub fn prepare(site: &Site, Map { function, inputs, scalars, z }: &Map) -> Option<Pass> {
    let scalars = scalars.map(|scalar| scalar as f32);
    // The first scalar stands in for a missing input.
    let ((kernel, effort), stand_in, rounded) = match z.dtype {
        Dtype::F16 => {
            let own = f16::from_f32(scalars[0]);
            (map_kernel::<f16>(*function)?, own.to_bits(), own.to_f32())
        }
        Dtype::BF16 => {
            let own = bf16::from_f32(scalars[0]);
            (map_kernel::<bf16>(*function)?, own.to_bits(), own.to_f32())
        }
        _ => return None,
    };
    let views = [inputs.first(), inputs.get(1), Some(z)];
    let rows = Rows::of(views, &z.memory_order());
    let strides = rows.strides();
    let suits = inputs.iter().all(|input| input.dtype == z.dtype)
        && matches!(strides, [0 | 1, 0 | 1, 1])
        && rows.width() >= SHORTEST_ROW
        && (inputs.len() == 2 || rounded == scalars[0] || *function == Function::LeakyRelu);
    let (memory, count) = (views.map(|view| view.map(|view| site.memory::<u16>(view))), z.count());
    let parts = site
        .cpu
        .pool
        .parts((inputs.len() as f64 + 1.0 + effort) * (2 * count) as f64 * NANOSECONDS_A_BYTE);
    let pieces = if parts == 1 { 1 } else { count.div_ceil(PIECE).next_multiple_of(parts) };
    suits.then(|| -> Pass {
        Box::new(move |pool| {
            pool.deal(parts, pieces, |piece, _| {
                rows.for_each(share(count, pieces, LINE, piece), |at, row| {
                    let first =
                        |view: usize| memory[view].map(|own: Address<u16>| own.at(at[view]));
                    let inputs = [0, 1].map(|view| {
                        (first(view).map_or(&raw const stand_in, |own| own), strides[view] == 1)
                    });
                    // SAFETY: the path is not the portable one, and so comes with `F32x8`. Each view has this piece of a row,
                    // and no other thread has z's.
                    unsafe {
                        map_row(kernel, first(2).expect("an output"), inputs, row.len(), &scalars)
                    };
                });
            });
        })
    })
}

/// Each input comes with whether it has `len` elements, or else one that stands for all.
unsafe fn map_row(
    kernel: MapKernel,
    z: *mut u16,
    inputs: [(*const u16, bool); 2],
    len: usize,
    scalars: &[f32; 3],
) {
    let (whole, mut spare) = (len / PAIR * PAIR, [[0u16; PAIR]; 3]);
    // SAFETY: the processor has `F32x8`. The kernel gets whole pairs of registers, from the rows where they have those, and
    // otherwise from the spare arrays.
    unsafe {
        for ((first, moves), spare) in inputs.into_iter().zip(&mut spare) {
            match moves {
                true => spare.as_mut_ptr().copy_from_nonoverlapping(first.add(whole), len - whole),
                false => spare.fill(*first),
            }
        }
        let [a, b, rest] = &mut spare;
        let copies = [(a.as_ptr(), 0), (b.as_ptr(), 0)];
        kernel(
            z,
            [0, 1].map(
                |view| if inputs[view].1 { (inputs[view].0, usize::MAX) } else { copies[view] },
            ),
            whole,
            scalars,
        );
        if whole < len {
            kernel(rest.as_mut_ptr(), copies, PAIR, scalars);
            z.add(whole).copy_from_nonoverlapping(rest.as_ptr(), len - whole);
        }
    }
}

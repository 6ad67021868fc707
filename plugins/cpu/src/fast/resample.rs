//! `resample` in one pass, where whole rows share their taps, as the channels of a pixel do.

use etalon_core::{Buffers, HostBuffer, Result, Step};
use etalon_ops::recipe::Strided;

use super::pool::{NANOSECONDS_A_BYTE, share};
use super::real::Real;
use super::simd::{Lanes, Vector, along, on_path};
use super::stages::rows::Rows;
use super::{Call, Cpu};

/// Shorter rows are left to the recipe.
const SHORTEST_ROW: usize = 4;
/// The taps that are summed in one pass over a row.
const TOGETHER: usize = 4;

/// Takes some rows with their weights, whether to add to z, and z with its length.
type Kernel<T> = unsafe fn(&[(*const T, T)], bool, *mut T, usize);

fn kernel<V: Vector>() -> Kernel<V::Real> {
    // SAFETY: the processor has `V`, each row has `len` elements, and lanes past those are masked off.
    |taps, adds, z, len| unsafe {
        V::enabled(
            #[inline(always)]
            || {
                along!(V, len, |some| {
                    let (at, count) = some;
                    let mut sum = if adds {
                        Lanes::<V>::load(z.add(at), count)
                    } else {
                        Lanes::splat(Real::of(0.0))
                    };
                    for &(row, weight) in taps {
                        sum = Lanes::load(row.add(at), count).mul_add(Lanes::splat(weight), sum);
                    }
                    sum.store(z.add(at), count);
                });
            },
        );
    }
}

/// None unless the rows are long and have no gaps.
pub fn prepare<T: Real>(
    cpu: &Cpu,
    step: &Step,
    buffers: &Buffers<HostBuffer>,
) -> Result<Option<Call>> {
    let operands =
        [step.operand("x")?, step.operand("indices")?, step.operand("w")?, step.operand("z")?];
    // This panics unless each operand lies within its buffer.
    operands.iter().for_each(|own| _ = buffers.get(own.buffer).lowest_address(own));
    let ([x, indices, w, z], axis) = (operands.map(Strided::from), step.ints("axis")?[0] as usize);
    let others = Vec::from_iter((0..z.shape.len()).filter(|&other| other != axis));
    let first_tap = |own: &Strided| own.permuted(&[0]).with_axes(&others).stretched(&z.shape);
    let mut first = x.part(axis, 0, 1, 1).stretched(&z.shape);
    first.strides[axis] = 0;
    let views = [&first, &first_tap(&indices), &first_tap(&w), &z];
    let rows = Rows::of(views.map(Some), &z.memory_order());
    if rows.strides() != [1, 0, 0, 1] || rows.width() < SHORTEST_ROW {
        return Ok(None);
    }
    let (count, taps, kernel) = (z.count(), w.shape[1], on_path!(cpu.simd, T, kernel()));
    let parts = cpu.pool.parts((count * (taps + 1) * size_of::<T>()) as f64 * NANOSECONDS_A_BYTE);
    let starts = operands.map(|own| buffers.get(own.buffer).start().expose_provenance());
    Ok(Some(Box::new(move |cpu, _| {
        cpu.pool.run(parts, |part, _| {
            let [from, picks, weights, to] = starts.map(std::ptr::with_exposed_provenance_mut::<T>);
            // SAFETY: the buffers outlive the step. Each view has the row, each index is kept inside x, and no other
            // thread has this part of z.
            rows.for_each(share(count, parts, 64, part), |at, row| unsafe {
                for some in super::gemm::steps(taps, TOGETHER) {
                    let mut own = [(from.cast_const(), T::zero()); TOGETHER];
                    for (own, tap) in own.iter_mut().zip(some.clone().map(usize::cast_signed)) {
                        let index =
                            *picks.cast::<u64>().add(at[1]).offset(tap * indices.strides[1]);
                        let away = index.min(x.shape[axis] as u64 - 1) as isize * x.strides[axis];
                        *own = (
                            from.add(at[0]).offset(away),
                            *weights.add(at[2]).offset(tap * w.strides[1]),
                        );
                    }
                    kernel(&own[..some.len()], some.start > 0, to.add(at[3]), row.len());
                }
            });
        });
    })))
}

//! `quantize`, `dequantize` and `qadd`.

use etalon_core::Result;
use etalon_ops::recipe::Strided;

use super::Operands;
use super::block::{BLOCK, Line, each, floats, numbers};
use crate::fast::pool::{NANOSECONDS_A_BYTE, share};
use crate::fast::simd::Convert;
use crate::fast::simd::hints::LINE_BYTES;
use crate::fast::stages::rows::Rows;
use crate::fast::{Call, Cpu};

/// # Safety
/// The processor has `V`.
pub unsafe fn prepare<V: Convert>(cpu: &Cpu, operands: Operands) -> Result<Call> {
    let step = operands.step;
    let (x, z) = (step.operand("x")?, step.operand("z")?);
    let views = [x, step.optional("y").unwrap_or(x), z].map(Strided::from);
    let [from_x, from_y, to_z] = ["x", "y", "z"].map(|name| operands.affine(name));
    let rows = Rows::of(views.each_ref().map(Some), &views[2].memory_order());
    let [x, y, z] = std::array::from_fn(|at| Line::<i8> {
        step: rows.strides()[at],
        ..operands.line(&Strided { offset: 0, ..views[at].clone() }, 0)
    });
    let (count, is_contiguous) = (views[2].count(), rows.strides() == [1; 3]);
    let parts = cpu.pool.parts((8 * count) as f64 * NANOSECONDS_A_BYTE);
    Ok(Box::new(move |cpu, _| {
        cpu.pool.run(parts, |part, _| {
            // SAFETY: the processor has `V`. Each view has the row, in the dtype that its parameters imply, and no
            // other thread has that of z.
            rows.for_each(share(count, parts, LINE_BYTES, part), |at, row| unsafe {
                let at = at.map(usize::cast_signed);
                // Whole, contiguous blocks have a loop of their own, in which no call makes the registers spill.
                let whole = if is_contiguous { row.len() / BLOCK * BLOCK } else { 0 };
                macro_rules! for_each_block {
                    (|$($line:ident),+; $left:ident| $body:expr) => {
                        for start in (0..whole).step_by(BLOCK) {
                            let ($($line),+, $left) = ($($line.known(true).from(start)),+, BLOCK);
                            $body
                        }
                        for start in (whole..row.len()).step_by(BLOCK) {
                            let ($($line),+, $left) = ($($line.from(start)),+, row.len() - start);
                            $body
                        }
                    };
                }
                V::enabled(
                    #[inline(always)]
                    || match (from_x, from_y, to_z) {
                        (None, _, Some(to)) => {
                            let (x, z, to) =
                                (x.cast().moved(at[0]), z.moved(at[2]), to.quantiser::<V>());
                            for_each_block!(|x, z; left| z
                                .write(left, to.apply(floats(x.read(left)))));
                        }
                        (Some(from), None, _) => {
                            let (x, z, from) =
                                (x.moved(at[0]), z.cast().moved(at[2]), from.dequantiser::<V>());
                            for_each_block!(|x, z; left| z
                                .write(left, numbers(from.apply(x.read(left)))));
                        }
                        (Some(from_x), Some(from_y), Some(to)) => {
                            let (x, y, z) = (x.moved(at[0]), y.moved(at[1]), z.moved(at[2]));
                            let (from_x, from_y, to) = (
                                from_x.dequantiser::<V>(),
                                from_y.dequantiser::<V>(),
                                to.quantiser::<V>(),
                            );
                            for_each_block!(|x, y, z; left| {
                                let a = from_x.apply(x.read(left));
                                let b = from_y.apply(y.read(left));
                                z
                                    .write(left, to.apply(each!(V, |part| a[part] + b[part])));
                            });
                        }
                        _ => unreachable!("each operand in i8 has its parameters"),
                    },
                );
            });
        });
    }))
}

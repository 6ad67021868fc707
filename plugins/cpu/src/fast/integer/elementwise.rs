//! `quantize`, `dequantize` and `qadd`.

use etalon_core::Result;
use etalon_ops::recipe::Strided;

use super::Operands;
use super::block::{BLOCK, Line, floats, numbers};
use crate::fast::pool::{NANOSECONDS_A_BYTE, share};
use crate::fast::simd::F32x8;
use crate::fast::simd::Vector;
use crate::fast::simd::hints::LINE_BYTES;
use crate::fast::stages::rows::Rows;
use crate::fast::{Call, Cpu};

/// # Safety
/// The processor has `F32x8`.
pub unsafe fn prepare(cpu: &Cpu, operands: Operands) -> Result<Call> {
    let step = operands.step;
    let (x, z) = (step.operand("x")?, step.operand("z")?);
    let views = [x, step.optional("y").unwrap_or(x), z].map(Strided::from);
    let [from_x, from_y, to_z] = ["x", "y", "z"].map(|name| operands.affine(name));
    let rows = Rows::of(views.each_ref().map(Some), &views[2].memory_order());
    let [x, y, z] = std::array::from_fn(|at| Line::<i8> {
        step: rows.strides()[at],
        ..operands.line(&Strided { offset: 0, ..views[at].clone() }, 0)
    });
    let count = views[2].count();
    let parts = cpu.pool.parts((8 * count) as f64 * NANOSECONDS_A_BYTE);
    Ok(Box::new(move |cpu, _| {
        cpu.pool.run(parts, |part, _| {
            // SAFETY: the processor has `F32x8`. Each view has the row, in the dtype that its parameters imply, and no
            // other thread has that of z.
            rows.for_each(share(count, parts, LINE_BYTES, part), |at, row| unsafe {
                let at = at.map(usize::cast_signed);
                macro_rules! for_each_block {
                    (|$start:ident, $left:ident| $body:expr) => {
                        for $start in (0..row.len()).step_by(BLOCK) {
                            let $left = row.len() - $start;
                            $body
                        }
                    };
                }
                F32x8::enabled(
                    #[inline(always)]
                    || match (from_x, from_y, to_z) {
                        (None, _, Some(to)) => {
                            let (x, z, to) =
                                (x.cast().moved(at[0]), z.moved(at[2]), to.quantiser());
                            for_each_block!(|start, left| z
                                .from(start)
                                .write(left, to.apply(floats(x.from(start).read(left)))));
                        }
                        (Some(from), None, _) => {
                            let (x, z, from) =
                                (x.moved(at[0]), z.cast().moved(at[2]), from.dequantiser());
                            for_each_block!(|start, left| z
                                .from(start)
                                .write(left, numbers(from.apply(x.from(start).read(left)))));
                        }
                        (Some(from_x), Some(from_y), Some(to)) => {
                            let (x, y, z) = (x.moved(at[0]), y.moved(at[1]), z.moved(at[2]));
                            let (from_x, from_y, to) =
                                (from_x.dequantiser(), from_y.dequantiser(), to.quantiser());
                            for_each_block!(|start, left| {
                                let a = from_x.apply(x.from(start).read(left));
                                let b = from_y.apply(y.from(start).read(left));
                                z.from(start).write(left, to.apply([a[0] + b[0], a[1] + b[1]]));
                            });
                        }
                        _ => unreachable!("each operand in i8 has its parameters"),
                    },
                );
            });
        });
    }))
}

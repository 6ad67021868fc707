//! `gemm` in i8, exact on every processor.
//!
//! Without VNNI, oneDNN adds pairs of u8 by i8 products in 16 bits, which saturate. They cannot if the
//! u8 factor is at most 128, so one factor is split into its low seven bits and its sign bit, which weighs -128.
//! Both parts are stacked into one `dnnl_gemm_u8s8s32`, whose two halves are then subtracted.

use std::ffi::c_char;
use std::slice;

use etalon_core::{Buffers, HostBuffer, Result, Step};
use etalon_ops::blas::View;

use crate::api::Api;
use crate::gemm::{RowMajor, address, storage};

/// One offset, of zero, for all of C.
const FIXED_OFFSET: c_char = b'F' as c_char;

/// A factor as oneDNN's row-major routines take it.
#[derive(Clone, Copy)]
struct Factor {
    first: *const i8,
    lies_in_rows: bool,
    leading: usize,
}

impl Factor {
    fn new(view: &View, buffers: &Buffers<HostBuffer>) -> Factor {
        let (lies_in_rows, leading) = storage(view);
        Factor { first: address(view, buffers), lies_in_rows, leading }
    }

    fn trans(self) -> c_char {
        (if self.lies_in_rows { b'N' } else { b'T' }) as c_char
    }
}

/// The memory of a split product.
struct Split {
    /// The low bits of a, above its sign bits.
    stacked: HostBuffer,
    /// Their product with b.
    sums: HostBuffer,
}

pub struct Call {
    /// m, n and k.
    sizes: [usize; 3],
    a: Factor,
    b: Factor,
    c: *mut i32,
    /// From one row of c to the next, and from one column. The second is 1 unless the product is split.
    steps: [usize; 2],
    accumulates: bool,
    split: Option<Split>,
}

impl Call {
    pub fn new(step: &Step, buffers: &Buffers<HostBuffer>, has_vnni: bool) -> Result<Call> {
        let RowMajor { mut a, mut b, c, beta, .. } = RowMajor::read(step)?;
        let mut steps = [storage(&c).1, 1];
        // The smaller factor is the one to split, which the transposed product puts first.
        if !has_vnni && c.rows > c.columns {
            (a, b, steps) = (b.transposed(), a.transposed(), [steps[1], steps[0]]);
        }
        let [m, n, k] = [a.rows, b.columns, a.columns];
        let split = match has_vnni {
            true => None,
            false => Some(Split {
                stacked: HostBuffer::new(2 * m * k)?,
                sums: HostBuffer::new(2 * m * n * size_of::<i32>())?,
            }),
        };
        let [a, b] = [a, b].map(|view| Factor::new(&view, buffers));
        let (c, accumulates) = (address(&c, buffers), beta != 0.0);
        Ok(Call { sizes: [m, n, k], a, b, c, steps, accumulates, split })
    }

    pub fn run(&mut self, api: &Api) -> Result<()> {
        let (Call { a, b, .. }, [m, n, k]) = (&*self, self.sizes.map(|size| size as i64));
        let (a, b) = (*a, *b);
        let Some(Split { stacked, sums }) = &mut self.split else {
            let (beta, ldc) = (f32::from(self.accumulates), self.steps[0] as i64);
            let [lda, ldb] = [a.leading as i64, b.leading as i64];
            // SAFETY: each matrix lies in a buffer that outlives the step, and one offset is read.
            return api.check("gemm_s8s8s32", unsafe {
                (api.gemm_s8s8s32)(
                    a.trans(),
                    b.trans(),
                    FIXED_OFFSET,
                    m,
                    n,
                    k,
                    1.0,
                    a.first,
                    lda,
                    0,
                    b.first,
                    ldb,
                    0,
                    beta,
                    self.c,
                    ldc,
                    &0,
                )
            });
        };
        let lda = split(a, [self.sizes[0], self.sizes[2]], stacked.elements_mut()) as i64;
        let (parts, ldb, both) = (stacked.start(), b.leading as i64, sums.start().cast());
        // SAFETY: b lies in a buffer that outlives the step, the other two were made for 2m rows, and one offset is read.
        api.check("gemm_u8s8s32", unsafe {
            (api.gemm_u8s8s32)(
                a.trans(),
                b.trans(),
                FIXED_OFFSET,
                2 * m,
                n,
                k,
                1.0,
                parts,
                lda,
                0,
                b.first,
                ldb,
                0,
                0.0,
                both,
                n,
                &0,
            )
        })?;
        let ([m, n, _], [down, across]) = (self.sizes, self.steps);
        // SAFETY: c spans that many elements of a buffer that outlives the step, and nothing else refers to them now.
        let c = unsafe { slice::from_raw_parts_mut(self.c, (m - 1) * down + (n - 1) * across + 1) };
        subtract(sums.elements().split_at(m * n), n, c, self.steps, self.accumulates);
        Ok(())
    }
}

/// Stacks the parts of an m by k factor into 2m by k, which lies as the factor does. Gives its leading dimension.
fn split(a: Factor, [m, k]: [usize; 2], stacked: &mut [u8]) -> usize {
    let ([lines, len], [leading, apart]) =
        if a.lies_in_rows { ([m, k], [k, m * k]) } else { ([k, m], [2 * m, m]) };
    for line in 0..lines {
        // SAFETY: the factor has this line, of `len` bytes, in a buffer that outlives the step.
        let bytes =
            unsafe { slice::from_raw_parts(a.first.add(line * a.leading).cast::<u8>(), len) };
        let (low, sign) = stacked[line * leading..].split_at_mut(apart);
        for ((byte, low), sign) in bytes.iter().zip(low).zip(sign) {
            (*low, *sign) = (byte & 0x7F, byte & 0x80);
        }
    }
    leading
}

/// Stores or adds the difference of two row-major matrices with n columns.
fn subtract(
    (low, sign): (&[i32], &[i32]),
    n: usize,
    c: &mut [i32],
    [down, across]: [usize; 2],
    adds: bool,
) {
    /// So many columns at a time keep a transposed c in the cache.
    const STRIP: usize = 64;
    let kept = -i32::from(adds);
    let update = |((low, sign), c): ((&i32, &i32), &mut i32)| {
        *c = (*c & kept).wrapping_add(low.wrapping_sub(*sign));
    };
    let strip = if across == 1 { n } else { STRIP };
    for start in (0..n).step_by(strip) {
        let columns = start..n.min(start + strip);
        for (row, (low, sign)) in low.chunks(n).zip(sign.chunks(n)).enumerate() {
            let pairs = low[columns.clone()].iter().zip(&sign[columns.clone()]);
            let line = c[row * down + start * across..].iter_mut();
            match across {
                1 => pairs.zip(line).for_each(update),
                _ => pairs.zip(line.step_by(across)).for_each(update),
            }
        }
    }
}

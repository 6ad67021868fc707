//! Kernels that convert f16 and bf16 in registers, for the functions and folds that are cheap enough to wait for memory.

use etalon_core::Dtype;
use etalon_ops::recipe::{Combine, Function};
use half::{bf16, f16};

use crate::fast::simd::F32x8;
use crate::fast::simd::half::{Half, PAIR, widen};
use crate::fast::simd::hints::prefetch;
use crate::fast::simd::{Lanes, Vector};

/// Takes z, two inputs, a length that is whole pairs of registers, and the scalars. Each input comes with a mask for its
/// indices, which is zero if one pair stands for all. The processor must have AVX2. z may be an input.
pub type MapKernel = unsafe fn(*mut u16, [(*const u16, usize); 2], usize, &[f32; 3]);

/// Folds a length that is a multiple of [`TOTALS`] into that many totals. The processor must have AVX2.
type FoldKernel = unsafe fn(*const u16, usize, *mut f32);
/// Enough registers that the operations do not wait for each other.
const TOTALS: usize = 4 * PAIR;

/// How many elements ahead a kernel prefetches.
const AHEAD: usize = 1024;

/// The kernel, and about how many passes over memory its arithmetic is worth.
pub fn map_kernel<H: Half>(function: Function) -> Option<(MapKernel, f64)> {
    macro_rules! table {
        ($a:ident $b:ident, $p:ident $q:ident; $($name:ident $effort:literal => $result:expr,)*) => {
            match function {
                $(#[allow(unused_variables, reason = "few functions have all")]
                Function::$name => Some((|z, [a, b], len, &[p, q, _]| {
                    // SAFETY: the processor has `F32x8`. z has `len` elements, and so has each input, unless its mask keeps
                    // every load to its first pair of registers.
                    unsafe {
                        F32x8::enabled(#[inline(always)] move || {
                            let ($p, $q) = (Lanes::<F32x8>::splat(p), Lanes::<F32x8>::splat(q));
                            for pair in 0..len / PAIR {
                                let at = pair * PAIR;
                                let (a, b, z) = (a.0.add(at & a.1), b.0.add(at & b.1), z.add(at));
                                prefetch::<true>(a.wrapping_add(AHEAD), 1);
                                prefetch::<true>(b.wrapping_add(AHEAD), 1);
                                prefetch::<true>(z.wrapping_add(AHEAD), 1);
                                let (a, b) = (H::load_pair(a.cast()), H::load_pair(b.cast()));
                                let first = { let ($a, $b) = (a[0], b[0]); $result };
                                let second = { let ($a, $b) = (a[1], b[1]); $result };
                                H::store_pair([first, second], z.cast());
                            }
                        })
                    }
                }, f64::from($effort))),)*
                _ => None,
            }
        };
    }
    table! {
        a b, p q;
        Copy 0 => a,
        Abs 0 => a.abs(),
        Neg 0 => -a,
        Exp 4 => a.short_exp(),
        Sqrt 4 => a.sqrt(),
        Reciprocal 3 => a.of(1.0) / a,
        Tanh 4 => a.short_tanh(),
        Gelu 8 => a.short_gelu(),
        Sigmoid 6 => a.of(1.0) / ((-a).short_exp() + 1.0),
        LeakyRelu 0 => a.only_if(a.greater(0.0), a * p),
        Floor 0 => a.floor(),
        Clip 0 => a.at_least(p).at_most(q),
        Add 0 => a + b,
        Subtract 0 => a - b,
        Multiply 0 => a * b,
        Divide 3 => a / b,
        Minimum 0 => a.minimum(b),
        Maximum 0 => a.maximum(b),
    }
}

/// Shrinks a long row to a few terms in f32, which fold to the same total.
#[derive(Clone, Copy)]
pub struct HalfFold(Dtype, FoldKernel);

impl HalfFold {
    /// Shorter rows are better widened many at a time.
    pub const SHORTEST_ROW: usize = 4 * TOTALS;

    /// None unless the terms are in f16 or bf16.
    pub fn new(combine: Combine, dtype: Dtype) -> Option<HalfFold> {
        match dtype {
            Dtype::F16 => Some(HalfFold(dtype, fold_kernel::<f16>(combine))),
            Dtype::BF16 => Some(HalfFold(dtype, fold_kernel::<bf16>(combine))),
            _ => None,
        }
    }

    /// Gives the number of terms, which is under twice [`TOTALS`].
    ///
    /// # Safety
    /// The processor has `F32x8`, the row has `len` consecutive elements, and `to` has room for the terms.
    pub unsafe fn shrink(self, row: *const u16, len: usize, to: *mut f32) -> usize {
        let (HalfFold(dtype, kernel), rest) = (self, len % TOTALS);
        // SAFETY: the kernel gets a multiple of its totals, and the elements that are left go after those.
        unsafe {
            kernel(row, len - rest, to);
            if rest > 0 {
                widen(dtype, (row.add(len - rest).cast(), 2), to.add(TOTALS), rest);
            }
        }
        TOTALS + rest
    }
}

fn fold_kernel<H: Half>(combine: Combine) -> FoldKernel {
    macro_rules! table {
        ($a:ident $b:ident; $($name:ident => $result:expr,)*) => {
            match combine {$(
                // SAFETY: the processor has `F32x8`, x has `len` elements, and there is room for the totals.
                Combine::$name => |x, len, totals| unsafe {
                    F32x8::enabled(#[inline(always)] move || {
                        let mut held = [Lanes::<F32x8>::splat(Combine::$name.identity() as f32); TOTALS / 8];
                        for turn in 0..len / TOTALS {
                            let x = x.add(turn * TOTALS);
                            prefetch::<true>(x.wrapping_add(AHEAD), 2 * TOTALS);
                            for own in 0..TOTALS / 8 {
                                let ($a, $b) = (held[own], H::load_pair(x.add(own / 2 * PAIR).cast())[own % 2]);
                                held[own] = $result;
                            }
                        }
                        for own in 0..TOTALS / 8 {
                            held[own].store(totals.add(8 * own), 8);
                        }
                    })
                },
            )*}
        };
    }
    table! {
        a b;
        Add => a + b,
        Multiply => a * b,
        Minimum => a.minimum(b),
        Maximum => a.maximum(b),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fast::simd::Simd;

    unsafe extern "C" {
        safe fn erfc(x: f64) -> f64;
    }

    /// The result is one of the two numbers around the true one, or zero for one that f32 could flush and in gelu's tail.
    #[test]
    fn the_short_approximations_round_faithfully_on_every_input() {
        let all = Vec::from_iter(0..=u16::MAX);
        let functions = [
            (Function::Exp, f64::exp as fn(f64) -> f64),
            (Function::Tanh, f64::tanh),
            (Function::Gelu, |x| x.max(-40.0) * erfc(-x / std::f64::consts::SQRT_2) / 2.0),
            (Function::Sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
        ];
        for (function, exact) in functions.into_iter().filter(|_| !Simd::best().is_portable()) {
            for (dtype, kernel) in [
                (Dtype::F16, map_kernel::<f16>(function)),
                (Dtype::BF16, map_kernel::<bf16>(function)),
            ] {
                let mut results = all.clone();
                // SAFETY: the processor has `F32x8`, and all three have this length, which is whole pairs.
                unsafe {
                    kernel.unwrap().0(
                        results.as_mut_ptr(),
                        [(all.as_ptr(), usize::MAX); 2],
                        all.len(),
                        &[0.0; 3],
                    )
                };
                let [inputs, results] = [&all, &results].map(|bits| {
                    let mut values = vec![0.0; bits.len()];
                    dtype.format().decode(bytemuck::cast_slice(bits), &mut values);
                    values
                });
                let float = dtype.float().unwrap();
                for (x, found) in inputs.into_iter().zip(results) {
                    let (exact, slack) = (exact(x), 0.5 * float.unit_roundoff);
                    let is_near = [1.0 - slack, 1.0 + slack]
                        .iter()
                        .any(|factor| float.round(exact * factor) == found);
                    let is_flushed = found == 0.0
                        && exact.abs()
                            < if function == Function::Gelu && x < -1.0 {
                                1e-8
                            } else {
                                f32::MIN_POSITIVE.into()
                            };
                    assert!(
                        is_near || is_flushed || exact.is_nan() && found.is_nan(),
                        "{function:?}({x}) in {dtype} is {found}"
                    );
                }
            }
        }
    }
}

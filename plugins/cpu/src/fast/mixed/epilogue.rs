//! Turns finished sums into the output: scales them, adds to them, applies an activation, and rounds once.

use etalon_core::Dtype;
use etalon_ops::layers::Activation;

use super::kernel::{Lines, Strip};
use crate::fast::simd::F32x8;
use crate::fast::simd::half::{narrow, widen};
use crate::fast::simd::{Lanes, Vector};

/// `output = activation(alpha * sums + each addend times its factor)`. The lines of each matrix are its rows.
///
/// With an output in i32, so are the sums and the addends, and every factor is 1.
pub struct Epilogue {
    pub alpha: f32,
    /// A bias and a residual, or the output's old values.
    pub addends: Vec<(Lines, f32)>,
    pub activation: Option<Activation>,
    pub output: Lines,
}

impl Epilogue {
    pub fn transposed(mut self) -> Epilogue {
        self.addends.iter_mut().for_each(|addend| addend.0 = addend.0.transposed());
        Epilogue { output: self.output.transposed(), ..self }
    }

    /// For a strip whose first sum is that of this row and column.
    ///
    /// # Safety
    /// The strip is valid. Every matrix has its rows and columns, and those of the output are this thread's.
    pub unsafe fn apply(&self, strip: &Strip, top: usize, column: usize) {
        let (len, spare) = (strip.columns, strip.spare.cast::<f32>());
        for row in 0..strip.rows {
            let sums = strip.sums.wrapping_add(row * strip.pitch).cast::<f32>();
            // SAFETY: every kernel's instruction set comes with `F32x8`. The row of sums and the spare memory have `len`
            // words, and lanes past those are masked off. Each matrix has that part of this row.
            unsafe {
                F32x8::enabled(
                    #[inline(always)]
                    || {
                        macro_rules! set {
                            (|$sum:ident, $at:ident| $value:expr) => {
                                for $at in (0..len).step_by(F32x8::LANES) {
                                    let $sum = Lanes::<F32x8>::load(sums.add($at), len - $at);
                                    Lanes::store($value, sums.add($at), len - $at);
                                }
                            };
                        }
                        if self.alpha != 1.0 {
                            set!(|sum, at| sum * f64::from(self.alpha));
                        }
                        for &(addend, factor) in &self.addends {
                            let from = addend.at(top + row, column);
                            widen(from.dtype, (from.first, from.along), spare, len);
                            if from.dtype == Dtype::I32 {
                                add_integers(spare.cast(), sums.cast(), len);
                            } else {
                                let factor = Lanes::splat(factor);
                                set!(|sum, at| Lanes::load(spare.add(at), len - at)
                                    .mul_add(factor, sum));
                            }
                        }
                        match self.activation {
                            None => {}
                            Some(Activation::Relu) => set!(|sum, at| sum.at_least(0.0)),
                            Some(Activation::Relu6) => {
                                set!(|sum, at| sum.at_least(0.0).at_most(6.0))
                            }
                            Some(Activation::Gelu) => set!(|sum, at| sum.gelu()),
                        }
                    },
                );
                let to = self.output.at(top + row, column);
                narrow(to.dtype, sums, (to.first, to.along), len);
            }
        }
    }
}

#[inline(always)]
unsafe fn add_integers(from: *const i32, to: *mut i32, len: usize) {
    // SAFETY: both have `len` words.
    (0..len).for_each(|at| unsafe { *to.add(at) = (*to.add(at)).wrapping_add(*from.add(at)) });
}

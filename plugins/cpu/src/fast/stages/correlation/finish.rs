//! What is done to a strip of sums while it is still in the first-level cache.

use etalon_ops::layers::Activation;

use super::factor::Factor;
use crate::fast::gemm::{Matrix, steps};
use crate::fast::real::Real;
use crate::fast::simd::{Lanes, Vector};

/// All of a correlation but its sums.
pub struct Finish<T> {
    /// The bias and the residual, each as C is seen.
    pub added: [Option<Factor<T>>; 2],
    pub activation: Option<Activation>,
}

/// Adds some matrices to C, and applies the activation.
///
/// # Safety
/// The processor has `V`, all have these rows and columns, and the rows of C are contiguous.
pub unsafe fn finish<V: Vector>(
    c: Matrix<V::Real>,
    [rows, columns]: [usize; 2],
    added: &[Option<Matrix<V::Real>>; 3],
    activation: Option<Activation>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                for row in 0..rows {
                    for piece in steps(columns, V::LANES) {
                        let (to, len) = (c.at(row, piece.start).first, piece.len());
                        let mut sum = Lanes::<V>::load(to, len);
                        for other in added.iter().flatten() {
                            sum = sum + along(other.at(row, piece.start), len);
                        }
                        let result = match activation {
                            None => sum,
                            Some(Activation::Relu) => sum.at_least(0.0),
                            Some(Activation::Relu6) => sum.at_least(0.0).at_most(6.0),
                            Some(Activation::Gelu) => sum.gelu(),
                        };
                        result.store(to, len);
                    }
                }
            },
        );
    }
}

/// The first elements of a row.
#[inline(always)]
unsafe fn along<V: Vector>(row: Matrix<V::Real>, len: usize) -> Lanes<V> {
    // SAFETY: as for `finish`, and no vector has more lanes.
    unsafe {
        match row.across {
            1 => Lanes::load(row.first, len),
            0 => Lanes::splat(*row.first),
            _ => {
                let mut all = [Real::of(0.0); 16];
                (0..len).for_each(|index| all[index] = *row.at(0, index).first);
                Lanes::load(all.as_ptr(), len)
            }
        }
    }
}

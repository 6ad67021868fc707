//! The kernel of level 2: one pass over the stored parts of a few rows, whatever their storage.
//!
//! Vectors start at the same columns in every row, so that each load of x and of the sums serves
//! all the rows. Where rows start or end, each has its own mask.

use std::ops::Range;

use etalon_ops::blas::View;

use super::number::{Number, signs, total};
use super::placed::Placed;
use crate::fast::simd::Vector;
use crate::fast::simd::hints::prefetch;

/// The rows that are taken at once.
pub const ROWS: usize = 4;

/// What a pass does with the elements `a[i, j]`.
#[derive(Clone, Copy)]
pub struct Pass<N: Number> {
    /// It lies in rows. Only its stored elements count.
    pub a: Placed<N>,
    /// Has no gaps. For DOT, each row's sum of `a[i, j] * x[j]` is returned.
    pub x: *const N::Part,
    /// For SPREAD, each `sums[j]` gets `a[i, j] * scale[i]` added. It starts a cache line, and has
    /// one to spare.
    pub sums: *mut N::Part,
    /// Whether SPREAD conjugates the elements. DOT does if the view says so.
    pub spreads_conjugates: bool,
    /// The prefetch distance, in bytes from each element that it loads; 0 for none.
    pub prefetch: isize,
}

/// How far down a pass prefetches. Hardware follows one stream in a page, and not several short rows
/// of a matrix that is too large for the cache.
pub fn prefetch_distance<N>(a: &View, cache_bytes: usize) -> isize {
    let (row, size) = (a.rows / 2, size_of::<N>() as isize);
    let pitch = a.position(row + 1, a.stored(row + 1).start) - a.position(row, a.stored(row).start);
    let row_bytes = pitch.unsigned_abs() * size_of::<N>();
    if row_bytes <= 2048 && a.rows * row_bytes > 2 * cache_bytes {
        4 * ROWS as isize * pitch * size
    } else {
        0
    }
}

struct State<V: Vector, const R: usize> {
    /// Where column 0 of each row would be.
    rows: [*const V::Real; R],
    /// The real and the imaginary part of each row's scale.
    scales: [[V; 2]; R],
    dots: [[V; 2]; R],
    /// What turns the two sums of products by those parts into a complex one.
    signs: [V; 2],
}

impl<N: Number> Pass<N> {
    /// Over `R` rows from `first` on, within some columns.
    #[inline(always)]
    pub unsafe fn rows<
        V: Vector<Real = N::Part>,
        const R: usize,
        const DOT: bool,
        const SPREAD: bool,
    >(
        &self,
        first: usize,
        columns: Range<usize>,
        scales: [N; R],
    ) -> [N; R] {
        // SAFETY: the processor has `V`, and the view has these rows. A lane is used only within its row's stored elements.
        unsafe {
            let one = V::splat(num_traits::One::one());
            let mut state = State::<V, R> {
                rows: [self.x; R],
                scales: [[V::zero(); 2]; R],
                dots: [[V::zero(); 2]; R],
                signs: if self.spreads_conjugates {
                    [signs(false), one]
                } else {
                    [one, signs(true)]
                },
            };
            let (mut starts, mut ends) = ([0; R], [0; R]);
            for row in 0..R {
                let stored = self.a.stored(first + row);
                starts[row] = (stored.start.max(columns.start) * N::PARTS) as isize;
                ends[row] = (stored.end.min(columns.end) * N::PARTS) as isize;
                state.rows[row] = self.a.at(first + row, 0).cast();
                state.scales[row] = [V::splat(scales[row].re()), V::splat(scales[row].im())];
            }
            // A mask costs more than the product that it guards, so a side that no row needs is left
            // out. Masks that are vectors lose more by the branch.
            let has_bit_masks = size_of::<V::Mask>() < V::LANES;
            // No row starts or ends before the one above it.
            let lanes = V::LANES as isize;
            let mut at = starts[0] & -lanes;
            while at < ends[R - 1] {
                if at >= starts[R - 1] {
                    while at + lanes <= ends[0] {
                        self.step::<V, R, DOT, SPREAD>(&mut state, at, [None; R]);
                        at += lanes;
                    }
                    if at >= ends[R - 1] {
                        break;
                    }
                }
                let mut masks = [None; R];
                if has_bit_masks && at >= starts[R - 1] {
                    for row in 0..R {
                        masks[row] = Some(V::between(0, ends[row] - at));
                    }
                } else if has_bit_masks && at + lanes <= ends[0] {
                    for row in 0..R {
                        masks[row] = Some(V::between(starts[row] - at, lanes));
                    }
                } else {
                    for row in 0..R {
                        masks[row] = Some(V::between(starts[row] - at, ends[row] - at));
                    }
                }
                self.step::<V, R, DOT, SPREAD>(&mut state, at, masks);
                at += lanes;
            }
            let mut dots = [N::zero(); R];
            for row in (0..R).filter(|_| DOT) {
                dots[row] = total::<V, N>(state.dots[row], self.a.conjugated);
            }
            dots
        }
    }

    #[inline(always)]
    unsafe fn step<
        V: Vector<Real = N::Part>,
        const R: usize,
        const DOT: bool,
        const SPREAD: bool,
    >(
        &self,
        state: &mut State<V, R>,
        at: isize,
        masks: [Option<V::Mask>; R],
    ) {
        // SAFETY: each row, and x, is read only under that row's mask, which covers stored elements alone.
        // The sums have a line to spare, so a whole vector of them is there.
        unsafe {
            let mut spread = [
                if SPREAD && !N::IS_COMPLEX { V::load(self.sums.offset(at)) } else { V::zero() },
                V::zero(),
            ];
            for (row, mask) in masks.into_iter().enumerate() {
                let a = V::load_some(state.rows[row].wrapping_offset(at), mask);
                for (part, spread) in spread[..N::PARTS].iter_mut().enumerate() {
                    // Both factors are masked, since zero times an infinity would be NaN.
                    if DOT {
                        let x = V::load_some(self.x.wrapping_offset(at), mask);
                        state.dots[row][part] = a.mul_add(
                            if part == 0 { x } else { x.swap_pairs() },
                            state.dots[row][part],
                        );
                    }
                    if SPREAD {
                        let scale = state.scales[row][part];
                        *spread = a.mul_add(
                            if let Some(mask) = mask { scale.keep(mask) } else { scale },
                            *spread,
                        );
                    }
                }
            }
            if SPREAD && N::IS_COMPLEX {
                let sum = spread[0].mul_add(state.signs[0], V::load(self.sums.offset(at)));
                spread[0] = spread[1].swap_pairs().mul_add(state.signs[1], sum);
            }
            if SPREAD {
                spread[0].store(self.sums.offset(at));
            }
            // Last, because the compiler narrows AVX2's masks and widens them again to cross a branch.
            if self.prefetch != 0 {
                for row in state.rows {
                    let element = row.wrapping_offset(at);
                    prefetch::<false>(element.wrapping_byte_offset(self.prefetch), 1);
                }
            }
        }
    }
}

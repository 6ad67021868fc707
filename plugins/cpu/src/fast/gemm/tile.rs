//! The micro-kernel of a product of matrices.
//!
//! Every function here requires that the processor has `V`, and a valid product of one tile in
//! which the rows of A, B and C are contiguous.

use num_traits::Zero;

use super::Product;
use super::sums::{LINE_BYTES, UNROLL, add_term, for_shape, opaque, prefetch};
use crate::fast::simd::Vector;

/// How much of a row of A a tile takes: enough to make loading and storing C a small part.
pub const A_ROW_BYTES: usize = 2048;

pub type Kernel<T> = unsafe fn(&Product<T>, &Ahead);

/// Where a tile's B is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// In a copy whose rows are padded to whole vectors.
    Packed,
    /// In place, and in cache.
    Cached,
    /// In place, and on its way from memory.
    Streamed,
}

/// Memory for later tiles, which a tile on a packed B fetches as it goes: a line of a matrix for each of its rows.
#[derive(Clone, Copy, Debug)]
pub struct Ahead {
    pub first: *const u8,
    /// From one line to the next, and the length of each, in bytes.
    pub apart: isize,
    pub bytes: usize,
}

impl Ahead {
    pub const NOTHING: Ahead = Ahead { first: &0, apart: 0, bytes: 0 };

    /// The rows of A of the tile below this one.
    #[inline(always)]
    pub fn below<T>(&Product { m, k, a, .. }: &Product<T>) -> Ahead {
        let size = size_of::<T>();
        Ahead { first: a.at(m, 0).first.cast(), apart: a.down * size as isize, bytes: k * size }
    }
}

/// The kernel for tiles of these rows and columns.
#[inline(always)]
pub fn kernel<V: Vector>(rows: usize, columns: usize, b: Source) -> Kernel<V::Real> {
    match b {
        Source::Packed => for_shape!(V, rows, columns, tile::<V, ROWS, VECTORS, true, false>),
        Source::Cached if columns.is_multiple_of(V::LANES) => {
            for_shape!(V, rows, columns, tile::<V, ROWS, VECTORS, false, false>)
        }
        _ => for_shape!(V, rows, columns, tile::<V, ROWS, VECTORS, false, true>),
    }
}

/// `FETCHES` C and what is ahead. `CAREFUL` reads no further than B's last column, and fetches the
/// columns of a later tile.
unsafe fn tile<
    V: Vector,
    const ROWS: usize,
    const VECTORS: usize,
    const FETCHES: bool,
    const CAREFUL: bool,
>(
    product: &Product<V::Real>,
    ahead: &Ahead,
) {
    // SAFETY: as the module requires. The tile has `ROWS` rows, and more than `VECTORS - 1` vectors
    // of columns; lanes beyond those are masked off, or padding.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let Product { n, k, a, b, c, .. } = *product;
                let (last, row_bytes) =
                    (V::first(n - (VECTORS - 1) * V::LANES), size_of::<[V; VECTORS]>());
                let mut a_rows = [a.first.cast_const(); ROWS];
                for (row, a_row) in a_rows.iter_mut().enumerate() {
                    *a_row = opaque(a.at(row, 0).first);
                }
                let mut sums = [[V::zero(); VECTORS]; ROWS];
                let (mut b_row, mut term) = (b.first.cast_const(), 0);
                macro_rules! add {
                    ($term:expr) => {{
                        add_term(
                            &mut sums,
                            (a_rows, $term as isize),
                            (b_row, CAREFUL.then_some(last)),
                        );
                        prefetch::<true>(
                            b_row.wrapping_byte_add(256),
                            if CAREFUL { row_bytes } else { 0 },
                        );
                        b_row = opaque(b_row.wrapping_offset(b.down));
                    }};
                }
                // Fetches that come all at once hold up the loads behind them. So each row of C, and
                // each line ahead, has a round of its own, and a last round takes the other terms.
                let each_turn = (ROWS * UNROLL * size_of::<V::Real>()).next_multiple_of(LINE_BYTES);
                let turns = ahead.bytes.div_ceil(each_turn).max(VECTORS).min(k / UNROLL / ROWS);
                for round in if FETCHES { 0 } else { ROWS }..ROWS + 1 {
                    let (mut next, mut step, mut end) =
                        (Ahead::NOTHING.first, 0, k / UNROLL * UNROLL);
                    if round < ROWS {
                        prefetch::<false>(c.at(round, 0).first, row_bytes);
                        next = ahead.first.wrapping_offset(round as isize * ahead.apart);
                        (step, end) = (each_turn.min(ahead.bytes), term + turns * UNROLL);
                    }
                    while term < end {
                        prefetch::<false>(next, if FETCHES { each_turn } else { 0 });
                        for within in 0..UNROLL {
                            add!(term + within);
                        }
                        (next, term) = (next.wrapping_add(step), term + UNROLL);
                    }
                }
                for within in 0..k % UNROLL {
                    add!(term + within);
                }
                // Beta = 0 must not read C: callers may pass NaN there.
                match (product.beta.is_zero(), n == VECTORS * V::LANES) {
                    (true, true) => store::<V, ROWS, VECTORS, false>(sums, product, None),
                    (true, false) => store::<V, ROWS, VECTORS, false>(sums, product, Some(last)),
                    (false, true) => store::<V, ROWS, VECTORS, true>(sums, product, None),
                    (false, false) => store::<V, ROWS, VECTORS, true>(sums, product, Some(last)),
                }
            },
        );
    }
}

/// `last` masks the last vector of each row.
#[inline(always)]
unsafe fn store<V: Vector, const ROWS: usize, const VECTORS: usize, const READ: bool>(
    sums: [[V; VECTORS]; ROWS],
    &Product { c, alpha, beta, .. }: &Product<V::Real>,
    last: Option<V::Mask>,
) {
    for (row, sums) in sums.iter().enumerate() {
        for (vector, sum) in sums.iter().enumerate() {
            let (to, mask) = (
                c.at(row, 0).first.wrapping_add(vector * V::LANES),
                last.filter(|_| vector == VECTORS - 1),
            );
            // SAFETY: as in `tile`.
            unsafe { sum.update(to, mask, alpha, READ.then_some(beta)) };
        }
    }
}

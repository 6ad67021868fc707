//! The micro-kernel: a tile of C that stays in registers while all its terms are added.
//!
//! Every function here requires that the processor has `V`, and a valid product of one tile in
//! which the rows of A, B and C are contiguous.

use std::arch::asm;

use num_traits::Zero;

use super::Product;
use crate::fast::simd::Vector;

/// How much of a row of A a tile takes: enough to make loading and storing C a small part.
pub const A_ROW_BYTES: usize = 2048;

pub type Kernel<T> = unsafe fn(&Product<T>);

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

/// The most rows of a tile that is this many vectors wide, leaving registers for B and A.
pub const fn most_rows<V: Vector>(vectors: usize) -> usize {
    let rows = (V::REGISTERS - vectors - 1) / vectors;
    // Each row of A takes an address register.
    if rows < 8 { rows } else { 8 }
}

/// The kernel for tiles of these rows and columns.
#[inline(always)]
pub fn kernel<V: Vector>(rows: usize, columns: usize, b: Source) -> Kernel<V::Real> {
    let careful =
        b == Source::Streamed || (b == Source::Cached && !columns.is_multiple_of(V::LANES));
    macro_rules! table {
        ($vectors:literal: $($rows:literal)+) => {
            match rows {
                $($rows if const { 8 * $vectors <= V::REGISTERS && $rows <= most_rows::<V>($vectors) } => {
                    if careful { tile::<V, $rows, $vectors, true> } else { tile::<V, $rows, $vectors, false> }
                })+
                _ => unreachable!("no tile of {rows} rows and {columns} columns"),
            }
        };
    }
    match columns.div_ceil(V::LANES) {
        1 => table!(1: 1 2 3 4 5 6 7 8),
        2 => table!(2: 1 2 3 4 5 6 7 8),
        3 => table!(3: 1 2 3 4 5 6 7 8),
        _ => table!(4: 1 2 3 4 5 6),
    }
}

/// `CAREFUL` reads no further than B's last column, and fetches the columns of a later tile.
unsafe fn tile<V: Vector, const ROWS: usize, const VECTORS: usize, const CAREFUL: bool>(
    product: &Product<V::Real>,
) {
    const UNROLL: usize = 4;
    // SAFETY: as the module requires. The tile has `ROWS` rows, and more than `VECTORS - 1` vectors
    // of columns; lanes beyond those are masked off, or padding.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let Product { n, k, a, b, c, .. } = *product;
                let last = V::first(n - (VECTORS - 1) * V::LANES);
                let mut a_rows = [a.first.cast_const(); ROWS];
                for (row, a_row) in a_rows.iter_mut().enumerate() {
                    *a_row = a.at(row, 0).first;
                    for vector in 0..VECTORS {
                        prefetch::<true>(c.at(row, 0).first.add(vector * V::LANES).cast());
                    }
                }
                let mut sums = [[V::splat(Zero::zero()); VECTORS]; ROWS];
                let mut b_row = b.first.cast_const();
                // The rows of the tile below take turns, two at a time, to have a line fetched.
                for group in 0..k / UNROLL {
                    let below = (ROWS + group % 4) as isize * a.down;
                    prefetch::<false>(a_rows[0].wrapping_offset(below).cast());
                    prefetch::<false>(a_rows[ROWS / 2].wrapping_offset(below).cast());
                    for term in 0..UNROLL {
                        add_term::<V, ROWS, VECTORS, CAREFUL>(&mut sums, a_rows, term, b_row, last);
                        b_row = opaque(b_row.wrapping_offset(b.down));
                    }
                    for a_row in &mut a_rows {
                        *a_row = opaque(a_row.add(UNROLL));
                    }
                }
                for term in 0..k % UNROLL {
                    add_term::<V, ROWS, VECTORS, CAREFUL>(&mut sums, a_rows, term, b_row, last);
                    b_row = opaque(b_row.wrapping_offset(b.down));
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

#[inline(always)]
unsafe fn add_term<V: Vector, const ROWS: usize, const VECTORS: usize, const CAREFUL: bool>(
    sums: &mut [[V; VECTORS]; ROWS],
    a_rows: [*const V::Real; ROWS],
    term: usize,
    b_row: *const V::Real,
    last: V::Mask,
) {
    // SAFETY: as in `tile`.
    unsafe {
        let mut b_values = [V::splat(Zero::zero()); VECTORS];
        for (vector, value) in b_values.iter_mut().enumerate() {
            let from = b_row.add(vector * V::LANES);
            *value = V::load_some(from, (CAREFUL && vector == VECTORS - 1).then_some(last));
            // Further along the row of a streamed B, or some rows down a packed one.
            if (vector * size_of::<V>()).is_multiple_of(64) {
                prefetch::<true>(from.wrapping_byte_add(if CAREFUL { 256 } else { 768 }).cast());
            }
        }
        for (sums, a_row) in sums.iter_mut().zip(a_rows) {
            let a_value = V::splat(*a_row.add(term));
            for (sum, b_value) in sums.iter_mut().zip(b_values) {
                *sum = a_value.mul_add(b_value, *sum);
            }
        }
    }
}

/// Into the first-level cache, or else the second. Any address will do.
#[inline(always)]
fn prefetch<const NEAREST: bool>(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 has it, and it reads nothing.
        unsafe {
            if NEAREST {
                _mm_prefetch::<_MM_HINT_T0>(address)
            } else {
                _mm_prefetch::<_MM_HINT_T1>(address)
            }
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Hides where a pointer came from, and keeps loads on their own side. Otherwise the compiler moves
/// the loads of all unrolled terms to the front, and has to spill the sums to make room.
#[inline(always)]
fn opaque<T>(mut pointer: *const T) -> *const T {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(reg) pointer, options(nostack, preserves_flags)) };
    pointer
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

//! What every micro-kernel is made of: a tile of sums that stays in registers while terms are added.

use crate::fast::simd::Vector;

/// The terms in one iteration of a kernel's loop.
pub const UNROLL: usize = 4;

/// The most rows of a tile that is this many vectors wide, leaving registers for B and A.
pub const fn most_rows<V: Vector>(vectors: usize) -> usize {
    let rows = (V::REGISTERS - vectors - 1) / vectors;
    // Each row of A takes an address register.
    if rows < 8 { rows } else { 8 }
}

/// The most rows and the columns of the tiles for so many columns. None is left much narrower than the rest.
pub fn tile_shape<V: Vector>(columns: usize) -> [usize; 2] {
    let vectors = super::even(columns.div_ceil(V::LANES), V::REGISTERS / 8, 1);
    [most_rows::<V>(vectors), vectors * V::LANES]
}

/// The same, or a vector narrower if so few rows then make fewer strips, each of which reads all of B.
pub fn tile_shape_for<V: Vector>(rows: usize, columns: usize) -> [usize; 2] {
    let usual = tile_shape::<V>(columns);
    let narrower = tile_shape::<V>(usual[1].min(3 * V::LANES));
    let strips = |tile: [usize; 2]| rows.div_ceil(tile[0]);
    if strips(usual) <= 3 && strips(narrower) < strips(usual) && columns > usual[1] {
        narrower
    } else {
        usual
    }
}

/// Evaluates `$kernel` with the constants `ROWS` and `VECTORS` of a tile of these rows and columns.
macro_rules! for_shape {
    ($V:ty, $rows:expr, $columns:expr, $kernel:expr) => {
        match $columns.div_ceil(<$V>::LANES) {
            1 => for_shape!(@ $V, $rows, $kernel, 1: 1 2 3 4 5 6 7 8),
            2 => for_shape!(@ $V, $rows, $kernel, 2: 1 2 3 4 5 6 7 8),
            3 => for_shape!(@ $V, $rows, $kernel, 3: 1 2 3 4 5 6 7 8),
            _ => for_shape!(@ $V, $rows, $kernel, 4: 1 2 3 4 5 6),
        }
    };
    (@ $V:ty, $rows:expr, $kernel:expr, $vectors:literal: $($each:literal)+) => {
        match $rows {
            $($each if const {
                8 * $vectors <= <$V>::REGISTERS && $each <= $crate::fast::gemm::sums::most_rows::<$V>($vectors)
            } => {
                const ROWS: usize = $each;
                const VECTORS: usize = $vectors;
                $kernel
            })+
            rows => unreachable!("no tile of {rows} rows and {} vectors", $vectors),
        }
    };
}
pub(in crate::fast) use for_shape;

/// Adds to each sum the element `at` of its row of A, times its part of a row of B.
///
/// # Safety
/// The processor has `V`, and those elements can be read. `last` masks the last vector of B.
#[inline(always)]
pub unsafe fn add_term<V: Vector, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    (a_rows, at): ([*const V::Real; ROWS], isize),
    (b_row, last): (*const V::Real, Option<V::Mask>),
) {
    // SAFETY: the processor has `V`, and this reads only the element `at` of each row of A, and the lanes
    // of B's row that `last` leaves, which the caller has.
    unsafe {
        let mut b_values = [V::zero(); VECTORS];
        for vector in 0..VECTORS {
            let mask = if vector == VECTORS - 1 { last } else { None };
            b_values[vector] = V::load_some(b_row.add(vector * V::LANES), mask);
        }
        for row in 0..ROWS {
            let a_value = V::splat(*a_rows[row].wrapping_offset(at));
            for vector in 0..VECTORS {
                sums[row][vector] = a_value.mul_add(b_values[vector], sums[row][vector]);
            }
        }
    }
}

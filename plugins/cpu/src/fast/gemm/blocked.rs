//! The general method: blocks sized to the caches, and tiles within them.
//!
//! A block of B stays in the second-level cache while the rows of A pass over it. A is
//! packed only if its rows are not contiguous.

use super::pack::{pack, packed_row};
use super::prefetch::{Prefetch, PrefetchQueue};
use super::product::{even, steps};
use super::sums::tile_shape;
use super::tile::{A_ROW_BYTES, compute_packed};
use super::{Matrix, Method, Product};
use crate::fast::pool::SCRATCH_BYTES;
use crate::fast::simd::Vector;

/// The part of a thread's scratch memory that holds B. The rest holds A.
const B_BYTES: usize = SCRATCH_BYTES / 2;

#[derive(Clone, Copy, Debug)]
struct Blocking {
    tile_rows: usize,
    tile_columns: usize,
    block_rows: usize,
    block_columns: usize,
    block_terms: usize,
    beyond_l2: BeyondL2,
}

/// What does not stay in the second-level cache, so that tiles prefetch it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum BeyondL2 {
    Neither,
    /// Its blocks are then small, and each is prefetched while the one before it is used.
    B,
    Both,
}

pub fn method<V: Vector>(product: &Product<V::Real>, l2_bytes: usize) -> Method<V::Real> {
    let blocking = Blocking::new::<V>(product, l2_bytes);
    // SAFETY: a method is given valid products, and a blocking fits the scratch memory.
    Box::new(move |product, scratch| unsafe {
        blocking.run::<V>(product, scratch.elements_mut().as_mut_ptr())
    })
}

impl Blocking {
    fn new<V: Vector>(
        &Product { m, n, k, a, b, .. }: &Product<V::Real>,
        l2_bytes: usize,
    ) -> Blocking {
        let size = size_of::<V::Real>();
        let [most_rows, tile_columns] = tile_shape::<V>(n);
        let tile_rows = even(m, most_rows, 1);
        let terms = even(k, A_ROW_BYTES / size, V::LANES);
        let beyond_l2 = if (m * (k + n) + 2 * k * n) * size <= l2_bytes / 2 {
            BeyondL2::Neither
        } else if m * terms * size <= l2_bytes / 3 {
            BeyondL2::B
        } else {
            BeyondL2::Both
        };
        let (terms, bytes) = match beyond_l2 {
            // Main memory gives long pieces of a few rows faster than short pieces of many.
            BeyondL2::B if b.across == 1 && k * n * size > 4 * l2_bytes => {
                (even(k, A_ROW_BYTES / 4 / size, V::LANES), l2_bytes / 4)
            }
            BeyondL2::B => (terms, l2_bytes / 6),
            _ => (terms, l2_bytes / 2),
        };
        let (block_terms, block_columns) = (terms, even(n, bytes / (terms * size), tile_columns));
        let room_for_a =
            (SCRATCH_BYTES - B_BYTES) / size / packed_row::<V>(block_terms) - tile_rows;
        let block_rows = if a.across == 1 { m } else { even(m, room_for_a, tile_rows) };
        assert!(block_terms * block_columns * size <= B_BYTES);
        Blocking { tile_rows, tile_columns, block_rows, block_columns, block_terms, beyond_l2 }
    }

    /// # Safety
    /// The processor has `V`, the product is valid, and `scratch` has `SCRATCH_BYTES`.
    unsafe fn run<V: Vector>(self, product: &Product<V::Real>, scratch: *mut V::Real) {
        for rows in steps(product.m, self.block_rows) {
            for terms in steps(product.k, self.block_terms) {
                let mut slab = product.piece(rows.clone(), 0..product.n, terms.clone());
                if slab.a.across != 1 {
                    let (first, width) =
                        (scratch.wrapping_byte_add(B_BYTES), packed_row::<V>(slab.k));
                    // SAFETY: the slab is part of A, and `new` has left room for it.
                    unsafe { pack::<V>(slab.a, slab.m, slab.k, width, first) };
                    slab.a = Matrix { first, down: width as isize, across: 1 };
                }
                for columns in steps(slab.n, self.block_columns) {
                    let (term, column) = if columns.end < slab.n {
                        (terms.start, columns.end)
                    } else {
                        (terms.end, 0)
                    };
                    let next = product.piece(
                        0..0,
                        column..slab.n.min(column + self.block_columns),
                        term..product.k.min(term + self.block_terms),
                    );
                    // SAFETY: the block is part of a valid product.
                    unsafe {
                        self.block::<V>(&slab.piece(0..slab.m, columns, 0..slab.k), &next, scratch)
                    };
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn block<V: Vector>(
        self,
        block: &Product<V::Real>,
        next: &Product<V::Real>,
        scratch: *mut V::Real,
    ) {
        // SAFETY: the block is part of B, and `new` has asserted that its panels fit the scratch memory.
        unsafe { pack::<V>(block.b, block.k, block.n, self.tile_columns, scratch) };
        let mut next_b = if self.beyond_l2 == BeyondL2::B {
            PrefetchQueue::of_b(next, self.tile_rows)
        } else {
            PrefetchQueue::NOTHING
        };
        for rows in steps(block.m, self.tile_rows) {
            let strip = block.piece(rows, 0..block.n, 0..block.k);
            let mut next_a = match self.beyond_l2 {
                BeyondL2::Neither => PrefetchQueue::NOTHING,
                _ => PrefetchQueue::below(&strip, block.n.div_ceil(self.tile_columns)),
            };
            for columns in steps(block.n, self.tile_columns) {
                let mut tile = strip.piece(0..strip.m, columns.clone(), 0..block.k);
                let first = scratch.wrapping_add(columns.start * block.k);
                tile.b = Matrix { first, down: self.tile_columns as isize, across: 1 };
                let prefetch = (self.beyond_l2 != BeyondL2::Neither).then(|| {
                    next_b.take(&tile).or_else(|| next_a.take(&tile)).unwrap_or(Prefetch::NOTHING)
                });
                // SAFETY: the tile is part of a valid product, or of its packed copies.
                unsafe { compute_packed::<V>(&tile, prefetch) };
            }
        }
    }
}

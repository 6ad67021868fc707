//! The method for small and skinny products: tiles read A where it lies, and B a block at a time from the first-level cache.
//!
//! A block of B is copied only if its rows are not contiguous, or if many strips of tiles would each pay for its layout.

use super::pack::pack;
use super::product::{even, steps};
use super::sums::tile_shape_for;
use super::tile::{Run, compute};
use super::{Matrix, Method, Product};
use crate::fast::simd::Vector;

/// Leaves room for A and C in the first-level cache, which has at least 32 KiB.
const BLOCK_BYTES: usize = 24 << 10;
/// How many pages of a B that is not in cache are read side by side.
const STREAMS: usize = 32;
/// Rows that are a multiple of this apart fall into few sets of that cache.
const COLLIDING_BYTES: usize = 512;
const MANY_STRIPS: usize = 12;

#[derive(Clone, Copy, Debug)]
struct Blocking {
    /// The most rows, and the columns.
    tile: [usize; 2],
    /// The rows, columns and terms.
    block: [usize; 3],
    packs: bool,
    /// Whether B comes from beyond the second-level cache.
    is_streamed: bool,
}

pub fn method<V: Vector>(
    &Product { m, n, k, b, .. }: &Product<V::Real>,
    l2_bytes: usize,
) -> Method<V::Real> {
    let (size, tile) = (size_of::<V::Real>(), tile_shape_for::<V>(m, n));
    let (strips, row_bytes) = (m.div_ceil(tile[0]), b.down.unsigned_abs() * size);
    let is_streamed = b.across == 1 && k * n * size > l2_bytes;
    let is_aligned = (b.first.addr() | row_bytes | (n * size)).is_multiple_of(size_of::<V>());
    let collides = row_bytes.is_multiple_of(COLLIDING_BYTES) && row_bytes > n.min(tile[1]) * size;
    let packs = b.across != 1 || strips >= MANY_STRIPS && (!is_aligned || collides);
    let most_terms = match is_streamed {
        false => usize::MAX,
        true if k * n * size > 4 * l2_bytes => STREAMS * b.rows_in_a_page(),
        // From the third-level cache.
        true => 2 * STREAMS * b.rows_in_a_page(),
    };
    let terms = even(k, (BLOCK_BYTES / size / tile[1]).min(most_terms), 8).min(k);
    let columns =
        if is_streamed { tile[1] } else { (BLOCK_BYTES / size / terms / tile[1]).max(1) * tile[1] };
    // Sums that are added to again stay in the second-level cache, as do rows of A that are read again.
    let kept = if terms < k { n } else { 0 } + if columns < n { terms } else { 0 };
    let rows = even(m, (l2_bytes / 4 / size / kept.max(1)).max(16 * tile[0]), tile[0]);
    let blocking = Blocking { tile, block: [rows, columns, terms], packs, is_streamed };
    if !packs && m <= tile[0] && n <= tile[1] && !is_streamed {
        // SAFETY: the processor has `V`, by way of `Simd`, and a method is given valid products.
        return Box::new(|product, _| unsafe {
            compute::<V>(product, &Run::ONE, !product.n.is_multiple_of(V::LANES))
        });
    }
    // SAFETY: the same, and a block fits the scratch memory.
    Box::new(move |product, scratch| unsafe { blocking.run::<V>(product, scratch.start().cast()) })
}

impl Blocking {
    #[inline(always)]
    unsafe fn run<V: Vector>(&self, product: &Product<V::Real>, scratch: *mut V::Real) {
        for rows in steps(product.m, self.block[0]) {
            // Of even heights, since a tile of one or two rows is slow. Small numbers divide faster in 32 bits.
            let strips = (rows.len() as u32).div_ceil(self.tile[0] as u32);
            let [height, taller] =
                [rows.len() as u32 / strips, rows.len() as u32 % strips].map(|own| own as usize);
            let heights = [[height + 1, taller], [height, strips as usize - taller]];
            for terms in steps(product.k, self.block[2]) {
                for columns in steps(product.n, self.block[1]) {
                    let mut block = product.piece(rows.clone(), columns, terms.clone());
                    let mut apart = self.tile[1];
                    // SAFETY: the block is part of a valid product, and its copy fits the scratch memory.
                    unsafe {
                        if self.packs {
                            pack::<V>(block.b, block.k, block.n, self.tile[1], scratch);
                            (block.b, apart) = (
                                Matrix { first: scratch, down: apart as isize, across: 1 },
                                apart * block.k,
                            );
                        }
                        self.block::<V>(block, apart, heights);
                    }
                }
            }
        }
    }

    /// The panels of B are `apart` elements apart. `heights` has two of them, each with its count of strips.
    #[inline(always)]
    unsafe fn block<V: Vector>(
        &self,
        block: Product<V::Real>,
        apart: usize,
        heights: [[usize; 2]; 2],
    ) {
        let width = self.tile[1];
        let (mut whole, mut rest) = (0, block.n);
        while rest >= width {
            (whole, rest) = (whole + 1, rest - width);
        }
        let masks =
            |columns: usize| !self.packs && (self.is_streamed || !columns.is_multiple_of(V::LANES));
        let mut row = 0;
        for [m, strips] in heights.into_iter().filter(|own| own[1] > 0) {
            let tile = |row: usize, panel: usize, n: usize| {
                let b = Matrix { first: block.b.first.wrapping_add(panel * apart), ..block.b };
                Product {
                    m,
                    n,
                    a: block.a.at(row, 0),
                    b,
                    c: block.c.at(row, panel * width),
                    ..block
                }
            };
            let down = Run {
                tiles: strips,
                steps: [m as isize * block.a.down, 0, m as isize * block.c.down],
            };
            let across = Run { tiles: whole, steps: [0, apart as isize, width as isize] };
            // SAFETY: each tile is part of the block, and is masked unless its B has whole vectors.
            unsafe {
                if whole > 2 {
                    for row in (0..strips).map(|strip| row + strip * m) {
                        compute::<V>(&tile(row, 0, width), &across, masks(width));
                        (rest > 0)
                            .then(|| compute::<V>(&tile(row, whole, rest), &Run::ONE, masks(rest)));
                    }
                } else {
                    (0..whole).for_each(|panel| {
                        compute::<V>(&tile(row, panel, width), &down, masks(width))
                    });
                    (rest > 0).then(|| compute::<V>(&tile(row, whole, rest), &down, masks(rest)));
                }
            }
            row += m * strips;
        }
    }
}

//! The method for few columns and a row-major A, as in a matrix times a vector: dot products, with
//! the vectors along the terms.

use num_traits::Zero;

use super::buffered::transpose;
use super::product::{even, steps};
use super::{Matrix, Method, Product};
use crate::fast::simd::Vector;

/// The rows that are multiplied at once.
pub const ROWS: usize = 4;
/// The bytes of A that all columns pass over at a time, and which stay in the first-level cache meanwhile.
const BAND_BYTES: usize = 12 << 10;
/// The bytes of B that the rows of A pass over at a time.
const BLOCK_BYTES: usize = 128 << 10;

/// With more columns, a block would have too few terms.
const MOST_COLUMNS: usize = 32;

/// The most columns that are multiplied at once.
pub const fn columns<V: Vector>() -> usize {
    if V::REGISTERS < 32 { 3 } else { 4 }
}

pub fn suits<T>(&Product { m, n, a, .. }: &Product<T>) -> bool {
    a.across == 1 && n <= m.min(MOST_COLUMNS)
}

pub fn method<V: Vector>(product: &Product<V::Real>, _: usize) -> Method<V::Real> {
    let block_terms = even(product.k, BLOCK_BYTES / size_of::<V::Real>() / product.n, V::LANES);
    let width = even(product.n, columns::<V>(), 1);
    let band = if width < product.n {
        (BAND_BYTES / size_of::<V::Real>() / block_terms).next_multiple_of(ROWS).max(ROWS)
    } else {
        product.m
    };
    Box::new(move |product, scratch| {
        let copy = Matrix { first: scratch.start().cast(), down: 1, across: block_terms as isize };
        for terms in steps(product.k, block_terms) {
            let mut block = product.piece(0..product.m, 0..product.n, terms);
            if block.b.down != 1 {
                // SAFETY: a method is given valid products, and a block fits the scratch memory.
                unsafe {
                    transpose::<V>(block.b.transposed(), copy.transposed(), [block.n, block.k])
                };
                block.b = copy;
            }
            for rows in steps(block.m, band) {
                let whole = rows.start + rows.len() / ROWS * ROWS;
                for columns in steps(block.n, width) {
                    let [tall, single] = kernels::<V>(columns.len());
                    // SAFETY: the tiles are part of a valid product, and contiguous along its terms.
                    unsafe {
                        (rows.start < whole).then(|| {
                            tall(&block.piece(rows.start..whole, columns.clone(), 0..block.k))
                        });
                        (whole < rows.end)
                            .then(|| single(&block.piece(whole..rows.end, columns, 0..block.k)));
                    }
                }
            }
        }
    })
}

/// For tiles of [`ROWS`] rows, and of one. A small tile keeps several sums for each element, so that additions do not wait
/// for each other.
#[inline(always)]
fn kernels<V: Vector>(columns: usize) -> [unsafe fn(&Product<V::Real>); 2] {
    match columns {
        1 => [dots::<V, ROWS, 1, 2>, dots::<V, 1, 1, 4>],
        2 => [dots::<V, ROWS, 2, 1>, dots::<V, 1, 2, 4>],
        4 if const { self::columns::<V>() == 4 } => [dots::<V, ROWS, 4, 1>, dots::<V, 1, 4, 2>],
        _ => [dots::<V, ROWS, 3, 1>, dots::<V, 1, 3, 2>],
    }
}

unsafe fn dots<V: Vector, const HEIGHT: usize, const COLUMNS: usize, const SUMS: usize>(
    all: &Product<V::Real>,
) {
    // SAFETY: the processor has `V`, by way of `Simd`. The product is valid, has these columns and a multiple of these rows,
    // and is contiguous along its terms; lanes beyond the last term are masked off.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let (mut product, last) = (*all, V::first(all.k % V::LANES));
                for _ in 0..all.m / HEIGHT {
                    let mut sums = [[[V::zero(); COLUMNS]; HEIGHT]; SUMS];
                    let mut term = 0;
                    while term + SUMS * V::LANES <= product.k {
                        for sums in &mut sums {
                            add_terms(&product, term, None, sums);
                            term += V::LANES;
                        }
                    }
                    while SUMS > 1 && term + V::LANES <= product.k {
                        add_terms(&product, term, None, &mut sums[SUMS - 1]);
                        term += V::LANES;
                    }
                    if term < product.k {
                        add_terms(&product, term, Some(last), &mut sums[0]);
                    }
                    let mut totals = [[Zero::zero(); ROWS]; COLUMNS];
                    for column in 0..COLUMNS {
                        let mut own = [V::zero(); ROWS];
                        for row in 0..HEIGHT {
                            own[row] = sums[0][row][column];
                            for other in 1..SUMS {
                                own[row] = own[row].add(sums[other][row][column]);
                            }
                        }
                        totals[column] =
                            if HEIGHT == 1 { [own[0].sum(); ROWS] } else { V::sums(own) };
                    }
                    for row in 0..HEIGHT {
                        for column in 0..COLUMNS {
                            product.update(row, column, totals[column][row]);
                        }
                    }
                    (product.a, product.c) = (product.a.at(HEIGHT, 0), product.c.at(HEIGHT, 0));
                }
            },
        );
    }
}

/// Adds one vector of terms, from `term` on, to each sum.
#[inline(always)]
unsafe fn add_terms<V: Vector, const HEIGHT: usize, const COLUMNS: usize>(
    &Product { a, b, .. }: &Product<V::Real>,
    term: usize,
    mask: Option<V::Mask>,
    sums: &mut [[V; COLUMNS]; HEIGHT],
) {
    // SAFETY: A has `HEIGHT` rows and B has `COLUMNS` columns, each contiguous along its terms, and the mask
    // leaves out any lane past the last term.
    unsafe {
        let mut b_values = [V::splat(Zero::zero()); COLUMNS];
        for (column, value) in b_values.iter_mut().enumerate() {
            *value = V::load_some(b.at(0, column).first.add(term), mask);
        }
        for (row, sums) in sums.iter_mut().enumerate() {
            let a_value = V::load_some(a.at(row, 0).first.add(term), mask);
            for column in 0..COLUMNS {
                sums[column] = a_value.mul_add(b_values[column], sums[column]);
            }
        }
    }
}

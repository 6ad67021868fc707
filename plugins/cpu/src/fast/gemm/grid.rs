//! Divides a product among threads, which then never wait for each other.

use std::ops::Range;

use super::{Matrix, Product};
use crate::fast::pool::Pool;

/// Pieces start at multiples of these rows, columns and terms, so that they hold whole tiles and
/// share no cache line of C.
const UNITS: [usize; 3] = [6, 16, 64];

/// How many pieces the rows, the columns and the terms are cut into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid([usize; 3]);

/// The distance between the partial sums of two pieces of terms.
pub fn layer_len<T>(product: &Product<T>) -> usize {
    (product.m * product.n + UNITS[1]).next_multiple_of(UNITS[1])
}

impl Grid {
    pub fn new<T>(pool: &Pool, product: &Product<T>) -> Grid {
        let whole = Grid([1; 3]);
        let threads = pool.parts(whole.nanoseconds(product));
        let grids = (1..=threads).flat_map(|rows| {
            (1..=threads / rows).flat_map(move |columns| {
                [1, threads / rows / columns].map(|terms| Grid([rows, columns, terms]))
            })
        });
        // With no empty piece: the last is the smallest.
        let full = |grid: &Grid| {
            grid.ranges(product, grid.parts() - 1).iter().all(|range| !range.is_empty())
        };
        let cheaper =
            |a: &Grid, b: &Grid| a.nanoseconds(product).total_cmp(&b.nanoseconds(product));
        grids.filter(full).min_by(cheaper).unwrap_or(whole)
    }

    pub fn parts(self) -> usize {
        self.0.iter().product()
    }

    /// Which piece of the terms a part has.
    pub fn layer(self, part: usize) -> usize {
        part / (self.0[0] * self.0[1])
    }

    /// The elements of scratch that all but the first piece of terms sum into.
    pub fn partial_sums<T>(self, product: &Product<T>) -> usize {
        (self.0[2] - 1) * layer_len(product)
    }

    /// The rows, columns and terms of a part. No piece is larger than that of part 0.
    pub fn ranges<T>(self, product: &Product<T>, part: usize) -> [Range<usize>; 3] {
        let sizes = [product.m, product.n, product.k];
        let index = [part % self.0[0], part / self.0[0] % self.0[1], self.layer(part)];
        std::array::from_fn(|axis| {
            let len = sizes[axis].div_ceil(self.0[axis]).next_multiple_of(UNITS[axis]);
            sizes[axis].min(index[axis] * len)..sizes[axis].min((index[axis] + 1) * len)
        })
    }

    /// Roughly what the largest piece takes. Only the proportions matter: arithmetic against
    /// reading A, packing B, and adding up partial sums.
    fn nanoseconds<T>(self, product: &Product<T>) -> f64 {
        let [m, n, k] = self.ranges(product, 0).map(|range| range.len() as f64);
        let arithmetic = m * n * k / 256.0;
        // Prefetchers drag in the neighbours of a part of a row, and of C those are another thread's to write.
        let beside = |is_cut: bool, elements: f64| if is_cut { elements } else { 0.0 };
        let [rows_cut, columns_cut, terms_cut] = self.0.map(|pieces| pieces > 1);
        let lines =
            |matrix: Matrix<T>, [rows, columns]: [f64; 2], cut: [bool; 2], extra: f64| match matrix
                .across
                .abs()
                <= matrix.down.abs()
            {
                true => rows * (columns + beside(cut[1], extra)),
                false => columns * (rows + beside(cut[0], extra)),
            };
        let moving = lines(product.a, [m, k], [rows_cut, terms_cut], 64.0)
            + 2.0 * lines(product.b, [k, n], [terms_cut, columns_cut], 64.0)
            + 2.0 * lines(product.c, [m, n], [rows_cut, columns_cut], 512.0);
        let gathering = self.partial_sums(product) as f64 / 16.0;
        (arithmetic + moving / 128.0 + gathering) * size_of::<T>() as f64
    }
}

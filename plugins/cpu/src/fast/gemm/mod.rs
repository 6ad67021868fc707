//! The matrix product: chooses a method and a division among threads once, and then follows them.

mod blocked;
mod buffered;
mod choice;
mod dots;
mod few_rows;
mod few_terms;
mod grid;
pub(super) mod pack;
pub(super) mod prefetch;
mod product;
pub(super) mod sums;
#[cfg(test)]
mod tests;
pub(super) mod tile;
pub(super) mod triangular_tile;
mod unpacked;

use std::slice;

use etalon_core::{Buffers, HostBuffer};
use etalon_ops::blas::Gemm;

use self::choice::choose;
use self::grid::Grid;
pub use self::product::{Matrix, Product, even, overlap, steps};
use super::pool::Pool;
use super::real::Real;
use super::simd::on_path;
use super::{Call, Cpu};

/// Computes a valid piece of the product that it was chosen for, on one thread.
type Method<T> = Box<dyn Fn(&Product<T>, &mut HostBuffer) + Sync>;

pub fn prepare<T: Real>(cpu: &Cpu, gemm: Gemm, buffers: &Buffers<HostBuffer>) -> Call {
    let ([m, n, k], alpha, beta) = (gemm.sizes(), T::of(gemm.alpha), T::of(gemm.beta));
    let [a, b, c] = [gemm.a, gemm.b, gemm.c].map(|operand| Matrix {
        first: buffers.get(operand.buffer).address(&operand),
        down: operand.strides[0],
        across: operand.strides[1],
    });
    let mut plan = Plan::new(cpu, Product { m, n, k, a, b, c, alpha, beta });
    // SAFETY: each operand lies in a buffer that outlives the step, and C has one to itself.
    Box::new(move |cpu, _| unsafe { plan.run(&mut cpu.pool) })
}

/// How to compute a product.
pub struct Plan<T> {
    product: Product<T>,
    method: Method<T>,
    grid: Grid,
    /// Where threads that share the terms of an element put their sums.
    partial_sums: Vec<T>,
}

impl<T: Real> Plan<T> {
    pub fn new(cpu: &Cpu, product: Product<T>) -> Plan<T> {
        let product = with_free_strides_as_one(product);
        let is_scaling = product.m.min(product.n).min(product.k) == 0 || product.alpha.is_zero();
        let (transposed, method): (bool, Choose<T>) = match is_scaling {
            true => (false, scaling),
            false => on_path!(cpu.simd, T, choose(&product), else (false, portable)),
        };
        let product = if transposed { product.transposed() } else { product };
        let grid = Grid::new(&cpu.pool, &product);
        let partial_sums = vec![T::zero(); grid.partial_sums(&product)];
        let [rows, columns, terms] = grid.ranges(&product, 0);
        let method = method(&product.piece(rows, columns, terms), cpu.l2_bytes);
        Plan { product, method, grid, partial_sums }
    }

    /// # Safety
    /// The planned product is valid.
    #[inline]
    pub unsafe fn run(&mut self, pool: &mut Pool) {
        let (product, grid, method) = (&self.product, self.grid, &self.method);
        if grid.parts() == 1 {
            return pool.run(1, |_, scratch| method(product, scratch));
        }
        let Product { m, n, .. } = *product;
        let layer = grid::layer_len(product);
        let sums = Matrix { first: self.partial_sums.as_mut_ptr(), down: n as isize, across: 1 };
        pool.run(grid.parts(), |part, scratch| {
            let [rows, columns, terms] = grid.ranges(product, part);
            let mut piece = product.piece(rows.clone(), columns.clone(), terms);
            if let Some(later) = grid.layer(part).checked_sub(1) {
                (piece.c, piece.beta) =
                    (sums.at(rows.start, columns.start + later * layer), T::zero());
            }
            method(&piece, scratch);
        });
        for sums in self.partial_sums.chunks(layer) {
            for (row, sums) in sums[..m * n].chunks(n).enumerate() {
                let c = product.c.at(row, 0);
                // SAFETY: the product is valid, so this row of C has `n` distinct elements, and the threads have
                // finished.
                unsafe {
                    match c.across {
                        1 => slice::from_raw_parts_mut(c.first, n)
                            .iter_mut()
                            .zip(sums)
                            .for_each(|(c, sum)| *c += *sum),
                        _ => sums
                            .iter()
                            .enumerate()
                            .for_each(|(column, sum)| *c.at(0, column).first += *sum),
                    }
                }
            }
        }
    }
}

/// Makes a method for pieces like this one, given the size of the second-level cache.
type Choose<T> = fn(&Product<T>, usize) -> Method<T>;

/// The stride along an axis of one element is never used, so a vector counts as lying both ways.
fn with_free_strides_as_one<T>(mut product: Product<T>) -> Product<T> {
    let Product { m, n, k, .. } = product;
    for (matrix, rows, columns) in
        [(&mut product.a, m, k), (&mut product.b, k, n), (&mut product.c, m, n)]
    {
        matrix.down = if rows == 1 { 1 } else { matrix.down };
        matrix.across = if columns == 1 { 1 } else { matrix.across };
    }
    product
}

fn portable<T: Real>(_: &Product<T>, _: usize) -> Method<T> {
    Box::new(|&Product { m, n, k, a, b, c, alpha, beta }, _| {
        // SAFETY: a method is given valid products.
        unsafe {
            T::PORTABLE_GEMM(
                m, k, n, alpha, a.first, a.down, a.across, b.first, b.down, b.across, beta,
                c.first, c.down, c.across,
            );
        }
    })
}

/// With no terms, or an alpha of zero, A and B are not read.
fn scaling<T: Real>(_: &Product<T>, _: usize) -> Method<T> {
    Box::new(|product, _| {
        let product = if product.c.across == 1 { *product } else { product.transposed() };
        for row in 0..product.m {
            // SAFETY: a method is given valid products.
            (0..product.n).for_each(|column| unsafe { product.update(row, column, T::zero()) });
        }
    })
}

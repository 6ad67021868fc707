//! The one blocking loop of all low-precision products.
//!
//! Threads first pack a slab of A's rows together. Each then takes blocks of columns: a block of B stays in the
//! second-level cache while strips of A pass through the first. Sums stay in 32 bits, in scratch memory, until their
//! last terms have been added.

use std::ops::Range;

use etalon_core::{HostBuffer, Result};

use super::epilogue::Epilogue;
use super::kernel::{Kernel, Lines, MOST_TERMS, PACKED_ROWS, Packing, SPARE_BYTES, Strip};
use crate::fast::gemm::{even, steps};
use crate::fast::pool::{NANOSECONDS_A_BYTE, Pool, SCRATCH_BYTES};

/// Half of the smallest first-level cache.
const STRIP_BYTES: usize = 16 << 10;
/// The most of A that is packed at once, unless one strip is more.
const SLAB_BYTES: usize = 16 << 20;
/// From this many rows on, widening B in each call costs too little to be worth twice its memory.
const REPACKED_ROWS: usize = 128;
/// A thread's scratch memory holds a block of B, then the sums, and then what is spare.
const B_BYTES: usize = 3 << 19;
const SUMS_BYTES: usize = SCRATCH_BYTES - B_BYTES - SPARE_BYTES;

/// The product of A, whose lines are m rows, and B, whose lines are n columns. No size is zero.
pub struct Product {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub a: Lines,
    pub b: Lines,
    /// Whether B may be packed ahead of the calls.
    pub is_b_constant: bool,
    pub epilogue: Epilogue,
}

pub struct Plan {
    product: Product,
    kernel: Kernel,
    parts: usize,
    slab_rows: usize,
    block_rows: usize,
    block_columns: usize,
    block_terms: usize,
    /// For each block of terms, all panels.
    packed_b: Option<HostBuffer>,
}

impl Plan {
    /// # Safety
    /// The processor has the kernel's instruction set, and the kernel takes these factors. B has its elements.
    pub unsafe fn new(
        product: Product,
        kernel: Kernel,
        pool: &mut Pool,
        l2_bytes: usize,
    ) -> Result<Plan> {
        let Product { m, n, k, b, .. } = product;
        let size = b.dtype.size();
        let strip_bytes = m.min(kernel.rows) * (kernel.a.line_bytes)(MOST_TERMS);
        let most_terms = (STRIP_BYTES * MOST_TERMS / strip_bytes).min(kernel.most_terms);
        let block_terms = even(k, most_terms / kernel.terms * kernel.terms, kernel.terms);

        let b_bytes = (n * (k >> b.numbers_log2) * size) as f64;
        let parts =
            pool.parts(m as f64 * n as f64 * k as f64 / kernel.rate + b_bytes * NANOSECONDS_A_BYTE);
        let column_bytes = kernel.b.map_or(block_terms * size, |b| (b.line_bytes)(block_terms));
        // B is read in place once, whatever its size, unless a second strip follows.
        let is_reused = kernel.b.is_some() || m > kernel.rows;
        let fitting = if is_reused { l2_bytes / 2 / column_bytes } else { n };
        let mut blocks = n.div_ceil(fitting.clamp(kernel.columns, kernel.most_columns));
        // Threads share the rows only if each would otherwise get a narrow block, and use little of each strip.
        let shares_rows = n < parts * 4 * kernel.columns && m > n;
        if !shares_rows {
            blocks = blocks.next_multiple_of(parts);
        }
        let block_columns = n.div_ceil(blocks).next_multiple_of(kernel.columns);
        assert!(kernel.b.is_none() || block_columns * column_bytes <= B_BYTES);

        let row_bytes = k.div_ceil(block_terms) * (kernel.a.line_bytes)(block_terms);
        let most_rows =
            (SLAB_BYTES / row_bytes).min(SUMS_BYTES / (4 * block_columns) - kernel.rows);
        let slab_rows = even(m, most_rows, kernel.rows);
        let block_rows =
            slab_rows.div_ceil(if shares_rows { parts } else { 1 }).next_multiple_of(kernel.rows);
        pool.reserve_workspace(slab_rows * row_bytes)?;
        let mut plan = Plan {
            product,
            kernel,
            parts,
            slab_rows,
            block_rows,
            block_columns,
            block_terms,
            packed_b: None,
        };
        let widens = b.numbers_log2 == 0 && column_bytes >= 2 * block_terms * size;
        let is_kept = plan.product.is_b_constant && !(widens && m >= REPACKED_ROWS);
        if let Some(packing) = kernel.b.filter(|_| is_kept) {
            let columns = n.next_multiple_of(kernel.columns);
            plan.packed_b =
                Some(HostBuffer::new(k.div_ceil(block_terms) * columns * column_bytes)?);
            // SAFETY: B has its elements, and that buffer has room for all its panels.
            unsafe { plan.pack_b(packing, pool) };
        }
        Ok(plan)
    }

    /// Whether calls no longer read B itself.
    pub fn has_packed_b(&self) -> bool {
        self.packed_b.is_some()
    }

    unsafe fn pack_b(&self, Packing { pack, .. }: Packing, pool: &mut Pool) {
        let Product { n, k, b, .. } = self.product;
        pool.deal(pool.threads(), n.div_ceil(self.block_columns), |block, scratch| {
            let columns = piece(n, self.block_columns, block);
            for terms in steps(k, self.block_terms) {
                let from = b.at(columns.start, terms.start);
                let to = self.panels(columns.start, &terms).expect("a buffer");
                // SAFETY: the block is part of B, and has its own place among the panels, which are whole.
                unsafe { pack(from, [columns.len(), terms.len()], to, spare(scratch)) };
            }
        });
    }

    /// # Safety
    /// All the product's matrices have their elements. Those of the output are distinct, and in neither factor.
    pub unsafe fn run(&self, pool: &mut Pool) {
        let (Product { m, n, k, a, .. }, kernel) = (&self.product, &self.kernel);
        // For each block of terms, all of a slab's rows.
        let packed_a = &*pool.workspace();
        for slab in steps(*m, self.slab_rows) {
            let parts = pool.parts((8 * slab.len() * k) as f64 * NANOSECONDS_A_BYTE);
            let band = even(slab.len().div_ceil(parts), PACKED_ROWS, kernel.rows);
            pool.deal(parts, slab.len().div_ceil(band), |index, scratch| {
                let rows = piece(slab.len(), band, index);
                for terms in steps(*k, self.block_terms) {
                    let (from, to) = (
                        a.at(slab.start + rows.start, terms.start),
                        self.strips(packed_a, rows.start, &terms),
                    );
                    // SAFETY: these rows and terms are part of A, and have their own place in the packed slab.
                    unsafe { (kernel.a.pack)(from, [rows.len(), terms.len()], to, spare(scratch)) };
                }
            });
            let across = n.div_ceil(self.block_columns);
            pool.deal(
                self.parts,
                across * slab.len().div_ceil(self.block_rows),
                |task, scratch| {
                    let rows = piece(slab.len(), self.block_rows, task / across);
                    let columns = piece(*n, self.block_columns, task % across);
                    // SAFETY: the slab is packed, and no other task has these rows and columns of the output.
                    unsafe { self.block(slab.start, rows, columns, [packed_a, scratch]) };
                },
            );
        }
    }

    /// Makes some columns of some rows of the packed slab that starts at row `top`.
    unsafe fn block(
        &self,
        top: usize,
        rows: Range<usize>,
        columns: Range<usize>,
        [packed_a, scratch]: [&HostBuffer; 2],
    ) {
        let (Product { k, b, epilogue, .. }, kernel) = (&self.product, &self.kernel);
        let (pitch, spare) = (4 * self.block_columns, spare(scratch));
        for terms in steps(*k, self.block_terms) {
            let mut b = b.at(columns.start, terms.start);
            if let Some(panels) = self.panels(columns.start, &terms) {
                b.first = panels;
            } else if let Some(packing) = kernel.b {
                // SAFETY: the block is part of B, and `new` has asserted that its panels fit the scratch memory.
                unsafe { (packing.pack)(b, [columns.len(), terms.len()], scratch.start(), spare) };
                b.first = scratch.start();
            }
            for own in steps(rows.len(), kernel.rows) {
                // With one block of terms, no sums outlast their strip.
                let kept = if *k > self.block_terms { own.start } else { 0 };
                let (row, sums) =
                    (rows.start + own.start, scratch.start().wrapping_add(B_BYTES + kept * pitch));
                let a = self.strips(packed_a, row, &terms);
                let strip = Strip {
                    a,
                    b,
                    rows: own.len(),
                    columns: columns.len(),
                    terms: terms.len(),
                    sums,
                    pitch,
                    spare,
                };
                // SAFETY: `new` has made slabs of whole strips and blocks of whole panels, and has left room for their
                // sums, so the strip is valid. The output has its rows and columns, and they are this thread's.
                unsafe {
                    if terms.start == 0 {
                        sums.write_bytes(0, strip.rows * pitch);
                    }
                    (kernel.multiply)(&strip);
                    if terms.end == *k {
                        epilogue.apply(&strip, top + row, columns.start);
                    }
                }
            }
        }
    }

    /// Where a block's terms of the slab are, from the strip at a row on.
    fn strips(&self, packed_a: &HostBuffer, row: usize, terms: &Range<usize>) -> *mut u8 {
        let bytes = self.kernel.a.line_bytes;
        let before = terms.start / self.block_terms * self.slab_rows * bytes(self.block_terms);
        packed_a.start().wrapping_add(before + row * bytes(terms.len()))
    }

    /// The same of a constant B, from the panel at a column on.
    fn panels(&self, column: usize, terms: &Range<usize>) -> Option<*mut u8> {
        let (all, bytes) = (self.packed_b.as_ref()?, self.kernel.b?.line_bytes);
        let columns = self.product.n.next_multiple_of(self.kernel.columns);
        let before = terms.start / self.block_terms * columns * bytes(self.block_terms);
        Some(all.start().wrapping_add(before + column * bytes(terms.len())))
    }
}

fn piece(len: usize, step: usize, index: usize) -> Range<usize> {
    index * step..len.min((index + 1) * step)
}

fn spare(scratch: &HostBuffer) -> *mut u8 {
    scratch.start().wrapping_add(SCRATCH_BYTES - SPARE_BYTES)
}

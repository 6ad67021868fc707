//! A correlation as a matrix product, whose matrix of patches is never made whole.
//!
//! Blocks of it are gathered into each thread's scratch memory, and go through the tiles of `gemm`.

use std::ops::Range;

use etalon_core::{HostBuffer, Result};
use etalon_ops::layers::Activation;

use super::factor::Factor;
use super::finish::{Finish, finish};
use super::spread::{Block, Side, Spread};
use crate::fast::gemm::pack::{pack, packed_row};
use crate::fast::gemm::tile::{A_ROW_BYTES, Source, kernel, most_rows};
use crate::fast::gemm::{Matrix, Product, even, steps};
use crate::fast::pool::SCRATCH_BYTES;
use crate::fast::real::Real;
use crate::fast::simd::Vector;
use crate::fast::stages::{Address, Pass, Site, share};

/// The tiles, one above another, in a block of A.
const TILES_DOWN: usize = 8;
/// The most in a block of B, which with its padding leaves room for all else in scratch memory.
const B_BYTES: usize = SCRATCH_BYTES / 8;
const MOST_COLUMNS: usize = 1024;

/// `C = A * B`, finished, for each group.
struct Implicit<T> {
    factors: [Factor<T>; 3],
    finish: Finish<T>,
    /// Each group's B, with each block of terms in panels.
    packed: Option<Address<T>>,
    tile: [usize; 2],
    /// The rows, columns and terms.
    block: [usize; 3],
}

/// With `packs_once`, B is constant.
pub fn planned<V: Vector>(
    site: &Site,
    factors: [Factor<V::Real>; 3],
    finish: Finish<V::Real>,
    groups: usize,
    packs_once: bool,
) -> Result<Pass> {
    let (size, [m, n]) = (
        size_of::<V::Real>(),
        [&factors[2].spread.rows, &factors[2].spread.columns].map(Side::len),
    );
    let (k, vectors) = (factors[1].spread.rows.len(), n.div_ceil(V::LANES).min(V::REGISTERS / 8));
    let parts = site.cpu.pool.parts((groups * m * n * size) as f64 * (k + 8) as f64 / 256.0);
    // Threads that share out rows each need all of B, and those that share out columns all of A.
    let cut = if groups.is_multiple_of(parts) || groups >= 4 * parts {
        0
    } else if m >= n {
        1
    } else {
        2
    };
    let own = |axis: usize, len: usize| if cut == axis { len.div_ceil(parts) } else { len };
    let tile = [even(own(1, m), most_rows::<V>(vectors), 1), vectors * V::LANES];
    let terms = even(k, A_ROW_BYTES / size, V::LANES);
    let columns = even(
        own(2, n),
        (B_BYTES.min(site.cpu.l2_bytes / 2) / (terms * size)).min(MOST_COLUMNS),
        tile[1],
    );
    let mut implicit = Implicit {
        factors,
        finish,
        packed: None,
        tile,
        block: [TILES_DOWN * tile[0], columns, terms],
    };

    let packed = packs_once
        .then(|| HostBuffer::new(groups * k * n.next_multiple_of(tile[1]) * size))
        .transpose()?;
    if let Some(packed) = &packed {
        let buffer = HostBuffer::new(SCRATCH_BYTES)?;
        implicit.packed = Some(Address(packed.start().cast()));
        for group in 0..groups {
            for (columns, terms) in steps(n, columns)
                .flat_map(|columns| steps(k, terms).map(move |terms| (columns.clone(), terms)))
            {
                let to = implicit.panels(group, &terms, &columns).expect("just set");
                // SAFETY: the processor has the path, B is written, and these panels are its own.
                unsafe { implicit.pack_b::<V>(group, [terms, columns], buffer.start().cast(), to) };
            }
        }
    }
    Ok(Box::new(move |pool| {
        let _kept = &packed;
        pool.run(parts, |part, scratch| {
            let [groups, rows, columns] =
                [(0, groups, 1), (1, m, tile[0]), (2, n, tile[1])].map(|(axis, len, unit)| {
                    if cut == axis { share(len, parts, unit, part) } else { 0..len }
                });
            for group in groups {
                // SAFETY: the processor has the path, and no other thread has this part of C.
                unsafe {
                    implicit.run::<V>(group, [rows.clone(), columns.clone()], scratch.start())
                };
            }
        });
    }))
}

fn pieces(all: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    steps(all.len(), step).map(move |piece| all.start + piece.start..all.start + piece.end)
}

impl<T: Real> Implicit<T> {
    /// Where a block of B is, if that is packed once.
    fn panels(&self, group: usize, terms: &Range<usize>, columns: &Range<usize>) -> Option<*mut T> {
        let Spread { rows: all_terms, columns: all_columns, .. } = &self.factors[1].spread;
        let width = all_columns.len().next_multiple_of(self.tile[1]);
        Some(
            self.packed?
                .at((group * all_terms.len() + terms.start) * width + columns.start * terms.len()),
        )
    }

    unsafe fn pack_b<V: Vector<Real = T>>(
        &self,
        group: usize,
        block: Block,
        buffer: *mut T,
        to: *mut T,
    ) {
        let [terms, columns] = [block[0].len(), block[1].len()];
        // SAFETY: as for `run`.
        unsafe {
            pack::<V>(
                self.factors[1].block::<V>(group, block, buffer),
                terms,
                columns,
                self.tile[1],
                to,
            )
        }
    }

    /// # Safety
    /// The processor has `V`, no other thread has this part of C, and `scratch` has `SCRATCH_BYTES`.
    unsafe fn run<V: Vector<Real = T>>(
        &self,
        group: usize,
        [rows, columns]: Block,
        scratch: *mut u8,
    ) {
        // In eighths: two for each copy of B, and one each for the copies of A and of C.
        let [packed_b, for_b, for_a, packed_a, for_c, for_earlier] =
            [0, 2, 4, 5, 6, 7].map(|at| scratch.wrapping_add(at * B_BYTES).cast::<T>());
        let [a, b, c] = &self.factors;
        let in_place = c.spread.as_matrix(c.of_group(group)).filter(|matrix| matrix.across == 1);
        for columns in pieces(columns, self.block[1]) {
            for terms in steps(b.spread.rows.len(), self.block[2]) {
                let (is_first, is_last) = (terms.start == 0, terms.end == b.spread.rows.len());
                // SAFETY: the caller's promise. Each block is part of its matrix, and fits its buffer.
                unsafe {
                    let panels = self.panels(group, &terms, &columns).unwrap_or_else(|| {
                        self.pack_b::<V>(group, [terms.clone(), columns.clone()], for_b, packed_b);
                        packed_b
                    });
                    for rows in pieces(rows.clone(), self.block[0]) {
                        let [m, n, k] = [&rows, &columns, &terms].map(Range::len);
                        let block = [rows.clone(), columns.clone()];
                        let mut a = a.block::<V>(group, [rows, terms.clone()], for_a);
                        if a.across != 1 {
                            let width = packed_row::<V>(k);
                            pack::<V>(a, m, k, width, packed_a);
                            a = Matrix { first: packed_a, down: width as isize, across: 1 };
                        }
                        let to = in_place.map_or_else(
                            || Spread::room(&block, true, for_c),
                            |c| c.at(block[0].start, block[1].start),
                        );
                        let mut added = [None; 3];
                        if is_last {
                            let part = |whole: &Factor<T>, room| {
                                whole.block::<V>(group, block.clone(), room)
                            };
                            let [bias, residual] = &self.finish.added;
                            // An activation needs the whole sum, and the copy of C has only these terms.
                            let is_apart = in_place.is_none() && !is_first;
                            added = [
                                bias.as_ref().map(|bias| part(bias, for_b)),
                                residual
                                    .as_ref()
                                    .map(|r| part(r, for_b.wrapping_byte_add(B_BYTES))),
                                is_apart.then(|| part(c, for_earlier)),
                            ];
                        }
                        let b = Matrix { first: panels, down: self.tile[1] as isize, across: 1 };
                        let beta = T::of((!is_first && in_place.is_some()).into());
                        let product = Product { m, n, k, a, b, c: to, alpha: T::one(), beta };
                        self.multiply::<V>(
                            product,
                            added,
                            self.finish.activation.filter(|_| is_last),
                        );
                        if in_place.is_none() {
                            c.spread.scatter(c.of_group(group), block, to, !is_first && !is_last);
                        }
                    }
                }
            }
        }
    }

    /// B is in panels.
    unsafe fn multiply<V: Vector<Real = T>>(
        &self,
        block: Product<T>,
        added: [Option<Matrix<T>>; 3],
        activation: Option<Activation>,
    ) {
        for rows in steps(block.m, self.tile[0]) {
            // SAFETY: as for `run`.
            unsafe {
                for columns in steps(block.n, self.tile[1]) {
                    let mut tile = block.piece(rows.clone(), columns.clone(), 0..block.k);
                    tile.b.first = block.b.first.wrapping_add(columns.start * block.k);
                    kernel::<V>(tile.m, tile.n, Source::Packed)(&tile);
                }
                if activation.is_some() || added.iter().any(Option::is_some) {
                    let added = added.map(|matrix| Some(matrix?.at(rows.start, 0)));
                    finish::<V>(
                        block.c.at(rows.start, 0),
                        [rows.len(), block.n],
                        &added,
                        activation,
                    );
                }
            }
        }
    }
}

//! A correlation as a matrix product whose tiles read the image where it lies, through lists of offsets.
//!
//! Only the filter is packed. Sums go straight to z if its filters are neighbours, and else by way of a buffer.

mod cuts;
mod offsets;
mod pixels;
mod terms;
mod tile;

use std::ops::Range;

use etalon_core::{HostBuffer, Result};
use etalon_ops::layers::Activation;
use etalon_ops::recipe::{Correlation, Strided};

use self::cuts::Cuts;
use self::pixels::{Band, Pixels};
use self::terms::Block;
use self::tile::{FETCHES, Tile};
use super::limits;
use crate::fast::gemm::pack::packed_row;
use crate::fast::gemm::sums::{LINE_BYTES, UNROLL};
use crate::fast::gemm::{Matrix, steps};
use crate::fast::pool::{Pool, SCRATCH_BYTES};
use crate::fast::real::Real;
use crate::fast::simd::Vector;
use crate::fast::stages::copy::copier;
use crate::fast::stages::{Address, Pass, Site};

/// A sum of this many terms is worth far more than moving it alone.
const LONG_SUM: usize = 1024;

/// One view of each group.
#[derive(Clone, Copy)]
struct Grouped<T> {
    first: Address<T>,
    /// From one group to the next, and from one filter to the next.
    apart: [isize; 2],
}

impl<T> Grouped<T> {
    /// `axis` is that of the filters, if it has one.
    fn new(site: &Site, view: &Strided, axis: Option<usize>) -> Grouped<T> {
        let filters =
            axis.map_or(0, |axis| if view.shape[axis] > 1 { view.strides[axis] } else { 1 });
        Grouped { first: Address(site.first(view)), apart: [view.strides[0], filters] }
    }

    fn at(self, group: usize, filter: usize) -> *mut T {
        self.first
            .0
            .wrapping_offset(group as isize * self.apart[0] + filter as isize * self.apart[1])
    }
}

struct Direct<T> {
    image: Grouped<T>,
    filter: Grouped<T>,
    z: Grouped<T>,
    bias: Option<Grouped<T>>,
    residual: Option<Grouped<T>>,
    activation: Option<Activation>,
    groups: usize,
    cuts: Cuts,
    bands: Vec<Band>,
    blocks: Vec<Block>,
    /// By group, task's filters, block and panel. Without it, each task packs its own.
    packed: Option<HostBuffer>,
    /// Whether the filter is small enough to stay in cache, so that tiles fetch the image in its place.
    filter_stays: bool,
}

/// Whether filters are neighbours in a view like z.
fn has_filters_last(view: &Strided) -> bool {
    view.shape[2] == 1 || view.strides[2] == 1
}

/// Whether tiles can add its bias and its residual, and so apply its activation.
pub fn can_finish(Correlation { bias, residual, z, .. }: &Correlation) -> bool {
    let lies_as_z = |view: &Strided| {
        (1..5).all(|axis| z.shape[axis] == 1 || view.strides[axis] == z.strides[axis])
    };
    bias.iter().all(has_filters_last)
        && residual.iter().all(|view| has_filters_last(z) && lies_as_z(view))
}

/// For a correlation that it [can finish](can_finish).
pub fn prepare<V: Vector>(site: &Site, correlation: &Correlation) -> Result<Pass> {
    let Correlation { image, filter, bias, residual, activation, z, .. } = correlation;
    let (cuts, mut pixels) =
        (Cuts::new::<V>(site.cpu, correlation, !has_filters_last(z)), Pixels::of(correlation));
    let Cuts { sizes: [m, n, k], tile, most, parts } = cuts;
    if most[0] < m.min(2 * tile[0] * pixels.kinds.len()) && k >= LONG_SUM {
        pixels.sort_by_taps();
    }
    let bands =
        pixels.bands(most[0], tile[0], (!has_filters_last(z)).then(|| packed_row::<V>(most[1])));
    let (groups, bytes) = (z.shape[0], k * n.next_multiple_of(V::LANES) * size_of::<V::Real>());
    let like_z = |view| Grouped::new(site, view, Some(2));
    let direct = Direct {
        image: Grouped::new(site, image, None),
        filter: Grouped::new(site, filter, Some(1)),
        z: like_z(z),
        bias: bias.as_ref().map(like_z),
        residual: residual.as_ref().map(like_z),
        activation: *activation,
        groups,
        cuts,
        blocks: terms::blocks(correlation, &pixels.kinds, [most[2], tile[0] + 1]),
        packed: (filter.is_constant || bands.len() > 1)
            .then(|| HostBuffer::new(groups * bytes))
            .transpose()?,
        bands,
        filter_stays: bytes <= site.cpu.l2_bytes / 6,
    };
    if filter.is_constant {
        direct.pack_all::<V>(&mut Pool::new(1)?, 1);
    }
    let packs_first = !filter.is_constant && direct.packed.is_some();
    // Groups that lie side by side in each pixel are best made by one thread, one after another.
    let groups_within = [1, 3, 4]
        .iter()
        .all(|&axis| z.shape[axis] == 1 || z.strides[axis].abs() > z.strides[0].abs());
    Ok(Box::new(move |pool| {
        if packs_first {
            direct.pack_all::<V>(pool, parts);
        }
        let (bands, across) = (direct.bands.len(), n.div_ceil(most[1]));
        pool.deal(parts, groups * bands * across, |task, scratch| {
            let (outer, columns) = (task / across, direct.columns(task % across));
            let (group, band) = if groups_within {
                (outer % groups, outer / groups)
            } else {
                (outer / bands, outer % bands)
            };
            // SAFETY: the processor has the path, and no other task has this part of z.
            unsafe { direct.run::<V>(group, &direct.bands[band], columns, scratch) };
        });
    }))
}

/// One of the four quarters of scratch memory.
fn quarter<T>(scratch: &HostBuffer, index: usize) -> *mut T {
    scratch.start().wrapping_add(index * SCRATCH_BYTES / 4).cast()
}

impl<T: Real> Direct<T> {
    /// The filters of the tasks with this number.
    fn columns(&self, number: usize) -> Range<usize> {
        let (all, each) = (self.cuts.sizes[1], self.cuts.most[1]);
        number * each..all.min((number + 1) * each)
    }

    /// Where some panels are, if the whole filter is packed.
    fn panels<V: Vector>(
        &self,
        group: usize,
        columns: &Range<usize>,
        block: &Block,
    ) -> Option<*mut T> {
        let [_, n, k] = self.cuts.sizes;
        let before = (group * n.next_multiple_of(V::LANES) + columns.start) * k
            + block.start * columns.len().next_multiple_of(V::LANES);
        Some(self.packed.as_ref()?.start().cast::<T>().wrapping_add(before))
    }

    fn pack_all<V: Vector<Real = T>>(&self, pool: &mut Pool, parts: usize) {
        let (blocks, across) = (self.blocks.len(), self.cuts.sizes[1].div_ceil(self.cuts.most[1]));
        pool.deal(parts, self.groups * across * blocks, |task, scratch| {
            let (group, columns) = (task / blocks / across, self.columns(task / blocks % across));
            let block = &self.blocks[task % blocks];
            let to = self.panels::<V>(group, &columns, block).expect("memory for it");
            // SAFETY: the processor has the path, and no other task has these panels.
            unsafe { self.pack::<V>(group, &columns, block, [to, quarter(scratch, 1)]) };
        });
    }

    unsafe fn pack<V: Vector<Real = T>>(
        &self,
        group: usize,
        columns: &Range<usize>,
        block: &Block,
        [to, buffer]: [*mut T; 2],
    ) {
        for panel in steps(columns.len(), self.cuts.tile[1]) {
            let from = (self.filter.at(group, columns.start + panel.start), self.filter.apart[1]);
            // SAFETY: as for `run`.
            unsafe {
                block.pack::<V>(from, panel.len(), [to.add(panel.start * block.len()), buffer])
            };
        }
    }

    /// # Safety
    /// The processor has `V`, and no other thread has this part of z.
    unsafe fn run<V: Vector<Real = T>>(
        &self,
        group: usize,
        band: &Band,
        columns: Range<usize>,
        scratch: &HostBuffer,
    ) {
        let z = self.z.at(group, columns.start);
        let c = if band.in_z.is_empty() { z } else { quarter(scratch, 2) };
        let (image, width) = (self.image.at(group, 0), self.cuts.tile[1]);
        let across = columns.len().div_ceil(width);
        // SAFETY: the caller's promise. The cuts leave room for a block, a panel and the sums, and
        // the runs of a strip are of its taps that are inside the image.
        unsafe {
            for block in &self.blocks {
                let (is_first, is_last) =
                    (block.start == 0, block.start + block.len() == self.cuts.sizes[2]);
                let panels = self.panels::<V>(group, &columns, block).unwrap_or_else(|| {
                    self.pack::<V>(
                        group,
                        &columns,
                        block,
                        [quarter(scratch, 0), quarter(scratch, 1)],
                    );
                    quarter(scratch, 0)
                });
                let activation = self.activation.filter(|_| is_last);
                let (limits, fetches) =
                    (limits(activation), (block.len() / UNROLL * FETCHES).max(1));
                // Between them, the tiles of a block fetch the next block of the filter.
                let bytes = block.len() * columns.len().next_multiple_of(V::LANES) * size_of::<T>();
                let (mut later, mut left) =
                    (panels.wrapping_byte_add(bytes).cast::<u8>().cast_const(), bytes);
                let step =
                    (2 * bytes).div_ceil(band.strips.len() * across * fetches).min(LINE_BYTES);
                let fetches_filter = self.packed.is_some() && !self.filter_stays;
                for (number, (rows, taps)) in band.strips.iter().enumerate() {
                    let runs = &block.runs[*taps];
                    let fetched =
                        runs.iter().map(|run| run.len() / UNROLL * FETCHES).sum::<usize>();
                    let mut ahead = (later, 0);
                    if let (false, Some((below, _))) = (fetches_filter, band.strips.get(number + 1))
                    {
                        // Where the next strip's last term is, and what follows that.
                        let (first, last) =
                            (band.rows[below.start].image, band.rows[below.end - 1].image);
                        let span = (last - first).unsigned_abs() * size_of::<T>() * below.len()
                            / (below.len() - 1).max(1);
                        let end = block.in_image[block.len() - 1]
                            - (span / size_of::<T>() / below.len()) as isize;
                        ahead = (
                            image.wrapping_offset(first + end + 1).cast_const().cast(),
                            (span / (across * fetched).max(1)).min(LINE_BYTES),
                        );
                    }
                    for panel in steps(columns.len(), width) {
                        if fetches_filter {
                            ahead = (later, if left > 0 { step } else { 0 });
                            (later, left) = (
                                later.wrapping_add(ahead.1 * fetched),
                                left.saturating_sub(step * fetched),
                            );
                        }
                        let of = |view: Grouped<T>| {
                            view.at(group, columns.start + panel.start).cast_const()
                        };
                        let tile = Tile {
                            rows: &band.rows[rows.clone()],
                            columns: panel.len(),
                            image,
                            in_image: &block.in_image,
                            runs,
                            panel: panels.add(panel.start * block.len()),
                            bias: self.bias.filter(|_| is_first).map(of),
                            addend: if is_first {
                                self.residual.map(of)
                            } else {
                                Some(c.add(panel.start).cast_const())
                            },
                            limits,
                            c: c.add(panel.start),
                            ahead,
                        };
                        tile::compute::<V>(&tile);
                        if activation == Some(Activation::Gelu) {
                            tile::gelu::<V>(&tile);
                        }
                        ahead.0 = ahead.0.wrapping_add(ahead.1 * fetched);
                    }
                }
            }
            let sums =
                Matrix { first: c, down: packed_row::<V>(self.cuts.most[1]) as isize, across: 1 };
            for stretch in &band.in_z {
                let to = Matrix {
                    first: z.offset(stretch.first),
                    down: stretch.step,
                    across: self.z.apart[1],
                };
                copier::<V>()(
                    sums.at(stretch.places.start, 0),
                    to,
                    stretch.places.len(),
                    columns.len(),
                );
            }
        }
    }
}

//! A correlation as a matrix product whose tiles read the image where it lies, through lists of offsets.
//!
//! Only the filter is packed. Sums go straight to z if its filters are neighbours, and else by way of a buffer.

mod cuts;
mod offsets;
mod pixels;
mod prefetch;
mod shared;
mod terms;
mod tile;

use std::ops::Range;
use std::sync::Arc;

use etalon_core::{HostBuffer, Result};
use etalon_ops::layers::Activation;
use etalon_ops::recipe::{Correlation, Strided};

use self::cuts::Cuts;
use self::pixels::{Band, Pixels};
use self::prefetch::{PREFETCHES, PrefetchQueue, prefetches};
use self::terms::Block;
use self::tile::Tile;
use super::limits;
use crate::fast::gemm::pack::packed_row;
use crate::fast::gemm::sums::UNROLL;
use crate::fast::gemm::{Matrix, steps};
use crate::fast::pool::{Pool, SCRATCH_BYTES};
use crate::fast::real::Real;
use crate::fast::simd::Vector;
use crate::fast::stages::copy::copier;
use crate::fast::stages::{Address, Pass, Site};

/// A sum of this many terms is worth far more than moving it alone.
const LONG_SUM: usize = 1024;
/// With no more terms than this, planning a tile's prefetches costs more than they save.
const SHORT_SUM: usize = 32;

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
    packed: Option<Arc<HostBuffer>>,
    /// Whether the filter is small enough to stay in cache, so that tiles prefetch the image in its place.
    filter_stays: bool,
    /// Whether tasks go from the last to the first. Steps that share a filter do so in turn, so that each begins on the
    /// part that the one before has left in cache.
    is_reversed: bool,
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
    // A tile prefetches a row of C in each round. One of a single vector is bound by its loads, and has no time for that.
    let rounds = if tile[1] == V::LANES { 1 } else { tile[0] + 1 };
    let like_z = |view| Grouped::new(site, view, Some(2));
    let mut direct = Direct {
        image: Grouped::new(site, image, None),
        filter: Grouped::new(site, filter, Some(1)),
        z: like_z(z),
        bias: bias.as_ref().map(like_z),
        residual: residual.as_ref().map(like_z),
        activation: *activation,
        groups,
        cuts,
        blocks: terms::blocks(correlation, &pixels.kinds, [most[2], rounds]),
        packed: (filter.is_constant || bands.len() > 1)
            .then(|| HostBuffer::new(groups * bytes).map(Arc::new))
            .transpose()?,
        bands,
        filter_stays: bytes <= site.cpu.l2_bytes / 6,
        is_reversed: false,
    };
    if filter.is_constant {
        let (mut pool, across) = (Pool::new(1)?, n.div_ceil(most[1]));
        for number in 0..across {
            direct.pack_all::<V>(&mut pool, 1, number..number + 1);
            site.has_repacked_first(filter, direct.columns(number).end);
        }
        site.has_repacked(filter);
        let address = site.first::<V::Real>(filter).addr();
        direct.packed = direct.packed.map(|own| shared::deduplicated(address, own));
        direct.is_reversed =
            direct.packed.as_ref().is_some_and(|own| Arc::strong_count(own) % 2 == 0);
    }
    let packs_first = !filter.is_constant && direct.packed.is_some();
    // Groups that lie side by side in each pixel are best made by one thread, one after another.
    let groups_within = [1, 3, 4]
        .iter()
        .all(|&axis| z.shape[axis] == 1 || z.strides[axis].abs() > z.strides[0].abs());
    Ok(Box::new(move |pool| {
        let (bands, across) = (direct.bands.len(), n.div_ceil(most[1]));
        if packs_first {
            direct.pack_all::<V>(pool, parts, 0..across);
        }
        pool.deal(parts, groups * bands * across, |task, scratch| {
            let (outer, mut number) = (task / across, task % across);
            if direct.is_reversed {
                // Within each thread's share, which stays the same.
                let part = (0..parts)
                    .map(|part| part * across / parts..(part + 1) * across / parts)
                    .find(|own| own.contains(&number));
                number = part.map_or(number, |own| own.start + own.end - 1 - number);
            }
            let columns = direct.columns(number);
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

    /// The filters of the tasks with these numbers, in every group.
    fn pack_all<V: Vector<Real = T>>(&self, pool: &mut Pool, parts: usize, numbers: Range<usize>) {
        let (blocks, across) = (self.blocks.len(), numbers.len());
        pool.deal(parts, self.groups * across * blocks, |task, scratch| {
            let (group, columns) =
                (task / blocks / across, self.columns(numbers.start + task / blocks % across));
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
            // SAFETY: the filter has these columns and terms, and `to` and `buffer` have room for their panels.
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
        // SAFETY: the processor has `V`, and this part of z is the thread's own. The cuts leave room for a block, a panel and the sums.
        unsafe {
            for block in &self.blocks {
                let panels = self.panels::<V>(group, &columns, block).unwrap_or_else(|| {
                    let room = [quarter(scratch, 0), quarter(scratch, 1)];
                    self.pack::<V>(group, &columns, block, room);
                    room[0]
                });
                self.add_block::<V>((group, band, &columns), block, [panels, c]);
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

    /// Adds a block of terms to the sums of a task, which are at `c`.
    unsafe fn add_block<V: Vector<Real = T>>(
        &self,
        (group, band, columns): (usize, &Band, &Range<usize>),
        block: &Block,
        [panels, c]: [*mut T; 2],
    ) {
        let (image, width) = (self.image.at(group, 0).cast_const(), self.cuts.tile[1]);
        let (is_first, across) = (block.start == 0, columns.len().div_ceil(width));
        let activation =
            self.activation.filter(|_| block.start + block.len() == self.cuts.sizes[2]);
        let [bias, residual] =
            [self.bias, self.residual].map(|view| Some(view?.at(group, columns.start)));
        let (bias, addend) = if is_first { (bias, residual) } else { (None, Some(c)) };
        // The next block of the filter follows this one. It should have come halfway through the tiles.
        let prefetches_filter = self.packed.is_some() && !self.filter_stays;
        let len =
            block.len() * columns.len().next_multiple_of(V::LANES) * usize::from(prefetches_filter);
        let mut queue = PrefetchQueue::new(
            if self.is_reversed && self.blocks.len() == 1 {
                panels.wrapping_sub(len)
            } else {
                panels.wrapping_add(len)
            },
            len,
            band.strips.len() * across * (block.len() / UNROLL * PREFETCHES) / 2,
        );
        let prefetches_image = !prefetches_filter && block.len() > SHORT_SUM && width > V::LANES;
        for (number, (rows, taps)) in band.strips.iter().enumerate() {
            let runs = &block.runs[*taps];
            let own_prefetches = prefetches(runs);
            if prefetches_image {
                let (below, _) = &band.strips[(number + 1).min(band.strips.len() - 1)];
                queue = PrefetchQueue::of_strip(
                    image,
                    &band.rows[below.clone()],
                    block,
                    across * own_prefetches,
                );
            }
            for panel in steps(columns.len(), width) {
                let of_panel = |first: *mut T| first.wrapping_add(panel.start).cast_const();
                let tile = Tile {
                    rows: &band.rows[rows.clone()],
                    columns: panel.len(),
                    image,
                    in_image: &block.in_image,
                    runs,
                    panel: panels.wrapping_add(panel.start * block.len()),
                    bias: bias.map(of_panel),
                    addend: addend.map(of_panel),
                    limits: limits(activation),
                    c: c.wrapping_add(panel.start),
                    prefetch: queue.take(own_prefetches),
                };
                // SAFETY: the tile is valid: its runs are only of taps inside the image, the panel holds the whole
                // block, and its rows of C are this task's own.
                unsafe {
                    tile::compute::<V>(&tile);
                    if activation == Some(Activation::Gelu) {
                        tile::gelu::<V>(&tile);
                    }
                }
            }
        }
    }
}

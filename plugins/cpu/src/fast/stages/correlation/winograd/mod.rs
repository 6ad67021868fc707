//! 3x3 convolutions in f32 by Winograd's minimal filtering (Lavin and Gray, 2016).
//!
//! Patches of the image and the filters are transformed, and each position of a patch is then one matrix product. A
//! task takes a band of tiles through all three stages while they are in cache.

mod cuts;
mod transforms;

use std::ops::Range;

use etalon_core::{HostBuffer, Result, Step};
use etalon_ops::layers::Activation;
use etalon_ops::recipe::{Correlation, Function, Map, Place, Recipe, Stage, Strided};

use self::cuts::Cuts;
use self::transforms::{Kernels, Planes, SIDE, Target, kernels};
use super::direct::can_finish;
use super::limits;
use crate::fast::Cpu;
use crate::fast::gemm::prefetch::{Prefetch, iterations};
use crate::fast::gemm::tile::compute_packed;
use crate::fast::gemm::{Matrix, Product, steps};
use crate::fast::pool::Pool;
use crate::fast::simd::hints::LINE_BYTES;
use crate::fast::simd::{Vector, on_path};
use crate::fast::stages::{Address, Pass, Site};

/// With fewer channels or filters, the transforms are most of the work.
const FEWEST: usize = 8;

/// How a correlation of a step is cut, if it is computed here. No bound admits that for a gradient of weights, nor for one
/// phase of a strided `dx`, whose tiles would not be of neighbours.
fn cuts(cpu: &Cpu, step: &Step, correlation: &Correlation) -> Option<Cuts> {
    let Correlation { image, filter, z, slides, .. } = correlation;
    let suits = z.shape[0] == 1
        && step.op() == "conv2d"
        && step.ints("stride").is_ok_and(|stride| stride == [1, 1])
        && filter.shape[3..] == [3, 3]
        && image.shape[2].min(z.shape[2]) >= FEWEST
        && slides.iter().all(|slide| slide.stride == 1 && slide.dilation.abs() == 1)
        && step.optional("dw").is_none_or(|dw| z.place != Place::Buffer(dw.buffer));
    fn best<V: Vector>(cpu: &Cpu, correlation: &Correlation) -> Option<Cuts> {
        Cuts::best::<V>(cpu, correlation)
    }
    suits.then(|| on_path!(cpu.simd, f32, best(cpu, correlation), else None))?
}

/// The side of the largest tiles in a convolution's recipe, or 0 if it has none.
pub fn tile(cpu: &Cpu, step: &Step, recipe: &Recipe) -> usize {
    let tiles = recipe.stages.iter().filter_map(|stage| match stage {
        Stage::Correlation(own) => Some(cuts(cpu, step, own)?.tile),
        _ => None,
    });
    tiles.max().unwrap_or(0)
}

/// Gives each correlation that is computed here its channels last, by copies, and no more to finish than it can.
pub fn rewrite(cpu: &Cpu, step: &Step, recipe: &mut Recipe) {
    let copy = |from: &Strided, z: &Strided| {
        Stage::Map(Map {
            function: Function::Copy,
            inputs: vec![from.clone()],
            scalars: [0.0; 3],
            z: z.clone(),
        })
    };
    for stage in std::mem::take(&mut recipe.stages) {
        let mut own = match stage {
            Stage::Correlation(own) if cuts(cpu, step, &own).is_some() => *own,
            other => {
                recipe.stages.push(other);
                continue;
            }
        };
        let [image, z] = [&own.image, &own.z].map(|view| {
            let &[_, _, channels, height, width] = &view.shape[..] else {
                unreachable!("five axes")
            };
            (view.strides[2] != 1).then(|| {
                recipe.temporaries.push(view.count());
                let strides = [0, height * width * channels, 1, width * channels, channels]
                    .map(usize::cast_signed)
                    .into();
                Strided {
                    place: Place::Temporary(recipe.temporaries.len() - 1),
                    strides,
                    offset: 0,
                    is_constant: false,
                    ..view.clone()
                }
            })
        });
        let mut after = Vec::new();
        if !can_finish(&own) || own.activation == Some(Activation::Gelu) {
            after.extend(own.finishing().into_iter().map(Stage::Map));
            own = Correlation::bare(own.image, own.filter, own.z, own.slides);
        }
        if let Some(z) = z {
            after.insert(0, copy(&z, &own.z));
            own.z = z;
        }
        if let Some(image) = image {
            recipe.stages.push(copy(&own.image, &image));
            own.image = image;
        }
        recipe.stages.push(Stage::Correlation(Box::new(own)));
        recipe.stages.extend(after);
    }
}

/// A view's first element, and its strides but for that of the groups.
#[derive(Clone, Copy)]
struct View(Address<f32>, [isize; 4]);

struct Winograd {
    cuts: Cuts,
    kernels: Kernels,
    multiply: unsafe fn(&Product<f32>, Option<Prefetch>),
    image: View,
    filter: View,
    z: View,
    bias: Option<View>,
    residual: Option<View>,
    limits: [f32; 2],
    /// Of the image and of z, down and across; and where the first patch begins.
    sizes: [[usize; 2]; 2],
    origin: [isize; 2],
    /// The transformed filter: by block of filters, position, panel and channel.
    packed: HostBuffer,
    /// What a patch has outside the image.
    zeros: Vec<f32>,
}

/// For a correlation of a recipe that has been [rewritten](rewrite). None if it is not computed here.
pub fn prepare(site: &Site, step: &Step, correlation: &Correlation) -> Result<Option<Pass>> {
    let Some(cuts) = cuts(site.cpu, step, correlation) else { return Ok(None) };
    let Correlation { image, filter, bias, residual, activation, z, slides } = correlation;
    let view =
        |own: &Strided| View(Address(site.first(own)), [1, 2, 3, 4].map(|axis| own.strides[axis]));
    let (mut taps, mut origin) = (view(filter), slides.map(|slide| slide.start));
    // Taps that run backwards are those of the flipped filter.
    for side in (0..2).filter(|&side| slides[side].dilation < 0) {
        taps.0.0 = taps.0.0.wrapping_offset(2 * taps.1[2 + side]);
        (taps.1[2 + side], origin[side]) = (-taps.1[2 + side], origin[side] - 2);
    }
    type Multiply = unsafe fn(&Product<f32>, Option<Prefetch>);
    fn of_path<V: Vector<Real = f32>>(tile: usize) -> (Kernels, Multiply) {
        (kernels::<V>(tile), compute_packed::<V>)
    }
    let (kernels, multiply) =
        on_path!(site.cpu.simd, f32, of_path(cuts.tile), else return Ok(None));
    let [least, most] = limits(*activation);
    let own = Winograd {
        cuts,
        kernels,
        multiply,
        image: view(image),
        filter: taps,
        z: view(z),
        bias: bias.as_ref().map(view),
        residual: residual.as_ref().map(view),
        limits: [least.unwrap_or(f32::NEG_INFINITY), most.unwrap_or(f32::INFINITY)],
        sizes: [image, z].map(|own| [own.shape[3], own.shape[4]]),
        origin,
        packed: HostBuffer::new(cuts.filter_bytes())?,
        zeros: vec![0.0; cuts.channels],
    };
    let is_constant = filter.is_constant;
    if is_constant {
        own.pack(&mut Pool::new(1)?, 1);
        site.has_repacked(filter);
    }
    Ok(Some(Box::new(move |pool| {
        if !is_constant {
            own.pack(pool, cuts.parts);
        }
        let bands = cuts.tiles.div_ceil(cuts.rows);
        pool.deal(cuts.parts, bands * cuts.filters.div_ceil(cuts.share), |task, scratch| {
            let piece =
                |index: usize, each: usize, all: usize| index * each..all.min((index + 1) * each);
            let (tiles, filters) = (
                piece(task % bands, cuts.rows, cuts.tiles),
                piece(task / bands, cuts.share, cuts.filters),
            );
            // SAFETY: the processor has the path, no other task has this part of z, and the cuts fit the scratch memory.
            unsafe { own.run(tiles, filters, scratch.start().cast()) };
        });
    })))
}

impl Winograd {
    /// The planes of the block of filters that begins with this one, and its width in whole vectors.
    fn block(&self, filter: usize) -> (Planes, usize) {
        let Cuts { channels, filters, columns, lanes, .. } = self.cuts;
        let width = columns.min(filters - filter).next_multiple_of(lanes);
        let first = self
            .packed
            .start()
            .cast::<f32>()
            .wrapping_add(filter * self.cuts.positions() * channels);
        (Planes { first, apart: channels * width }, width)
    }

    fn pack(&self, pool: &mut Pool, parts: usize) {
        let (Cuts { channels, filters, columns, kernel, lanes, .. }, View(first, strides)) =
            (self.cuts, self.filter);
        // A cache line of each filter at a time.
        let pieces = channels.div_ceil(16);
        pool.deal(parts, filters.div_ceil(columns) * pieces, |task, _| {
            let (start, from) = (task / pieces * columns, task % pieces * 16);
            let ((block, width), first) = (self.block(start), first);
            for vector in (0..width).step_by(lanes) {
                let (panel, mut taps) = (vector / kernel[1] * kernel[1], [[[0.0; 16]; 3]; 3]);
                for channel in from..channels.min(from + 16) {
                    let at =
                        panel * channels + channel * kernel[1].min(width - panel) + vector - panel;
                    // SAFETY: the filter has these elements, and no other task has this channel of this block.
                    unsafe {
                        for lane in 0..lanes.min(filters - start - vector) {
                            let own = first.0.offset(
                                (start + vector + lane) as isize * strides[0]
                                    + channel as isize * strides[1],
                            );
                            for row in 0..3 {
                                for column in 0..3 {
                                    taps[row][column][lane] = *own.offset(
                                        row as isize * strides[2] + column as isize * strides[3],
                                    );
                                }
                            }
                        }
                        (self.kernels.filter)(
                            &taps,
                            Planes { first: block.first.add(at), ..block },
                        );
                    }
                }
            }
        });
    }

    /// The item of a tile, and the row and column of its first output.
    fn place(&self, tile: usize) -> [isize; 3] {
        let ([down, across], side) = (self.cuts.grid, self.cuts.tile);
        [tile / across / down, tile / across % down * side, tile % across * side]
            .map(usize::cast_signed)
    }

    /// # Safety
    /// The processor has the path, no other thread has this part of z, and `scratch` has the planes of a task.
    unsafe fn run(&self, tiles: Range<usize>, filters: Range<usize>, scratch: *mut f32) {
        let Cuts { tile: side, channels, columns, pitch, rows, .. } = self.cuts;
        // An odd number of cache lines apart, so that the positions of a patch fall into different sets.
        let planes = |first, len: usize| Planes { first, apart: (len.div_ceil(16) | 1) * 16 };
        let inputs = planes(scratch, rows * pitch);
        let sums =
            planes(scratch.wrapping_add(self.cuts.positions() * inputs.apart), rows * columns);
        let inside = |size: [usize; 2], [row, column]: [isize; 2]| {
            (row as usize) < size[0] && (column as usize) < size[1]
        };
        // SAFETY: only pixels that are inside the image or z are used, each with its channels, and the planes have these tiles.
        unsafe {
            for (index, tile) in tiles.clone().enumerate() {
                let ([item, top, left], View(first, strides)) = (self.place(tile), self.image);
                let mut pixels = [[self.zeros.as_ptr(); SIDE]; SIDE];
                for (row, pixels) in (top + self.origin[0]..).zip(&mut pixels[..side + 2]) {
                    for (column, pixel) in (left + self.origin[1]..).zip(pixels) {
                        if inside(self.sizes[0], [row, column]) {
                            *pixel = first
                                .0
                                .offset(item * strides[0] + row * strides[2] + column * strides[3]);
                        }
                    }
                }
                (self.kernels.input)(
                    &pixels,
                    channels,
                    Planes { first: inputs.first.add(index * pitch), ..inputs },
                );
            }
            for start in filters.clone().step_by(columns) {
                self.multiply(tiles.len(), start, [inputs, sums]);
                let of_block = |view: View| view.0.0.add(start);
                let mut target = Target {
                    pixels: [[None; 4]; 4],
                    z: of_block(self.z),
                    residual: self.residual.map(|view| of_block(view).cast_const()),
                    bias: self.bias.map(|view| of_block(view).cast_const()),
                    limits: self.limits,
                };
                for (index, tile) in tiles.clone().enumerate() {
                    let ([item, top, left], strides) = (self.place(tile), self.z.1);
                    for (row, pixels) in (top..).zip(&mut target.pixels[..side]) {
                        for (column, pixel) in (left..).zip(pixels) {
                            *pixel = inside(self.sizes[1], [row, column]).then(|| {
                                item * strides[0] + row * strides[2] + column * strides[3]
                            });
                        }
                    }
                    let from = Planes { first: sums.first.add(index * columns), ..sums };
                    (self.kernels.output)(from, columns.min(filters.end - start), &target);
                }
            }
        }
    }

    /// The products of so many tiles with the block of filters that begins at `start`.
    unsafe fn multiply(&self, tiles: usize, start: usize, [inputs, sums]: [Planes; 2]) {
        let Cuts { channels: k, columns, kernel, pitch, .. } = self.cuts;
        let ((block, width), strips) = (self.block(start), tiles.div_ceil(kernel[0]));
        let matrix =
            |first: *mut f32, down: usize| Matrix { first, down: down as isize, across: 1 };
        for position in 0..self.cuts.positions() {
            for panel in steps(width, kernel[1]) {
                let (n, first) = (
                    panel.len(),
                    block.first.wrapping_add(position * block.apart + panel.start * k),
                );
                // The strips share the prefetching of the next panel, which follows this one.
                let each = k * n * size_of::<f32>() / strips;
                let (a, c) = (
                    inputs.first.wrapping_add(position * inputs.apart),
                    sums.first.wrapping_add(position * sums.apart + panel.start),
                );
                for strip in 0..strips {
                    let row = strip * tiles / strips;
                    let m = (strip + 1) * tiles / strips - row;
                    let step = (each / (m * iterations(m, k)).max(1)).min(2 * LINE_BYTES);
                    let next = Prefetch {
                        first: first.wrapping_add(k * n).cast::<u8>().wrapping_add(strip * each),
                        apart: (each / m) as isize,
                        step,
                    };
                    let (a, b, c) = (
                        matrix(a, pitch).at(row, 0),
                        matrix(first, n),
                        matrix(c, columns).at(row, 0),
                    );
                    // SAFETY: the processor has the path. The planes have these rows, and the panel has whole vectors.
                    unsafe {
                        (self.multiply)(
                            &Product { m, n, k, a, b, c, alpha: 1.0, beta: 0.0 },
                            Some(next),
                        )
                    };
                }
            }
        }
    }
}

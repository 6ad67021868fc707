//! `qconv2d`, `qdense` and `qmatmul`: cuts one into tasks, each a band of pixels by a panel of filters.

use std::cell::UnsafeCell;
use std::ops::Range;

use etalon_core::{HostBuffer, Result};
use etalon_ops::recipe::Correlation;

use super::block::{BLOCK, Line};
use super::epilogue::{self, Epilogue, Filters, Sums};
use super::image::Image;
use super::panel::{Panel, Terms, WORD, words_of};
use super::tile::{Kernel, Strip};
use super::{Operands, depthwise};
use crate::fast::gemm::{even, steps};
use crate::fast::pool::Pool;
use crate::fast::simd::hints::LINE_BYTES;
use crate::fast::{Call, Cpu};

/// The pixels whose sums are finished together, while they are in the first-level cache. Each kernel's rows divide it.
const STRIP: usize = 48;
/// The most blocks in a panel.
const MOST_BLOCKS: usize = 4;
/// Roughly the products that a core adds in a nanosecond.
const RATE: f64 = 80.0;

/// A panel that one task may pack, while nothing reads it.
#[derive(Default)]
struct Slot(UnsafeCell<Panel>);

// SAFETY: each is written by one task of the packing, and read only after all those have ended.
unsafe impl Sync for Slot {}

struct Product {
    kernel: Kernel,
    image: Image,
    /// Along the filters of the first group.
    filters: Line<i8>,
    /// From one group to the next: in the weights, in z, in the residual, and in a vector of all filters.
    apart: [isize; 4],
    /// The groups, and the filters of each. A depthwise convolution counts as one group.
    sizes: [usize; 2],
    /// Where each pixel's first tap is in the copy of the image, and where it is in z and in the residual.
    in_image: Vec<isize>,
    in_outputs: Vec<[isize; 2]>,
    /// Each term's place in the image and in a filter.
    terms: Vec<(usize, isize)>,
    /// The same in words, unless it is depthwise.
    words: Option<Vec<Terms>>,
    /// By group.
    panels: Vec<Slot>,
    /// Weights of 1, which sum the image where the weights have zero points.
    ones: Option<Panel>,
    epilogue: Epilogue,
    band: usize,
    parts: usize,
}

/// # Safety
/// The processor has `F32x8`, and the instruction sets of the kernels.
pub unsafe fn prepare(
    cpu: &mut Cpu,
    kernel: Kernel,
    finishes: epilogue::Kernels,
    operands: Operands,
) -> Result<Call> {
    let correlation = Correlation::of_quantised(operands.step)?;
    let mut product = Product::new(cpu, kernel, finishes, operands, &correlation)?;
    let is_constant = correlation.filter.is_constant;
    // SAFETY: the weights are in their buffer. The line of ones has one element, and no term moves it.
    unsafe {
        if is_constant {
            product.pack(&mut cpu.pool);
            product.panels.iter_mut().for_each(|slot| slot.0.get_mut().words.shrink_to_fit());
        }
        if product.epilogue.w_zero.is_some() && product.words.is_some() {
            let (mut ones, mut one) = (Panel::default(), 1);
            let words = words_of(product.terms.iter().map(|term| (term.0, 0)));
            ones.pack(Line { first: &raw mut one, step: 0 }, [1, kernel.blocks], &words, false);
            product.ones = Some(ones);
        }
    }
    let totals = if product.ones.is_some() { product.sizes[0] * product.in_image.len() } else { 0 };
    cpu.pool.reserve_workspace(product.image.bytes + totals * size_of::<i32>())?;
    // SAFETY: each operand lies in a buffer that outlives the step, and the output has one to itself.
    Ok(Box::new(move |cpu, _| unsafe {
        if !is_constant {
            product.pack(&mut cpu.pool);
        }
        product.run(&mut cpu.pool);
    }))
}

impl Product {
    fn new(
        cpu: &Cpu,
        kernel: Kernel,
        finishes: epilogue::Kernels,
        operands: Operands,
        correlation: &Correlation,
    ) -> Result<Product> {
        let Correlation { filter, residual, activation, z, slides, .. } = correlation;
        let x_zero = operands.line(&operands.step.operand("x_zero")?.into(), 0);
        let image = Image::new(operands, correlation, x_zero);
        let [groups, filters, channels, height, width] =
            std::array::from_fn(|axis| filter.shape[axis]);
        let is_depthwise =
            groups > 1 && [filters, channels] == [1, 1] && operands.step.op() == "qconv2d";
        let (along, within) = (if is_depthwise { 0 } else { 2 }, image.strides);

        let mut terms = Vec::with_capacity(channels * height * width);
        for (row, column) in (0..height as isize)
            .flat_map(|row| (0..width as isize).map(move |column| (row, column)))
        {
            let in_image =
                row * slides[0].dilation * within[3] + column * slides[1].dilation * within[4];
            let in_filter = row * filter.strides[3] + column * filter.strides[4];
            terms.extend(
                (0..channels).map(|at| {
                    (in_image as usize + at, in_filter + at as isize * filter.strides[2])
                }),
            );
        }
        if terms[terms.len() - 1].0 > u32::MAX as usize - 2 * WORD {
            return Err(crate::fast::unsupported_layout("x"));
        }
        let (like_z, mut in_image, mut in_outputs) =
            (residual.as_ref().unwrap_or(z), Vec::new(), Vec::new());
        for pixel in 0..z.shape[1] * z.shape[3] * z.shape[4] {
            let index = [
                pixel / z.shape[4] / z.shape[3],
                pixel / z.shape[4] % z.shape[3],
                pixel % z.shape[4],
            ];
            let [item, row, column] = index.map(usize::cast_signed);
            in_image.push(
                item * within[1]
                    + row * slides[0].stride * within[3]
                    + column * slides[1].stride * within[4],
            );
            in_outputs.push(
                [z, like_z].map(|own| {
                    item * own.strides[1] + row * own.strides[3] + column * own.strides[4]
                }),
            );
        }

        let (sizes, pixels) =
            (if is_depthwise { [1, groups] } else { [groups, filters] }, in_image.len());
        let across = sizes[1].div_ceil(kernel.blocks * BLOCK);
        let parts = cpu.pool.parts((z.count() * (terms.len() + 32)) as f64 / RATE);
        // A band of the image and of z stay in the second-level cache, while the panels pass.
        let each = (image.bytes / pixels / sizes[0]).min(terms.len().max(sizes[1]))
            + sizes[1] * z.dtype.size();
        let bands = pixels.div_ceil((cpu.l2_bytes / 2 / each).max(4 * STRIP));
        let bands = if sizes[0] * across < 2 * parts || bands > 1 {
            bands.next_multiple_of(parts)
        } else {
            bands
        };
        let shares_vectors = operands.step.op() == "qmatmul";
        Ok(Product {
            kernel,
            image,
            filters: operands.line(filter, along / 2),
            apart: [
                filter.strides[0],
                z.strides[0],
                like_z.strides[0],
                if shares_vectors { 0 } else { filters as isize },
            ],
            sizes,
            in_image,
            in_outputs,
            words: (!is_depthwise).then(|| words_of(terms.iter().copied())),
            terms,
            panels: (0..if is_depthwise { 0 } else { groups * across })
                .map(|_| Slot::default())
                .collect(),
            ones: None,
            epilogue: Epilogue {
                kernels: finishes,
                w_zero: operands.vector("w_zero"),
                scales: operands.vector("x_scale").zip(operands.vector("w_scale")).map(Into::into),
                bias: operands.vector("b"),
                residual: residual.as_ref().map(|own| operands.line(own, along)),
                activation: *activation,
                quantised: operands.affine("z"),
                z: operands.line(z, along),
            },
            band: even(pixels, pixels.div_ceil(bands), kernel.rows),
            parts,
        })
    }

    /// The filters of a task.
    fn width(&self) -> usize {
        if self.words.is_some() { self.kernel.blocks * BLOCK } else { BLOCK }
    }

    /// # Safety
    /// The step's buffers are alive.
    unsafe fn pack(&self, pool: &mut Pool) {
        let Some(words) = &self.words else { return };
        let (width, across) = (self.width(), self.panels.len() / self.sizes[0]);
        let parts = pool.parts((self.panels.len() * width * words.len()) as f64);
        pool.deal(parts, self.panels.len(), |index, _| {
            let (group, first) = (index / across, index % across * width);
            let filters = self.filters.moved(group as isize * self.apart[0]).from(first);
            let sizes = [width.min(self.sizes[1] - first), self.kernel.blocks];
            // SAFETY: the weights have these filters, and no other task has this slot.
            unsafe {
                (*self.panels[index].0.get()).pack(filters, sizes, words, self.kernel.saturates)
            };
        });
    }

    /// # Safety
    /// The processor has the kernel, the step's buffers are alive, and the weights are packed.
    unsafe fn run(&self, pool: &mut Pool) {
        let (workspace, pixels) = (pool.workspace(), self.in_image.len());
        let copy = Line { first: workspace.start(), step: 1 };
        let totals = copy.from(self.image.bytes).cast::<i32>();
        let (bands, across) = (pixels.div_ceil(self.band), self.sizes[1].div_ceil(self.width()));
        let band =
            |index: usize| index % bands * self.band..pixels.min((index % bands + 1) * self.band);
        let of_group = |group: usize| copy.moved(group as isize * self.image.strides[0]);
        // SAFETY: the workspace holds the copy of the image, which has each term of each pixel, and then a total for each
        // pixel of each group. Scratch memory holds a strip of sums. No two tasks write the same totals, or part of z.
        unsafe {
            self.image.copy(pool, copy);
            if let Some(panel) = &self.ones {
                pool.deal(self.parts, self.sizes[0] * bands, |index, scratch| {
                    let (group, sums) = (index / bands, scratch.start().cast::<i32>());
                    for rows in strips(band(index)) {
                        let (image, prefetch) = (of_group(group).first, (std::ptr::null(), 0));
                        (self.kernel.multiply)(&Strip {
                            image,
                            pixels: &self.in_image[rows.clone()],
                            panel,
                            sums,
                            prefetch,
                        });
                        for (row, pixel) in rows.enumerate() {
                            *totals.from(group * pixels + pixel).first =
                                *sums.add(row * self.width());
                        }
                    }
                });
            }
            pool.deal(self.parts, self.sizes[0] * bands * across, |task, scratch| {
                let (group, rows) = (task / across / bands, band(task / across));
                let totals = self
                    .ones
                    .as_ref()
                    .map(|_| std::slice::from_raw_parts(totals.from(group * pixels).first, pixels));
                self.task((group, task % across), rows, (of_group(group).first, totals), scratch);
            });
        }
    }

    /// Makes a band of pixels for one panel of one group, from that group's image and its totals.
    unsafe fn task(
        &self,
        (group, panel): (usize, usize),
        band: Range<usize>,
        (image, totals): (*const u8, Option<&[i32]>),
        scratch: &HostBuffer,
    ) {
        let (width, sums, epilogue) = (self.width(), scratch.start().cast::<i32>(), &self.epilogue);
        let (first, index) = (panel * width, group * self.sizes[1].div_ceil(width) + panel);
        let count = width.min(self.sizes[1] - first);
        let mut blocks = [Filters::default(); MOST_BLOCKS];
        let blocks = &mut blocks[..count.div_ceil(BLOCK)];
        // SAFETY: the step has these filters, and nothing is packing. The image has each term of each pixel, and scratch
        // memory holds a strip of sums. This part of z is the task's own.
        unsafe {
            for (block, own) in blocks.iter_mut().zip(steps(count, BLOCK)) {
                *block =
                    epilogue.filters(group * self.apart[3] as usize + first + own.start, own.len());
            }
            let panels =
                [0, 1].map(|ahead| self.panels.get(index + ahead).map(|slot| &*slot.0.get()));
            let tap = |&(in_image, in_filter): &(usize, isize)| {
                let weights = self.filters.from(first).moved(in_filter).read(count);
                (
                    first + in_image,
                    std::array::from_fn(|at| i32::from(weights[at]) - blocks[0].zeros[at]),
                )
            };
            let taps: Vec<depthwise::Tap> = if self.words.is_none() {
                self.terms.iter().map(tap).collect()
            } else {
                Vec::new()
            };
            let zero = i32::from(self.image.zero());
            for (number, block) in blocks.iter_mut().enumerate() {
                block.excess = std::array::from_fn(|at| match panels[0] {
                    Some(own) => {
                        zero * (own.totals[number][at] - self.terms.len() as i32 * block.zeros[at])
                    }
                    None => zero * taps.iter().map(|tap| tap.1[at]).sum::<i32>(),
                });
            }
            // The next panel should have come by the last tile.
            let step =
                (width * WORD).div_ceil(band.len().div_ceil(self.kernel.rows)).min(LINE_BYTES);
            let mut next = panels[1].or(panels[0]).map_or(image, |own| own.words.as_ptr().cast());
            for rows in strips(band) {
                let pixels = &self.in_image[rows.clone()];
                if let Some(panel) = panels[0] {
                    (self.kernel.multiply)(&Strip {
                        image,
                        pixels,
                        panel,
                        sums,
                        prefetch: (next, step),
                    });
                    next = next.wrapping_add(
                        rows.len() / self.kernel.rows
                            * (panel.offsets.len() + panel.doubles)
                            * step,
                    );
                } else {
                    depthwise::multiply(image, pixels, &taps, sums);
                }
                for (number, block) in blocks.iter().enumerate() {
                    let steps = [epilogue.z.step, epilogue.residual.map_or(0, |own| own.step)];
                    let origins = [0, 1].map(|of| {
                        group as isize * self.apart[1 + of]
                            + (first + number * BLOCK) as isize * steps[of]
                    });
                    let (of_image, pixels) =
                        (totals.map(|all| &all[rows.clone()]), &self.in_outputs[rows.clone()]);
                    epilogue.apply(
                        block,
                        &Sums {
                            first: sums.add(number * BLOCK),
                            pitch: width,
                            of_image,
                            pixels,
                            origins,
                        },
                    );
                }
            }
        }
    }
}

fn strips(band: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    steps(band.len(), STRIP).map(move |own| band.start + own.start..band.start + own.end)
}

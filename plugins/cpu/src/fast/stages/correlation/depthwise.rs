//! Groups of one filter, which no matrix product suits: a vector holds neighbouring groups.

use std::ops::Range;

use etalon_ops::recipe::{Correlation, Slide};

use super::inside;
use crate::fast::real::Real;
use crate::fast::simd::{Lanes, Vector, on_path};
use crate::fast::stages::planes::{HELD, Images, Plane, share_out};
use crate::fast::stages::{Pass, Site};

/// What sums start from.
#[derive(Clone, Copy)]
enum Start<T> {
    Zero,
    Bias(Plane<T>),
    Output,
}

/// Takes the image, the filter and z, and the rows of z to make. The processor must have its path.
type Kernel<T> = unsafe fn([Slide; 2], [Plane<T>; 3], Start<T>, Range<usize>);

/// The forward pass and dx have one channel in a group, and dw has one item.
pub fn suits(Correlation { image, z, .. }: &Correlation) -> bool {
    let &[groups, items, channels, height, width] = &image.shape[..] else {
        unreachable!("five axes")
    };
    groups > 1 && z.shape[2] == 1 && items.min(channels) == 1 && height * width > 1
}

fn kernel<V: Vector>() -> Kernel<V::Real> {
    // SAFETY: as a kernel requires, and only taps inside the image are read.
    |slides, [image, filter, z], start, rows| unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let first = |side: usize, output: usize| {
                    slides[side].start + output as isize * slides[side].stride
                };
                let at = |side: usize, first: isize, tap: usize| {
                    (first + tap as isize * slides[side].dilation) as usize
                };
                for row in rows {
                    let top = first(0, row);
                    let down = inside(top, slides[0].dilation, filter.size[0], image.size[0]);
                    for column in 0..z.size[1] {
                        let left = first(1, column);
                        let across =
                            inside(left, slides[1].dilation, filter.size[1], image.size[1]);
                        let mut sums = match start {
                            Start::Zero => [Lanes::<V>::splat(Real::of(0.0)); HELD],
                            Start::Bias(bias) => bias.load(0, 0),
                            Start::Output => z.load(row, column),
                        };
                        for r in down.clone() {
                            for s in across.clone() {
                                let (x, w) = (
                                    image.load::<V>(at(0, top, r), at(1, left, s)),
                                    filter.load::<V>(r, s),
                                );
                                sums = [x[0].mul_add(w[0], sums[0]), x[1].mul_add(w[1], sums[1])];
                            }
                        }
                        z.store(row, column, sums);
                    }
                }
            },
        );
    }
}

pub fn prepare<T: Real>(
    site: &Site,
    Correlation { image, filter, bias, z, slides }: Correlation,
) -> Pass {
    let (shape, summed) = ([z.shape[1], z.shape[0], z.shape[3]], image.shape[2]);
    let terms = z.count() * summed * filter.shape[3] * filter.shape[4];
    let bias = bias
        .map(|bias| Images::<T>::new(site, &bias.part(3, 0, 1, 1).part(4, 0, 1, 1), [1, 0, 3, 4]));
    let image = Images::<T>::new(site, &image, [if summed == 1 { 1 } else { 2 }, 0, 3, 4]);
    let (filter, z) =
        (Images::<T>::new(site, &filter, [2, 0, 3, 4]), Images::<T>::new(site, &z, [1, 0, 3, 4]));
    let kernel = on_path!(site.cpu.simd, T, kernel());
    share_out(site, shape, (true, terms), move |task, [for_image, for_filter, for_z, for_bias]| {
        let (groups, output) = (&task.channels, z.plane(task.item, &task.channels, for_z));
        // SAFETY: each view has the task's groups, and no other thread has its output. Of the item and
        // the channel, one is zero.
        unsafe {
            let mut start = bias
                .as_ref()
                .map_or(Start::Zero, |bias| Start::Bias(bias.read(0, groups, for_bias)));
            for channel in 0..summed {
                let image = image.read(task.item + channel, groups, for_image);
                kernel(
                    slides,
                    [image, filter.read(channel, groups, for_filter), output],
                    start,
                    task.rows.clone(),
                );
                start = Start::Output;
            }
            z.write(task, output);
        }
    })
}

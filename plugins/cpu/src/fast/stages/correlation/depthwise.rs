//! Groups of one filter, which no matrix product suits: a vector holds neighbouring groups.

use std::ops::Range;

use etalon_ops::recipe::{Correlation, Slide};

use super::inside;
use crate::fast::gemm::Matrix;
use crate::fast::real::Real;
use crate::fast::simd::{Lanes, Vector, on_path};
use crate::fast::stages::planes::{Channels, HELD, Images, Plane, share_out};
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
                let channels = Channels::<V>::of(&z);
                let [down, across] = slides;
                let taps = |pixels: Matrix<V::Real>| Matrix {
                    down: pixels.down * down.dilation,
                    across: pixels.across * across.dilation,
                    ..pixels
                };
                for row in rows {
                    let top = down.start + row as isize * down.stride;
                    let tap_rows = inside(top, down.dilation, filter.size[0], image.size[0]);
                    for column in 0..z.size[1] {
                        let left = across.start + column as isize * across.stride;
                        let tap_columns =
                            inside(left, across.dilation, filter.size[1], image.size[1]);
                        let first = image
                            .pixels
                            .first
                            .wrapping_offset(top * image.pixels.down + left * image.pixels.across);
                        let window = taps(Matrix { first, ..image.pixels });
                        let mut sums = match start {
                            Start::Zero => [Lanes::<V>::splat(Real::of(0.0)); HELD],
                            Start::Bias(bias) => channels.load(bias.pixels),
                            Start::Output => channels.load(z.pixels.at(row, column)),
                        };
                        macro_rules! add {
                            ($rows:expr, $columns:expr) => {
                                for r in $rows {
                                    for s in $columns {
                                        let (x, w) = (
                                            channels.load(window.at(r, s)),
                                            channels.load(filter.pixels.at(r, s)),
                                        );
                                        sums = [
                                            x[0].mul_add(w[0], sums[0]),
                                            x[1].mul_add(w[1], sums[1]),
                                        ];
                                    }
                                }
                            };
                        }
                        // A loop of so few turns costs more than its terms, and nearly all such layers have them.
                        match (&tap_rows, &tap_columns) {
                            (Range { start: 0, end: 3 }, Range { start: 0, end: 3 }) => {
                                add!(0..3, 0..3)
                            }
                            _ => add!(tap_rows.clone(), tap_columns.clone()),
                        }
                        channels.store(z.pixels.at(row, column), sums);
                    }
                }
            },
        );
    }
}

pub fn prepare<T: Real>(
    site: &Site,
    Correlation { image, filter, bias, z, slides, .. }: Correlation,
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

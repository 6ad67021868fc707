//! Groups of one filter, which no matrix product suits: a vector holds neighbouring groups.

use etalon_ops::layers::Activation;
use etalon_ops::recipe::Correlation;

use super::{gradient, limits};
use crate::fast::real::Real;
use crate::fast::simd::on_path;
use crate::fast::stages::planes::{Grain, Images, Task, share_out, tasks};
use crate::fast::stages::sliding::{PIXELS, Rows, kernel as sliding_kernel};
use crate::fast::stages::window::{Made, Start, Sweep, kernel};
use crate::fast::stages::{Pass, Site};

/// The forward pass and dx have one channel in a group, and dw has one item.
pub fn suits(Correlation { image, z, .. }: &Correlation) -> bool {
    let &[groups, items, channels, height, width] = &image.shape[..] else {
        unreachable!("five axes")
    };
    groups > 1 && z.shape[2] == 1 && items.min(channels) == 1 && height * width > 1
}

/// Whether its kernel can do all that the correlation does to its sums.
pub fn can_finish(Correlation { residual, activation, .. }: &Correlation) -> bool {
    residual.is_none() && *activation != Some(Activation::Gelu)
}

pub fn prepare<T: Real>(site: &Site, correlation: Correlation) -> Pass {
    if gradient::suits(&correlation) {
        return gradient::prepare::<T>(site, correlation);
    }
    let Correlation { image, filter, bias, z, slides, activation, .. } = correlation;
    let (shape, summed) = ([z.shape[1], z.shape[0], z.shape[3]], image.shape[2]);
    let terms = z.count() * summed * filter.shape[3] * filter.shape[4];
    let is_large = image.count() * size_of::<T>() > site.cpu.l2_bytes;
    let bias = bias
        .map(|bias| Images::<T>::new(site, &bias.part(3, 0, 1, 1).part(4, 0, 1, 1), [1, 0, 3, 4]));
    let image = Images::<T>::new(site, &image, [if summed == 1 { 1 } else { 2 }, 0, 3, 4]);
    let copies_once = filter.is_constant && summed == 1;
    let filter = Images::<T>::new(site, &filter, [2, 0, 3, 4]);
    let filter = if copies_once { filter.copied_once(shape[1]) } else { filter };
    let z = Images::<T>::new(site, &z, [1, 0, 3, 4]);
    let simd = site.cpu.simd.for_bytes(shape[1] * size_of::<T>());
    let sweep = Sweep::new(slides, filter.size(), image.size(), z.size()[1]);
    let kernel = on_path!(simd, T, kernel());
    // Its groups would be mostly empty in a narrow z.
    let wide = (summed == 1 && 2 * z.size()[1] >= PIXELS)
        .then(|| on_path!(simd, T, sliding_kernel(slides[1], filter.size()[1]), else None))
        .flatten();
    let prefetches = is_large && !image.is_copied();
    let grain = if image.is_copied() || z.is_copied() {
        Grain::Bands(sweep.pixels_a_row())
    } else {
        Grain::Any
    };
    share_out(
        tasks::<T>(site, shape, grain, terms),
        move |task, [for_image, for_filter, for_z, for_bias]| {
            let (output, of) =
                (z.plane(task, for_z), |item, rows| Task { item, ..task.with_rows(rows) });
            // SAFETY: each view has the task's groups, and no other thread has its output. Of the item and
            // the channel, one is zero.
            unsafe {
                let mut start = bias.as_ref().map_or(Start::Zero, |bias| {
                    Start::Bias(bias.read(&of(0, 0..1), for_bias).pixels.first)
                });
                for channel in 0..summed {
                    let image =
                        image.read(&of(task.item + channel, sweep.reach(&task.rows)), for_image);
                    let filter = filter.read(&of(channel, 0..filter.size()[0]), for_filter);
                    let limits = limits(activation.filter(|_| channel + 1 == summed));
                    let rows = task.rows.clone();
                    match wide {
                        Some(wide) => wide(&Rows {
                            slides,
                            image,
                            filter,
                            z: output,
                            start,
                            limits,
                            rows,
                            prefetches,
                        }),
                        None => kernel(
                            &sweep,
                            Made::Products { filter, start, limits },
                            [image, output],
                            rows,
                        ),
                    }
                    start = Start::Output;
                }
                z.write(task, output);
            }
        },
    )
}

//! The gradient of depthwise weights: few sums, each over whole images. Threads share out the terms.

use std::ops::Range;

use etalon_ops::recipe::{Correlation, Slide};

use crate::fast::gemm::Matrix;
use crate::fast::real::Real;
use crate::fast::simd::{Lanes, Vector, on_path};
use crate::fast::stages::planes::{Channels, Grain, HELD, Images, Plane, Task, tasks};
use crate::fast::stages::window::{reach, taps_of};
use crate::fast::stages::{Pass, Site};

/// The neighbouring sums that are made at once. They share each load of dz.
const TOGETHER: usize = 3;

/// Adds some rows of the filter's terms to sums. It takes the image, the filter and the sums, which
/// have up to [`HELD`] vectors of channels. The processor must have its path.
type Kernel<T> = unsafe fn([Slide; 2], [Plane<T>; 3], Range<usize>);

/// Of the correlations that are depthwise, those whose filter is larger than their output.
pub fn suits(Correlation { filter, z, bias, activation, .. }: &Correlation) -> bool {
    z.shape[1] == 1
        && filter.shape[3] * filter.shape[4] > z.shape[3] * z.shape[4]
        && bias.is_none()
        && activation.is_none()
}

fn kernel<V: Vector>() -> Kernel<V::Real> {
    // SAFETY: the processor has `V`, the planes have the same channels, and the filter has these rows. Each column is
    // one of the sums', and `taps_of` gives only its taps that are inside the image.
    |slides, planes @ [image, filter, sums], rows| unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let taps = |column| taps_of(slides[1], column, filter.size[1], image.size[1]);
                let mut column = 0;
                while column + TOGETHER <= sums.size[1] {
                    add::<V, TOGETHER>(
                        slides,
                        planes,
                        &rows,
                        column,
                        std::array::from_fn(|next| taps(column + next)),
                    );
                    column += TOGETHER;
                }
                for column in column..sums.size[1] {
                    add::<V, 1>(slides, planes, &rows, column, [taps(column)]);
                }
            },
        );
    }
}

/// For `N` columns of sums, each with its taps that are inside the image.
#[inline(always)]
unsafe fn add<V: Vector, const N: usize>(
    [down, across]: [Slide; 2],
    [image, filter, sums]: [Plane<V::Real>; 3],
    rows: &Range<usize>,
    column: usize,
    taps: [Range<usize>; N],
) {
    let start = taps.iter().fold(0, |most, own| own.start.max(most));
    let shared = start..taps.iter().fold(usize::MAX, |least, own| own.end.min(least)).max(start);
    let (apart, step) =
        (across.stride * image.pixels.across, across.dilation * image.pixels.across);
    // SAFETY: the processor has `V`, and lanes past the planes' channels are masked off. The filter has `rows`, the
    // sums are this thread's and have these `N` columns, and only taps inside the image are read.
    unsafe {
        let channels = Channels::<V>::of(&sums);
        for tap_row in rows.clone() {
            for row in 0..sums.size[0] {
                let at = down.start + row as isize * down.stride + tap_row as isize * down.dilation;
                if !(0..image.size[0] as isize).contains(&at) {
                    continue;
                }
                let left = (across.start + column as isize * across.stride) * image.pixels.across;
                // By sum and by tap.
                let x = Matrix {
                    first: image.pixels.at(at as usize, 0).first.wrapping_offset(left),
                    down: apart,
                    across: step,
                };
                let mut held = [[Lanes::<V>::splat(Real::of(0.0)); HELD]; N];
                macro_rules! add {
                    ($next:expr, $tap:expr, $dz:expr) => {{
                        let ([a, b], dz, own) =
                            (channels.load(x.at($next, $tap)), $dz, &mut held[$next]);
                        *own = [a.mul_add(dz[0], own[0]), b.mul_add(dz[1], own[1])];
                    }};
                }
                for tap in shared.clone() {
                    let dz = channels.load(filter.pixels.at(tap_row, tap));
                    #[allow(clippy::needless_range_loop, reason = "the macro takes the index")]
                    for next in 0..N {
                        add!(next, tap, dz);
                    }
                }
                for (next, own) in taps.iter().enumerate() {
                    for some in [own.start..shared.start.min(own.end), shared.end..own.end] {
                        for tap in some {
                            add!(next, tap, channels.load(filter.pixels.at(tap_row, tap)));
                        }
                    }
                    let (to, [a, b]) = (sums.pixels.at(row, column + next), held[next]);
                    let old = channels.load(to);
                    channels.store(to, [old[0] + a, old[1] + b]);
                }
            }
        }
    }
}

pub fn prepare<T: Real>(
    site: &Site,
    Correlation { image, filter, z, slides, .. }: Correlation,
) -> Pass {
    let (groups, terms, count) = (z.shape[0], filter.count() * z.shape[3] * z.shape[4], z.count());
    let shape = [filter.shape[2], groups, filter.shape[3]];
    let [image, filter, z] = [(image, 2), (filter, 2), (z, 1)]
        .map(|(view, items)| Images::<T>::new(site, &view, [items, 0, 3, 4]));
    let pixels = slides[0].dilation.unsigned_abs() * image.size()[1] + filter.size()[1];
    let (tasks, kernel) = (
        tasks::<T>(site, shape, Grain::Bands(pixels), terms),
        on_path!(site.cpu.simd.for_bytes(groups.div_ceil(HELD) * size_of::<T>()), T, kernel()),
    );
    // For each thread: its sums, with the groups last, and its copies.
    let mut own: Vec<[Vec<T>; 3]> =
        tasks.iter().map(|_| [vec![T::zero(); count], vec![], vec![]]).collect();
    let (size, mut for_z) = (z.size(), Vec::new());
    let plane = move |first: *mut T, channels| Plane {
        pixels: Matrix { first, down: (size[1] * groups) as isize, across: groups as isize },
        size,
        channels,
    };
    Box::new(move |pool| {
        pool.split(tasks.len(), &mut own, 1, |part, own| {
            let [sums, for_image, for_filter] = &mut own[0];
            sums.fill(T::zero());
            for task @ Task { channels, rows, .. } in &tasks[part] {
                let reached =
                    task.with_rows(reach(slides[0], [&(0..size[0]), rows], image.size()[0]));
                let sums = plane(sums[channels.start..].as_mut_ptr(), channels.len());
                // SAFETY: each view has the task's item and groups, and the sums are this thread's.
                unsafe {
                    kernel(
                        slides,
                        [image.read(&reached, for_image), filter.read(task, for_filter), sums],
                        rows.clone(),
                    )
                };
            }
        });
        let ([total, ..], others) = own.split_first_mut().expect("a thread");
        for [sums, ..] in others {
            total.iter_mut().zip(sums).for_each(|(total, sum)| *total += *sum);
        }
        let all = Task { item: 0, channels: 0..groups, rows: 0..size[0] };
        let output = z.plane(&all, &mut for_z);
        // SAFETY: z has a place for each sum.
        unsafe {
            for (pixel, sums) in total.chunks(groups).enumerate() {
                output
                    .pixels
                    .at(pixel / size[1], pixel % size[1])
                    .first
                    .copy_from_nonoverlapping(sums.as_ptr(), groups);
            }
            z.write(&all, output);
        }
    })
}

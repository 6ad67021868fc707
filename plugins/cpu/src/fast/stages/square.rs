//! Products of a 3x3 window along a row, with a stride of one. Its weights stay in registers, and one
//! load of a pixel serves three outputs.

use crate::fast::gemm::Matrix;
use crate::fast::real::Real;
use crate::fast::simd::hints::opaque;
use crate::fast::simd::{Lanes, Vector};

pub const SIDE: usize = 3;
/// The pixels that are made at once.
const PIXELS: usize = 4;
/// Fewer pixels do not repay loading the weights.
pub const SHORTEST_RUN: usize = 4 * PIXELS;

/// Neighbouring pixels of z that have all their taps. The channels follow each element.
#[derive(Clone, Copy)]
pub struct Run<T> {
    /// By the first pixel's taps. The next pixel's start one column on.
    pub image: Matrix<T>,
    pub filter: Matrix<T>,
    pub bias: Option<*const T>,
    pub limits: [Option<T>; 2],
    pub z: Matrix<T>,
    pub pixels: usize,
}

/// # Safety
/// The processor has `V`. The run is no shorter than [`SHORTEST_RUN`], all of it has so many channels, and no
/// other thread uses its z.
#[inline(never)]
pub unsafe fn make<V: Vector>(run: Run<V::Real>, channels: usize) {
    // SAFETY: the processor has `V`, the run has at least `PIXELS` pixels, and its z is this thread's. Each call takes
    // whole vectors within `channels`, or masks off the lanes past them.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || {
                let mut first = 0;
                while V::REGISTERS >= 32 && first + 2 * V::LANES <= channels {
                    some::<V, 2, false>(run, first, V::LANES);
                    first += 2 * V::LANES;
                }
                while first + V::LANES <= channels {
                    some::<V, 1, false>(run, first, V::LANES);
                    first += V::LANES;
                }
                if first < channels {
                    some::<V, 1, true>(run, first, channels - first);
                }
            },
        );
    }
}

/// Makes `VECTORS` vectors of `lanes` channels each, from channel `first` on.
#[inline(always)]
unsafe fn some<V: Vector, const VECTORS: usize, const MASKED: bool>(
    Run { image, filter, bias, limits: [least, most], z, pixels }: Run<V::Real>,
    first: usize,
    lanes: usize,
) {
    // SAFETY: the processor has `V`. Every pixel of the run has all its taps and these channels, and its z is this
    // thread's. It has at least `PIXELS` pixels, so the last group, moved back, is within it.
    unsafe {
        let (zero, mask) = (Lanes::<V>::splat(Real::of(0.0)), V::first(lanes));
        macro_rules! load {
            ($pixel:expr) => {{
                let mut values = [zero; VECTORS];
                for (vector, value) in values.iter_mut().enumerate() {
                    let from = $pixel.add(vector * V::LANES);
                    *value = if MASKED {
                        Lanes::load_masked(from, mask)
                    } else {
                        Lanes::load(from, V::LANES)
                    };
                }
                values
            }};
        }
        let mut weights = [[[zero; VECTORS]; SIDE]; SIDE];
        for (row, weights) in weights.iter_mut().enumerate() {
            for (column, weight) in weights.iter_mut().enumerate() {
                *weight = load!(filter.at(row, column).first.add(first));
            }
        }
        let start = if let Some(bias) = bias { load!(bias.add(first)) } else { [zero; VECTORS] };
        for group in 0..pixels.div_ceil(PIXELS) {
            // The last group overlaps the one before it.
            let left = (group * PIXELS).min(pixels - PIXELS);
            let mut sums = [start; PIXELS];
            for (row, weights) in weights.iter().enumerate() {
                let line = opaque(image.at(row, left).first.add(first));
                for column in 0..PIXELS + SIDE - 1 {
                    let x = load!(line.offset(column as isize * image.across));
                    for (tap, weight) in weights.iter().enumerate() {
                        let Some(sums) = sums.get_mut(column.wrapping_sub(tap)) else { continue };
                        for vector in 0..VECTORS {
                            sums[vector] = x[vector].mul_add(weight[vector], sums[vector]);
                        }
                    }
                }
            }
            if let Some(least) = least {
                for sum in sums.as_flattened_mut() {
                    *sum = sum.at_least(Lanes::splat(least));
                }
            }
            if let Some(most) = most {
                for sum in sums.as_flattened_mut() {
                    *sum = sum.at_most(Lanes::splat(most));
                }
            }
            for (pixel, sums) in sums.into_iter().enumerate() {
                for (vector, sum) in sums.into_iter().enumerate() {
                    let to = z.at(0, left + pixel).first.add(first + vector * V::LANES);
                    if MASKED { sum.store_masked(to, mask) } else { sum.store(to, V::LANES) }
                }
            }
        }
    }
}

//! Depthwise convolutions with rows of five or seven taps. Each input is loaded once for all the outputs that it reaches.

use std::ops::Range;

use etalon_ops::recipe::Slide;

use super::planes::Plane;
use super::window::{Start, taps_of};
use crate::fast::gemm::steps;
use crate::fast::real::Real;
use crate::fast::simd::{Lanes, Vector};

/// The neighbouring pixels that are made at once.
const PIXELS: usize = 8;
/// So much of each pixel is made along a whole row at a time, so that its weights stay in the first-level cache.
const PIECE_BYTES: usize = 256;

pub struct Rows<T> {
    pub slides: [Slide; 2],
    pub image: Plane<T>,
    pub filter: Plane<T>,
    pub z: Plane<T>,
    /// Not the output.
    pub start: Start<T>,
    pub limits: [Option<T>; 2],
    pub rows: Range<usize>,
}

/// The processor must have its path, z must have the rows, and the image those that they reach.
pub type Kernel<T> = unsafe fn(&Rows<T>);

/// For a window with so many taps across.
pub fn kernel<V: Vector>(across: Slide, taps: usize) -> Option<Kernel<V::Real>> {
    if across.dilation.abs() != 1 {
        return None;
    }
    Some(match (taps, across.stride) {
        (5, 1) => make::<V, 5, 1>,
        (7, 1) => make::<V, 7, 1>,
        (5, 2) => make::<V, 5, 2>,
        (7, 2) => make::<V, 7, 2>,
        _ => return None,
    })
}

unsafe fn make<V: Vector, const TAPS: usize, const STRIDE: usize>(all: &Rows<V::Real>) {
    let &Rows { slides: [down, across], image, filter, z, start, limits: [least, most], .. } = all;
    // The taps of a backward pass go from right to left.
    let leftmost = if across.dilation < 0 { TAPS - 1 } else { 0 };
    let limit = |own: Option<V::Real>, otherwise| own.unwrap_or(Real::of(otherwise));
    // SAFETY: the processor has `V`. Only pixels inside the image and z are used, each masked to its channels.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || {
                let (least, most) = (
                    Lanes::<V>::splat(limit(least, f64::NEG_INFINITY)),
                    Lanes::<V>::splat(limit(most, f64::INFINITY)),
                );
                for row in all.rows.clone() {
                    let tap_rows = taps_of(down, row, filter.size[0], image.size[0]);
                    for piece in steps(z.channels, PIECE_BYTES / size_of::<V::Real>()) {
                        for columns in steps(z.size[1], PIXELS) {
                            let left = across.start - leftmost as isize
                                + (columns.start * STRIDE) as isize;
                            let end = (image.size[1] as isize - left)
                                .min(((columns.len() - 1) * STRIDE + TAPS) as isize);
                            for channel in piece.clone().step_by(V::LANES) {
                                let mask = V::first(V::LANES.min(piece.end - channel));
                                let output = |pixel: usize| {
                                    z.pixels
                                        .at(row, columns.start + pixel)
                                        .first
                                        .wrapping_add(channel)
                                };
                                let mut sums = [match start {
                                    Start::Bias(bias) => {
                                        Lanes::<V>::load_masked(bias.add(channel), mask)
                                    }
                                    _ => least.of(0.0),
                                }; PIXELS];
                                for tap_row in tap_rows.clone() {
                                    let (mut weights, first) = (
                                        [least; TAPS],
                                        filter.pixels.at(tap_row, leftmost).first.add(channel),
                                    );
                                    for tap in 0..TAPS {
                                        weights[tap] = Lanes::load_masked(
                                            first.offset(
                                                tap as isize
                                                    * across.dilation
                                                    * filter.pixels.across,
                                            ),
                                            mask,
                                        );
                                    }
                                    let above = down.start
                                        + row as isize * down.stride
                                        + tap_row as isize * down.dilation;
                                    let mut from = image
                                        .pixels
                                        .at(above as usize, 0)
                                        .first
                                        .wrapping_offset(left * image.pixels.across)
                                        .wrapping_add(channel);
                                    macro_rules! inputs {
                                        ($($input:literal)+) => {$(
                                            if const { $input < (PIXELS - 1) * STRIDE + TAPS } && (-left..end).contains(&$input) {
                                                let x = Lanes::<V>::load_masked(from, mask);
                                                for pixel in 0..PIXELS {
                                                    if let Some(&weight) = weights.get(usize::wrapping_sub($input, pixel * STRIDE)) {
                                                        sums[pixel] = x.mul_add(weight, sums[pixel]);
                                                    }
                                                }
                                            }
                                            from = from.wrapping_offset(image.pixels.across);
                                        )+};
                                    }
                                    inputs!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20);
                                    let _ = from;
                                }
                                for pixel in 0..PIXELS {
                                    if pixel < columns.len() {
                                        sums[pixel]
                                            .at_least(least)
                                            .at_most(most)
                                            .store_masked(output(pixel), mask);
                                    }
                                }
                            }
                        }
                    }
                }
            },
        );
    }
}

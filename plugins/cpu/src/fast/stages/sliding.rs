//! Depthwise convolutions with rows of five or seven taps. Each input is loaded once for all the outputs that it reaches.

use std::ops::Range;

use etalon_ops::recipe::Slide;

use super::planes::Plane;
use super::window::{Start, taps_of};
use crate::fast::gemm::steps;
use crate::fast::real::Real;
use crate::fast::simd::hints::{opaque, prefetch};
use crate::fast::simd::{Lanes, Vector};

/// The neighbouring pixels that are made at once.
pub const PIXELS: usize = 8;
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
    /// Whether the image comes from beyond the second-level cache.
    pub prefetches: bool,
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
    let (channels, [down, _]) = (all.z.channels, all.slides);
    // SAFETY: the processor has `V`. Each group is within z, and within its channels unless it is masked to them.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || {
                for row in all.rows.clone() {
                    let tap_rows = taps_of(down, row, all.filter.size[0], all.image.size[0]);
                    for piece in steps(channels, PIECE_BYTES / size_of::<V::Real>()) {
                        for columns in steps(all.z.size[1], PIXELS) {
                            let pixels = (row, &tap_rows, &columns);
                            if channels < V::LANES {
                                group::<V, TAPS, STRIDE>(all, pixels, 0, Some(V::first(channels)));
                                continue;
                            }
                            // The last vector overlaps its neighbour, and makes the same sums again.
                            for some in steps(piece.len(), V::LANES) {
                                let channel = piece.start + some.end - V::LANES;
                                group::<V, TAPS, STRIDE>(all, pixels, channel, None);
                            }
                        }
                    }
                }
            },
        );
    }
}

/// Makes one vector of channels, from `channel` on, in up to [`PIXELS`] columns of a row.
#[inline(always)]
unsafe fn group<V: Vector, const TAPS: usize, const STRIDE: usize>(
    &Rows {
        slides: [down, across],
        image,
        filter,
        z,
        start,
        limits: [least, most],
        prefetches,
        ..
    }: &Rows<V::Real>,
    (row, tap_rows, columns): (usize, &Range<usize>, &Range<usize>),
    channel: usize,
    mask: Option<V::Mask>,
) {
    // The taps of a backward pass go from right to left.
    let leftmost = if across.dilation < 0 { TAPS - 1 } else { 0 };
    let left = across.start - leftmost as isize + (columns.start * STRIDE) as isize;
    let end = (image.size[1] as isize - left).min(((columns.len() - 1) * STRIDE + TAPS) as isize);
    let inputs = |tap_row: usize| {
        let above = down.start + row as isize * down.stride + tap_row as isize * down.dilation;
        let away = above * image.pixels.down + left * image.pixels.across + channel as isize;
        image.pixels.first.wrapping_offset(away).cast_const()
    };
    // Hardware prefetchers do not follow a piece of each pixel. These are the inputs that the next row adds.
    for below in 0..if prefetches { STRIDE } else { 0 } {
        let lowest = inputs(if down.dilation < 0 { 0 } else { filter.size[0] - 1 });
        let first = lowest.wrapping_offset((below + 1) as isize * image.pixels.down);
        for input in 0..PIXELS * STRIDE {
            prefetch::<false>(first.wrapping_offset(input as isize * image.pixels.across), 1);
        }
    }
    // SAFETY: the processor has `V`. Only pixels inside the image and z are used, in the lanes of the mask if there is one.
    unsafe {
        let zero = Lanes::<V>::splat(Real::of(0.0));
        macro_rules! load {
            ($from:expr) => {
                match mask {
                    Some(mask) => Lanes::<V>::load_masked($from, mask),
                    None => Lanes::load($from, V::LANES),
                }
            };
        }
        let first = if let Start::Bias(bias) = start { load!(bias.add(channel)) } else { zero };
        let mut sums = [first; PIXELS];
        macro_rules! add {
            ($is_inside:expr) => {
                add!($is_inside; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20)
            };
            ($is_inside:expr; $($input:literal)+) => {
                for tap_row in tap_rows.clone() {
                    let (mut weights, mut from) = ([zero; TAPS], inputs(tap_row));
                    let mut next = filter.pixels.at(tap_row, leftmost).first.add(channel).cast_const();
                    for weight in &mut weights {
                        *weight = load!(next);
                        next = opaque(next.wrapping_offset(across.dilation * filter.pixels.across));
                    }
                    $(if const { $input < (PIXELS - 1) * STRIDE + TAPS } {
                        if $is_inside || (-left..end).contains(&$input) {
                            let x = load!(from);
                            for pixel in 0..PIXELS {
                                if let Some(&weight) = weights.get(usize::wrapping_sub($input, pixel * STRIDE)) {
                                    sums[pixel] = x.mul_add(weight, sums[pixel]);
                                }
                            }
                        }
                        from = opaque(from.wrapping_offset(image.pixels.across));
                    })+
                    let _ = from;
                }
            };
        }
        match left >= 0 && end == ((PIXELS - 1) * STRIDE + TAPS) as isize {
            true => add!(true),
            false => add!(false),
        }
        if let Some(least) = least {
            for sum in &mut sums {
                *sum = sum.at_least(Lanes::splat(least));
            }
        }
        if let Some(most) = most {
            for sum in &mut sums {
                *sum = sum.at_most(Lanes::splat(most));
            }
        }
        for pixel in 0..PIXELS {
            if pixel < columns.len() {
                let to = z.pixels.at(row, columns.start + pixel).first.add(channel);
                match mask {
                    Some(mask) => sums[pixel].store_masked(to, mask),
                    None => sums[pixel].store(to, V::LANES),
                }
            }
        }
    }
}

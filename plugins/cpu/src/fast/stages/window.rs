//! Slides a window over each channel of an image: the kernel of depthwise convolutions and of pooling.

use std::ops::Range;

use etalon_ops::layers::Pooled;
use etalon_ops::recipe::Slide;

use super::planes::{HELD, Plane};
use super::square::{self, Run, SIDE};
use crate::fast::gemm::{Matrix, steps};
use crate::fast::real::Real;
use crate::fast::simd::hints::opaque;
use crate::fast::simd::{Lanes, Vector};

/// The neighbouring pixels that are made at once. They share each load of a weight.
const PIXELS: usize = 4;
/// So much of each pixel is made along a whole row at a time, so that its weights stay in the first-level cache.
const PIECE_BYTES: usize = 512;

/// What sums of products start from.
#[derive(Clone, Copy)]
pub enum Start<T> {
    Zero,
    Bias(*const T),
    Output,
}

/// What is made of each window.
#[derive(Clone, Copy)]
pub enum Made<T> {
    /// With the least and the most that a result may be.
    Products {
        filter: Plane<T>,
        start: Start<T>,
        limits: [Option<T>; 2],
    },
    Largest,
    Mean {
        counts_padding: bool,
    },
}

impl<T> From<Pooled> for Made<T> {
    fn from(pooled: Pooled) -> Made<T> {
        match pooled {
            Pooled::Largest => Made::Largest,
            mean => Made::Mean { counts_padding: mean == Pooled::MeanWithPadding },
        }
    }
}

/// A window's way over an image.
pub struct Sweep {
    slides: [Slide; 2],
    taps: [usize; 2],
    image: [usize; 2],
    /// The columns of the output, [`PIXELS`] or one at a time, with their taps that are inside the image.
    columns: Vec<(Range<usize>, Range<usize>)>,
    /// The columns that suit the kernel of [`square`], and the others.
    run: Option<Range<usize>>,
    ends: Vec<(Range<usize>, Range<usize>)>,
}

/// Takes the image and z, and the rows of z to make. The processor must have its path, and the image
/// the rows that those [reach](Sweep::reach).
pub type Kernel<T> = unsafe fn(&Sweep, Made<T>, [Plane<T>; 2], Range<usize>);

impl Sweep {
    pub fn new(slides: [Slide; 2], taps: [usize; 2], image: [usize; 2], width: usize) -> Sweep {
        let all = Vec::from_iter(
            (0..width).map(|column| (column, taps_of(slides[1], column, taps[1], image[1]))),
        );
        let mut columns = Vec::new();
        for alike in all.chunk_by(|a, b| a.1 == b.1) {
            let (together, alone) = alike.split_at(alike.len() / PIXELS * PIXELS);
            let groups = together.chunks(PIXELS).chain(alone.chunks(1));
            columns.extend(
                groups.map(|group| (group[0].0..group[0].0 + group.len(), group[0].1.clone())),
            );
        }
        let (whole, ends): (Vec<_>, _) =
            columns.iter().cloned().partition(|own| own.1.len() == SIDE);
        let suits = taps == [SIDE; 2] && slides[1].stride == 1 && slides[1].dilation.abs() == 1;
        let run = whole.first().zip(whole.last()).map(|(first, last)| first.0.start..last.0.end);
        let run = run.filter(|run| suits && run.len() >= square::SHORTEST_RUN);
        Sweep { slides, taps, image, columns, run, ends }
    }

    /// The rows of the image that some rows of the output read.
    pub fn reach(&self, rows: &Range<usize>) -> Range<usize> {
        reach(self.slides[0], [rows, &(0..self.taps[0])], self.image[0])
    }

    /// About the pixels of the image that each row of the output adds to those.
    pub fn pixels_a_row(&self) -> usize {
        self.slides[0].stride.unsigned_abs() * self.image[1]
    }
}

/// The taps of an output that are inside an axis of this size.
#[inline(always)]
pub fn taps_of(slide: Slide, output: usize, taps: usize, size: usize) -> Range<usize> {
    inside(slide.start + output as isize * slide.stride, slide.dilation, taps, size)
}

/// The part of an axis of this size that some taps of some outputs span.
pub fn reach(slide: Slide, [outputs, taps]: [&Range<usize>; 2], size: usize) -> Range<usize> {
    let [low, high] = [isize::min, isize::max].map(|pick| {
        let end = |some: &Range<usize>, step| {
            pick(some.start as isize * step, (some.end as isize - 1) * step)
        };
        slide.start + end(outputs, slide.stride) + end(taps, slide.dilation)
    });
    low.clamp(0, size as isize) as usize..(high + 1).clamp(0, size as isize) as usize
}

/// Those of `count` positions, `step` apart from `start` on, that are from 0 to `limit - 1`.
#[inline(always)]
fn inside(start: isize, step: isize, count: usize, limit: usize) -> Range<usize> {
    let (limit, last) = (limit as isize, start + (count as isize - 1) * step);
    if (0..limit).contains(&start) && (0..limit).contains(&last) {
        return 0..count;
    }
    // Backwards is forwards from the other end.
    let (start, step) = if step < 0 { (limit - 1 - start, -step) } else { (start, step) };
    let before = |end: isize| match step {
        _ if start >= end => 0,
        0 => count,
        1 => count.min((end - start) as usize),
        _ => count.min(((end - start) as usize).div_ceil(step as usize)),
    };
    before(0)..before(limit)
}

pub fn kernel<V: Vector>() -> Kernel<V::Real> {
    // SAFETY: the processor has `V`, z has these rows, and the image has the rows that they reach.
    |sweep, made, planes, rows| unsafe {
        // Each arm has a loop of its own, with no choice left in it.
        macro_rules! making {
            ($made:expr) => {
                V::enabled(
                    #[inline(always)]
                    move || each_row::<V>(sweep, $made, planes, rows),
                )
            };
        }
        match made {
            Made::Products { filter, start, limits } => {
                making!(Made::Products { filter, start, limits })
            }
            Made::Largest => making!(Made::Largest),
            Made::Mean { counts_padding } => making!(Made::Mean { counts_padding }),
        }
    }
}

/// Some neighbouring pixels of z.
struct Group<'a, T> {
    /// Where the first one's first tap would be, and from there the next pixel's, and the next taps.
    image: *const T,
    moves: [isize; 3],
    taps: [&'a Range<usize>; 2],
    z: *mut T,
    z_across: isize,
    /// What a sum is multiplied by to give a mean.
    share: T,
}

#[inline(always)]
unsafe fn each_row<V: Vector>(
    sweep: &Sweep,
    made: Made<V::Real>,
    [image, z]: [Plane<V::Real>; 2],
    rows: Range<usize>,
) {
    let ([down, across], pixels) = (sweep.slides, image.pixels);
    let moves = [
        across.stride * pixels.across,
        down.dilation * pixels.down,
        across.dilation * pixels.across,
    ];
    // A maximum that keeps NaN takes three instructions. The plain one drops it, but a sum of products of all taps shows
    // it, for half an instruction each.
    // SAFETY: the processor has `V`.
    let mut probes = [unsafe { Lanes::<V>::splat(Real::of(0.0)) }; PIXELS];
    for row in rows.clone() {
        let tap_rows = taps_of(down, row, sweep.taps[0], image.size[0]);
        let top =
            (down.start + row as isize * down.stride) * pixels.down + across.start * pixels.across;
        let mut rest = &sweep.columns;
        if let (Made::Products { filter, start, limits }, Some(run)) = (made, &sweep.run)
            && tap_rows.len() == SIDE
            && !matches!(start, Start::Output)
        {
            // The taps of a backward pass go from right to left.
            let leftmost = if across.dilation < 0 { SIDE - 1 } else { 0 };
            let away = top + run.start as isize * moves[0] + leftmost as isize * moves[2];
            let run = Run {
                image: Matrix {
                    first: pixels.first.wrapping_offset(away),
                    down: moves[1],
                    across: moves[0],
                },
                filter: Matrix {
                    across: across.dilation * filter.pixels.across,
                    ..filter.pixels.at(0, leftmost)
                },
                bias: if let Start::Bias(bias) = start { Some(bias) } else { None },
                limits,
                z: z.pixels.at(row, run.start),
                pixels: run.len(),
            };
            // SAFETY: the processor has `V`, and `Sweep::new` keeps a run only if it is long enough. All its taps are
            // inside the image, every plane has z's channels, and this row of z is this thread's.
            unsafe { square::make::<V>(run, z.channels) };
            rest = &sweep.ends;
        }
        let pieces = steps(z.channels, PIECE_BYTES / size_of::<V::Real>());
        for (piece, (columns, tap_columns)) in
            pieces.flat_map(|piece| rest.iter().map(move |own| (piece.clone(), own)))
        {
            let share = match made {
                Made::Mean { counts_padding: false } => {
                    1.0 / (tap_rows.len() * tap_columns.len()) as f64
                }
                _ => 1.0 / (sweep.taps[0] * sweep.taps[1]) as f64,
            };
            let group = Group {
                image: pixels.first.wrapping_offset(top + columns.start as isize * moves[0]),
                moves,
                taps: [&tap_rows, tap_columns],
                z: z.pixels.at(row, columns.start).first,
                z_across: z.pixels.across,
                share: Real::of(share),
            };
            macro_rules! channels {
                ($pixels:expr, $held:expr) => {{
                    let mut first = piece.start;
                    while first + $held * V::LANES <= piece.end {
                        some::<V, $pixels, $held>(&group, made, &mut probes, first, V::LANES);
                        first += $held * V::LANES;
                    }
                    while first < piece.end {
                        some::<V, $pixels, 1>(&group, made, &mut probes, first, piece.end - first);
                        first += V::LANES;
                    }
                }};
            }
            // SAFETY: the processor has `V`. The group's pixels are in this thread's row of z, its taps are only those
            // inside the image, and each call stays within the piece of z's channels.
            unsafe {
                if columns.len() == PIXELS { channels!(PIXELS, HELD) } else { channels!(1, HELD) }
            }
        }
    }
    let probe = (probes[0] + probes[1]) + (probes[2] + probes[3]);
    if matches!(made, Made::Largest) && !probe.all(probe.equals(probe)) {
        // SAFETY: z has these rows, which are this thread's, and the image has the rows that they reach.
        unsafe { restore_nan(sweep, [image, z], rows) };
    }
}

/// Makes each maximum NaN if any of its taps is.
///
/// # Safety
/// As for a [`Kernel`].
#[cold]
#[inline(never)]
unsafe fn restore_nan<T: Real>(sweep: &Sweep, [image, z]: [Plane<T>; 2], rows: Range<usize>) {
    let inputs = |side: usize, output: usize| {
        let slide = sweep.slides[side];
        let place =
            move |tap| slide.start + output as isize * slide.stride + tap as isize * slide.dilation;
        taps_of(slide, output, sweep.taps[side], image.size[side])
            .map(move |tap| place(tap) as usize)
    };
    for (row, column) in rows.flat_map(|row| (0..z.size[1]).map(move |column| (row, column))) {
        for (i, j) in inputs(0, row).flat_map(|i| inputs(1, column).map(move |j| (i, j))) {
            let (from, to) = (image.pixels.at(i, j).first, z.pixels.at(row, column).first);
            for channel in 0..z.channels {
                // SAFETY: the tap is inside the image, and both it and the pixel of z have this channel.
                unsafe {
                    if (*from.add(channel)).is_nan() {
                        *to.add(channel) = T::nan();
                    }
                }
            }
        }
    }
}

/// Makes `VECTORS` vectors of `lanes` channels each, from channel `first` on.
#[inline(always)]
unsafe fn some<V: Vector, const PIXELS: usize, const VECTORS: usize>(
    group: &Group<V::Real>,
    made: Made<V::Real>,
    probes: &mut [Lanes<V>; self::PIXELS],
    first: usize,
    lanes: usize,
) {
    const { assert!(VECTORS <= 2, "a probe takes a pixel's first vector and its last") };
    let [apart, down, across] = group.moves;
    let output = |pixel: usize, vector: usize| {
        group
            .z
            .wrapping_offset(pixel as isize * group.z_across)
            .wrapping_add(first + vector * V::LANES)
    };
    // SAFETY: the processor has `V`. The group has `PIXELS` pixels of this thread's z, and only taps inside the image.
    // Several vectors are always whole, and a single one is masked to `lanes` channels.
    unsafe {
        let mask = V::first(lanes.min(V::LANES));
        macro_rules! load {
            ($from:expr) => {
                if VECTORS == 1 {
                    Lanes::<V>::load_masked($from, mask)
                } else {
                    Lanes::load($from, V::LANES)
                }
            };
        }
        let identity = if let Made::Largest = made { f64::NEG_INFINITY } else { 0.0 };
        let mut held = [[Lanes::<V>::splat(Real::of(identity)); VECTORS]; PIXELS];
        macro_rules! each {
            (|$own:ident, $pixel:pat, $vector:pat_param| $body:expr) => {
                for ($pixel, held) in held.iter_mut().enumerate() {
                    for ($vector, $own) in held.iter_mut().enumerate() {
                        $body;
                    }
                }
            };
        }
        match made {
            Made::Products { start: Start::Bias(bias), .. } => {
                each!(|own, _, vector| *own = load!(bias.add(first + vector * V::LANES)))
            }
            Made::Products { start: Start::Output, .. } => {
                each!(|own, pixel, vector| *own = load!(output(pixel, vector)))
            }
            _ => {}
        }
        for row in group.taps[0].clone() {
            for column in group.taps[1].clone() {
                // Left to itself, the compiler unrolls these few turns, at a cost of many more.
                let tap = opaque(
                    group
                        .image
                        .wrapping_offset(row as isize * down + column as isize * across)
                        .wrapping_add(first),
                );
                each!(|own, pixel, vector| {
                    let x = load!(tap.offset(pixel as isize * apart).add(vector * V::LANES));
                    *own = match made {
                        Made::Products { filter, .. } => x.mul_add(
                            load!(
                                filter.pixels.at(row, column).first.add(first + vector * V::LANES)
                            ),
                            *own,
                        ),
                        Made::Largest => {
                            if vector == VECTORS - 1 {
                                let other = load!(tap.offset(pixel as isize * apart));
                                probes[pixel] = x.mul_add(other, probes[pixel]);
                            }
                            own.at_least(x)
                        }
                        Made::Mean { .. } => *own + x,
                    }
                });
            }
        }
        match made {
            Made::Products { limits: [least, most], .. } => {
                if let Some(least) = least {
                    each!(|own, _, _| *own = own.at_least(Lanes::splat(least)));
                }
                if let Some(most) = most {
                    each!(|own, _, _| *own = own.at_most(Lanes::splat(most)));
                }
            }
            Made::Largest => {}
            Made::Mean { .. } => each!(|own, _, _| *own = *own * Lanes::splat(group.share)),
        }
        each!(|own, pixel, vector| if VECTORS == 1 {
            own.store_masked(output(pixel, vector), mask)
        } else {
            own.store(output(pixel, vector), V::LANES)
        });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn exactly_the_positions_within_the_limit_are_inside(
            start in -20isize..20, step in -4isize..5, count in 1usize..9, limit in 1usize..12
        ) {
            let is_inside = |&index: &usize| (0..limit as isize).contains(&(start + index as isize * step));
            prop_assert!(super::inside(start, step, count, limit).eq((0..count).filter(is_inside)));
        }
    }
}

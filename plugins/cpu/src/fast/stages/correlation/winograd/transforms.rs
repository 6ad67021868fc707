//! The transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3), with a channel in each lane.
//!
//! F(4, 3) interpolates at 0, ±√½, ±√2 and infinity, whose matrices have smaller entries than those of the usual ±1 and ±2.

use std::f64::consts::{FRAC_1_SQRT_2 as A, SQRT_2 as B};

use crate::fast::gemm::steps;
use crate::fast::simd::{Lanes, Vector};

/// The side of the largest patch, which is a tile and its halo.
pub const SIDE: usize = 6;

/// A value for each position of a patch. Smaller squares use its top left.
pub type Square<T> = [[T; SIDE]; SIDE];

/// One transform along one axis, for patches of this side.
trait Transform<const SIDE: usize> {
    const INPUTS: usize;
    const OUTPUTS: usize;

    fn of<V: Vector>(line: [Lanes<V>; 6]) -> [Lanes<V>; 6];
}

struct Input;
struct Filter;
struct Output;

impl<const SIDE: usize> Transform<SIDE> for Input {
    const INPUTS: usize = SIDE;
    const OUTPUTS: usize = SIDE;

    #[inline(always)]
    fn of<V: Vector>([d0, d1, d2, d3, d4, d5]: [Lanes<V>; 6]) -> [Lanes<V>; 6] {
        if SIDE == 4 {
            return [d0 - d2, d1 + d2, d2 - d1, d3 - d1, d0, d0];
        }
        let (even_a, odd_a) = (d2.mul_add(-2.0, d4), d1.mul_add(-2.0, d3));
        let (even_b, odd_b) = (d2.mul_add(-0.5, d4), d1.mul_add(-0.5, d3));
        [
            d2.mul_add(-2.5, d0 + d4),
            odd_a.mul_add(A, even_a),
            odd_a.mul_add(-A, even_a),
            odd_b.mul_add(B, even_b),
            odd_b.mul_add(-B, even_b),
            d3.mul_add(-2.5, d1 + d5),
        ]
    }
}

impl<const SIDE: usize> Transform<SIDE> for Filter {
    const INPUTS: usize = 3;
    const OUTPUTS: usize = SIDE;

    #[inline(always)]
    fn of<V: Vector>([g0, g1, g2, ..]: [Lanes<V>; 6]) -> [Lanes<V>; 6] {
        if SIDE == 4 {
            let even = (g0 + g2) * 0.5;
            return [g0, g1.mul_add(0.5, even), g1.mul_add(-0.5, even), g2, g0, g0];
        }
        let (even_a, even_b) =
            (g2.mul_add(0.5, g0) * (-2.0 / 3.0), g2.mul_add(2.0, g0) * (1.0 / 6.0));
        let (a, b) = (-2.0 / 3.0 * A, B / 6.0);
        [
            g0,
            g1.mul_add(a, even_a),
            g1.mul_add(-a, even_a),
            g1.mul_add(b, even_b),
            g1.mul_add(-b, even_b),
            g2,
        ]
    }
}

impl<const SIDE: usize> Transform<SIDE> for Output {
    const INPUTS: usize = SIDE;
    const OUTPUTS: usize = SIDE - 2;

    #[inline(always)]
    fn of<V: Vector>([m0, m1, m2, m3, m4, m5]: [Lanes<V>; 6]) -> [Lanes<V>; 6] {
        let (even_a, odd_a) = (m1 + m2, m1 - m2);
        if SIDE == 4 {
            return [m0 + even_a, odd_a + m3, m0, m0, m0, m0];
        }
        let (even_b, odd_b) = (m3 + m4, m3 - m4);
        [
            m0 + even_a + even_b,
            odd_a.mul_add(A, odd_b * B),
            even_a.mul_add(0.5, even_b * 2.0),
            odd_a.mul_add(0.5 * A, odd_b.mul_add(2.0 * B, m5)),
            m0,
            m0,
        ]
    }
}

/// Transforms the columns of a square, and then its rows.
#[inline(always)]
fn both_ways<V: Vector, T: Transform<S>, const S: usize>(
    zero: Lanes<V>,
    load: impl Fn(usize, usize) -> Lanes<V>,
    store: impl Fn(usize, usize, Lanes<V>),
) {
    let mut half = [[zero; SIDE]; SIDE];
    for column in 0..T::INPUTS {
        let mut line = [zero; SIDE];
        for row in 0..T::INPUTS {
            line[row] = load(row, column);
        }
        let line = T::of(line);
        for row in 0..T::OUTPUTS {
            half[row][column] = line[row];
        }
    }
    for row in 0..T::OUTPUTS {
        let line = T::of(half[row]);
        for column in 0..T::OUTPUTS {
            store(row, column, line[column]);
        }
    }
}

/// Transformed values: a matrix for each position of a patch, `apart` elements after the one before.
#[derive(Clone, Copy)]
pub struct Planes {
    pub first: *mut f32,
    pub apart: usize,
}

/// Where the sums of one tile go.
pub struct Target {
    /// Each pixel's place in z and in the residual, unless it is beyond the edge.
    pub pixels: [[Option<isize>; 4]; 4],
    pub z: *mut f32,
    pub residual: Option<*const f32>,
    pub bias: Option<*const f32>,
    pub limits: [f32; 2],
}

/// The processor must have their path. Each is given a count of channels or filters, and `Planes` with room for whole vectors of those.
#[derive(Clone, Copy)]
pub struct Kernels {
    /// Takes the pixels of a patch.
    pub input: unsafe fn(&Square<*const f32>, usize, Planes),
    /// Takes up to a vector of filters for each tap, with zeros after them.
    pub filter: unsafe fn(&[[[f32; 16]; 3]; 3], Planes),
    pub output: unsafe fn(Planes, usize, &Target),
}

pub fn kernels<V: Vector<Real = f32>>(tile: usize) -> Kernels {
    if tile == 2 { of_side::<V, 4>() } else { of_side::<V, 6>() }
}

fn of_side<V: Vector<Real = f32>, const S: usize>() -> Kernels {
    Kernels { input: input::<V, S>, filter: filter::<V, S>, output: output::<V, S> }
}

unsafe fn input<V: Vector<Real = f32>, const S: usize>(
    pixels: &Square<*const f32>,
    channels: usize,
    to: Planes,
) {
    // SAFETY: each pixel has the channels, and no lane is read beyond them. The planes have whole vectors.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                for lanes in steps(channels, V::LANES) {
                    let (at, count) = (lanes.start, lanes.len());
                    both_ways::<V, Input, S>(
                        Lanes::splat(0.0),
                        #[inline(always)]
                        |row, column| Lanes::load(pixels[row][column].add(at), count),
                        #[inline(always)]
                        |row, column, value| {
                            value.store(to.first.add((row * S + column) * to.apart + at), V::LANES)
                        },
                    );
                }
            },
        );
    }
}

unsafe fn filter<V: Vector<Real = f32>, const S: usize>(taps: &[[[f32; 16]; 3]; 3], to: Planes) {
    // SAFETY: no vector has more lanes than a tap has filters, and each plane has a vector.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                both_ways::<V, Filter, S>(
                    Lanes::splat(0.0),
                    #[inline(always)]
                    |row, column| Lanes::load(taps[row][column].as_ptr(), V::LANES),
                    #[inline(always)]
                    |row, column, value| {
                        value.store(to.first.add((row * S + column) * to.apart), V::LANES)
                    },
                );
            },
        );
    }
}

unsafe fn output<V: Vector<Real = f32>, const S: usize>(from: Planes, filters: usize, to: &Target) {
    // SAFETY: the planes have whole vectors. z, the residual and the bias have the filters, and no lane beyond those is used.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let &Target { ref pixels, z, residual, bias, limits } = to;
                let (least, most) = (Lanes::<V>::splat(limits[0]), Lanes::<V>::splat(limits[1]));
                for lanes in steps(filters, V::LANES) {
                    let (at, count, mut added) = (lanes.start, lanes.len(), Lanes::splat(0.0));
                    if let Some(bias) = bias {
                        added = Lanes::load(bias.add(at), count);
                    }
                    both_ways::<V, Output, S>(
                        added,
                        #[inline(always)]
                        |row, column| {
                            Lanes::load(
                                from.first.add((row * S + column) * from.apart + at),
                                V::LANES,
                            )
                        },
                        #[inline(always)]
                        |row, column, sum| {
                            let Some(pixel) = pixels[row][column] else { return };
                            let mut sum = sum + added;
                            if let Some(residual) = residual {
                                sum = sum + Lanes::load(residual.offset(pixel).add(at), count);
                            }
                            sum.at_least(least).at_most(most).store(z.offset(pixel).add(at), count);
                        },
                    );
                }
            },
        );
    }
}

//! A vector for any processor: a short array, which the compiler maps onto what there is.

use std::array;

use super::vector::methods;
use super::{Vector, square};
use crate::fast::real::Real;

/// 16 bytes of reals.
#[derive(Clone, Copy)]
pub struct Portable<T, const LANES: usize>([T; LANES]);

impl<T: Real, const LANES: usize> Portable<T, LANES> {
    #[inline(always)]
    fn each(lane: impl FnMut(usize) -> T) -> Self {
        Portable(array::from_fn(lane))
    }
}

impl<T: Real, const LANES: usize> Vector for Portable<T, LANES> {
    type Real = T;
    type Mask = [bool; LANES];
    const LANES: usize = LANES;
    const REGISTERS: usize = 16;
    const FUSED: bool = false;

    #[inline(always)]
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    unsafe fn transpose<E: Copy>(from: *const E, from_stride: isize, to: *mut E, to_stride: isize) {
        for row in 0..square::<E>() as isize {
            for column in 0..square::<E>() as isize {
                // SAFETY: the contract of the trait.
                unsafe {
                    *to.offset(column * to_stride + row) = *from.offset(row * from_stride + column)
                };
            }
        }
    }

    methods! {
        fn first(lanes: usize) -> [bool; LANES] = array::from_fn(|lane| lane < lanes);
        fn between(start: isize, end: isize) -> [bool; LANES] = array::from_fn(|lane| (start..end).contains(&(lane as isize)));
        fn splat(value: T) -> Self = Portable([value; LANES]);
        fn load(from: *const T) -> Self = Portable(*from.cast());
        fn load_masked(from: *const T, mask: [bool; LANES]) -> Self =
            Self::each(|lane| if mask[lane] { *from.wrapping_add(lane) } else { T::zero() });
        fn store(self, to: *mut T) = *to.cast() = self.0;
        fn store_masked(self, to: *mut T, mask: [bool; LANES]) =
            (0..LANES).filter(|&lane| mask[lane]).for_each(|lane| *to.wrapping_add(lane) = self.0[lane]);
        fn add(self, other: Self) -> Self = Self::each(|lane| self.0[lane] + other.0[lane]);
        fn mul(self, other: Self) -> Self = Self::each(|lane| self.0[lane] * other.0[lane]);
        fn mul_add(self, factor: Self, addend: Self) -> Self = self.mul(factor).add(addend);
        fn abs(self) -> Self = Portable(self.0.map(T::abs));
        fn max(self, other: Self) -> Self =
            Self::each(|lane| if self.0[lane] > other.0[lane] { self.0[lane] } else { other.0[lane] });
        fn min(self, other: Self) -> Self = self.select(self.less(other), other);
        fn sub(self, other: Self) -> Self = Self::each(|lane| self.0[lane] - other.0[lane]);
        fn div(self, other: Self) -> Self = Self::each(|lane| self.0[lane] / other.0[lane]);
        fn sqrt(self) -> Self = Portable(self.0.map(T::sqrt));
        fn floor(self) -> Self = Portable(self.0.map(T::floor));
        fn and(self, other: Self) -> Self = Self::each(|lane| self.0[lane].bitwise(other.0[lane], |a, b| a & b));
        fn xor(self, other: Self) -> Self = Self::each(|lane| self.0[lane].bitwise(other.0[lane], |a, b| a ^ b));
        fn shift_up(self) -> Self = Portable(self.0.map(|lane| lane.bitwise(lane, |a, _| a << T::MANTISSA_BITS)));
        fn shift_down(self) -> Self = Portable(self.0.map(|lane| lane.bitwise(lane, |a, _| a >> T::MANTISSA_BITS)));
        fn less(self, other: Self) -> [bool; LANES] = array::from_fn(|lane| self.0[lane] < other.0[lane]);
        fn equals(self, other: Self) -> [bool; LANES] = array::from_fn(|lane| self.0[lane] == other.0[lane]);
        fn select(self, mask: [bool; LANES], other: Self) -> Self =
            Self::each(|lane| if mask[lane] { self.0[lane] } else { other.0[lane] });
        fn bits(mask: [bool; LANES]) -> u32 = (0..LANES).map(|lane| u32::from(mask[lane]) << lane).sum();
        fn evens(self, other: Self) -> Self = Self::each(|lane| [self, other][2 * lane / LANES].0[2 * lane % LANES]);
        fn swap_pairs(self) -> Self = Self::each(|lane| self.0[lane ^ 1]);
        fn keep(self, mask: [bool; LANES]) -> Self = Self::each(|lane| if mask[lane] { self.0[lane] } else { T::zero() });
        fn sum(self) -> T = self.0.into_iter().fold(T::zero(), |sum, lane| sum + lane);
        fn largest(self) -> T = self.0.into_iter().fold(T::neg_infinity(), T::max);
    }
}

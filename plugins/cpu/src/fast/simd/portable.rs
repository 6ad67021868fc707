//! Vectors for any processor: arrays of 16 bytes, which the compiler maps onto what there is.
//!
//! Each method is written out lane by lane. A loop or a closure here would have to be unrolled anew at
//! each use in each kernel, which is slow to compile.

use std::mem::transmute;

use super::{Vector, square};

/// What holds the lanes. Where a processor always has 16-byte registers, their types keep sums whole from
/// one iteration of a loop to the next, which the compiler does not always manage for an array.
mod register {
    #[cfg(target_arch = "aarch64")]
    pub use std::arch::aarch64::{float32x4_t as F32x4, float64x2_t as F64x2};
    #[cfg(target_arch = "x86_64")]
    pub use std::arch::x86_64::{__m128 as F32x4, __m128d as F64x2};
}

/// An array with the value of an expression for each lane.
macro_rules! lanes {
    ([$($index:literal),+], |$lane:ident| $value:expr) => {
        [$({ let $lane: usize = $index; $value }),+]
    };
}

/// Methods whose bodies are single expressions of safe code.
macro_rules! arithmetic {
    ($(fn $name:ident($($parameter:tt)*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        unsafe fn $name($($parameter)*) -> $result {
            $body
        }
    )*};
}

macro_rules! vector {
    ($name:ident: [$real:ident; $lanes:literal], $all:tt) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name(register::$name);

        impl $name {
            #[inline(always)]
            fn of(lanes: [$real; $lanes]) -> Self {
                // SAFETY: the register has the array's size, and any bits are valid in it.
                unsafe { transmute(lanes) }
            }

            #[inline(always)]
            fn lanes(self) -> [$real; $lanes] {
                // SAFETY: the array has the register's size, and any bits are valid in it.
                unsafe { transmute(self) }
            }
        }

        impl Vector for $name {
            type Real = $real;
            type Mask = [bool; $lanes];
            const LANES: usize = $lanes;
            const REGISTERS: usize = 16;
            const FUSED: bool = false;
            const PREFETCHES: bool = false;

            // One copy of each kernel, as on the other paths.
            #[inline(never)]
            unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
                work()
            }

            #[inline(always)]
            unsafe fn load(from: *const $real) -> Self {
                // SAFETY: every lane can be read, and an array is aligned as its elements are.
                Self::of(unsafe { *from.cast() })
            }

            #[inline(always)]
            unsafe fn store(self, to: *mut $real) {
                // SAFETY: every lane can be written, and an array is aligned as its elements are.
                unsafe { *to.cast() = self.lanes() }
            }

            #[inline(always)]
            unsafe fn load_masked(from: *const $real, mask: Self::Mask) -> Self {
                // SAFETY: only the lanes of the mask are read, and the caller has those.
                Self::of(lanes!($all, |lane| if mask[lane] { unsafe { *from.wrapping_add(lane) } } else { 0.0 }))
            }

            #[inline(always)]
            unsafe fn store_masked(self, to: *mut $real, mask: Self::Mask) {
                lanes!($all, |lane| if mask[lane] {
                    // SAFETY: the lane is in the mask, so the caller can write it.
                    unsafe { *to.wrapping_add(lane) = self.lanes()[lane] }
                });
            }

            #[inline(always)]
            unsafe fn transpose<E: Copy>(from: *const E, from_stride: isize, to: *mut E, to_stride: isize) {
                for row in 0..square::<E>() as isize {
                    for column in 0..square::<E>() as isize {
                        // SAFETY: both indices are within the square, which each side has.
                        unsafe { *to.offset(column * to_stride + row) = *from.offset(row * from_stride + column) };
                    }
                }
            }

            #[inline(always)]
            unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
                // SAFETY: these vectors need no instruction set.
                unsafe { self.mul(factor).add(addend) }
            }

            arithmetic! {
                fn first(count: usize) -> Self::Mask = lanes!($all, |lane| lane < count);
                fn between(start: isize, end: isize) -> Self::Mask = lanes!($all, |lane| (start <= lane as isize) & (end > lane as isize));
                fn splat(value: $real) -> Self = Self::of([value; $lanes]);
                fn add(self, other: Self) -> Self = Self::of(lanes!($all, |lane| self.lanes()[lane] + other.lanes()[lane]));
                fn sub(self, other: Self) -> Self = Self::of(lanes!($all, |lane| self.lanes()[lane] - other.lanes()[lane]));
                fn mul(self, other: Self) -> Self = Self::of(lanes!($all, |lane| self.lanes()[lane] * other.lanes()[lane]));
                fn div(self, other: Self) -> Self = Self::of(lanes!($all, |lane| self.lanes()[lane] / other.lanes()[lane]));
                fn abs(self) -> Self = Self::of(lanes!($all, |lane| self.lanes()[lane].abs()));
                fn max(self, other: Self) -> Self =
                    Self::of(lanes!($all, |lane| if self.lanes()[lane] > other.lanes()[lane] { self.lanes()[lane] } else { other.lanes()[lane] }));
                fn min(self, other: Self) -> Self =
                    Self::of(lanes!($all, |lane| if self.lanes()[lane] < other.lanes()[lane] { self.lanes()[lane] } else { other.lanes()[lane] }));
                fn sqrt(self) -> Self = Self::of(lanes!($all, |lane| self.lanes()[lane].sqrt()));
                fn floor(self) -> Self = Self::of(lanes!($all, |lane| self.lanes()[lane].floor()));
                fn and(self, other: Self) -> Self =
                    Self::of(lanes!($all, |lane| $real::from_bits(self.lanes()[lane].to_bits() & other.lanes()[lane].to_bits())));
                fn xor(self, other: Self) -> Self =
                    Self::of(lanes!($all, |lane| $real::from_bits(self.lanes()[lane].to_bits() ^ other.lanes()[lane].to_bits())));
                fn shift_up(self) -> Self =
                    Self::of(lanes!($all, |lane| $real::from_bits(self.lanes()[lane].to_bits() << ($real::MANTISSA_DIGITS - 1))));
                fn shift_down(self) -> Self =
                    Self::of(lanes!($all, |lane| $real::from_bits(self.lanes()[lane].to_bits() >> ($real::MANTISSA_DIGITS - 1))));
                fn less(self, other: Self) -> Self::Mask = lanes!($all, |lane| self.lanes()[lane] < other.lanes()[lane]);
                fn equals(self, other: Self) -> Self::Mask = lanes!($all, |lane| self.lanes()[lane] == other.lanes()[lane]);
                fn select(self, mask: Self::Mask, other: Self) -> Self =
                    Self::of(lanes!($all, |lane| if mask[lane] { self.lanes()[lane] } else { other.lanes()[lane] }));
                fn bits(mask: Self::Mask) -> u32 = lanes!($all, |lane| u32::from(mask[lane]) << lane).iter().sum();
                fn evens(self, other: Self) -> Self = Self::of(lanes!($all, |lane| [self, other][2 * lane / $lanes].lanes()[2 * lane % $lanes]));
                fn swap_pairs(self) -> Self = Self::of(lanes!($all, |lane| self.lanes()[lane ^ 1]));
                fn keep(self, mask: Self::Mask) -> Self = Self::of(lanes!($all, |lane| if mask[lane] { self.lanes()[lane] } else { 0.0 }));
                fn sum(self) -> $real = self.lanes().iter().fold(0.0, |sum, lane| sum + lane);
                fn largest(self) -> $real = self.lanes().iter().fold($real::NEG_INFINITY, |most, &lane| most.max(lane));
            }
        }
    };
}

vector!(F32x4: [f32; 4], [0, 1, 2, 3]);
vector!(F64x2: [f64; 2], [0, 1]);

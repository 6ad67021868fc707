//! One trait for the vectors of every path, so that each kernel is written once.

use num_traits::Zero;

use crate::fast::real::Real;

/// One register of reals.
///
/// # Safety
/// Every method needs the type's instruction set, and is fast only inside [`Vector::enabled`].
/// Pointers must be valid for each lane that is not masked off; they need no alignment.
pub trait Vector: Copy + 'static {
    type Real: Real;
    type Mask: Copy;
    const LANES: usize;
    const REGISTERS: usize;
    /// Whether [`mul_add`](Vector::mul_add) rounds once.
    const FUSED: bool;
    /// Whether its tiles are fast enough to wait for memory, and so have variants that prefetch.
    const PREFETCHES: bool;

    /// Runs `work`, an `#[inline(always)]` closure, compiled for the instruction set.
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R;
    /// Selects the first `lanes` lanes.
    unsafe fn first(lanes: usize) -> Self::Mask;
    /// Selects the lanes from `start` up to `end`. Either may lie outside the vector.
    unsafe fn between(start: isize, end: isize) -> Self::Mask;
    unsafe fn splat(value: Self::Real) -> Self;
    #[inline(always)]
    unsafe fn zero() -> Self {
        // SAFETY: the processor has this type's instruction set, which is all that `splat` needs.
        unsafe { Self::splat(Zero::zero()) }
    }
    /// The first value in the even lanes, and the second in the odd.
    #[inline(always)]
    unsafe fn pairs(even: Self::Real, odd: Self::Real) -> Self {
        // SAFETY: the processor has this type's instruction set, and no vector has more lanes than the array's 16.
        unsafe { Self::load([[even, odd]; 8].as_ptr().cast()) }
    }
    unsafe fn load(from: *const Self::Real) -> Self;
    /// Lanes that are masked off become zero.
    unsafe fn load_masked(from: *const Self::Real, mask: Self::Mask) -> Self;
    #[inline(always)]
    unsafe fn load_some(from: *const Self::Real, mask: Option<Self::Mask>) -> Self {
        // SAFETY: the processor has this type's instruction set, and `from` has the mask's lanes, or all if there is
        // none.
        unsafe {
            if let Some(mask) = mask { Self::load_masked(from, mask) } else { Self::load(from) }
        }
    }
    unsafe fn store(self, to: *mut Self::Real);
    unsafe fn store_masked(self, to: *mut Self::Real, mask: Self::Mask);
    #[inline(always)]
    unsafe fn store_some(self, to: *mut Self::Real, mask: Option<Self::Mask>) {
        // SAFETY: the processor has this type's instruction set, and `to` has the mask's lanes, or all if there is
        // none.
        unsafe { if let Some(mask) = mask { self.store_masked(to, mask) } else { self.store(to) } }
    }
    /// Stores `alpha * self + beta * old`. With no beta, the old value is not read: it may be NaN.
    #[inline(always)]
    unsafe fn update(
        self,
        to: *mut Self::Real,
        mask: Option<Self::Mask>,
        alpha: Self::Real,
        beta: Option<Self::Real>,
    ) {
        // SAFETY: the processor has this type's instruction set. The load and the store use the same lanes of `to`: the
        // mask's, or all if there is none, which the caller has.
        unsafe {
            let mut value = self.mul(Self::splat(alpha));
            if let Some(beta) = beta {
                value = Self::load_some(to, mask).mul_add(Self::splat(beta), value);
            }
            value.store_some(to, mask);
        }
    }
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    /// `self * factor + addend`, rounded once on a path that can.
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self;
    unsafe fn abs(self) -> Self;
    /// Where either is NaN, `other`.
    unsafe fn max(self, other: Self) -> Self;
    /// Likewise.
    unsafe fn min(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    unsafe fn div(self, other: Self) -> Self;
    unsafe fn sqrt(self) -> Self;
    unsafe fn floor(self) -> Self;
    unsafe fn and(self, other: Self) -> Self;
    unsafe fn xor(self, other: Self) -> Self;
    /// Shifts the bits left by the length of the mantissa, to where the exponent is.
    unsafe fn shift_up(self) -> Self;
    /// Shifts them right as far.
    unsafe fn shift_down(self) -> Self;
    unsafe fn less(self, other: Self) -> Self::Mask;
    unsafe fn equals(self, other: Self) -> Self::Mask;
    /// `self` in the lanes of the mask, and `other` in the rest.
    unsafe fn select(self, mask: Self::Mask, other: Self) -> Self;
    /// A bit for each lane of the mask, the first lane's lowest.
    unsafe fn bits(mask: Self::Mask) -> u32;
    /// The even lanes of `self`, and then those of `other`.
    unsafe fn evens(self, other: Self) -> Self;
    /// Exchanges each even lane with the next.
    unsafe fn swap_pairs(self) -> Self;
    /// Lanes that are masked off become zero.
    unsafe fn keep(self, mask: Self::Mask) -> Self;
    /// The sum of the lanes.
    unsafe fn sum(self) -> Self::Real;
    /// Those of four vectors, which together take half the shuffles.
    #[inline(always)]
    unsafe fn sums([a, b, c, d]: [Self; 4]) -> [Self::Real; 4] {
        // SAFETY: the processor has this type's instruction set.
        unsafe { [a.sum(), b.sum(), c.sum(), d.sum()] }
    }
    /// The largest of the lanes, if none is NaN.
    unsafe fn largest(self) -> Self::Real;
    /// Copies a square of [`square`] elements a side, transposed. The strides are between its rows.
    unsafe fn transpose<E: Copy>(from: *const E, from_stride: isize, to: *mut E, to_stride: isize);
}

/// The side of the square that [`Vector::transpose`] moves.
pub const fn square<E>() -> usize {
    32 / size_of::<E>()
}

/// Methods whose bodies are single expressions.
macro_rules! methods {
    ($(fn $name:ident($($parameter:tt)*) $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        unsafe fn $name($($parameter)*) $(-> $result)? {
            // SAFETY: a method is called only where the processor has its type's instruction set, and with pointers
            // that are valid for each lane that is not masked off. A body needs no more.
            #[allow(unused_unsafe, reason = "some bodies are plain arithmetic")]
            unsafe { $body }
        }
    )*};
}
pub(super) use methods;

//! A vector that formulas can be written in, with operators and no `unsafe`.

use std::ops::{Add, BitAnd, BitXor, Div, Mul, Neg, Sub};

use super::{F32x8, Vector};
use crate::fast::real::Real;

/// Making one is unsafe, since the processor must have `V`. Whoever holds one knows that it does.
/// Its methods are fast only inside [`Vector::enabled`].
#[derive(Clone, Copy)]
pub struct Lanes<V>(pub(super) V);

/// What can stand beside a vector: another, or a number for every lane.
pub trait Operand<V: Vector>: Copy {
    fn beside(self, other: Lanes<V>) -> Lanes<V>;
}

impl<V: Vector> Operand<V> for Lanes<V> {
    #[inline(always)]
    fn beside(self, _: Lanes<V>) -> Lanes<V> {
        self
    }
}

impl<V: Vector> Operand<V> for f64 {
    #[inline(always)]
    fn beside(self, _: Lanes<V>) -> Lanes<V> {
        // SAFETY: the processor has `V`, since the other vector exists.
        unsafe { Lanes::splat(Real::of(self)) }
    }
}

/// Methods that are those of the vector inside.
macro_rules! forward {
    ($($visibility:vis fn $name:ident($($other:ident: $type:ty),*) -> $result:ty = $wrap:ident $inner:ident;)*) => {$(
        #[inline(always)]
        $visibility fn $name(self $(, $other: $type)*) -> $result {
            // SAFETY: the processor has `V`, since this vector exists.
            $wrap(unsafe { self.0.$inner($($other.beside(self).0),*) })
        }
    )*};
}

macro_rules! operators {
    ($($trait:ident $name:ident $inner:ident),*) => {$(
        impl<V: Vector, R: Operand<V>> $trait<R> for Lanes<V> {
            type Output = Self;
            forward!(fn $name(other: R) -> Self = Lanes $inner;);
        }
    )*};
}
operators!(Add add add, Sub sub sub, Mul mul mul, Div div div, BitAnd bitand and, BitXor bitxor xor);

impl<V: Vector> Neg for Lanes<V> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self ^ -0.0
    }
}

#[inline(always)]
fn mask<M>(mask: M) -> M {
    mask
}

impl<V: Vector> Lanes<V> {
    /// # Safety
    /// The processor has `V`.
    #[inline(always)]
    pub unsafe fn splat(value: V::Real) -> Self {
        // SAFETY: the processor has `V`, which is all that this needs.
        Lanes(unsafe { V::splat(value) })
    }

    /// Up to `count` elements, and then zeros.
    ///
    /// # Safety
    /// The processor has `V`, and those elements can be read.
    #[inline(always)]
    pub unsafe fn load(from: *const V::Real, count: usize) -> Self {
        // SAFETY: the processor has `V`. A whole vector is read only if `count` covers it; otherwise lanes from `count`
        // on are masked off.
        Lanes(unsafe {
            if count >= V::LANES { V::load(from) } else { V::load_masked(from, V::first(count)) }
        })
    }

    /// # Safety
    /// The processor has `V`, and the lanes of the mask can be read.
    #[inline(always)]
    pub unsafe fn load_masked(from: *const V::Real, mask: V::Mask) -> Self {
        // SAFETY: the processor has `V`, and only the lanes of the mask are read, which the caller has.
        Lanes(unsafe { V::load_masked(from, mask) })
    }

    /// # Safety
    /// The lanes of the mask can be written.
    #[inline(always)]
    pub unsafe fn store_masked(self, to: *mut V::Real, mask: V::Mask) {
        // SAFETY: the processor has `V`, since this vector exists, and the lanes of the mask can be written.
        unsafe { self.0.store_masked(to, mask) }
    }

    /// # Safety
    /// Up to `count` elements can be written.
    #[inline(always)]
    pub unsafe fn store(self, to: *mut V::Real, count: usize) {
        // SAFETY: the processor has `V`, since this vector exists. A whole vector is written only if `count` covers it;
        // otherwise lanes from `count` on are masked off.
        unsafe {
            if count >= V::LANES {
                self.0.store(to)
            } else {
                self.0.store_masked(to, V::first(count))
            }
        }
    }

    forward! {
        pub fn abs() -> Self = Lanes abs;
        pub fn sqrt() -> Self = Lanes sqrt;
        pub fn floor() -> Self = Lanes floor;
        pub fn evens(other: Self) -> Self = Lanes evens;
        pub fn swap_pairs() -> Self = Lanes swap_pairs;
        pub(super) fn shift_up() -> Self = Lanes shift_up;
        pub(super) fn shift_down() -> Self = Lanes shift_down;
        pub fn mul_add(factor: impl Operand<V>, addend: impl Operand<V>) -> Self = Lanes mul_add;
        pub fn less(other: impl Operand<V>) -> V::Mask = mask less;
        pub fn equals(other: impl Operand<V>) -> V::Mask = mask equals;
        pub fn sum() -> V::Real = mask sum;
        pub fn largest() -> V::Real = mask largest;
    }

    /// Stores the sum of each vector's lanes.
    ///
    /// # Safety
    /// Four numbers can be written.
    #[inline(always)]
    pub unsafe fn store_sums([a, b, c, d]: [Self; 4], to: *mut V::Real) {
        // SAFETY: the processor has `V`, since these vectors exist, and `to` has room for four.
        unsafe { to.cast::<[V::Real; 4]>().write(V::sums([a.0, b.0, c.0, d.0])) }
    }

    /// A number in every lane.
    #[inline(always)]
    pub fn of(self, value: f64) -> Self {
        value.beside(self)
    }

    #[inline(always)]
    pub fn greater(self, other: impl Operand<V>) -> V::Mask {
        other.beside(self).less(self)
    }

    /// NaN here stays, as in the next.
    #[inline(always)]
    pub fn at_least(self, least: impl Operand<V>) -> Self {
        // SAFETY: the processor has `V`, since this vector exists.
        Lanes(unsafe { least.beside(self).0.max(self.0) })
    }

    #[inline(always)]
    pub fn at_most(self, most: impl Operand<V>) -> Self {
        // SAFETY: the processor has `V`, since this vector exists.
        Lanes(unsafe { most.beside(self).0.min(self.0) })
    }

    /// NaN if either is, as in the next.
    #[inline(always)]
    pub fn maximum(self, other: Self) -> Self {
        self.at_least(other).only_if(other.equals(other), other)
    }

    #[inline(always)]
    pub fn minimum(self, other: Self) -> Self {
        self.at_most(other).only_if(other.equals(other), other)
    }

    /// This in the lanes of the mask, and `otherwise` in the rest.
    #[inline(always)]
    pub fn only_if(self, mask: V::Mask, otherwise: impl Operand<V>) -> Self {
        // SAFETY: the processor has `V`, since this vector exists.
        Lanes(unsafe { self.0.select(mask, otherwise.beside(self).0) })
    }

    /// This in the first `count` lanes, and `otherwise` in the rest.
    #[inline(always)]
    pub fn only_first(self, count: usize, otherwise: f64) -> Self {
        // SAFETY: the processor has `V`, since this vector exists.
        if count >= V::LANES { self } else { self.only_if(unsafe { V::first(count) }, otherwise) }
    }

    /// A bit for each lane of a mask, the first lane's lowest.
    #[inline(always)]
    pub fn bits(self, mask: V::Mask) -> u32 {
        // SAFETY: the processor has `V`, since this vector exists.
        unsafe { V::bits(mask) }
    }

    /// Whether a mask has every lane.
    #[inline(always)]
    pub fn all(self, mask: V::Mask) -> bool {
        self.bits(mask) == (1 << V::LANES) - 1
    }

    /// Its lanes, and then zeros.
    #[inline(always)]
    pub fn to_array(self) -> [V::Real; 16] {
        let mut all = [Real::of(0.0); 16];
        // SAFETY: no vector has more lanes.
        unsafe { self.store(all.as_mut_ptr(), V::LANES) };
        all
    }

    /// A function of this vector and another, one lane at a time: for what is rare and hard.
    #[inline(always)]
    pub(super) fn by_lane(self, other: Self, function: fn(V::Real, V::Real) -> V::Real) -> Self {
        #[inline(never)]
        fn each<T: Copy>(own: &mut [T], other: &[T], function: fn(T, T) -> T) {
            own.iter_mut().zip(other).for_each(|(own, &other)| *own = function(*own, other));
        }
        let mut all = self.to_array();
        each(&mut all[..V::LANES], &other.to_array(), function);
        // SAFETY: the processor has `V`, since this vector exists, and no vector has more lanes than the array's 16.
        unsafe { Lanes::load(all.as_ptr(), V::LANES) }
    }
}

/// Runs the body for each vector along a line, given as its start and its count of elements.
macro_rules! along {
    ($V:ty, $len:expr, |$some:ident| $body:expr) => {{
        let mut at = 0;
        while at + <$V>::LANES <= $len {
            let $some = (at, <$V>::LANES);
            $body;
            at += <$V>::LANES;
        }
        if at < $len {
            let $some = (at, $len - at);
            $body;
        }
    }};
}
pub(crate) use along;

impl From<F32x8> for Lanes<F32x8> {
    #[inline(always)]
    fn from(vector: F32x8) -> Self {
        Lanes(vector)
    }
}

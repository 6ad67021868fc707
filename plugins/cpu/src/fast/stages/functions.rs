//! The kernel of each function of a map, along one row.

use etalon_ops::recipe::Function;

use crate::fast::simd::{Lanes, Vector};

/// Where an input's elements are along a row.
#[derive(Clone, Copy)]
pub struct Input<T> {
    pub first: *const T,
    /// All ones if its elements follow one another, and zero if one vector of them stands for all.
    pub moves: usize,
}

impl<T> Input<T> {
    /// # Safety
    /// The processor has `V`, and the row has these elements.
    #[inline(always)]
    pub unsafe fn load<V: Vector<Real = T>>(self, at: usize, count: usize) -> Lanes<V> {
        // SAFETY: the caller's promise.
        unsafe { Lanes::load(self.first.add(at & self.moves), count) }
    }
}

/// Takes z, the inputs, their length and the scalars. The processor must have the kernel's path, and
/// the rows must be that long. z may be an input.
pub type Kernel<T> = unsafe fn(*mut T, &[Input<T>; 3], usize, &[T; 3]);

/// The kernel, and about how many passes over memory its arithmetic is worth.
pub fn kernel<V: Vector>(function: Function) -> (Kernel<V::Real>, f64) {
    macro_rules! table {
        ($a:ident $b:ident $c:ident, $p:ident $q:ident $r:ident; $($name:ident $effort:literal => $result:expr,)*) => {
            match function {$(
                Function::$name => (|z, &[a, b, c], len, &[p, q, r]| {
                    // SAFETY: as a kernel requires.
                    unsafe {
                        V::enabled(#[inline(always)] || {
                            #[allow(unused_variables, reason = "few functions have all")]
                            let ($p, $q, $r) = (Lanes::<V>::splat(p), Lanes::<V>::splat(q), Lanes::<V>::splat(r));
                            let mut at = 0;
                            while at < len {
                                let left = len - at;
                                #[allow(unused_variables, reason = "few functions have all")]
                                let ($a, $b, $c) = (a.load::<V>(at, left), b.load::<V>(at, left), c.load::<V>(at, left));
                                Lanes::store($result, z.add(at), left);
                                at += V::LANES;
                            }
                        })
                    }
                }, f64::from($effort)),
            )*}
        };
    }
    table! {
        a b c, p q r;
        Copy 0 => a,
        Abs 0 => a.abs(),
        Neg 0 => -a,
        Exp 3 => a.exp(),
        Log 5 => a.ln(),
        Sqrt 3 => a.sqrt(),
        Reciprocal 2 => a.of(1.0) / a,
        Sin 5 => a.sine(a.of(0.0)),
        Cos 5 => a.sine(a.of(1.0)),
        Tanh 4 => a.tanh(),
        Erf 6 => a.erf(),
        Sigmoid 4 => a.sigmoid(),
        LeakyRelu 0 => a.only_if(a.greater(0.0), a * p),
        Gelu 7 => a.gelu(),
        Floor 0 => a.floor(),
        Clip 0 => a.at_least(p).at_most(q),
        Add 0 => a + b,
        Subtract 0 => a - b,
        Multiply 0 => a * b,
        Divide 2 => a / b,
        Pow 12 => a.pow(b),
        Minimum 0 => a.minimum(b),
        Maximum 0 => a.maximum(b),
        Less 0 => a.of(1.0).only_if(a.less(b), 0.0),
        Greater 0 => a.of(1.0).only_if(a.greater(b), 0.0),
        Equals 0 => a.of(1.0).only_if(a.equals(b), 0.0),
        Where 0 => b.only_if(c.equals(0.0), a),
        Gate 0 => b.only_if(a.greater(p), b * r).only_if(a.less(q), b * r),
        GeluSlope 10 => b * a.gelu_slope(),
        SigmoidSlope 0 => b * a * (a.of(1.0) - a),
        TanhSlope 0 => b * (-a).mul_add(a, 1.0),
        MultiplyAdd 0 => a.mul_add(b, c),
        SubtractProduct 0 => (-p * b).mul_add(c, a),
        ShiftScale 0 => (a - b) * c,
        ExpScale 3 => (a - b).exp() * c,
        Damp 8 => a * (b.mul_add(q, p).ln() * r).exp(),
    }
}

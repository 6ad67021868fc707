//! The kernel of each function of a map.

use etalon_ops::recipe::Function;

use super::feed::Input;
use crate::fast::gemm::Matrix;
use crate::fast::real::Real;
use crate::fast::simd::{Lanes, Vector};

/// Takes z, the inputs, their rows and columns, and the scalars. The processor must have the kernel's
/// path, and each block must be as a feed gives it. z may be an input.
pub type Kernel<T> = unsafe fn(Matrix<T>, &[Matrix<T>; 3], [usize; 2], &[T; 3]);

/// The kernel, and about how many passes over memory its arithmetic is worth.
pub fn kernel<V: Vector>(function: Function) -> (Kernel<V::Real>, f64) {
    macro_rules! table {
        ($a:ident $b:ident $c:ident, $p:ident $q:ident $r:ident; $($name:ident $effort:literal => $result:expr,)*) => {
            match function {$(
                #[allow(unused_variables, reason = "few functions have all")]
                Function::$name => (|z, &[a, b, c], [rows, len], &[p, q, r]| {
                    // SAFETY: the processor has `V`. Each block has `rows` by `len` elements, 1 apart along a row or,
                    // in an input, 0. The spare arrays outlast the inputs, and lanes past `len` are masked off.
                    unsafe {
                        V::enabled(#[inline(always)] || {
                            let ($p, $q, $r) = (Lanes::<V>::splat(p), Lanes::<V>::splat(q), Lanes::<V>::splat(r));
                            let [mut for_a, mut for_b, mut for_c] = [[Real::of(0.0); 16]; 3];
                            for row in 0..rows {
                                let (a, b) = (Input::row(a, row, &mut for_a), Input::row(b, row, &mut for_b));
                                let (c, z, mut at) = (Input::row(c, row, &mut for_c), z.at(row, 0).first, 0);
                                while at < len {
                                    let left = len - at;
                                    let ($a, $b, $c) = (a.load::<V>(at, left), b.load::<V>(at, left), c.load::<V>(at, left));
                                    Lanes::store($result, z.add(at), left);
                                    at += V::LANES;
                                }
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
        Widen 0 => c,
        SwiGlu 4 => a / ((-a).exp() + 1.0) * b,
        Round 0 => a.round(),
        Atan 6 => a.atan(),
        RootScale 4 => a / (b + p).sqrt() * c,
    }
}

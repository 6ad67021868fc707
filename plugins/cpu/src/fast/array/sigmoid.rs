//! The logistic function, with an exponential that has no branch and so vectorises.

use std::f64::consts::{LN_2, LOG2_E};

use etalon_core::Result;
use etalon_ops::transform::Transform;

use super::LINE;
use crate::fast::real::Real;
use crate::fast::simd::Path;
use crate::fast::{Call, Cpu, unsupported_layout};

pub fn sigmoid<T: Real>(cpu: &Cpu, step: Transform) -> Result<Call> {
    match cpu.simd.path() {
        // Without a fused multiply-add in hardware, the polynomial would be slower than the library.
        Path::Portable => map(step, |x: T| (T::one() + (-x).exp()).recip()),
        #[cfg(target_arch = "x86_64")]
        _ => map(
            step,
            #[inline(always)]
            |x: T| (T::one() + exp(-x)).recip(),
        ),
    }
}

fn map<T: Real>(step: Transform, f: impl Fn(T) -> T + Sync + 'static) -> Result<Call> {
    if let Some(strided) =
        [&step.x, step.output()].into_iter().find(|operand| !operand.is_contiguous())
    {
        return Err(unsupported_layout(&strided.name));
    }
    let (input, output, id) = (step.x.span(), step.output().span(), step.output().buffer);
    let nanoseconds = (output.len() * size_of::<T>()) as f64 / 10.0;
    Ok(Box::new(move |cpu, buffers| {
        let (written, inputs) = buffers.split(id);
        let x = step.z.as_ref().map(|_| &inputs.get(step.x.buffer).elements::<T>()[input.clone()]);
        let simd = cpu.simd;
        cpu.pool.split(
            cpu.pool.parts(nanoseconds),
            &mut written.elements_mut()[output.clone()],
            LINE,
            |start, z| {
                simd.vectorised(
                    #[inline(always)]
                    || match x {
                        Some(x) => {
                            for (z, &x) in z.iter_mut().zip(&x[start..]) {
                                *z = f(x);
                            }
                        }
                        None => {
                            for z in z {
                                *z = f(*z);
                            }
                        }
                    },
                );
            },
        );
    }))
}

/// 1 / i!, for the Taylor series.
const INVERSE_FACTORIALS: [f64; 14] = {
    let mut all = [1.0; 14];
    let mut i = 2;
    while i < all.len() {
        all[i] = all[i - 1] / i as f64;
        i += 1;
    }
    all
};

/// e^x within about one unit in the last place, as 2^n * e^r with |r| at most ln(2) / 2. It
/// overflows slightly early, and never goes below the smallest normal number.
#[inline(always)]
fn exp<T: Real>(x: T) -> T {
    let bias = f64::from(T::MAX_EXPONENT);
    let (least, most) = (T::of((1.0 - bias) * LN_2), T::of((bias + 1.0) * LN_2));
    // Comparisons, and not `min` and `max`, so that NaN stays NaN.
    let x = if x < least { least } else { x };
    let x = if x > most { most } else { x };
    // Adding this rounds to an integer, and leaves n plus the bias in the lowest bits.
    let shifter = T::of((1u64 << T::MANTISSA_BITS) as f64 + bias);
    let shifted = x.mul_add(T::of(LOG2_E), shifter);
    let n = shifted - shifter;
    // ln(2) in two parts, since n times its rounding error would be many units.
    const LN_2_BEYOND_F64: f64 = 2.319_046_813_846_299_6e-17;
    let high = T::of(LN_2);
    let low = T::of(LN_2 - high.to_f64().unwrap_or(LN_2) + LN_2_BEYOND_F64);
    let r = n.mul_add(-low, n.mul_add(-high, x));
    let terms = if size_of::<T>() == 4 { 8 } else { 14 };
    let mut series = T::of(INVERSE_FACTORIALS[terms - 1]);
    for i in (0..terms - 1).rev() {
        series = series.mul_add(r, T::of(INVERSE_FACTORIALS[i]));
    }
    series * shifted.low_bits_as_exponent()
}

#[cfg(test)]
mod tests {
    use super::exp;

    #[test]
    fn exp_is_within_two_units_over_its_range() {
        for step in -87_000..88_000 {
            let x = step as f32 / 1000.0;
            assert!(
                (f64::from(exp(x)) / f64::from(x).exp() - 1.0).abs()
                    < 2.0 * f64::from(f32::EPSILON),
                "{x}"
            );
            let x = f64::from(step) / 124.3;
            assert!((exp(x) / x.exp() - 1.0).abs() <= 2.0 * f64::EPSILON, "{x}");
        }
    }

    #[test]
    fn exp_saturates_and_keeps_nan() {
        assert_eq!(
            [exp(f32::INFINITY), exp(1e30f32), exp(0f32)],
            [f32::INFINITY, f32::INFINITY, 1.0]
        );
        assert!(exp(f64::NEG_INFINITY) < 1e-307 && exp(f32::NAN).is_nan());
    }
}

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use etalon_core::{Dtype, Result, Step};
use etalon_ops::layers::Activation;
use etalon_ops::transform::Transform;

use super::{Boxed, array};
use crate::rounded::Rounded;
use crate::{Array, Expected, Reference};

/// A function of the elements of some arrays of one shape.
struct Mapped<'a, F, const N: usize> {
    inputs: [Array<'a>; N],
    function: F,
    terms: usize,
}

pub(super) fn mapped<'a, const N: usize, R: Into<Expected>>(
    inputs: [Array<'a>; N],
    function: impl Fn([f64; N]) -> R + Sync + 'a,
) -> Boxed<'a> {
    Box::new(Mapped { inputs, function, terms: 1 })
}

/// The same, for a function that takes about as long as a few dozen terms.
fn costly<'a>(x: [Array<'a>; 1], function: impl Fn([f64; 1]) -> Expected + Sync + 'a) -> Boxed<'a> {
    Box::new(Mapped { inputs: x, function, terms: 32 })
}

impl<R: Into<Expected>, F: Fn([f64; N]) -> R + Sync, const N: usize> Reference
    for Mapped<'_, F, N>
{
    fn elements(&self, start: usize, expected: &mut [Expected]) {
        let inputs = self.inputs.each_ref().map(|input| input.values(start, expected.len()));
        for (index, expected) in expected.iter_mut().enumerate() {
            *expected = (self.function)(inputs.each_ref().map(|values| values[index])).into();
        }
    }

    fn terms(&self) -> usize {
        self.terms
    }
}

/// A function's value within `ulps`. A zero that comes of a zero or an infinity keeps its sign.
#[inline]
pub(super) fn approximately(dtype: Dtype, ulps: f64, value: f64, inputs: &[f64]) -> Expected {
    match value == 0.0 && inputs.iter().any(|input| *input == 0.0 || input.is_infinite()) {
        true => Expected::nearest(dtype, value),
        false => Expected::within_ulps(dtype, ulps, value).or_a_half_precision_ulp(dtype),
    }
}

pub(super) fn reference<'a>(step: &Step, buffers: &[&'a [u8]]) -> Result<Boxed<'a>> {
    if step.optional("dz").is_some() {
        return gradient(step, buffers);
    }
    let transform = Transform::read(step)?;
    let (x, dtype, to) =
        ([Array::new(&transform.x, buffers)], transform.x.dtype, transform.output().dtype);
    let function: fn(f64) -> f64 = match step.op() {
        "exp" => f64::exp,
        "log" => f64::ln,
        "sqrt" => f64::sqrt,
        "reciprocal" => f64::recip,
        "sin" => f64::sin,
        "cos" => f64::cos,
        "atan" => f64::atan,
        "tanh" => f64::tanh,
        "erf" => libm::erf,
        "sigmoid" => |x| 1.0 / (1.0 + (-x).exp()),
        "gelu" => return Ok(costly(x, move |[x]| gelu(dtype, x).or_a_half_precision_ulp(dtype))),
        "abs" => return Ok(mapped(x, move |[x]| Expected::nearest(dtype, x.abs()))),
        "neg" => return Ok(mapped(x, move |[x]| Expected::nearest(dtype, -x))),
        "floor" => return Ok(mapped(x, move |[x]| Expected::nearest(dtype, x.floor()))),
        "round" => return Ok(mapped(x, move |[x]| Expected::nearest(dtype, x.round_ties_even()))),
        "cast" => return Ok(mapped(x, move |[x]| cast(to, x))),
        "leaky_relu" => {
            let alpha = step.real("alpha")?;
            return Ok(mapped(x, move |[x]| {
                either_zero(dtype, if x > 0.0 { x } else { alpha * x })
            }));
        }
        _ => {
            let [min, max] = limits(step)?;
            return Ok(mapped(x, move |[x]| Expected::exactly(x.clamp(min, max))));
        }
    };
    let ulps = ulps(step.op()).ok_or_else(|| step.unsupported())?;
    Ok(costly(x, move |[x]| approximately(dtype, ulps, function(x), &[x])))
}

/// The units in the last place that a function may be off by. Each is what OpenCL, the laxest
/// standard here, allows, and one more for the reference itself.
pub(crate) fn ulps(op: &str) -> Option<f64> {
    Some(match op {
        "reciprocal" | "divide" => 3.5,
        "exp" | "log" | "sqrt" => 4.0,
        "sin" | "cos" => 5.0,
        "tanh" | "atan" => 6.0,
        // 3 in exp, 2.5 in the division, 0.5 in the addition, and up to 2 in the reference's formula.
        "sigmoid" => 8.0,
        "erf" | "pow" => 17.0,
        _ => return None,
    })
}

/// Between these, `relu`, `leaky_relu` and `clip` leave x as it is.
fn limits(step: &Step) -> Result<[f64; 2]> {
    Ok(if step.op() == "clip" {
        [step.real("min")?, step.real("max")?]
    } else {
        [0.0, f64::INFINITY]
    })
}

fn either_zero(dtype: Dtype, value: f64) -> Expected {
    let nearest = Expected::nearest(dtype, value);
    Expected { bound: nearest.bound.max(0.0), ..nearest }
}

fn cast(to: Dtype, x: f64) -> Expected {
    match to {
        Dtype::I32 => Expected::exactly(f64::from(x as i32)),
        Dtype::I64 => Expected::exactly(x as i64 as f64),
        Dtype::BOOL => Expected::exactly(f64::from(x != 0.0)),
        real => Expected::nearest(real, x),
    }
}

/// The share of a normal distribution that is below x.
fn below(x: f64) -> f64 {
    0.5 * libm::erfc(-x * FRAC_1_SQRT_2)
}

/// 1 + erf cancels below zero, so the units there are those of x / 2, until erf is -1.
fn gelu(dtype: Dtype, x: f64) -> Expected {
    const ULPS: f64 = 20.0;
    match x {
        ..0.0 => Expected {
            value: x.max(f64::MIN) * below(x),
            ..Expected::within_ulps(dtype, ULPS, x.max(-10.0) / 2.0)
        },
        _ => Expected::within_ulps(dtype, ULPS, x * below(x)),
    }
}

/// A function of a sum that is itself only known within a bound.
pub(super) fn activated(dtype: Dtype, activation: Activation, sum: Expected) -> Expected {
    const STEEPEST_GELU: f64 = 1.13;
    let most = match activation {
        Activation::Relu => f64::INFINITY,
        Activation::Relu6 => 6.0,
        Activation::Gelu => {
            let own = gelu(dtype, sum.value);
            return Expected { bound: own.bound + STEEPEST_GELU * sum.bound, ..own };
        }
    };
    let [low, value, high] =
        [-sum.bound, 0.0, sum.bound].map(|by| (sum.value + by).clamp(0.0, most));
    // Where the sum is not surely beyond a limit, its own bound stands, which nothing has rounded.
    Expected { value, bound: if low == high && value != sum.value { 0.0 } else { sum.bound } }
}

fn gradient<'a>(step: &Step, buffers: &[&'a [u8]]) -> Result<Boxed<'a>> {
    let from = if ["sigmoid", "tanh"].contains(&step.op()) { "z" } else { "x" };
    let inputs = [array(step, from, buffers)?, array(step, "dz", buffers)?];
    let dtype = inputs[0].operand.dtype;
    let of = move |value| Rounded::exact(dtype, value);
    Ok(match step.op() {
        "sigmoid" => mapped(inputs, move |[z, dz]| (of(1.0) - of(z)) * z * dz),
        "tanh" => mapped(inputs, move |[z, dz]| (of(1.0) - of(z) * z) * dz),
        "gelu" => mapped(inputs, move |[x, dz]| {
            let density = (of(x) * x * -0.5).exp() * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0);
            let below = of(below(x)).widened(Expected::within_ulps(dtype, 20.0, 0.5).bound);
            (below + density * x) * dz
        }),
        op => {
            let ([min, max], slope) =
                (limits(step)?, if op == "leaky_relu" { step.real("alpha")? } else { 0.0 });
            mapped(inputs, move |[x, dz]| {
                either_zero(dtype, if min < x && x < max { dz } else { slope * dz })
            })
        }
    })
}

#[cfg(test)]
mod tests {
    use super::super::testing::{exact, expected};

    const INFINITY: f32 = f32::INFINITY;

    #[test]
    fn sigmoid_is_bounded_relative_to_its_value_even_in_the_tail() {
        let found = expected("sigmoid/shape=2", &[&[0.0, -40.0], &[]]);
        assert!(found[0].admits(0.500_000_4) && !found[0].admits(0.500_000_6));
        assert!(found[1].admits(4.248_354e-18) && !found[1].admits(0.0));
    }

    #[test]
    fn special_values_give_what_the_manual_says() {
        let inputs = [f32::NAN, INFINITY, -INFINITY, -0.0, -1.0];
        let (nan, infinity) = (f64::NAN, f64::INFINITY);
        for (op, results) in [
            ("log", [nan, infinity, nan, -infinity, nan]),
            ("sqrt", [nan, infinity, nan, -0.0, nan]),
            ("reciprocal", [nan, 0.0, -0.0, -infinity, -1.0]),
            ("relu", [nan, infinity, 0.0, 0.0, 0.0]),
            ("gelu", [nan, infinity, 0.0, 0.0, -0.158_655_25]),
            ("sin", [nan, nan, nan, -0.0, -0.841_470_98]),
        ] {
            let found = expected(&format!("{op}/shape=5"), &[&inputs, &[]]);
            assert!(found.iter().zip(results).all(|(found, result)| found.admits(result)), "{op}");
        }
        assert!(!expected("sin/shape=1", &[&[-0.0], &[]])[0].admits(0.0));
        let found = expected("cast/shape=3/to=i32", &[&[f32::NAN, -INFINITY, -1.9], &[]]);
        assert_eq!(found, exact(&[0.0, i32::MIN.into(), -1.0]));
    }
}

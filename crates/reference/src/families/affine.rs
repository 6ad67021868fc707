//! The ops of affine quantisation. Their sums are exact, and a rounding to i8 is too unless it is near a tie.

use bytemuck::cast_slice;
use etalon_core::{BufferId, Dtype, Operand, Result, Step};
use etalon_ops::layers::Epilogue;
use etalon_ops::quantised::PRODUCTS;
use rayon::prelude::*;

use super::transform::{activated, mapped};
use super::{Boxed, array, convolution};
use crate::bound::rounded;
use crate::{Array, Expected, Math, Reference};

/// The roundings of a result in f32: scales may be multiplied, and inverted, ahead of time.
const ROUNDINGS: usize = 8;

/// The scale and the zero point of a tensor.
#[derive(Clone, Copy)]
struct Affine {
    scale: f64,
    zero: f64,
}

impl Affine {
    fn of(step: &Step, name: &str, buffers: &[&[u8]]) -> Result<Affine> {
        let number = |part| Ok(array(step, &format!("{name}_{part}"), buffers)?.to_vec()[0]);
        Ok(Affine { scale: number("scale")?, zero: number("zero")? })
    }

    /// A backend may scale the zero point apart from x.
    fn dequantised(self, x: f64, roundings: usize) -> Expected {
        let size = (x.abs() + self.zero.abs()) * self.scale.abs();
        Expected {
            value: (x - self.zero) * self.scale,
            bound: rounded(Dtype::F32, roundings, size),
        }
    }

    /// Near a tie, the value is not rounded, and the bound reaches the two integers beside it and no others.
    fn quantised(self, real: Expected) -> Expected {
        let steps = real.value / self.scale;
        // The zero point may be added before the rounding.
        let size = steps.abs().min(256.0) + self.zero.abs();
        let error = real.bound / self.scale.abs() + rounded(Dtype::F32, 6, size);
        let level = |steps: f64| (steps.round_ties_even() + self.zero).clamp(-128.0, 127.0);
        if level(steps - error) == level(steps + error) || steps.is_nan() {
            return Expected::exactly(level(steps));
        }
        // An exact tie leans to the side that ONNX rounds it to, for whoever rounds this value.
        let lean = (level(f64::from(steps as f32)) - self.zero - steps) * error;
        Expected { value: steps + self.zero + lean, bound: 0.5 + error + lean.abs() }
    }
}

pub(super) fn reference<'a>(step: &Step, buffers: &[&'a [u8]]) -> Result<Boxed<'a>> {
    let (x, of) = (array(step, "x", buffers)?, |name| Affine::of(step, name, buffers));
    Ok(match step.op() {
        "quantize" => {
            let z = of("z")?;
            mapped([x], move |[x]| z.quantised(Expected::exactly(x)))
        }
        "dequantize" => {
            let affine = of("x")?;
            mapped([x], move |[x]| affine.dequantised(x, 2))
        }
        "qadd" => {
            let (first, second, z) = (of("x")?, of("y")?, of("z")?);
            mapped([x, array(step, "y", buffers)?], move |[x, y]| {
                let (x, y) = (first.dequantised(x, ROUNDINGS), second.dequantised(y, ROUNDINGS));
                z.quantised(Expected { value: x.value + y.value, bound: x.bound + y.bound })
            })
        }
        _ => Box::new(Product::new(step, buffers)?),
    })
}

/// `qconv2d`, `qdense` or `qmatmul`.
struct Product {
    sums: Vec<f64>,
    /// The outputs from one filter to the next.
    apart: usize,
    /// For each filter, unless z is the bare sum.
    scales: Vec<f64>,
    /// Each is empty if the step lacks it.
    bias: Vec<f64>,
    residual: Vec<f64>,
    epilogue: Epilogue,
    z: Option<Affine>,
}

impl Product {
    fn new(step: &Step, buffers: &[&[u8]]) -> Result<Product> {
        let values = |name| step.optional(name).map(|own| Array::new(own, buffers).to_vec());
        let [x_scale, w_scale, bias, residual] =
            ["x_scale", "w_scale", "b", "r"].map(|name| values(name).unwrap_or_default());
        let (z, is_batch) = (step.operand("z")?, step.op() == "qmatmul");
        Ok(Product {
            sums: sums(step, buffers)?,
            apart: if is_batch { 1 } else { z.shape[2..].iter().product() },
            scales: w_scale.iter().map(|own| own * x_scale[0]).collect(),
            bias,
            residual,
            epilogue: Epilogue::read(step)?,
            z: (z.dtype == Dtype::I8).then(|| Affine::of(step, "z", buffers)).transpose()?,
        })
    }
}

/// Those of the same op in f64, on factors less their zero points.
fn sums(step: &Step, buffers: &[&[u8]]) -> Result<Vec<f64>> {
    let (z, is_batch) = (step.operand("z")?, step.op() == "qmatmul");
    let (mut operands, mut factors) = (Vec::new(), Vec::new());
    for (name, zero) in [("x", "x_zero"), ("w", "w_zero")] {
        let own = step.operand(name)?;
        let mut values = Array::new(own, buffers).to_vec();
        if let Some(zeros) = step.optional(zero).map(|zero| Array::new(zero, buffers).to_vec()) {
            let together = if is_batch && zeros.len() > 1 { 1 } else { values.len() / zeros.len() };
            for (some, zero) in values.chunks_mut(together).zip(zeros.iter().cycle()) {
                some.iter_mut().for_each(|value| *value -= zero);
            }
        }
        let mut strides = vec![1; own.shape.len()];
        (1..strides.len())
            .rev()
            .for_each(|at| strides[at - 1] = strides[at] * own.shape[at] as isize);
        let name = if is_batch && name == "w" { "y" } else { name }.to_owned();
        let buffer = BufferId(factors.len());
        operands.push(Operand {
            name,
            buffer,
            dtype: Dtype::F64,
            strides,
            offset: 0,
            ..own.clone()
        });
        factors.push(values);
    }
    operands.push(Operand { dtype: Dtype::F64, ..z.clone() });
    let (op, _) = PRODUCTS.into_iter().find(|own| own.1 == step.op()).expect("a product");
    let attributes = step.attributes().iter().filter(|(name, _)| name != "activation");
    let float = Step::new(op, attributes.cloned().collect(), operands);
    let buffers = Vec::from_iter(factors.iter().map(|values| cast_slice(values)));
    let reference = match is_batch {
        true => convolution::products(&float, Math::Strict, &buffers)?,
        false => convolution::references(&float, Math::Strict.into(), &buffers)?.remove(0),
    };
    Ok(reference.values().unwrap_or_else(|| {
        let sum = |flat| {
            let mut expected = [Expected::default()];
            reference.elements(flat, &mut expected);
            expected[0].value
        };
        (0..z.count()).into_par_iter().with_min_len(1024).map(sum).collect()
    }))
}

impl Reference for Product {
    fn elements(&self, start: usize, expected: &mut [Expected]) {
        for (flat, expected) in (start..).zip(expected) {
            if self.scales.is_empty() {
                *expected = Expected::exactly(self.sums[flat]);
                continue;
            }
            let filter = flat / self.apart % self.scales.len();
            let added =
                [self.bias.get(filter), self.residual.get(flat)].map(|own| *own.unwrap_or(&0.0));
            let terms = [self.sums[flat] * self.scales[filter], added[0], added[1]];
            let bound = rounded(Dtype::F32, ROUNDINGS, terms.map(f64::abs).iter().sum());
            let real = Expected { value: terms.iter().sum(), bound };
            let real =
                self.epilogue.activation.map_or(real, |own| activated(Dtype::F32, own, real));
            *expected = self.z.map_or(real, |z| z.quantised(real));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{exact, expected};

    fn bytes(values: [i8; 4]) -> [f32; 1] {
        [bytemuck::cast(values)]
    }

    #[test]
    fn only_a_rounding_near_a_tie_may_fall_either_way() {
        let x = [0.62, 0.625, 0.875, 1e30, -1e30];
        let all = expected("quantize/shape=5", &[&x, &[0.25], &bytes([3; 4]), &[]]);
        let admitted =
            all.iter().map(|own| Vec::from_iter((-128..128).filter(|&z| own.admits(z.into()))));
        assert_eq!(Vec::from_iter(admitted), [&[5][..], &[5, 6], &[6, 7], &[127], &[-128]]);
        assert_eq!([all[1].value.round(), all[2].value.round()], [5.0, 7.0]);
    }

    #[test]
    fn padding_stands_for_zero_and_each_filter_has_its_zero_point() {
        let id = "qconv2d/out=i32/channels=1/height=1/width=2/filters=2/kernel=1x2/pad=0x1/pad_end=0x0/asymmetric=true";
        let [x, w, x_zero, w_zero] =
            [[127, -28, 0, 0], [1, 2, -128, 127], [-128; 4], [0, 127, 0, 0]].map(bytes);
        let sums = [2.0 * 255.0, 255.0 + 200.0, 0.0, -255.0 * 255.0];
        assert_eq!(expected(id, &[&x, &w, &x_zero, &w_zero, &[]]), exact(&sums));
    }
}

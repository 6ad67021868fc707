//! Quantised operators. One that computes is lowered as its floating-point operator between a dequantisation and a
//! quantisation, just as a QDQ model writes it. Either way, a product of dequantised factors becomes a step in i8.

mod bytes;
mod conversion;
mod n_bits;

pub(super) use self::bytes::Source;
use self::conversion::{Grid, dynamic, exact_product};
use super::builder::Builder;
use super::call::settled;
use super::constants::sizes;
use super::elementwise::cast;
use super::{Call, Operator, Result, convolution, linear, one};
use crate::Element;
use crate::program::Value;

pub(super) const OPERATORS: &[Operator] = &[
    ("QuantizeLinear", |b, call| one(quantize(b, call))),
    ("DequantizeLinear", |b, call| one(dequantize(b, call))),
    ("DynamicQuantizeLinear", |b, call| dynamic(b, call.input(0)?).map(Vec::from)),
    ("MatMulInteger", |b, call| one(matmul_integer(b, call, [2, 3]))),
    ("ConvInteger", |b, call| {
        let factors = [(call.input(0)?, call.optional(2)), (call.input(1)?, call.optional(3))];
        one(exact_product(b, factors, [1, 0], |b, factors| {
            call.with_inputs(factors.map(Some).into(), |call| convolution::convolution(b, call))
        }))
    }),
    ("QLinearMatMul", |b, call| {
        let (x, w) = (call.input(0)?.rank(), call.input(3)?.rank());
        let (x, w) =
            (real(b, call, 0, x.saturating_sub(2))?, real(b, call, 3, w.saturating_sub(1))?);
        one(b.matmul(&x, &w, None).and_then(|z| requantised(b, call, &z, 6)))
    }),
    ("QLinearConv", |b, call| {
        let inputs =
            vec![Some(real(b, call, 0, 1)?), Some(real(b, call, 3, 0)?), bias(b, call, 8)?];
        let z = call.with_inputs(inputs, |call| convolution::convolution(b, call))?;
        one(requantised(b, call, &z, 6))
    }),
    ("com.microsoft.QuantizeLinear", |b, call| one(quantize(b, call))),
    ("com.microsoft.DequantizeLinear", |b, call| one(dequantize(b, call))),
    ("com.microsoft.MatMulNBits", |b, call| one(n_bits::matmul(b, call))),
    ("com.microsoft.DynamicQuantizeMatMul", |b, call| {
        let [x, scale, zero] = dynamic(b, call.input(0)?)?;
        let x = Grid { scale: &scale, zero: Some(&zero), axis: 0, block: 0 }.dequantise(b, &x)?;
        let w = real(b, call, 1, call.ranked(1, 1)?.rank() - 1)?;
        one(b.affine(&x, &w, call.optional(4)))
    }),
    ("com.microsoft.MatMulIntegerToFloat", |b, call| {
        let sums = matmul_integer(b, call, [4, 5])
            .and_then(|sums| cast(b, &sums, call.input(2)?.element))?;
        let z = b
            .pair("multiply", call.input(2)?, call.input(3)?)
            .and_then(|scale| b.pair("multiply", &sums, &scale))?;
        one(call.optional(6).map_or(Ok(z.clone()), |bias| b.pair("add", &z, bias)))
    }),
    ("com.microsoft.QGemm", |b, call| {
        let axis = usize::from(!call.flag("transB", false));
        let bias = bias(b, call, 6)?
            .map(|own| b.with("multiply", &own, call.real("alpha", 1.0)))
            .transpose()?;
        let inputs = vec![Some(real(b, call, 0, 0)?), Some(real(b, call, 3, axis)?), bias];
        let z = call.with_inputs(inputs, |call| linear::gemm(b, call))?;
        one(if call.optional(7).is_some() { requantised(b, call, &z, 7) } else { Ok(z) })
    }),
    ("com.microsoft.QLinearAdd", |b, call| one(pairwise(b, call, "add"))),
    ("com.microsoft.QLinearMul", |b, call| one(pairwise(b, call, "multiply"))),
    ("com.microsoft.QLinearGlobalAveragePool", |b, call| {
        let (x, last) = (real(b, call, 0, 0)?, usize::from(call.flag("channels_last", false)));
        let mean =
            b.reduce("mean", &x, &Vec::from_iter(2 - last..call.ranked(0, 3)?.rank() - last))?;
        one(requantised(b, call, &mean, 3))
    }),
];

/// The inputs from this one on are a scale and any zero point.
fn grid<'a>(call: &'a Call, first: usize, axis: usize) -> Result<Grid<'a>> {
    Ok(Grid { scale: call.input(first)?, zero: call.optional(first + 1), axis, block: 0 })
}

/// That of `QuantizeLinear` or `DequantizeLinear`.
fn own_grid<'a>(call: &'a Call) -> Result<Grid<'a>> {
    let (axis, block) = (call.int("axis", 1), sizes(&[call.int("block_size", 0)])?[0]);
    let is_one = call.input(1)?.view.count() == 1;
    let axis = if is_one { 0 } else { settled(axis, call.input(0)?.rank())? };
    Ok(Grid { block: if is_one { 0 } else { block }, ..grid(call, 1, axis)? })
}

/// The attribute `output_dtype`, if it is set.
fn output_element(call: &Call) -> Option<Element> {
    Some(Element(call.int("output_dtype", 0) as i32)).filter(|own| own.0 != 0)
}

fn quantize(b: &mut Builder, call: &Call) -> Result<Value> {
    // Only float8 need not saturate, and a quotient in f32 is at least as precise as any that is asked for.
    call.ignore(&["saturate", "precision"]);
    let element = output_element(call).or(call.optional(2).map(|zero| zero.element));
    own_grid(call)?.quantise(b, call.input(0)?, element.unwrap_or(Element::U8))
}

fn dequantize(b: &mut Builder, call: &Call) -> Result<Value> {
    let z = own_grid(call)?.dequantise(b, call.input(0)?)?;
    cast(b, &z, output_element(call).unwrap_or(call.input(1)?.element))
}

/// An input, dequantised by the two that follow it.
fn real(b: &mut Builder, call: &Call, index: usize, axis: usize) -> Result<Value> {
    grid(call, index + 1, axis)?.dequantise(b, call.input(index)?)
}

/// Quantised by the inputs from this one on.
fn requantised(b: &mut Builder, call: &Call, z: &Value, first: usize) -> Result<Value> {
    grid(call, first, 1)?.quantise(b, z, call.optional(first + 1).unwrap_or(call.input(0)?).element)
}

/// A bias of i32, whose scale is that of the sums.
fn bias(b: &mut Builder, call: &Call, index: usize) -> Result<Option<Value>> {
    let Some(whole) = call.optional(index) else { return Ok(None) };
    let (whole, scale) =
        (cast(b, whole, Element::F32)?, b.pair("multiply", call.input(1)?, call.input(4)?)?);
    b.pair("multiply", &whole, &scale).map(Some)
}

/// These inputs are the zero points of the first two.
fn matmul_integer(b: &mut Builder, call: &Call, zeros: [usize; 2]) -> Result<Value> {
    let (x, w) = (call.ranked(0, 1)?, call.ranked(1, 1)?);
    let factors = [(x, call.optional(zeros[0])), (w, call.optional(zeros[1]))];
    exact_product(b, factors, [x.rank().saturating_sub(2), w.rank() - 1], |b, [x, w]| {
        b.matmul(&x, &w, None)
    })
}

fn pairwise(b: &mut Builder, call: &Call, op: &str) -> Result<Value> {
    let (x, y) = (real(b, call, 0, 0)?, real(b, call, 3, 0)?);
    b.pair(op, &x, &y).and_then(|z| requantised(b, call, &z, 6))
}

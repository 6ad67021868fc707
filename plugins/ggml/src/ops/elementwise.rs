//! Transforms and pairwise ops.

use etalon_core::{Dtype, Result, Step};
use etalon_ops::pairwise::{Pairwise, Second};
use etalon_ops::recipe::Strided;
use etalon_ops::transform::Transform;

use super::operand;
use crate::api::{Binary, MAX_DIMS, Raw, Unary, call};
use crate::graph::{Graph, op};
use crate::layout;

impl Graph<'_> {
    /// Applies a node to views of one shape, in the order of the first one's memory. It gets them with as few
    /// axes as will do, and gives a contiguous result in the first one's type.
    pub(super) fn map<const N: usize>(
        &self,
        inputs: [&Strided; N],
        node: impl FnOnce(&[Strided; N]) -> Result<Raw>,
    ) -> Result<Strided> {
        let order = inputs[0].memory_order();
        let ordered = inputs.map(|x| x.permuted(&order));
        let (dtype, shape) = (ordered[0].dtype, ordered[0].shape.clone());
        let mut views = layout::coalesced(ordered);
        if views[0].shape.len() > MAX_DIMS {
            for x in &mut views {
                *x = self.reshaped(x, x.dtype, &[x.count()])?;
            }
        }
        let views = layout::in_rows(views, self.device.threads);
        let result = self.node(node(&views)?, dtype, &views[0].shape)?;
        Ok(layout::reshaped(&result, &shape).permuted(&layout::inverse(&order)))
    }

    pub(super) fn unary(&self, function: Unary, x: &Strided) -> Result<Strided> {
        self.map([x], |[x]| {
            let x = self.tensor(&self.rows(x, x.dtype)?)?;
            Ok(call!(function, self.context.raw, x))
        })
    }

    /// y is broadcast to the shape of x, and is in its type or in f32.
    pub(super) fn binary(&self, function: Binary, x: &Strided, y: &Strided) -> Result<Strided> {
        self.map([x, &y.stretched(&x.shape)], |[x, y]| {
            // ggml repeats only its second input.
            let y = self.tensor(&self.rows(&layout::without_repeats(y), y.dtype)?)?;
            let x = self.tensor(&self.rows(x, x.dtype)?)?;
            Ok(call!(function, self.context.raw, x, y))
        })
    }

    /// For the ops that ggml 0.x has only in f32, or that take no gaps between rows.
    fn with_parameters(&self, x: &Strided, node: impl FnOnce(Raw) -> Raw) -> Result<Strided> {
        let x = if self.device.is_before_1 { self.widened(x)? } else { x.clone() };
        self.map([&x], |[x]| Ok(node(self.tensor(&self.contiguous(x, x.dtype)?)?)))
    }

    /// `factor * x + bias`.
    pub(super) fn affine(&self, x: &Strided, factor: f64, bias: f64) -> Result<Strided> {
        self.with_parameters(x, |x| op!(self, scale_bias(x, factor as f32, bias as f32)))
    }

    /// In f32.
    pub(super) fn scaled(&self, x: &Strided, factor: f64) -> Result<Strided> {
        let x = self.widened(x)?;
        if factor == 1.0 { Ok(x) } else { self.affine(&x, factor, 0.0) }
    }

    pub(super) fn clamp(&self, x: &Strided, min: f64, max: f64) -> Result<Strided> {
        let clamp = |x| op!(self, clamp(x, min as f32, max as f32));
        if !self.device.is_before_1 {
            return self.with_parameters(x, clamp);
        }
        // It works in place there, so it gets a copy, and its result is no tensor that could be moved.
        let copy = self.packed(x, Dtype::F32)?;
        let all = layout::reshaped(&copy, &[copy.count()]);
        self.node(clamp(self.tensor(&all)?), Dtype::F32, &all.shape).map(|_| copy)
    }

    pub(super) fn gelu(&self, x: &Strided) -> Result<Strided> {
        self.with_parameters(x, |x| op!(self, gelu_erf(x)))
    }
}

pub fn transform(graph: &Graph, step: &Step) -> Result<()> {
    if step.optional("dz").is_some() {
        return gradient(graph, step);
    }
    let (transform, api) = (Transform::read(step)?, graph.api);
    let x = Strided::from(&transform.x);
    let unary = |function| graph.unary(function, &x);
    let z = match step.op() {
        "abs" => unary(api.abs),
        "neg" => unary(api.neg),
        "exp" => unary(api.exp),
        "log" => unary(api.log),
        "sqrt" => unary(api.sqrt),
        "sin" => unary(api.sin),
        "cos" => unary(api.cos),
        "tanh" => unary(api.tanh),
        "sigmoid" => unary(api.sigmoid),
        "relu" => unary(api.relu),
        "floor" => unary(api.floor),
        "gelu" => graph.gelu(&x),
        "reciprocal" => graph.binary(api.div, &graph.scalar(1.0, &x.shape)?, &graph.widened(&x)?),
        "clip" => graph.clamp(&x, step.real("min")?, step.real("max")?),
        _ => {
            let slope = step.real("alpha")? as f32;
            graph.with_parameters(&x, |x| op!(graph, leaky_relu(x, slope, false)))
        }
    };
    graph.store(&z?, &transform.output().into())
}

fn gradient(graph: &Graph, step: &Step) -> Result<()> {
    let (api, mut dz) = (graph.api, operand(step, "dz")?);
    let slope = match step.op() {
        "relu" => graph.unary(api.step, &operand(step, "x")?)?,
        op => {
            let z = graph.widened(&operand(step, "z")?)?;
            dz = graph.widened(&dz)?;
            match op {
                "tanh" => graph.affine(&graph.unary(api.sqr, &z)?, -1.0, 1.0)?,
                _ => graph.binary(api.mul, &graph.affine(&z, -1.0, 1.0)?, &z)?,
            }
        }
    };
    graph.store(&graph.binary(api.mul, &slope, &dz)?, &operand(step, "dx")?)
}

pub fn pairwise(graph: &Graph, step: &Step) -> Result<()> {
    let (pairwise, api) = (Pairwise::read(step)?, graph.api);
    let x = Strided::from(&pairwise.x);
    let z = match (step.op(), &pairwise.y) {
        ("pow", _) => graph.unary(api.sqr, &x),
        // In half precision ggml always adds the bias, and only -0 leaves the sign of every zero.
        ("multiply", &Second::Scalar(factor)) => graph.affine(&x, factor, -0.0),
        // In f32 it skips a bias of 0, which would leave -0 as it is.
        ("add", &Second::Scalar(term)) if term != 0.0 => graph.affine(&x, 1.0, term),
        ("subtract", &Second::Scalar(term)) if term != 0.0 => graph.affine(&x, 1.0, -term),
        (op, second) => {
            let y = match second {
                Second::Array(y) => y.into(),
                &Second::Scalar(value) => graph.scalar(value, &x.shape)?,
            };
            let function = match op {
                "add" => api.add,
                "subtract" => api.sub,
                "multiply" => api.mul,
                _ => api.div,
            };
            graph.binary(function, &x, &y)
        }
    };
    graph.store(&z?, &pairwise.output().into())
}

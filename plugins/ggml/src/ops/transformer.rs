//! `rms_norm`, `rope` and `swiglu`, by the nodes that llama.cpp uses.

use etalon_core::{Dtype, Result, Step};
use etalon_ops::recipe::Strided;
use etalon_ops::transformer::{Pairing, Rope};

use super::attention::TOKENS_FIRST;
use super::movement::as_i32;
use super::operand;
use crate::api::rope_type;
use crate::graph::{Graph, op};
use crate::layout;

pub fn rms_norm(graph: &Graph, step: &Step) -> Result<()> {
    let (x, w, z) = (operand(step, "x")?, operand(step, "w")?, operand(step, "z")?);
    let shape = [x.count() / w.count(), w.count()];
    let (x, w) = (graph.reshaped(&x, Dtype::F32, &shape)?, graph.contiguous(&w, Dtype::F32)?);
    let normal = op!(graph, rms_norm(graph.tensor(&x)?, step.real("epsilon")? as f32));
    let normal = graph.tensor(&graph.node(normal, Dtype::F32, &shape)?)?;
    // Backends fuse the two nodes.
    let scaled = graph.node(op!(graph, mul(normal, graph.tensor(&w)?)), Dtype::F32, &shape)?;
    graph.store(&layout::reshaped(&scaled, &z.shape), &z)
}

pub fn rope(graph: &Graph, step: &Step) -> Result<()> {
    let Rope { x, positions, frequencies, z, pairing } = Rope::read(step)?;
    let [x, z] = [&x, &z].map(|heads| Strided::from(heads).permuted(&TOKENS_FIRST));
    // Before 1.0 it has no bf16.
    let dtype = if x.dtype == Dtype::F16 { x.dtype } else { Dtype::F32 };
    let (rows, head_dim) = (graph.tensor(&graph.rows(&x, dtype)?)?, x.shape[3] as i32);
    let positions = graph.tensor(&graph.contiguous(&as_i32(&(&positions).into()), Dtype::I32)?)?;
    // With a base of 1, each angle is the position over its frequency's factor.
    let factors = graph.tensor(&reciprocals(graph, &(&frequencies).into())?)?;
    let mode = if pairing == Pairing::Half { rope_type::NEOX } else { rope_type::NORMAL };
    let node = op!(
        graph,
        rope_ext(rows, positions, factors, head_dim, mode, 0, 1.0, 1.0, 0.0, 1.0, 0.0, 0.0)
    );
    graph.store(&graph.node(node, dtype, &x.shape)?, &z)
}

fn reciprocals(graph: &Graph, x: &Strided) -> Result<Strided> {
    if !x.is_constant {
        let ones = graph.contiguous(&graph.scalar(1.0, &x.shape)?, Dtype::F32)?;
        return graph.binary(graph.api.div, &ones, x);
    }
    graph.table(format!("1 / {x:?}"), Dtype::F32, &x.shape, || {
        let bytes = graph.read(x);
        bytes
            .as_chunks()
            .0
            .iter()
            .flat_map(|&own| f32::from_ne_bytes(own).recip().to_ne_bytes())
            .collect()
    })
}

pub fn swiglu(graph: &Graph, step: &Step) -> Result<()> {
    let [gate, up] =
        [graph.widened(&operand(step, "gate")?)?, graph.widened(&operand(step, "up")?)?];
    let z = graph.map([&gate, &up], |[gate, up]| {
        let [gate, up] = [gate, up].map(|x| graph.tensor(&graph.contiguous(x, Dtype::F32)?));
        Ok(op!(graph, swiglu_split(gate?, up?)))
    })?;
    graph.store(&z, &operand(step, "z")?)
}

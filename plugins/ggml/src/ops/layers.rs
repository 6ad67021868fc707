//! Pooling, softmax and the norms, which ggml has only in f32.

use etalon_core::{Dtype, Error, Result, Step};
use etalon_ops::layers::{Normalisation, Operands, Pooled, Pooling};
use etalon_ops::recipe::Strided;

use super::{operand, optional};
use crate::api::pool;
use crate::graph::{Graph, op};
use crate::layout;

pub fn pooling(graph: &Graph, step: &Step) -> Result<()> {
    let Pooling { operands, windows: [down, across], pooled } = Pooling::read(step)?;
    if [down, across].iter().any(|own| own.pad != own.pad_end) {
        return Err(Error::unsupported("ggml pads both ends of an axis alike"));
    }
    let kind = match pooled {
        Pooled::Largest => pool::MAX,
        Pooled::Mean if down.pad + across.pad > 0 => {
            return Err(Error::unsupported("ggml's mean counts the padding, as count_pad does"));
        }
        Pooled::Mean | Pooled::MeanWithPadding => pool::AVERAGE,
    };
    let [k0, k1, s0, s1] =
        [across.kernel, down.kernel, across.stride, down.stride].map(|n| n as i32);
    let [p0, p1] = [across.pad as f32, down.pad as f32];
    let shape = &operands.input().ok_or_else(|| step.unsupported())?.shape;
    // It works out the size of its output in f32.
    if [shape[2] + 2 * down.pad, shape[3] + 2 * across.pad].iter().any(|&size| size >= 1 << 22) {
        return Err(Error::unsupported("ggml pools only axes of under 2^22 elements"));
    }
    let planes = |image: Strided| graph.tensor(&graph.contiguous(&image, Dtype::F32)?);
    // The gradient of a mean takes only the shape of x.
    let x = optional(step, "x").map_or_else(|| graph.new_tensor(Dtype::F32, shape), planes)?;
    let (node, output) = match optional(step, "dz") {
        None => (op!(graph, pool_2d(x, kind, k0, k1, s0, s1, p0, p1)), "z"),
        Some(dz) => (op!(graph, pool_2d_back(planes(dz)?, x, kind, k0, k1, s0, s1, p0, p1)), "dx"),
    };
    let output = operand(step, output)?;
    graph.store(&graph.node(node, Dtype::F32, &output.shape)?, &output)
}

pub fn softmax(graph: &Graph, step: &Step) -> Result<()> {
    let (axis, z) = (step.ints("axis")?[0] as usize, operand(step, "z")?);
    let order = Vec::from_iter((0..z.shape.len()).filter(|&other| other != axis).chain([axis]));
    let shape = [z.count() / z.shape[axis], z.shape[axis]];
    let rows =
        |x: &Strided| graph.tensor(&graph.reshaped(&x.permuted(&order), Dtype::F32, &shape)?);
    let (node, output) = match optional(step, "dz") {
        None => (op!(graph, soft_max(rows(&operand(step, "x")?)?)), z),
        Some(dz) => {
            (op!(graph, soft_max_ext_back(rows(&dz)?, rows(&z)?, 1.0, 0.0)), operand(step, "dx")?)
        }
    };
    let output = output.permuted(&order);
    graph.store(&layout::reshaped(&graph.node(node, Dtype::F32, &shape)?, &output.shape), &output)
}

pub fn normalisation(graph: &Graph, step: &Step) -> Result<()> {
    let Normalisation { operands, moments, follow_x, axes, epsilon, .. } =
        Normalisation::read(step)?;
    let Operands { x: Some(x), w: Some(w), b: Some(b), z: Some(z), .. } = &operands else {
        return Err(step.unsupported());
    };
    let (api, x) = (graph.api, graph.widened(&x.into())?);
    let moments = moments.as_ref().map(|both| both.each_ref().map(Strided::from));
    let normalised = if moments.is_none() && step.op() == "layer_norm" {
        let len = axes.iter().map(|&axis| x.shape[axis]).product::<usize>();
        let rows = graph.reshaped(&x, Dtype::F32, &[x.count() / len, len])?;
        let node = op!(graph, norm(graph.tensor(&rows)?, epsilon as f32));
        layout::reshaped(&graph.node(node, Dtype::F32, &rows.shape)?, &x.shape)
    } else {
        // `ggml_norm` neither takes nor gives statistics.
        let given = moments.as_ref().filter(|_| !follow_x);
        let mean = given.map_or_else(|| graph.mean(&x, &axes), |[mean, _]| graph.widened(mean))?;
        let centred = graph.binary(api.sub, &x, &mean)?;
        let variance = match given {
            Some([_, variance]) => graph.widened(variance)?,
            None => graph.mean(&graph.unary(api.sqr, &centred)?, &axes)?,
        };
        if let Some(saved) = moments.as_ref().filter(|_| follow_x) {
            graph.store(&mean, &saved[0])?;
            graph.store(&variance, &saved[1])?;
        }
        let deviation = graph.unary(api.sqrt, &graph.affine(&variance, 1.0, epsilon)?)?;
        graph.binary(api.div, &centred, &deviation)?
    };
    let scaled = graph.binary(api.mul, &normalised, &graph.widened(&w.into())?)?;
    graph.store(&graph.binary(api.add, &scaled, &graph.widened(&b.into())?)?, &z.into())
}

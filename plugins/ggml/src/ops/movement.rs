//! Ops that only move or convert elements.

use etalon_core::{Dtype, Error, Flags, Result, Step};
use etalon_ops::recipe::Strided;

use super::{forwards, operand};
use crate::api::MAX_DIMS;
use crate::graph::{Graph, op};
use crate::layout;

fn sizes(step: &Step, name: &str) -> Result<Vec<usize>> {
    Ok(step.ints(name)?.iter().map(|&size| size as usize).collect())
}

/// The elements before an axis, along it, and after it.
fn around(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}

impl Graph<'_> {
    /// x with zeros around it, in f32. It has at most four axes.
    pub(super) fn zero_padded(
        &self,
        x: &Strided,
        before: &[usize],
        shape: &[usize],
    ) -> Result<Strided> {
        let mut ends = [[0; 2]; MAX_DIMS];
        for (ends, axis) in ends.iter_mut().zip((0..shape.len()).rev()) {
            *ends = [before[axis], shape[axis] - x.shape[axis] - before[axis]].map(|n| n as i32);
        }
        let ([a, b, c, d], x) = (ends, self.tensor(&self.contiguous(x, Dtype::F32)?)?);
        let node = op!(self, pad_ext(x, a[0], a[1], b[0], b[1], c[0], c[1], d[0], d[1]));
        self.node(node, Dtype::F32, shape)
    }

    /// Puts x into z at `before`, and fills the rest.
    fn surround(&self, x: &Strided, before: &[usize], value: f64, mut z: Strided) -> Result<()> {
        let is_plain =
            x.dtype == Dtype::F32 && x.shape.len() <= MAX_DIMS && layout::is_contiguous(&z);
        if is_plain && value.to_bits() == 0 && x.count() > 0 && x.shape != z.shape {
            return self.store(&self.zero_padded(x, before, &z.shape)?, &z);
        }
        for (axis, (&start, &len)) in before.iter().zip(&x.shape).enumerate() {
            self.fill(value, &z.part(axis, 0, 1, start))?;
            self.fill(value, &z.part(axis, start + len, 1, z.shape[axis] - start - len))?;
            z = z.part(axis, start, 1, len);
        }
        self.copy(x, &z)
    }
}

pub fn cast(graph: &Graph, step: &Step) -> Result<()> {
    let (x, z) = (operand(step, "x")?, operand(step, "z")?);
    match (x.dtype, z.dtype) {
        (from, Dtype::I32) if from != Dtype::I32 => {
            Err(Error::unsupported("ggml's conversion to i32 does not saturate"))
        }
        (Dtype::I32, to) if to.is_half_precision() => {
            Err(Error::unsupported("ggml converts i32 only to f32"))
        }
        _ => graph.copy(&x, &z),
    }
}

/// `transpose` and `slice`, each of which copies a view.
pub fn view(graph: &Graph, step: &Step) -> Result<()> {
    let (mut x, z) = (operand(step, "x")?, operand(step, "z")?);
    if step.op() == "transpose" {
        return graph.copy(&x.permuted(&sizes(step, "permutation")?), &z);
    }
    for (axis, (start, &apart)) in
        sizes(step, "start")?.into_iter().zip(step.ints("step")?).enumerate()
    {
        x = x.part(axis, start, apart as isize, z.shape[axis]);
    }
    graph.copy(&forwards(x)?, &z)
}

pub fn concat(graph: &Graph, step: &Step) -> Result<()> {
    let (axis, z) = (sizes(step, "axis")?[0], operand(step, "z")?);
    let inputs = step.operands().iter().filter(|own| !own.flags.contains(Flags::WRITE));
    let inputs: Vec<_> = inputs.map(|own| operand(step, &own.name)).collect::<Result<_>>()?;
    let as_rows = |x: &Strided| {
        let [outer, len, inner] = around(&x.shape, axis);
        layout::reshaped(x, &[outer, len * inner])
    };
    let is_plain = |x: &Strided| x.count() > 0 && layout::is_contiguous(x) && graph.is_aligned(x);
    if let [x, y] = &inputs[..]
        && inputs.iter().all(is_plain)
    {
        let [x, y] = [graph.tensor(&as_rows(x))?, graph.tensor(&as_rows(y))?];
        let node = op!(graph, concat(x, y, 0));
        if graph.device.supports(node) {
            let joined = graph.node(node, z.dtype, &as_rows(&z).shape)?;
            return graph.store(&layout::reshaped(&joined, &z.shape), &z);
        }
    }
    let mut start = 0;
    for x in &inputs {
        graph.copy(x, &z.part(axis, start, 1, x.shape[axis]))?;
        start += x.shape[axis];
    }
    Ok(())
}

/// `pad`, and `img_crop`, which pads where it does not crop.
pub fn pad(graph: &Graph, step: &Step) -> Result<()> {
    if step.op() == "pad" {
        let (x, z) = (operand(step, "x")?, operand(step, "z")?);
        return graph.surround(&x, &sizes(step, "before")?, step.real("value")?, z);
    }
    let [from, to] = if step.optional("dz").is_some() { ["dz", "dx"] } else { ["x", "z"] };
    let (mut x, z, mut before) = (operand(step, from)?, operand(step, to)?, [0; 4]);
    for axis in [2, 3] {
        let (from, to) = (x.shape[axis], z.shape[axis]);
        before[axis] = to.saturating_sub(from) / 2;
        x = x.part(axis, from.saturating_sub(to) / 2, 1, from.min(to));
    }
    graph.surround(&x, &before, 0.0, z)
}

/// ggml's indices are i32, and an index is small enough to be the low half of its i64.
pub(super) fn as_i32(indices: &Strided) -> Strided {
    Strided {
        dtype: Dtype::I32,
        offset: 2 * indices.offset + usize::from(cfg!(target_endian = "big")),
        strides: indices.strides.iter().map(|stride| 2 * stride).collect(),
        ..indices.clone()
    }
}

pub fn gather(graph: &Graph, step: &Step) -> Result<()> {
    let (x, indices, z) = (operand(step, "x")?, operand(step, "indices")?, operand(step, "z")?);
    let [outer, len, inner] = around(&x.shape, sizes(step, "axis")?[0]);
    let low_halves = as_i32(&indices).with_axes(&[0]).stretched(&[outer, indices.shape[0]]);
    let table = graph.tensor(&graph.reshaped(&x, x.dtype, &[outer, len, inner])?)?;
    let node =
        op!(graph, get_rows(table, graph.tensor(&graph.contiguous(&low_halves, Dtype::I32)?)?));
    let picked = graph.node(node, Dtype::F32, &[outer, low_halves.shape[1], inner])?;
    graph.store(&layout::reshaped(&picked, &z.shape), &z)
}

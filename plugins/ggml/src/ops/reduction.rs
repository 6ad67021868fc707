//! Sums along any axes, and the reductions that are made of them.

use etalon_core::{Dtype, Result, Step};
use etalon_ops::accumulation::Reduction;
use etalon_ops::recipe::Strided;

use super::optional;
use crate::api::{Unary, call};
use crate::graph::{Graph, op};
use crate::layout;

/// A shape with one element along these axes.
fn kept(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }).collect()
}

/// The order that puts these axes last, as they lie in memory.
fn reduced_last(x: &Strided, axes: &[usize]) -> Vec<usize> {
    let others = (0..x.shape.len()).filter(|axis| !axes.contains(axis));
    others.chain(x.memory_order().into_iter().filter(|axis| axes.contains(axis))).collect()
}

impl Graph<'_> {
    /// Reduces along these axes in f32, by an op that reduces each row of a matrix.
    fn reduce_rows(&self, function: Unary, x: &Strided, axes: &[usize]) -> Result<Strided> {
        let shape = kept(&x.shape, axes);
        let (ordered, outputs) = (x.permuted(&reduced_last(x, axes)), shape.iter().product());
        let matrix = self.reshaped(&ordered, Dtype::F32, &[outputs, x.count() / outputs])?;
        let matrix = self.tensor(&matrix)?;
        let column =
            self.node(call!(function, self.context.raw, matrix), Dtype::F32, &[outputs, 1]);
        Ok(layout::reshaped(&column?, &shape))
    }

    /// In f32, and with those axes kept, as the next has them too.
    pub(super) fn sum(&self, x: &Strided, axes: &[usize]) -> Result<Strided> {
        /// `ggml_repeat_back` adds in f32 and in turn, so longer columns are left to `ggml_sum_rows`.
        const LONGEST_COLUMN: usize = 1 << 14;
        let shape = kept(&x.shape, axes);
        let (outputs, mut order) = (shape.iter().product::<usize>(), reduced_last(x, axes));
        order.rotate_right(axes.len());
        let (columns, terms) = (x.permuted(&order), x.count() / outputs);
        if outputs > 1 && terms <= LONGEST_COLUMN && layout::is_contiguous(&columns) {
            let matrix = self.tensor(&self.reshaped(&columns, Dtype::F32, &[terms, outputs])?)?;
            let row = op!(self, repeat_back(matrix, self.new_tensor(Dtype::F32, &[outputs])?));
            if self.device.supports(row) {
                return Ok(layout::reshaped(&self.node(row, Dtype::F32, &[outputs])?, &shape));
            }
        }
        self.reduce_rows(self.api.sum_rows, x, axes)
    }

    pub(super) fn mean(&self, x: &Strided, axes: &[usize]) -> Result<Strided> {
        self.reduce_rows(self.api.mean, x, axes)
    }

    /// Stores the sums of x along the axes on which z has another size.
    pub(super) fn sum_into(&self, x: &Strided, z: &Strided) -> Result<()> {
        if x.count() == 0 {
            return self.fill(0.0, z);
        }
        // `ggml_sum` alone takes f16 and bf16.
        if z.count() == 1 && self.device.is_cpu {
            let all = self.reshaped(&x.permuted(&x.memory_order()), x.dtype, &[x.count()])?;
            let total = self.node(op!(self, sum(self.tensor(&all)?)), x.dtype, &[1])?;
            return self.store(&layout::reshaped(&total, &z.shape), z);
        }
        let axes = Vec::from_iter((0..x.shape.len()).filter(|&a| x.shape[a] != z.shape[a]));
        self.store(&self.sum(x, &axes)?, z)
    }
}

pub fn add(graph: &Graph, step: &Step) -> Result<()> {
    let (reduction, api) = (Reduction::read(step)?, graph.api);
    let (x, z, y) = (Strided::from(&reduction.x), Strided::from(&reduction.z), optional(step, "y"));
    let (op, axes) = (step.op(), &reduction.axes);
    if op == "sum" || x.count() == 0 {
        return graph.sum_into(&x, &z);
    }
    if op == "mean" {
        return graph.store(&graph.mean(&x, axes)?, &z);
    }
    let (x, y) = (graph.widened(&x)?, y.map(|y| graph.widened(&y)).transpose()?);
    let with_y = |function| y.as_ref().map_or(Ok(x.clone()), |y| graph.binary(function, &x, y));
    let sum_of = |function, x: &Strided| graph.sum(&graph.unary(function, x)?, axes);
    let norm = |x: &Strided| graph.unary(api.sqrt, &sum_of(api.sqr, x)?);
    let result = match op {
        "norm1" | "manhattan_distance" => sum_of(api.abs, &with_y(api.sub)?)?,
        "norm2" | "euclidean_distance" => norm(&with_y(api.sub)?)?,
        "reduce_dot" => graph.sum(&with_y(api.mul)?, axes)?,
        "cosine_similarity" => {
            let dot = graph.sum(&with_y(api.mul)?, axes)?;
            let divide = |so_far: Strided, x| graph.binary(api.div, &so_far, &norm(x)?);
            [&x].into_iter().chain(&y).try_fold(dot, divide)?
        }
        _ => {
            let deviations = graph.binary(api.sub, &x, &graph.mean(&x, axes)?)?;
            let degrees = reduction.terms() as f64 - step.ints("correction")?[0] as f64;
            let variance = graph.scaled(&sum_of(api.sqr, &deviations)?, 1.0 / degrees)?;
            if op == "variance" { variance } else { graph.unary(api.sqrt, &variance)? }
        }
    };
    graph.store(&result, &z)
}

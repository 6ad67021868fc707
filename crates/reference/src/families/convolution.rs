//! Convolutions, dense layers and batches of products, each straight from its definition.

use etalon_core::{Operand, Result, Step};
use etalon_ops::layers::{Convolution, Epilogue, Window};

use super::Boxed;
use super::accumulation::sums;
use super::contraction::{Contraction, Factors, Stretch};
use super::tiles::Tiles;
use crate::{Allowance, Array, Math};

/// The elements, with their axes in this order.
fn copy(operand: &Operand, order: &[usize], buffers: &[&[u8]]) -> Vec<f64> {
    let (shape, strides) =
        order.iter().map(|&axis| (operand.shape[axis], operand.strides[axis])).unzip();
    Array::new(&Operand { shape, strides, ..operand.clone() }, buffers).to_vec()
}

fn sizes(operand: &Operand) -> [usize; 4] {
    std::array::from_fn(|axis| operand.shape.get(axis).copied().unwrap_or(1))
}

/// Where a tap of an output is, if that is inside an axis of this size.
#[inline]
fn tapped(window: Window, output: usize, tap: usize, size: usize) -> Option<usize> {
    (output * window.stride + tap * window.dilation).checked_sub(window.pad).filter(|&at| at < size)
}

/// The output that has an input at this tap, if there is one among so many.
#[inline]
fn tapping(window: Window, input: usize, tap: usize, outputs: usize) -> Option<usize> {
    let start = (input + window.pad).checked_sub(tap * window.dilation)?;
    let output = if window.stride == 1 { start } else { start / window.stride };
    (output * window.stride == start && output < outputs).then_some(output)
}

pub(super) fn products(step: &Step, math: Math, buffers: &[&[u8]]) -> Result<Boxed<'static>> {
    let (x, y, z) = (step.operand("x")?, step.operand("y")?, step.operand("z")?);
    let [_, m, k, _] = sizes(x);
    let factors = Factors {
        dtype: z.dtype,
        math,
        shape: sizes(z),
        axis: 2,
        share_left: true,
        may_round: false,
        tiles: None,
        left: copy(x, &[0, 1, 2], buffers),
        right: copy(y, &[2, 0, 1], buffers),
        bias: Vec::new(),
        residual: Vec::new(),
        activation: None,
        terms: k,
    };
    Ok(Box::new(Contraction::new(factors, move |[item, row, ..], add| {
        add(Stretch { left: (item * m + row) * k, apart: 1, right: item * k, len: k });
    })))
}

/// For z, or for those of dx, dw and db that the step has.
pub(super) fn references<'a>(
    step: &Step,
    Allowance { math, tile }: Allowance,
    buffers: &[&'a [u8]],
) -> Result<Vec<Boxed<'a>>> {
    let Convolution { operands, windows: [down, across], groups } = Convolution::read(step)?;
    let (output, Epilogue { residual, activation }) = (operands.output(), Epilogue::read(step)?);
    let [batch, filters, rows, columns] = sizes(output);
    let (own_filters, taps) = (filters / groups, down.kernel * across.kernel);
    let factors = |of: &Operand, axis, terms, [left, right]: [Vec<f64>; 2]| Factors {
        dtype: of.dtype,
        math,
        shape: sizes(of),
        axis,
        share_left: groups == 1,
        may_round: step.op() == "conv2d",
        tiles: None,
        left,
        right,
        bias: operands.b.as_ref().map(|b| copy(b, &[0], buffers)).unwrap_or_default(),
        residual: residual.as_ref().map(|r| Array::new(r, buffers).to_vec()).unwrap_or_default(),
        activation,
        terms,
    };
    let tiled = |factors: Factors, input: &Operand, is_backward| {
        let (input, layer) = ((&factors.left[..], sizes(input)), ([down, across], groups));
        Factors {
            tiles: (tile > 0).then(|| Tiles::new(input, factors.shape, layer, (tile, is_backward))),
            ..factors
        }
    };
    const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];
    let mut all: Vec<Boxed> = Vec::new();

    if let (Some(x), Some(w), Some(z)) = (&operands.x, &operands.w, &operands.z) {
        let ([_, channels, height, width], own) = (sizes(x), w.shape[1]);
        let factors =
            factors(z, 1, own * taps, [x, w].map(|input| copy(input, &CHANNELS_LAST, buffers)));
        let factors = tiled(factors, x, false);
        all.push(Box::new(Contraction::new(factors, move |[item, filter, row, column], add| {
            let first = filter / own_filters * own;
            for r in 0..down.kernel {
                let Some(i) = tapped(down, row, r, height) else { continue };
                for s in 0..across.kernel {
                    let Some(j) = tapped(across, column, s, width) else { continue };
                    let left = ((item * height + i) * width + j) * channels + first;
                    add(Stretch { left, apart: 1, right: (r * across.kernel + s) * own, len: own });
                }
            }
        })));
    }

    if let (Some(w), Some(dx)) = (&operands.w, &operands.dx) {
        let own = w.shape[1];
        // By group, channel, tap and filter.
        let mut grouped = w.clone();
        grouped.shape.splice(..1, [groups, own_filters]);
        grouped.strides.insert(0, w.strides[0] * own_filters as isize);
        let both =
            [copy(output, &CHANNELS_LAST, buffers), copy(&grouped, &[0, 2, 3, 4, 1], buffers)];
        let factors = tiled(factors(dx, 1, own_filters * taps, both), output, true);
        all.push(Box::new(Contraction::new(factors, move |[item, channel, i, j], add| {
            let first = channel / own * own_filters;
            for r in 0..down.kernel {
                let Some(row) = tapping(down, i, r, rows) else { continue };
                for s in 0..across.kernel {
                    let Some(column) = tapping(across, j, s, columns) else { continue };
                    let left = ((item * rows + row) * columns + column) * filters + first;
                    let right = (r * across.kernel + s) * own_filters;
                    add(Stretch { left, apart: 1, right, len: own_filters });
                }
            }
        })));
    }

    if let (Some(x), Some(dw)) = (&operands.x, &operands.dw) {
        let ([_, _, height, width], own) = (sizes(x), dw.shape[1]);
        let both = [x, output].map(|input| copy(input, &[1, 0, 2, 3], buffers));
        let factors = factors(dw, 0, batch * rows * columns, both);
        let is_pointwise = [down, across] == [Window::POINT; 2];
        all.push(Box::new(Contraction::new(factors, move |[filter, channel, r, s], add| {
            let plane = (filter / own_filters * own + channel) * batch * height * width;
            if is_pointwise {
                return add(Stretch {
                    left: plane,
                    apart: 1,
                    right: 0,
                    len: batch * rows * columns,
                });
            }
            let is_inside = |&column: &usize| tapped(across, column, s, width).is_some();
            let Some((first, last)) =
                (0..columns).find(is_inside).zip((0..columns).rfind(is_inside))
            else {
                return;
            };
            let j = first * across.stride + s * across.dilation - across.pad;
            for (item, row) in (0..batch).flat_map(|item| (0..rows).map(move |row| (item, row))) {
                let Some(i) = tapped(down, row, r, height) else { continue };
                let (left, right) = (
                    plane + (item * height + i) * width + j,
                    (item * rows + row) * columns + first,
                );
                add(Stretch { left, apart: across.stride, right, len: last + 1 - first });
            }
        })));
    }

    all.extend(operands.db.as_ref().map(|_| sums(output, &[0, 2, 3], buffers)));
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_projects, expected, ragged};

    fn values(id: &str, data: &[&[f32]]) -> Vec<f64> {
        expected(id, data).iter().map(|element| element.value).collect()
    }

    #[test]
    fn each_pass_of_a_strided_and_padded_convolution_gives_its_sums() {
        let id = "conv2d/channels=1/height=1/width=4/filters=1/kernel=1x3/pad=0x1/stride=2";
        let (x, w, dz) = ([1., 2., 3., 4.], [100., 10., 1.], [1., -2.]);
        assert_eq!(values(&format!("{id}/bias=true"), &[&x, &w, &[5.], &[]]), [17., 239.]);
        assert_eq!(values(&format!("{id}/grad=input"), &[&dz, &w, &[]]), [10., -199., -20., -2.]);
        assert_eq!(values(&format!("{id}/grad=weights"), &[&dz, &x, &[]]), [-4., -5., -6.]);
        assert_eq!(values(&format!("{id}/grad=bias"), &[&dz, &[]]), [-1.]);
    }

    #[test]
    fn a_convolution_of_integers_must_round_to_its_value_and_a_dense_layer_must_be_it() {
        let ones = vec![4.0; 100_000];
        let bound = |id| expected(id, &[&ones, &ones, &[]])[0].bound;
        assert_eq!(bound("conv2d/channels=100000/size=1/filters=1/kernel=1"), 0.49);
        assert_eq!(bound("dense/inputs=100000/outputs=1"), 0.0);
    }

    #[test]
    fn the_residual_is_added_before_the_activation() {
        let id = "dense/rows=3/inputs=1/outputs=1/residual=true/activation=relu6";
        assert_eq!(values(id, &[&[1., 2., 3.], &[2.], &[-5., -1., 4.], &[]]), [0., 3., 6.]);
    }

    #[test]
    fn a_projection_is_the_weighted_sum_of_the_elements() {
        let data = ragged(99);
        assert_projects(
            "dense/rows=3/inputs=5/outputs=9/bias=true",
            &[&data, &data[7..], &data[60..], &[]],
            9,
        );
        assert_projects("batch_matmul/batch=2/m=3/n=6/k=4", &[&data, &data[30..], &[]], 6);
    }
}

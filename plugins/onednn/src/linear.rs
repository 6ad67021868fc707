//! Convolutions and inner products, in the layouts that the library chooses.

use std::ptr::null_mut;

use etalon_core::{Error, Flags, Operand, Result, Step};
use etalon_ops::layers::{Convolution, Operands, Window};

use crate::api::{arg, method, pass};
use crate::program::{Layout, Program, Tensor, primitive};

/// With the groups along an axis of their own.
fn grouped(mut weights: Tensor, groups: usize) -> Tensor {
    if groups > 1 {
        weights.shape[0] /= groups;
        weights.strides.insert(0, weights.strides[0] * weights.shape[0] as isize);
        weights.shape.insert(0, groups);
    }
    weights
}

/// For `dw` of a strided 1x1 convolution with channels last, oneDNN 3.13 copies a whole vector of channels for each
/// pixel into a workspace that has room only for the real ones. It is right on images in its own blocked layout.
fn overruns_workspace(windows: [Window; 2], image: &Operand) -> bool {
    const WIDEST_VECTOR: usize = 16;
    windows.iter().all(|own| own.kernel == 1)
        && windows.iter().any(|own| own.stride > 1)
        && image.shape[1] < WIDEST_VECTOR
}

pub fn add(program: &mut Program, step: &Step) -> Result<()> {
    let (Convolution { windows, groups, .. }, operands) =
        (Convolution::read(step)?, Operands::read(step));
    let (Some(input), Some(weights), output) =
        (operands.input(), operands.weights(), operands.output())
    else {
        return Err(Error::unsupported("oneDNN makes db only together with dw"));
    };
    let is_dense = step.op() == "dense";
    let is_last = !is_dense
        && [input, output].into_iter().any(|image| Layout::of(image) == Layout::ChannelsLast);
    let layout = if is_last { Layout::ChannelsLast } else { Layout::RowMajor };
    let Operands { x, w, b, z, dz, dx, dw, db } = &operands;
    let mut tensor = |operand: &Option<Operand>| program.tensor(operand.as_ref(), layout);
    let [x, b, z, dz, dx, db] =
        [tensor(x)?, tensor(b)?, tensor(z)?, tensor(dz)?, tensor(dx)?, tensor(db)?];
    let [w, dw] =
        [tensor(w)?, tensor(dw)?].map(|weights| weights.map(|weights| grouped(weights, groups)));

    // It is at its fastest on images whose channels are last, and takes any other in blocks of its own.
    let is_plain = is_dense || is_last && !(dw.is_some() && overruns_workspace(windows, input));
    let mut image = |of: &Operand| {
        program.describe(of.dtype, &of.shape, is_plain.then_some(&layout.strides(&of.shape)))
    };
    let (from, to) = (image(input)?, image(output)?);
    let shape = &w.as_ref().or(dw.as_ref()).expect("the step has weights").shape;
    let is_plain = is_dense && !weights.flags.contains(Flags::CONSTANT);
    let filter =
        program.describe(weights.dtype, shape, is_plain.then_some(&layout.strides(shape)))?;
    let bias = if b.is_some() || db.is_some() {
        program.plain(&output.shape[1..2], layout)?
    } else {
        null_mut()
    };
    // Its dilation counts the gaps between taps.
    let lists = [
        windows.map(|own| own.stride),
        windows.map(|own| own.dilation - 1),
        windows.map(|own| own.pad),
        windows.map(|own| own.pad_end),
    ];
    let lists = lists.map(|list| list.map(|size| size as i64));
    let [strides, gaps, pad, pad_end] = lists.each_ref().map(|list| list.as_ptr());

    let kind = if z.is_some() { pass::INFERENCE } else { pass::TRAINING };
    let forward = match is_dense {
        true => primitive!(
            program,
            inner_product_forward_primitive_desc_create(kind, from, filter, bias, to)
        ),
        false => primitive!(
            program,
            convolution_forward_primitive_desc_create(
                kind,
                method::DIRECT,
                from,
                filter,
                bias,
                to,
                strides,
                gaps,
                pad,
                pad_end
            )
        ),
    };
    if z.is_some() {
        program.call(
            forward,
            &[(arg::SRC, &x), (arg::WEIGHTS, &w), (arg::BIAS, &b), (arg::DST, &z)],
            None,
        )?;
    }
    if dx.is_some() {
        let backward = match is_dense {
            true => primitive!(
                program,
                inner_product_backward_data_primitive_desc_create(from, filter, to, forward)
            ),
            false => primitive!(
                program,
                convolution_backward_data_primitive_desc_create(
                    method::DIRECT,
                    from,
                    filter,
                    to,
                    strides,
                    gaps,
                    pad,
                    pad_end,
                    forward
                )
            ),
        };
        program.call(
            backward,
            &[(arg::DIFF_DST, &dz), (arg::WEIGHTS, &w), (arg::DIFF_SRC, &dx)],
            None,
        )?;
    }
    if dw.is_some() {
        let backward = match is_dense {
            true => primitive!(
                program,
                inner_product_backward_weights_primitive_desc_create(
                    from, filter, bias, to, forward
                )
            ),
            false => primitive!(
                program,
                convolution_backward_weights_primitive_desc_create(
                    method::DIRECT,
                    from,
                    filter,
                    bias,
                    to,
                    strides,
                    gaps,
                    pad,
                    pad_end,
                    forward
                )
            ),
        };
        program.call(
            backward,
            &[
                (arg::SRC, &x),
                (arg::DIFF_DST, &dz),
                (arg::DIFF_WEIGHTS, &dw),
                (arg::DIFF_BIAS, &db),
            ],
            None,
        )?;
    }
    Ok(())
}

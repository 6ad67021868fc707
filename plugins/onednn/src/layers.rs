//! Pooling, softmax and the norms, in the layouts that they are given.
//!
//! A backward step has no workspace from a forward one. Where the library needs that, the step runs
//! the forward primitive too.

use etalon_core::{Dtype, Error, Operand, Result, Step};
use etalon_ops::layers::{Lrn, Normalisation, Operands, Pooled, Pooling};

use crate::api::{arg, method, norm, pass};
use crate::program::{Layout, Program, Tensor, primitive};

/// x, z, dz and dx.
fn tensors(
    program: &mut Program,
    Operands { x, z, dz, dx, .. }: &Operands,
    layout: Layout,
) -> Result<[Option<Tensor>; 4]> {
    let mut tensor = |operand: &Option<Operand>| program.tensor(operand.as_ref(), layout);
    Ok([tensor(x)?, tensor(z)?, tensor(dz)?, tensor(dx)?])
}

/// That of the image that is written, or else of dz.
fn layout(operands: &Operands) -> Layout {
    Layout::of(operands.dx.as_ref().unwrap_or(operands.output()))
}

fn forward_kind(operands: &Operands) -> i32 {
    if operands.dz.is_some() { pass::TRAINING } else { pass::INFERENCE }
}

pub fn pooling(program: &mut Program, step: &Step) -> Result<()> {
    let Pooling { operands, windows, pooled } = Pooling::read(step)?;
    let input = operands.input().ok_or_else(|| step.unsupported())?;
    // An output of one pixel is in both layouts.
    let layout = Layout::of(operands.dx.as_ref().unwrap_or(input));
    let [x, z, dz, dx] = tensors(program, &operands, layout)?;
    let (from, to) =
        (program.plain(&input.shape, layout)?, program.plain(&operands.output().shape, layout)?);
    let method = match pooled {
        Pooled::Largest => method::MAX,
        Pooled::Mean => method::MEAN,
        Pooled::MeanWithPadding => method::MEAN_WITH_PADDING,
    };
    let lists = [
        windows.map(|own| own.stride),
        windows.map(|own| own.kernel),
        [0; 2],
        windows.map(|own| own.pad),
        windows.map(|own| own.pad_end),
    ];
    let lists = lists.map(|list| list.map(|size| size as i64));
    let ([strides, kernel, gaps, pad, pad_end], kind) =
        (lists.each_ref().map(|list| list.as_ptr()), forward_kind(&operands));
    let forward = primitive!(
        program,
        pooling_forward_primitive_desc_create(
            kind, method, from, to, strides, kernel, gaps, pad, pad_end
        )
    );
    let workspace = if x.is_some() {
        program.call(forward, &[(arg::SRC, &x), (arg::DST, &z)], None)?
    } else {
        None
    };
    if dz.is_some() {
        let backward = primitive!(
            program,
            pooling_backward_primitive_desc_create(
                method, from, to, strides, kernel, gaps, pad, pad_end, forward
            )
        );
        program.call(backward, &[(arg::DIFF_DST, &dz), (arg::DIFF_SRC, &dx)], workspace)?;
    }
    Ok(())
}

pub fn softmax(program: &mut Program, step: &Step) -> Result<()> {
    let (operands, axis) = (Operands::read(step), step.ints("axis")?[0] as i32);
    let [x, z, dz, dx] = tensors(program, &operands, Layout::RowMajor)?;
    let (all, kind) =
        (program.plain(&operands.output().shape, Layout::RowMajor)?, forward_kind(&operands));
    let forward = primitive!(
        program,
        softmax_forward_primitive_desc_create(kind, method::SOFTMAX, all, all, axis)
    );
    if dz.is_none() {
        return program.call(forward, &[(arg::SRC, &x), (arg::DST, &z)], None).map(drop);
    }
    let backward = primitive!(
        program,
        softmax_backward_primitive_desc_create(method::SOFTMAX, all, all, all, axis, forward)
    );
    program
        .call(backward, &[(arg::DST, &z), (arg::DIFF_DST, &dz), (arg::DIFF_SRC, &dx)], None)
        .map(drop)
}

pub fn lrn(program: &mut Program, step: &Step) -> Result<()> {
    let Lrn { operands, window, alpha, beta, k } = Lrn::read(step)?;
    if window == 1 && operands.dz.is_some() {
        return Err(Error::unsupported(
            "oneDNN 3.13 crashes on making a backward LRN over one channel",
        ));
    }
    let (window, [alpha, beta, k]) = (window as i64, [alpha, beta, k].map(|scalar| scalar as f32));
    let [x, z, dz, dx] = tensors(program, &operands, layout(&operands))?;
    let (all, kind) =
        (program.plain(&operands.output().shape, layout(&operands))?, forward_kind(&operands));
    let forward = primitive!(
        program,
        lrn_forward_primitive_desc_create(
            kind,
            method::ACROSS_CHANNELS,
            all,
            all,
            window,
            alpha,
            beta,
            k
        )
    );
    let workspace = program.call(forward, &[(arg::SRC, &x), (arg::DST, &z)], None)?;
    if dz.is_some() {
        let backward = primitive!(
            program,
            lrn_backward_primitive_desc_create(
                method::ACROSS_CHANNELS,
                all,
                all,
                all,
                window,
                alpha,
                beta,
                k,
                forward
            )
        );
        program.call(
            backward,
            &[(arg::SRC, &x), (arg::DIFF_DST, &dz), (arg::DIFF_SRC, &dx)],
            workspace,
        )?;
    }
    Ok(())
}

pub fn normalisation(program: &mut Program, step: &Step) -> Result<()> {
    let Normalisation { operands, moments, follow_x, shared, epsilon, .. } =
        Normalisation::read(step)?;
    if operands.x.is_none() {
        return Err(Error::unsupported("oneDNN makes db only together with dx"));
    }
    let (is_layer, mut shape) = (step.op() == "layer_norm", operands.output().shape.clone());
    let layout = if is_layer { Layout::RowMajor } else { layout(&operands) };
    let mut images = tensors(program, &operands, layout)?;
    if is_layer {
        // It normalises only a last axis.
        shape = [&shape[..shared.len()], &shape[shared.len()..]]
            .map(|sizes| sizes.iter().product())
            .into();
        images = images.map(|image| image.map(|image| image.reshaped(&shape)));
    }
    let mut vector = |name| {
        let tensor = program.tensor(step.optional(name), Layout::RowMajor)?;
        Ok::<_, Error>(
            tensor.map(|tensor| tensor.clone().reshaped(&[tensor.shape.iter().product()])),
        )
    };
    let [w, b, dw, db, mean, variance] = [
        vector("w")?,
        vector("b")?,
        vector("dw")?,
        vector("db")?,
        vector("mean")?,
        vector("variance")?,
    ];
    let ([x, z, dz, dx], all) = (images, program.plain(&shape, layout)?);
    // The statistics, scales and shifts are always f32, so those of a step in half precision pass through reorders.
    let rows = program.describe(Dtype::F32, &shape[..1], Some(&[1]))?;
    let (flags, epsilon) =
        (norm::SCALE_AND_SHIFT | if follow_x { 0 } else { norm::GIVEN_STATISTICS }, epsilon as f32);
    // Only in training does it write the statistics.
    let kind = if follow_x && moments.is_some() { pass::TRAINING } else { forward_kind(&operands) };
    let forward = match is_layer {
        true => primitive!(
            program,
            layer_normalization_forward_primitive_desc_create(kind, all, all, rows, epsilon, flags)
        ),
        false => primitive!(
            program,
            batch_normalization_forward_primitive_desc_create(kind, all, all, epsilon, flags)
        ),
    };
    let shared = [(arg::SRC, &x), (arg::SCALE, &w), (arg::MEAN, &mean), (arg::VARIANCE, &variance)];
    if dz.is_none() {
        return program
            .call(forward, &[&shared[..], &[(arg::SHIFT, &b), (arg::DST, &z)]].concat(), None)
            .map(drop);
    }
    // Its layer norm has no dx alone, if there are weights.
    let kind = if dw.is_some() || is_layer { pass::BACKWARD } else { pass::BACKWARD_DATA };
    let backward = match is_layer {
        true => primitive!(
            program,
            layer_normalization_backward_primitive_desc_create(
                kind, all, all, all, rows, epsilon, flags, forward
            )
        ),
        false => primitive!(
            program,
            batch_normalization_backward_primitive_desc_create(
                kind, all, all, all, epsilon, flags, forward
            )
        ),
    };
    let own = [
        (arg::DIFF_DST, &dz),
        (arg::DIFF_SRC, &dx),
        (arg::DIFF_SCALE, &dw),
        (arg::DIFF_SHIFT, &db),
    ];
    program.call(backward, &[shared, own].concat(), None).map(drop)
}

//! `rms_norm` and `swiglu`. oneDNN has no rope, and has attention only in its Graph API.

use etalon_core::{Dtype, Error, Result, Step};

use crate::api::{arg, method, norm, pass};
use crate::program::{Layout, Program, Tensor, primitive};

/// Some operands, with no gaps.
fn tensors<const N: usize>(
    program: &mut Program,
    step: &Step,
    shapes: [(&str, &[usize]); N],
) -> Result<[Option<Tensor>; N]> {
    let mut all = [const { None }; N];
    for (tensor, (name, shape)) in all.iter_mut().zip(shapes) {
        *tensor = program
            .tensor(Some(step.operand(name)?), Layout::RowMajor)?
            .map(|own| own.reshaped(shape));
    }
    Ok(all)
}

pub fn rms_norm(program: &mut Program, step: &Step) -> Result<()> {
    if !program.library.has_rms_norm {
        return Err(Error::unsupported("oneDNN has RMS normalisation from version 3.9 on"));
    }
    let len = step.operand("w")?.count();
    let shape = [step.operand("x")?.count() / len, len];
    let [x, w, z] = tensors(program, step, [("x", &shape), ("w", &[len]), ("z", &shape)])?;
    let (all, rows) = (
        program.plain(&shape, Layout::RowMajor)?,
        program.describe(Dtype::F32, &shape[..1], Some(&[1]))?,
    );
    let (kind, epsilon) = (pass::INFERENCE, step.real("epsilon")? as f32);
    let forward = primitive!(
        program,
        layer_normalization_forward_primitive_desc_create(
            kind,
            all,
            all,
            rows,
            epsilon,
            norm::RMS_AND_SCALE
        )
    );
    program.call(forward, &[(arg::SRC, &x), (arg::SCALE, &w), (arg::DST, &z)], None).map(drop)
}

/// Swish, and then a product in place.
pub fn swiglu(program: &mut Program, step: &Step) -> Result<()> {
    if program.dtype != Dtype::F32 {
        return Err(Error::unsupported(format!("oneDNN would round swish to {}", program.dtype)));
    }
    let shape = [step.operand("z")?.count()];
    let [gate, up, z] = tensors(program, step, ["gate", "up", "z"].map(|name| (name, &shape[..])))?;
    let all = program.plain(&shape, Layout::RowMajor)?;
    let swish = primitive!(
        program,
        eltwise_forward_primitive_desc_create(pass::INFERENCE, method::SWISH, all, all, 1.0, 0.0)
    );
    program.call(swish, &[(arg::SRC, &gate), (arg::DST, &z)], None)?;
    let product =
        primitive!(program, binary_primitive_desc_create(method::MULTIPLY, all, all, all));
    program.call(product, &[(arg::SRC, &z), (arg::SECOND_SRC, &up), (arg::DST, &z)], None).map(drop)
}

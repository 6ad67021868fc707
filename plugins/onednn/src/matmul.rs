//! The matmul primitive, for `gemm` in f16 and bf16, and for `dense` with weights in another type than its own.

use std::ptr::null_mut;

use etalon_core::{Flags, Result, Step};
use etalon_ops::blas::View;

use crate::api::{Api, Handle, arg, make, method};
use crate::gemm::{RowMajor, address, storage};
use crate::program::{Layout, Program, Tensor, primitive};

/// These scale the sums before they are rounded.
fn post_ops(api: &Api, alpha: f32, beta: f32) -> Result<Handle> {
    let attributes = make!(api, primitive_attr_create(), primitive_attr_destroy)?;
    let list = make!(api, post_ops_create(), post_ops_destroy)?;
    // SAFETY: both handles are live, and the attributes take a copy of the list. A type of 0 is the output's own.
    unsafe {
        if alpha != 1.0 {
            let status = (api.post_ops_append_eltwise)(list.raw, method::LINEAR, alpha, 0.0);
            api.check("post_ops_append_eltwise", status)?;
        }
        if beta != 0.0 {
            api.check("post_ops_append_sum", (api.post_ops_append_sum)(list.raw, beta, 0, 0))?;
        }
        let status = (api.primitive_attr_set_post_ops)(attributes.raw, list.raw);
        api.check("primitive_attr_set_post_ops", status)?;
    }
    Ok(attributes)
}

pub fn gemm(program: &mut Program, step: &Step) -> Result<()> {
    let RowMajor { a, b, c, alpha, beta } = RowMajor::read(step)?;
    let tensor = |view: &View, flags| {
        let (lies_in_rows, leading) = storage(view);
        let mut strides = vec![leading as isize, 1];
        strides.rotate_left(usize::from(!lies_in_rows));
        let (shape, data) = (vec![view.rows, view.columns], address(view, program.buffers));
        Tensor { dtype: view.dtype, shape, strides, data, flags }
    };
    let output = if beta == 0.0 { Flags::WRITE } else { Flags::READ | Flags::WRITE };
    let [a, b, c] = [tensor(&a, Flags::READ), tensor(&b, Flags::READ), tensor(&c, output)];
    let mut describe = |own: &Tensor| program.describe(own.dtype, &own.shape, Some(&own.strides));
    let [from, weights, to] = [describe(&a)?, describe(&b)?, describe(&c)?];
    let (api, engine) = (&program.library.api, program.library.engine.raw);
    let attributes = post_ops(api, alpha, beta)?;
    let described = make!(
        api,
        matmul_primitive_desc_create(engine, from, weights, null_mut(), to, attributes.raw),
        primitive_desc_destroy
    )?;
    let described = program.keep(described);
    let given = [(arg::SRC, &Some(a)), (arg::WEIGHTS, &Some(b)), (arg::DST, &Some(c))];
    program.call(described, &given, None).map(drop)
}

/// The inner product takes no mixed types. The weights are constant, so the library chooses their layout.
pub fn dense(program: &mut Program, step: &Step) -> Result<()> {
    let mut tensor = |name| program.tensor(step.optional(name), Layout::RowMajor);
    let [x, mut w, b, z] = [tensor("x")?, tensor("w")?, tensor("b")?, tensor("z")?];
    if let Some(Tensor { shape, strides, .. }) = &mut w {
        shape.reverse();
        strides.reverse();
    }
    let b = b.map(|b| b.clone().reshaped(&[1, b.shape[0]]));
    let mut describe = |tensor: &Option<Tensor>, is_plain: bool| match tensor {
        Some(own) => program.describe(own.dtype, &own.shape, is_plain.then_some(&own.strides)),
        None => Ok(null_mut()),
    };
    let [from, weights, bias, to] =
        [describe(&x, true)?, describe(&w, false)?, describe(&b, true)?, describe(&z, true)?];
    let described = primitive!(program, matmul_primitive_desc_create(from, weights, bias, to));
    let given = [(arg::SRC, &x), (arg::WEIGHTS, &w), (arg::BIAS, &b), (arg::DST, &z)];
    program.call(described, &given, None).map(drop)
}

//! `dnnl_sgemm`, which is row-major, and the form that products in other types share.

use std::ffi::c_char;

use etalon_core::{Buffers, Error, HostBuffer, Result, Step};
use etalon_ops::blas::{Gemm, Routine, Term, View};

use crate::api::Api;

/// `c = alpha * a * b + beta * c`, where c lies in rows and the sums are not empty.
pub struct RowMajor {
    pub a: View,
    pub b: View,
    pub c: View,
    pub alpha: f32,
    pub beta: f32,
}

impl RowMajor {
    pub fn read(step: &Step) -> Result<RowMajor> {
        // The output's dtype says as much.
        step.ignore("out");
        // Passing such a case with no call would claim a type that the library may lack.
        let empty =
            || Error::unsupported("in low precision, onednn takes no empty product, nor alpha=0");
        let Routine::MatrixMatrix(product) = Routine::read(step)? else { return Err(empty()) };
        let product = if step.text("order")? == "row" { product } else { product.transposed() };
        let &[Term { alpha, a, b }] = &product.terms[..] else { return Err(empty()) };
        Ok(RowMajor { a, b, c: product.c, alpha: alpha.re as f32, beta: product.beta.re as f32 })
    }
}

/// Whether a matrix lies in rows, and its leading dimension, which is never less than a line.
pub fn storage(view: &View) -> (bool, usize) {
    let [down, across] = [view.down, view.across].map(isize::unsigned_abs);
    match (across == 1 || view.columns == 1) && (view.rows == 1 || down >= view.columns) {
        true => (true, down.max(view.columns)),
        false => (false, across.max(view.rows)),
    }
}

/// The address of a matrix's first element.
pub fn address<T>(view: &View, buffers: &Buffers<HostBuffer>) -> *mut T {
    buffers
        .get(view.buffer)
        .start()
        .wrapping_offset(view.origin * view.dtype.size() as isize)
        .cast()
}

pub struct Call {
    transposed: [c_char; 2],
    sizes: [i64; 3],
    /// A, B and C, each with its leading dimension.
    matrices: [(*mut f32, i64); 3],
    alpha: f32,
    beta: f32,
}

impl Call {
    pub fn new(step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Call> {
        let gemm = Gemm::read(step)?;
        let [m, n, k] = gemm.sizes().map(|size| size as i64);
        if k == 0 && gemm.beta != 1.0 {
            return Err(Error::unsupported("dnnl_sgemm does not apply beta if k is 0"));
        }
        let mut transposed = [step.text("trans_a")?, step.text("trans_b")?]
            .map(|word| if word == "n" { b'N' } else { b'T' } as c_char);
        let is_by_rows = step.text("order")? == "row";
        let [a, b, c] =
            [step.operand("a")?, step.operand("b")?, step.operand("c")?].map(|stored| {
                (
                    buffers.get(stored.buffer).address(stored),
                    stored.strides[usize::from(!is_by_rows)] as i64,
                )
            });
        // A column-major product is the row-major product of the transposes.
        transposed.rotate_left(usize::from(!is_by_rows));
        let (sizes, matrices) =
            if is_by_rows { ([m, n, k], [a, b, c]) } else { ([n, m, k], [b, a, c]) };
        Ok(Call { transposed, sizes, matrices, alpha: gemm.alpha as f32, beta: gemm.beta as f32 })
    }

    pub fn run(&self, api: &Api) -> Result<()> {
        let Call {
            transposed: [trans_a, trans_b],
            sizes: [m, n, k],
            matrices: [a, b, c],
            alpha,
            beta,
        } = *self;
        // SAFETY: each matrix lies in a buffer that outlives the step.
        api.check("sgemm", unsafe {
            (api.sgemm)(trans_a, trans_b, m, n, k, alpha, a.0, a.1, b.0, b.1, beta, c.0, c.1)
        })
    }
}

//! A real `gemm`, for backends that have no other routine.

use etalon_core::{Dtype, Operand, Step};

/// A `gemm` step.
#[derive(Clone, Debug)]
pub struct Gemm {
    /// op(A), m by k: a transposition is already in its shape and strides.
    pub a: Operand,
    /// op(B), k by n, likewise.
    pub b: Operand,
    /// C, m by n.
    pub c: Operand,
    /// Scales the product.
    pub alpha: f64,
    /// Scales C, which must not be read if this is zero.
    pub beta: f64,
}

impl Gemm {
    /// Reads a step of a real dtype, where conjugating changes nothing.
    pub fn read(step: &Step) -> etalon_core::Result<Gemm> {
        // The strides already say which order it is.
        step.text("order")?;
        let transposed = [step.text("trans_a")? != "n", step.text("trans_b")? != "n"];
        let [mut a, mut b] = [step.operand("a")?.clone(), step.operand("b")?.clone()];
        if ![Dtype::F32, Dtype::F64].contains(&a.dtype) {
            return Err(step.unsupported());
        }
        for (matrix, _) in [&mut a, &mut b].into_iter().zip(transposed).filter(|pair| pair.1) {
            matrix.shape.reverse();
            matrix.strides.reverse();
        }
        Ok(Gemm {
            a,
            b,
            c: step.operand("c")?.clone(),
            alpha: step.real("alpha")?,
            beta: step.real("beta")?,
        })
    }

    /// m, n and k.
    pub fn sizes(&self) -> [usize; 3] {
        [self.c.shape[0], self.c.shape[1], self.a.shape[1]]
    }
}

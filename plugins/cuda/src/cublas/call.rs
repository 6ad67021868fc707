//! A call of cuBLAS, and how its arguments are spelt.

use cudarc::cublas::sys::{
    cublasDiagType_t::*, cublasFillMode_t::*, cublasOperation_t::*, cublasPointerMode_t,
    cublasSideMode_t::*, cublasStatus_t,
};
use etalon_core::{Buffers, Operand};
use etalon_gpu::Memory;
use etalon_ops::blas::Choice;

use crate::queue::Queue;

/// A call that puts a routine in the handle's stream.
pub struct Prepared {
    pub function: String,
    pub shown: String,
    pub enqueue: Box<dyn Fn() -> cublasStatus_t>,
    /// Where its scalars or its results are.
    pub pointers: cublasPointerMode_t,
}

/// Of its lowest element.
pub fn address(buffers: &Buffers<Memory<Queue>>, operand: &Operand) -> usize {
    buffers.get(operand.buffer).0.0 as usize + operand.span().start * operand.dtype.size()
}

pub fn code(choice: Choice) -> isize {
    match choice {
        Choice::NoTrans => CUBLAS_OP_N as isize,
        Choice::Trans => CUBLAS_OP_T as isize,
        Choice::ConjTrans => CUBLAS_OP_C as isize,
        Choice::Upper => CUBLAS_FILL_MODE_UPPER as isize,
        Choice::Lower => CUBLAS_FILL_MODE_LOWER as isize,
        Choice::NonUnit => CUBLAS_DIAG_NON_UNIT as isize,
        Choice::Unit => CUBLAS_DIAG_UNIT as isize,
        Choice::Left => CUBLAS_SIDE_LEFT as isize,
        Choice::Right => CUBLAS_SIDE_RIGHT as isize,
        Choice::RowMajor | Choice::ColumnMajor => unreachable!("a column-major call has no order"),
    }
}

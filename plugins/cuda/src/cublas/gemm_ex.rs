//! `gemm` in f16, bf16 and i8, by `cublasGemmEx`.

use std::ffi::c_int;
use std::ptr::with_exposed_provenance_mut;

use cudarc::cublas::sys::{
    self, cublasComputeType_t::*, cublasGemmAlgo_t::CUBLAS_GEMM_DFALT, cublasHandle_t,
    cublasOperation_t::*, cublasPointerMode_t, cudaDataType_t::*,
};
use etalon_core::{Buffers, Dtype, Error, Result, Step};
use etalon_gpu::Memory;
use etalon_ops::blas::{Argument, Call, Choice};

use super::call::{Prepared, address};
use crate::queue::Queue;
use crate::toolkit::Platform;

const FUNCTION: &str = "cublasGemmEx";

pub fn prepare(
    handle: cublasHandle_t,
    platform: Platform,
    step: &Step,
    buffers: &Buffers<Memory<Queue>>,
) -> Result<Prepared> {
    if step.op() != "gemm" {
        return Err(step.unsupported());
    }
    let call = Call::read_mixed(step, FUNCTION)?.column_major()?;
    call.fits(32, "cuBLAS")?;
    let arguments = Vec::from_iter(call.arguments.iter().map(|(_, argument)| argument));
    let (Argument::Size(m), Argument::Size(n), Argument::Size(k)) =
        (arguments[2], arguments[3], arguments[4])
    else {
        unreachable!("a gemm has two transpositions and then three sizes")
    };
    let [m, n, k] = [m, n, k].map(|&size| size as c_int);
    let [trans_a, trans_b] = [0, 1].map(|index| match arguments[index] {
        Argument::Choice(Choice::NoTrans) => CUBLAS_OP_N,
        _ => CUBLAS_OP_T,
    });
    let matrices = arguments.iter().filter_map(|argument| match argument {
        Argument::Array(operand, Some(leading)) => {
            Some((address(buffers, operand), operand.dtype, *leading as c_int))
        }
        _ => None,
    });
    let matrices: [_; 3] = Vec::from_iter(matrices).try_into().expect("a gemm has three matrices");

    let dtype = matrices[0].1;
    let oldest = match dtype {
        Dtype::BF16 => 80,
        Dtype::I8 => 61,
        _ => 50,
    };
    if platform.architecture < oldest {
        return Err(Error::unsupported(format!("cuBLAS needs sm_{oldest} for {dtype}")));
    }
    let is_aligned =
        |&(first, _, leading): &(usize, Dtype, c_int)| first % 4 == 0 && leading % 4 == 0;
    if dtype == Dtype::I8 && !matrices[..2].iter().all(is_aligned) {
        return Err(Error::unsupported(
            "in i8, cuBLAS needs each row or column of A and B to start at a multiple of 4 bytes",
        ));
    }
    // Alpha and beta are in the type of the sums.
    let compute = if dtype == Dtype::I8 { CUBLAS_COMPUTE_32I } else { CUBLAS_COMPUTE_32F };
    let [alpha, beta] = [step.real("alpha")?, step.real("beta")?]
        .map(|value| if dtype == Dtype::I8 { value as u32 } else { (value as f32).to_bits() });
    let [(a, a_type, lda), (b, b_type, ldb), (c, c_type, ldc)] =
        matrices.map(|(first, dtype, leading)| {
            let data_type = match dtype {
                Dtype::F16 => CUDA_R_16F,
                Dtype::BF16 => CUDA_R_16BF,
                Dtype::I8 => CUDA_R_8I,
                Dtype::I32 => CUDA_R_32I,
                _ => CUDA_R_32F,
            };
            (with_exposed_provenance_mut(first), data_type, leading)
        });
    // SAFETY: the sizes describe exactly the step's operands, which outlive it. The scalars have the 32 bits of the
    // compute type, and are read before the call returns.
    #[rustfmt::skip]
    let enqueue = move || unsafe {
        sys::cublasGemmEx(
            handle, trans_a, trans_b, m, n, k, (&raw const alpha).cast(), a, a_type, lda, b, b_type, ldb,
            (&raw const beta).cast(), c, c_type, ldc, compute, CUBLAS_GEMM_DFALT,
        )
    };
    Ok(Prepared {
        function: FUNCTION.to_owned(),
        shown: call.shown(|operand| format!("{:#x}", address(buffers, operand))),
        enqueue: Box::new(enqueue),
        pointers: cublasPointerMode_t::CUBLAS_POINTER_MODE_HOST,
    })
}

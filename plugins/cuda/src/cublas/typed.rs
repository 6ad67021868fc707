//! The routines of BLAS, such as `cublasSgemm_v2`.

use std::ffi::c_void;

use cudarc::cublas::sys::{self, cublasHandle_t, cublasPointerMode_t};
use etalon_core::foreign::Foreign;
use etalon_core::{Buffers, Error, Result, Step};
use etalon_gpu::Memory;
use etalon_ops::blas::{Argument, Call};

use super::call::{Prepared, address, code};
use crate::queue::Queue;

pub fn prepare(
    handle: cublasHandle_t,
    step: &Step,
    buffers: &Buffers<Memory<Queue>>,
) -> Result<Prepared> {
    let call = Call::read(step)?.column_major()?;
    call.fits(32, "cuBLAS")?;
    if step.op() == "nrm2" && step.operand("x")?.strides == [0] {
        return Err(Error::unsupported("cuBLAS's nrm2 returns 0 for an increment of 0"));
    }
    // The usual iamax writes 32 bits, and the op's result has 64.
    let suffix = if step.op() == "iamax" { "_64" } else { "" };
    let function =
        format!("cublas{}{}_v2{suffix}", call.routine[..1].to_uppercase(), &call.routine[1..]);
    // SAFETY: the library is present, and a symbol is an address.
    let symbol = unsafe { sys::culib().get::<*const c_void>(&function) };
    let mut foreign = Foreign::new(
        *symbol.map_err(|_| Error::unsupported(format!("the library has no {function}")))?,
    );
    // Its trmm writes to a third matrix, which may be b.
    let again = call.argument("b").filter(|_| step.op() == "trmm");
    foreign.word(handle.expose_provenance().cast_signed());
    for argument in call.arguments.iter().map(|(_, argument)| argument).chain(again) {
        match argument {
            Argument::Choice(choice) => foreign.word(code(*choice)),
            Argument::Size(size) => foreign.word(size.cast_signed()),
            Argument::Reals(values) => foreign.pointer_to_reals(call.dtype.part(), values),
            Argument::Array(operand, after) => [address(buffers, operand).cast_signed()]
                .into_iter()
                .chain(*after)
                .for_each(|word| foreign.word(word)),
        }
    }
    // No routine has both. A result that stays on the device is not waited for.
    let pointers = match call.argument("result").is_some() || call.argument("n").is_none() {
        true => cublasPointerMode_t::CUBLAS_POINTER_MODE_DEVICE,
        false => cublasPointerMode_t::CUBLAS_POINTER_MODE_HOST,
    };
    Ok(Prepared {
        function,
        shown: call.shown(|operand| format!("{:#x}", address(buffers, operand))),
        // SAFETY: cuBLAS fixes each routine's arguments. The sizes describe exactly the step's operands,
        // which outlive it, and scalars are read before the call returns.
        enqueue: Box::new(move || unsafe { foreign.call() }),
        pointers,
    })
}

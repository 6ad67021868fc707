//! `gemm` with factors in bf16, f16 or i8 and an output in f32 or i32, by the extensions of OpenBLAS and oneMKL.

use etalon_core::foreign::Foreign;
use etalon_core::{Buffers, Dtype, Error, HostBuffer, Operand, Result, Step};
use etalon_ops::blas::{Argument, Call, Choice};

use crate::call::{self, Prepared, Traced};
use crate::library::Library;

pub const DTYPES: &[Dtype] = &[Dtype::BF16, Dtype::F16, Dtype::I8];

/// oneMKL's `CblasFixOffset`: one offset for all of C.
const ONE_OFFSET: isize = 173;

pub fn prepare(
    library: &Library,
    is_wide: bool,
    step: &Step,
    buffers: &Buffers<HostBuffer>,
) -> Result<Prepared> {
    let dtypes = Vec::from_iter(step.operands().iter().map(|operand| operand.dtype));
    let routines: &[&str] = match (step.op(), &dtypes[..]) {
        ("gemm", [Dtype::BF16, _, Dtype::F32]) => &["sbgemm", "gemm_bf16bf16f32"],
        ("gemm", [Dtype::F16, _, Dtype::F32]) => &["gemm_f16f16f32"],
        ("gemm", [Dtype::I8, ..]) => &["gemm_s8u8s32"],
        _ => return Err(step.unsupported()),
    };
    let found =
        routines.iter().find_map(|name| Some((name, library.address(&format!("cblas_{name}"))?)));
    let (routine, function) = found.ok_or_else(|| {
        Error::unsupported(format!("the library has no cblas_{}", routines.join(" or cblas_")))
    })?;
    let call = Call::read_mixed(step, routine)?;
    if dtypes[0] != Dtype::I8 {
        return call::prepare(library, is_wide, call, buffers);
    }
    if !is_wide {
        call.fits(32, "this library")?;
    }
    Ok(of_integers(Foreign::new(function), &call, buffers))
}

/// oneMKL multiplies i8 by u8. So each call first copies one factor with 128 added, which its offset takes away again.
fn of_integers(mut foreign: Foreign, call: &Call, buffers: &Buffers<HostBuffer>) -> Prepared {
    let is_by_rows = call.argument("order") == Some(&Argument::Choice(Choice::RowMajor));
    let address = |operand: &Operand| buffers.get(operand.buffer).lowest_address(operand);
    let (mut signed, mut unsigned) = (std::ptr::null_mut(), Vec::new());
    for (name, argument) in &call.arguments {
        match argument {
            Argument::Choice(choice) => foreign.word(*choice as isize),
            Argument::Size(size) => foreign.word(size.cast_signed()),
            Argument::Reals(value) => foreign.reals(Dtype::F32, value),
            Argument::Array(operand, leading) => {
                let (mut first, is_copied) =
                    (address(operand), *name == if is_by_rows { "a" } else { "b" });
                if is_copied {
                    unsigned = vec![0u8; operand.span().len()];
                    signed = std::mem::replace(&mut first, unsigned.as_mut_ptr());
                }
                foreign.word(first.expose_provenance().cast_signed());
                leading.iter().for_each(|&leading| foreign.word(leading));
                match *name {
                    "c" => foreign.pointer_to(&[0i32]),
                    _ => foreign.word(if is_copied { -128 } else { 0 }),
                }
            }
        }
        if *name == "trans_b" {
            foreign.word(ONE_OFFSET);
        }
    }
    let shown = call.shown(|operand| format!("{:?}", address(operand)));
    Traced { name: format!("cblas_{}", call.routine), shown }.around(move || {
        let (len, copy) = (unsigned.len(), unsigned.as_mut_ptr());
        // SAFETY: the factor spans `len` bytes of a buffer that outlives the step, and the copy has as many. The
        // arguments are those of oneMKL's `mkl_cblas.h`, and their sizes describe exactly the operands.
        unsafe {
            (0..len).for_each(|at| *copy.add(at) = *signed.add(at) ^ 0x80);
            foreign.call()
        }
    })
}

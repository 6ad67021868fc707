//! Mixed-precision products: `gemm`, `gemv` and `dense` whose factors are in f16, bf16, i8 or a block format, and whose
//! sums are in 32 bits.

mod arithmetic;
mod blocking;
mod choice;
mod epilogue;
mod kernel;
mod pack;
mod quantised;
#[cfg(test)]
mod tests;
mod tiles;

use etalon_core::{Buffers, Flags, HostBuffer, Operand, Result, Step};
use etalon_ops::blas::{Routine, View};
use etalon_ops::layers;

use self::blocking::{Plan, Product};
use self::choice::{AllKernels, Kernels, oriented};
use self::epilogue::Epilogue;
use self::kernel::Lines;
use super::{Call, Cpu};

/// None if the step is no such product, or the path has no kernel for it.
pub fn prepare(cpu: &mut Cpu, step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Option<Call>> {
    let Some(kernels) = cpu.simd.on_words(AllKernels) else { return Ok(None) };
    // SAFETY: those are the kernels of a path that the processor has.
    unsafe { prepare_with(kernels, cpu, step, buffers) }
}

/// # Safety
/// The processor has `F32x8`, and the instruction set of these kernels.
unsafe fn prepare_with(
    kernels: Kernels,
    cpu: &mut Cpu,
    step: &Step,
    buffers: &Buffers<HostBuffer>,
) -> Result<Option<Call>> {
    // Each matrix lies within its operand, and this panics unless that lies within its buffer.
    step.operands()
        .iter()
        .for_each(|operand| _ = buffers.get(operand.buffer).lowest_address(operand));
    let product = match step.op() {
        "gemm" | "gemv" => blas(step, buffers)?,
        "dense" if step.optional("dz").is_none() => dense(step, buffers)?,
        _ => None,
    };
    let Some((product, method)) = product.map(oriented) else { return Ok(None) };
    let Some(kernel) = kernels(&product, method) else { return Ok(None) };
    // SAFETY: the processor has the kernel, which was chosen for these factors, and B lies in its buffer.
    let plan = unsafe { Plan::new(product, kernel, &mut cpu.pool, cpu.l2_bytes) }?;
    let discardable = step.optional("w").filter(|w| w.flags.contains(Flags::DISCARDABLE));
    if let Some(w) = discardable.filter(|_| plan.has_packed_b()) {
        // SAFETY: kernels hold only addresses, and none is running.
        unsafe { buffers.get(w.buffer).discard() };
    }
    // SAFETY: each operand lies in a buffer that outlives the step, and the output has one to itself.
    Ok(Some(Box::new(move |cpu, _| unsafe { plan.run(&mut cpu.pool) })))
}

/// The rows of a matrix, or the elements of a vector.
fn lines(view: View, buffers: &Buffers<HostBuffer>) -> Lines {
    let (format, start) = (view.dtype.format(), buffers.get(view.buffer).start());
    let size = format.size as isize;
    Lines {
        first: start.wrapping_offset(view.origin * size),
        dtype: view.dtype,
        apart: view.down * size,
        along: view.across * size,
        numbers_log2: format.numbers().ilog2(),
    }
}

/// None if there is nothing to multiply.
fn blas(step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Option<Product>> {
    let (Routine::MatrixMatrix(product) | Routine::MatrixVector(product)) = Routine::read(step)?
    else {
        return Ok(None);
    };
    let [term] = product.terms[..] else { return Ok(None) };
    // The output's dtype says as much.
    step.ignore("out");
    let (output, beta) = (lines(product.c, buffers), product.beta.re as f32);
    // Beta = 0 must not read C: callers may pass NaN there.
    let addends = Vec::from_iter((beta != 0.0).then_some((output, beta)));
    Ok(Some(Product {
        m: product.c.rows,
        n: product.c.columns,
        k: term.a.columns,
        a: lines(term.a, buffers),
        b: lines(term.b.transposed(), buffers),
        is_b_constant: false,
        epilogue: Epilogue { alpha: term.alpha.re as f32, addends, activation: None, output },
    }))
}

fn dense(step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Option<Product>> {
    let [x, w, z] = [step.operand("x")?, step.operand("w")?, step.operand("z")?];
    let layers::Epilogue { residual, activation } = layers::Epilogue::read(step)?;
    // The dtype of w says as much.
    step.ignore("format");
    let of = |operand: &Operand| lines(View::of(operand), buffers);
    let bias = step.optional("b").map(|b| of(b).transposed());
    let addends = bias.into_iter().chain(residual.as_ref().map(of)).map(|addend| (addend, 1.0));
    Ok((x.count() > 0 && z.count() > 0).then(|| Product {
        m: z.shape[0],
        n: z.shape[1],
        k: x.shape[1],
        a: of(x),
        b: of(w),
        is_b_constant: w.flags.contains(Flags::CONSTANT),
        epilogue: Epilogue { alpha: 1.0, addends: addends.collect(), activation, output: of(z) },
    }))
}

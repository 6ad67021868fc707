//! The ops of affine quantisation. A product is an indirect convolution of unsigned bytes with signed ones.

mod block;
mod depthwise;
mod elementwise;
mod epilogue;
mod image;
mod panel;
mod product;
#[cfg(test)]
mod tests;
mod tile;

use etalon_core::{Buffers, HostBuffer, Result, Step};
use etalon_ops::quantised::ELEMENTWISE;
use etalon_ops::recipe::{Place, Strided};

use super::simd::{Convert, on_path};
use super::{Call, Cpu};

/// None on the portable path.
pub fn prepare(cpu: &mut Cpu, step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Option<Call>> {
    let Some(kernel) = cpu.simd.on_words(tile::BestKernel) else { return Ok(None) };
    // SAFETY: that is the kernel of a path that the processor has.
    unsafe { prepare_with(kernel, cpu, step, buffers) }.map(Some)
}

/// # Safety
/// The processor has `F32x8`, and the instruction set of the kernel.
unsafe fn prepare_with(
    kernel: tile::Kernel,
    cpu: &mut Cpu,
    step: &Step,
    buffers: &Buffers<HostBuffer>,
) -> Result<Call> {
    // Each view lies within its operand, and this panics unless that lies within its buffer.
    step.operands().iter().for_each(|own| _ = buffers.get(own.buffer).lowest_address(own));
    let operands = Operands { step, buffers };
    // SAFETY: the processor has those instruction sets.
    unsafe {
        on_path!(cpu.simd, f32, prepare_on(kernel, cpu, operands), else unreachable!("a path with words"))
    }
}

/// # Safety
/// The processor has `V`, and the instruction set of the kernel.
unsafe fn prepare_on<V: Convert>(
    kernel: tile::Kernel,
    cpu: &mut Cpu,
    operands: Operands,
) -> Result<Call> {
    // SAFETY: as this function requires.
    unsafe {
        match ELEMENTWISE.contains(&operands.step.op()) {
            true => elementwise::prepare::<V>(cpu, operands),
            false => product::prepare(cpu, kernel, epilogue::kernels::<V>(), operands),
        }
    }
}

/// Gives the addresses of a step's operands, whose buffers outlive it.
#[derive(Clone, Copy)]
struct Operands<'a> {
    step: &'a Step,
    buffers: &'a Buffers<HostBuffer>,
}

impl Operands<'_> {
    /// A view, with its steps along one axis.
    fn line<T>(self, view: &Strided, axis: usize) -> block::Line<T> {
        let Place::Buffer(id) = view.place else { unreachable!("an operand is no temporary") };
        let first = self.buffers.get(id).start().wrapping_add(view.offset * view.dtype.size());
        let step = if view.shape[axis] > 1 { view.strides[axis] } else { 1 };
        block::Line { first: first.cast(), step }
    }

    /// A vector, if the step has it.
    fn vector<T>(self, name: &str) -> Option<block::Line<T>> {
        self.step.optional(name).map(|own| self.line(&own.into(), 0))
    }

    /// The scale and the zero point of an operand, if the step has both.
    fn affine(self, name: &str) -> Option<block::Affine> {
        let scale = self.vector(&format!("{name}_scale"))?;
        Some(block::Affine { scale, zero: self.vector(&format!("{name}_zero"))? })
    }
}

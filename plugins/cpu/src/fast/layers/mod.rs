//! Layers that have kernels of their own for their usual layouts, which pass over memory once or
//! twice. Any other layout takes the layer's recipe.
//!
//! Every unsafe function here needs the processor to have `V`, and its lines to lie in their buffers.
//! No two threads write one element.

mod batch_norm_pixels;
mod batch_norm_planes;
pub mod half;
mod layer_norm;
mod lines;
mod lrn;
mod rms_norm;
mod softmax;

use etalon_core::{Buffers, HostBuffer, Result, Step};
use etalon_ops::layers::{Lrn, Normalisation, Operands};

use super::real::Real;
use super::simd::{Vector, on_path};
use super::{Call, Cpu};

/// The ops that have such kernels.
pub const OPS: [&str; 5] = ["softmax", "layer_norm", "rms_norm", "batch_norm", "lrn"];

/// None if the step has no such kernel.
pub fn prepare<T: Real>(
    cpu: &Cpu,
    step: &Step,
    buffers: &Buffers<HostBuffer>,
) -> Result<Option<Call>> {
    on_path!(cpu.simd, T, prepare_on(cpu, step, buffers))
}

fn prepare_on<V: Vector>(
    cpu: &Cpu,
    step: &Step,
    buffers: &Buffers<HostBuffer>,
) -> Result<Option<Call>> {
    Ok(match step.op() {
        "softmax" => softmax::prepare::<V>(
            cpu,
            &Operands::read(step),
            step.ints("axis")?[0] as usize,
            buffers,
        ),
        "layer_norm" => layer_norm::prepare::<V>(cpu, &Normalisation::read(step)?, buffers),
        "batch_norm" => {
            let layer = Normalisation::read(step)?;
            batch_norm_pixels::prepare::<V>(cpu, &layer, buffers)
                .or_else(|| batch_norm_planes::prepare::<V>(cpu, &layer, buffers))
        }
        "rms_norm" => {
            rms_norm::prepare::<V>(cpu, Operands::read(step), step.real("epsilon")?, buffers)
        }
        "lrn" => lrn::prepare::<V>(cpu, &Lrn::read(step)?, buffers),
        _ => None,
    })
}

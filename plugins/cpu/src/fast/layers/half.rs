//! The forward pass of softmax, layer norm and RMS norm in f16 and bf16. Each line is widened into scratch memory, where the kernel
//! of f32 works on it in cache, and is rounded once on its way out.

use etalon_core::{Buffers, Dtype, HostBuffer, Result, Step};
use etalon_ops::layers::{Normalisation, Operands};

use super::lines::{Axes, Lines, Shares};
use super::{layer_norm, rms_norm, softmax};
use crate::fast::pool::SCRATCH_BYTES;
use crate::fast::simd::half::{narrow, widen};
use crate::fast::simd::{Vector, on_path};
use crate::fast::{Call, Cpu};

/// Takes a line, its weights and its biases, then its length and epsilon. Changes the line in place, and gives its moments.
type Kernel = unsafe fn([Lines<f32>; 3], usize, f32) -> [f32; 2];

/// What is done to each line.
#[derive(Clone, Copy)]
enum Layer<'a> {
    Softmax,
    Norm(&'a Normalisation),
    /// With its epsilon.
    RmsNorm(f64),
}

fn kernel<V: Vector<Real = f32>>(layer: Layer) -> Kernel {
    match layer {
        // SAFETY: the processor has `V`, and each line has `len` elements.
        Layer::Norm(_) => |[x, w, b], len, epsilon| unsafe {
            V::enabled(
                #[inline(always)]
                move || layer_norm::forward::<V>([x, w, b, x], 0, len, epsilon),
            )
        },
        // SAFETY: the processor has `V`, and both lines have `len` elements.
        Layer::RmsNorm(_) => |[x, w, _], len, epsilon| unsafe {
            V::enabled(
                #[inline(always)]
                move || rms_norm::forward::<V>([x, w, x], 0, len, epsilon),
            );
            [0.0; 2]
        },
        // SAFETY: the processor has `V`, and the line has `len` elements.
        Layer::Softmax => |[x, ..], len, _| unsafe {
            V::enabled(
                #[inline(always)]
                move || softmax::forward::<V>([x, x], 0, len),
            );
            [0.0; 2]
        },
    }
}

/// None if the step has no such kernel.
pub fn prepare(cpu: &Cpu, step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Option<Call>> {
    let dtype = step.operands()[0].dtype;
    let is_half = dtype.is_half_precision() && step.operands().iter().all(|own| own.dtype == dtype);
    if !is_half || step.optional("dz").is_some() {
        return Ok(None);
    }
    Ok(match step.op() {
        "softmax" => {
            let (operands, axis) = (Operands::read(step), step.ints("axis")?[0] as usize);
            let across =
                (0..operands.output().shape.len()).filter(|&other| other != axis).collect();
            along_lines(
                cpu,
                dtype,
                &Axes { across, along: vec![axis], buffers },
                &operands,
                Layer::Softmax,
            )
        }
        "layer_norm" => {
            let layer = Normalisation::read(step)?;
            let axes = Axes { across: layer.shared.clone(), along: layer.axes.clone(), buffers };
            along_lines(cpu, dtype, &axes, &layer.operands, Layer::Norm(&layer))
        }
        "rms_norm" => {
            let (mut operands, layer) =
                (Operands::read(step), Layer::RmsNorm(step.real("epsilon")?));
            along_lines(cpu, dtype, &rms_norm::lines(&mut operands, buffers), &operands, layer)
        }
        _ => None,
    })
}

fn along_lines(
    cpu: &Cpu,
    dtype: Dtype,
    axes: &Axes,
    operands: &Operands,
    layer: Layer,
) -> Option<Call> {
    let kernel = on_path!(cpu.simd, f32, kernel(layer), else return None);
    let size @ [_, len] = axes.size(operands.output())?;
    let (pitch, shares) = (len.next_multiple_of(16), Shares::new::<f32>(cpu, size, 6)?);
    let (x, z) = (axes.lines::<u16>(&operands.x)?, axes.lines::<u16>(&operands.z)?);
    let parameters = [axes.any_lines::<u16>(&operands.w)?, axes.any_lines(&operands.b)?];
    let (saved, epsilon) = match layer {
        Layer::Norm(layer) if parameters.iter().all(Option::is_some) => {
            (axes.moments::<u16>(&layer.moments)?, layer.epsilon as f32)
        }
        Layer::Norm(_) => return None,
        Layer::RmsNorm(epsilon) => (None, epsilon as f32),
        Layer::Softmax => (None, 0.0),
    };
    (3 * pitch * size_of::<f32>() <= SCRATCH_BYTES).then(|| -> Call {
        Box::new(move |cpu, _| {
            // SAFETY: the processor has the kernel's path, which comes with `F32x8`, and the scratch memory holds three lines.
            // x and z have lines of `len`, w and b have one, and each moment has an element for a line, in buffers that
            // outlive the call. Each line goes to one thread.
            cpu.pool.run(shares.parts, |part, scratch| unsafe {
                let wide = [0, 1, 2].map(|line| scratch.start().cast::<f32>().add(line * pitch));
                for (own, to) in parameters.iter().flatten().zip(&wide[1..]) {
                    widen(dtype, (own.at(0, 0).cast(), 2), *to, len);
                }
                for line in shares.of(part) {
                    widen(dtype, (x.at(line, 0).cast(), 2), wide[0], len);
                    let moments = kernel(wide.map(Lines::only), len, epsilon);
                    narrow(dtype, wide[0], (z.at(line, 0).cast(), 2), len);
                    for (own, moment) in saved.iter().flatten().zip(&moments) {
                        narrow(dtype, moment, (own.at(line, 0).cast(), 2), 1);
                    }
                }
            });
        })
    })
}

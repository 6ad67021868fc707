//! All of BLAS but the real gemm, written once for real and complex numbers, over views.
//!
//! Every unsafe function here needs the processor to have `V`, and the stored elements of its views
//! to be valid. What it writes is distinct from all else that it is given, unless it says otherwise.

mod copy;
mod in_place;
mod lines;
mod matrix_matrix;
mod matrix_vector;
mod measure;
mod number;
mod placed;
mod rank_2k;
mod rotation;
mod shares;
mod solve_matrix;
mod solve_vector;
mod update;
mod vectors;

use etalon_core::{Buffers, Dtype, HostBuffer, Result, Step};
use etalon_ops::blas::Routine;
use num_complex::Complex;

use self::number::Number;
use self::placed::Placed;
use super::pool::NANOSECONDS_A_BYTE;
use super::simd::{Vector, on_path};
use super::{Call, Cpu};

pub fn prepare(cpu: &Cpu, step: &Step, buffers: &Buffers<HostBuffer>) -> Result<Call> {
    let routine = Routine::read(step)?;
    // Each view lies within its operand, and this panics unless that lies within its buffer.
    step.operands()
        .iter()
        .for_each(|operand| _ = buffers.get(operand.buffer).lowest_address(operand));
    match step.operands()[0].dtype {
        Dtype::F32 => prepare_as::<f32>(cpu, routine, buffers),
        Dtype::F64 => prepare_as::<f64>(cpu, routine, buffers),
        Dtype::C32 => prepare_as::<Complex<f32>>(cpu, routine, buffers),
        Dtype::C64 => prepare_as::<Complex<f64>>(cpu, routine, buffers),
        _ => Err(step.unsupported()),
    }
}

fn prepare_as<N: Number>(
    cpu: &Cpu,
    routine: Routine,
    buffers: &Buffers<HostBuffer>,
) -> Result<Call> {
    // SAFETY: the processor has the path. The buffers outlive the step, and no two operands share one.
    unsafe { on_path!(cpu.simd, N::Part, plan::<N>(cpu, routine, buffers)) }
}

unsafe fn plan<V: Vector<Real = N::Part>, N: Number>(
    cpu: &Cpu,
    routine: Routine,
    buffers: &Buffers<HostBuffer>,
) -> Result<Call> {
    let place = |view| Placed::<N>::new(view, buffers);
    // SAFETY: the processor has `V`. Each view lies in a buffer that outlives the call that is returned, and no operand
    // that is written shares its buffer.
    unsafe {
        Ok(match routine {
            Routine::Nothing => Box::new(|_, _| {}),
            Routine::Vectors(change, views) => {
                vectors::prepare::<V, N>(cpu, change, views.map(|view| place(view).column()))
            }
            Routine::Measure(measure, [x, result]) => {
                measure::prepare::<V, N>(cpu, measure, place(x).column(), result, buffers)
            }
            Routine::Rotg(views) => rotation::rotg::<N>(views, buffers),
            Routine::Rotmg(views) => rotation::rotmg::<N::Part>(views, buffers),
            Routine::Dot(product)
            | Routine::MatrixVector(product)
            | Routine::MatrixMatrix(product)
                if product.terms.is_empty() =>
            {
                let (c, beta) = (place(product.c), N::of_scalar(product.beta));
                Box::new(move |_, _| c.scale::<V>(beta))
            }
            Routine::Dot(product) => {
                let [x, y] = [product.terms[0].a.transposed(), product.terms[0].b].map(place);
                measure::dot::<V, N>(
                    cpu,
                    [x.column(), y.column()],
                    x.conjugated,
                    place(product.c).at(0, 0),
                )
            }
            Routine::MatrixVector(product) => matrix_vector::prepare::<V, N>(
                cpu,
                product.terms[0],
                product.beta,
                product.c,
                buffers,
            )?,
            Routine::Update(product) => update::prepare::<V, N>(cpu, product, buffers),
            Routine::MatrixMatrix(product) if rank_2k::suits::<N>(&product) => {
                rank_2k::prepare::<V, N>(cpu, product, buffers)?
            }
            Routine::MatrixMatrix(product) => {
                matrix_matrix::prepare::<V, N>(cpu, product, buffers)?
            }
            Routine::TriangleVector(problem) if problem.solves => {
                solve_vector::prepare::<V, N>(cpu, place(problem.a), place(problem.b).column())
            }
            Routine::TriangleVector(problem) => matrix_vector::prepare::<V, N>(
                cpu,
                problem.term(problem.b),
                0.0.into(),
                problem.b,
                buffers,
            )?,
            Routine::TriangleMatrix(problem) if problem.solves => {
                solve_matrix::prepare::<V, N>(cpu, problem, buffers)?
            }
            Routine::TriangleMatrix(problem) => in_place::prepare::<V, N>(cpu, problem, buffers)?,
        })
    }
}

//! A full 1-D convolution as one matrix product.
//!
//! Cut the output into rows of `width`. Then `z[row][column]` is the sum over t of
//! `long[row * width + t] * short[column - t]`, with both inputs zero outside their ends: a product
//! of two matrices whose rows overlap, so that each is just its padded vector with suitable strides.

use etalon_core::{Result, Step};

use crate::fast::gemm::{Matrix, Plan, Product};
use crate::fast::real::Real;
use crate::fast::{Call, Cpu, unsupported_layout};

pub fn prepare<T: Real>(cpu: &Cpu, step: &Step) -> Result<Call> {
    let (x, y, z) = (step.operand("x")?, step.operand("y")?, step.operand("z")?);
    if let Some(strided) = [x, y, z].into_iter().find(|operand| !operand.is_contiguous()) {
        return Err(unsupported_layout(&strided.name));
    }
    let (long, short) = if x.count() >= y.count() { (x, y) } else { (y, x) };
    let [long, short, z] = [long, short, z].map(|operand| (operand.buffer, operand.span()));
    // Each row multiplies `width - 1` zeros, so a short kernel gets narrow rows.
    let width = (short.1.len() / 4).next_power_of_two().clamp(16, 64);
    let (rows, terms) = (z.1.len().div_ceil(width), short.1.len() + width - 1);
    // t runs from 1 - short's length to width - 1.
    let mut long_padded = vec![T::zero(); short.1.len() - 1 + rows * width];
    let mut short_padded = vec![T::zero(); terms + width - 1];
    let mut output = vec![T::zero(); rows * width];
    let a = Matrix { first: long_padded.as_mut_ptr(), down: width as isize, across: 1 };
    let b =
        Matrix { first: short_padded.as_mut_ptr().wrapping_add(terms - 1), down: -1, across: 1 };
    let c = Matrix { first: output.as_mut_ptr(), ..a };
    let mut plan = Plan::new(
        cpu,
        Product { m: rows, n: width, k: terms, a, b, c, alpha: T::one(), beta: T::zero() },
    );
    Ok(Box::new(move |cpu, buffers| {
        let (written, inputs) = buffers.split(z.0);
        long_padded[short.1.len() - 1..][..long.1.len()]
            .copy_from_slice(&inputs.get(long.0).elements()[long.1.clone()]);
        short_padded[width - 1..][..short.1.len()]
            .copy_from_slice(&inputs.get(short.0).elements()[short.1.clone()]);
        // SAFETY: A reaches from index 0 of its vector to `(rows - 1) * width + terms - 1`, and B
        // to `terms + width - 2`, which are their last; C is the whole of `output`. None of the
        // three ever grows.
        unsafe { plan.run(&mut cpu.pool) };
        written.elements_mut()[z.1.clone()].copy_from_slice(&output[..z.1.len()]);
    }))
}

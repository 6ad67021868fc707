//! `c = alpha * op(a) * op(b) + beta * c`, in f32.

use etalon_core::{Dtype, Operand, Result, Step};

use crate::Call;

pub fn prepare(step: &Step) -> Result<Call> {
    let c = step.operand("c")?.clone();
    if c.dtype != Dtype::F32 {
        return Err(step.unsupported());
    }
    // The strides already say how each matrix is stored.
    step.ignore("order");
    let a = factor(step, "a", "trans_a")?;
    let b = factor(step, "b", "trans_b")?;
    let (alpha, beta) = (step.real("alpha")? as f32, step.real("beta")? as f32);
    let mut sums = vec![0.0f32; c.shape[1]];

    Ok(Box::new(move |buffers| {
        let (output, inputs) = buffers.split(c.buffer);
        let of_c = output.elements_mut::<f32>();
        let of_a = inputs.get(a.buffer).elements::<f32>();
        let of_b = inputs.get(b.buffer).elements::<f32>();
        for row in 0..c.shape[0] {
            sums.fill(0.0);
            for (term, in_a) in a.line(&[row]).enumerate() {
                for (sum, in_b) in sums.iter_mut().zip(b.line(&[term])) {
                    *sum += of_a[in_a] * of_b[in_b];
                }
            }
            for (sum, in_c) in sums.iter().zip(c.line(&[row])) {
                // Beta = 0 must not read C, which then holds NaN.
                let old = if beta == 0.0 { 0.0 } else { beta * of_c[in_c] };
                of_c[in_c] = alpha * sum + old;
            }
        }
    }))
}

/// A matrix as it is multiplied.
fn factor(step: &Step, name: &str, transposition: &str) -> Result<Operand> {
    let stored = step.operand(name)?;
    match step.text(transposition)? {
        "n" => Ok(stored.clone()),
        _ => Ok(stored.transposed()),
    }
}

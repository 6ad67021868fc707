//! The mistakes that authors of GEMM kernels make.

use std::time::Duration;

use etalon_core::{Buffers, HostBuffer, Operand};
use etalon_ops::blas::Gemm;

pub struct Prepared {
    gemm: Gemm,
    calls: usize,
    first_answer: Option<Vec<f32>>,
}

fn position(matrix: &Operand, row: usize, column: usize) -> usize {
    matrix.offset + row * matrix.strides[0] as usize + column * matrix.strides[1] as usize
}

/// To nearest, as TF32 keeps it.
fn ten_bits(value: f32) -> f32 {
    f32::from_bits((value.to_bits() + 0x1000) & !0x1FFF)
}

impl Prepared {
    pub fn new(gemm: Gemm) -> Prepared {
        Prepared { gemm, calls: 0, first_answer: None }
    }

    pub fn run(&mut self, fault: &str, buffers: &mut Buffers<HostBuffer>) {
        self.calls += 1;
        let Gemm { mut a, mut b, mut c, alpha, beta, .. } = self.gemm.clone();
        let ([m, n, k], alpha, beta) = (self.gemm.sizes(), alpha as f32, beta as f32);
        match fault {
            "unwritten" => return,
            "beta-ignored-if-empty" if k == 0 => return,
            "input-padding-ignored" => a.strides[0] = k as isize,
            "output-padding-ignored" => c.strides[0] = n as isize,
            "transposed" => b.strides.reverse(),
            "assumes-alignment" => b.offset -= b.offset % 4,
            "slow" => std::thread::sleep(Duration::from_millis(3)),
            _ => {}
        }
        let (output, inputs) = buffers.split(c.buffer);
        let z = output.elements_mut::<f32>();
        let read = |matrix: &Operand, rounded: bool| -> Vec<f32> {
            let values = inputs.get(matrix.buffer).elements::<f32>();
            let places = (0..matrix.shape[0])
                .flat_map(|i| (0..matrix.shape[1]).map(move |j| position(matrix, i, j)));
            places.map(|at| if rounded { ten_bits(values[at]) } else { values[at] }).collect()
        };
        let (x, y) = (
            read(&a, fault == "ten-bits"),
            read(&b, matches!(fault, "ten-bits" | "ten-bits-of-b")),
        );
        for i in 0..m - usize::from(fault == "last-row-unwritten") {
            let mut sums = vec![0.0; n];
            for p in (0..k).filter(|&p| fault != "zeros" && (fault != "lost-term" || p != k / 2)) {
                sums.iter_mut().zip(&y[p * n..]).for_each(|(sum, y)| *sum += x[i * k + p] * y);
            }
            for (j, sum) in sums.into_iter().enumerate() {
                let z = &mut z[position(&c, i, j)];
                *z = alpha * sum + if beta != 0.0 || fault == "reads-c" { beta * *z } else { 0.0 };
            }
        }
        let inner = position(&c, m * 2 / 5, n * 3 / 7);
        match fault {
            "last-tile-of-33" if m > 0 && n > 32 => z[position(&c, m - 1, n - 1)] += 1.0,
            "one-element" => z[inner] += 1.0,
            "wrong-later" if self.calls > 5 => z[inner] += 1.0,
            "remembered" => {
                let first = self.first_answer.get_or_insert_with(|| z[c.span()].to_vec());
                z[c.span()].copy_from_slice(first);
            }
            "past-the-end" => z[c.span().end] *= 1.0 + alpha,
            "past-the-end-once" if self.calls == 6 && m > 4 => z[c.span().end] = 0.0,
            "before-the-start" => z[c.offset - 1] = 0.0,
            "changed-input" => {
                buffers.get_mut(a.buffer).elements_mut::<f32>()[position(&a, 1, 2)] += 1.0
            }
            _ => {}
        }
    }
}

//! `dense`, `relu` and a `softmax` of one line, with the mistakes that authors of layers make.

use etalon_core::{Buffers, Dtype, Flags, HostBuffer, Operand, Result, Step};
use etalon_ops::layers::Operands;

pub struct Layer {
    op: String,
    operands: Operands,
    /// Constant weights, as `prepare` found them.
    packed: Option<Vec<f64>>,
    calls: usize,
}

/// Where each element is, in row-major order.
fn positions(operand: &Operand) -> Vec<usize> {
    let axes = operand.shape.iter().zip(&operand.strides);
    axes.fold(vec![operand.offset], |all, (&size, &stride)| {
        all.into_iter()
            .flat_map(|at| (0..size).map(move |index| at + index * stride as usize))
            .collect()
    })
}

fn read(operand: &Operand, buffers: &Buffers<HostBuffer>, fault: &str) -> Vec<f64> {
    let (buffer, mut all) = (buffers.get(operand.buffer), positions(operand));
    if fault == "strides-ignored" {
        all = (operand.offset..).take(all.len()).collect();
    }
    let value = |at: usize| match operand.dtype {
        Dtype::F32 => buffer.elements::<f32>()[at].into(),
        _ => buffer.elements::<f64>()[at],
    };
    all.into_iter().map(value).collect()
}

fn write(operand: &Operand, buffers: &mut Buffers<HostBuffer>, value: impl Fn(usize) -> f64) {
    let buffer = buffers.get_mut(operand.buffer);
    for (index, at) in positions(operand).into_iter().enumerate() {
        match operand.dtype {
            Dtype::F32 => buffer.elements_mut::<f32>()[at] = value(index) as f32,
            _ => buffer.elements_mut::<f64>()[at] = value(index),
        }
    }
}

impl Layer {
    pub fn new(step: &Step, buffers: &Buffers<HostBuffer>, fault: &str) -> Result<Layer> {
        let operands = Operands::read(step);
        let is_forward = operands.dz.is_none() && operands.z.is_some();
        match step.op() {
            "dense" => {}
            "relu" if is_forward => {}
            "softmax"
                if is_forward
                    && step.ints("axis")? == [0]
                    && operands.output().shape.len() == 1 => {}
            _ => return Err(step.unsupported()),
        }
        let is_kept = |w: &&Operand| w.flags.contains(Flags::CONSTANT) || fault == "weights-kept";
        let packed = operands.w.as_ref().filter(is_kept).map(|w| read(w, buffers, fault));
        Ok(Layer { op: step.op().to_owned(), operands, packed, calls: 0 })
    }

    pub fn run(&mut self, fault: &str, buffers: &mut Buffers<HostBuffer>) {
        self.calls += 1;
        let Operands { x, w, b, dz, .. } = &self.operands;
        let [x, w, b, dz] = [x, w, b, dz].map(|input| {
            input.as_ref().map(|input| read(input, buffers, fault)).unwrap_or_default()
        });
        let z = self.operands.output();
        match self.op.as_str() {
            "relu" if fault == "nan-dropped" => write(z, buffers, |at| x[at].max(0.0)),
            "relu" => write(z, buffers, |at| if x[at] < 0.0 { 0.0 } else { x[at] }),
            "softmax" if fault == "long-softmax-of-zeros" && x.len() >= 400_000 => {
                write(z, buffers, |_| 0.0)
            }
            "softmax" => {
                let largest = x.iter().copied().fold(f64::MIN, f64::max);
                let sum: f64 = x.iter().map(|x| (x - largest).exp()).sum();
                write(z, buffers, |at| (x[at] - largest).exp() / sum);
            }
            _ => self.dense(fault, [&x, self.packed.as_ref().unwrap_or(&w), &b, &dz], buffers),
        }
    }

    fn dense(&self, fault: &str, [x, w, b, dz]: [&[f64]; 4], buffers: &mut Buffers<HostBuffer>) {
        let Operands { z, dx, dw, db, .. } = &self.operands;
        let &[rows, outputs] = &self.operands.output().shape[..] else { unreachable!("a matrix") };
        let inputs = self.operands.weights().map_or(0, |w| w.shape[1]);
        let sum = |count: usize, term: &dyn Fn(usize) -> f64| -> f64 {
            match fault == "unsteady" && self.calls.is_multiple_of(2) {
                true => (0..count).rev().map(term).sum(),
                false => (0..count).map(term).sum(),
            }
        };
        if let Some(z) = z {
            write(z, buffers, |at| {
                let (row, output) = (at / outputs, at % outputs);
                let product = |row: usize| {
                    sum(inputs, &|input| x[row * inputs + input] * w[output * inputs + input])
                };
                product(row)
                    + b.get(output).unwrap_or(&0.0)
                    + match fault {
                        "leak" if row > 0 => product(row - 1) / 1024.0,
                        "wrong-alone" if rows == 1 => 1.0,
                        "last-of-seven" if outputs == 7 && output == 6 => 0.5,
                        "third-call" if self.calls > 2 => 0.5,
                        "second-call" if self.calls == 2 => 0.5,
                        "forward-scaled" => product(row) / 1024.0,
                        _ => 0.0,
                    }
            });
        }
        if let Some(dx) = dx {
            write(dx, buffers, |at| {
                sum(outputs, &|output| {
                    dz[at / inputs * outputs + output] * w[output * inputs + at % inputs]
                })
            });
        }
        if let Some(dw) = dw {
            write(dw, buffers, |at| {
                sum(rows, &|row| dz[row * outputs + at / inputs] * x[row * inputs + at % inputs])
            });
        }
        if let Some(db) = db {
            let divisor = if fault == "mean-for-bias" { rows as f64 } else { 1.0 };
            write(db, buffers, |output| sum(rows, &|row| dz[row * outputs + output]) / divisor);
        }
    }
}

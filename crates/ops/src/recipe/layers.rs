//! The recipes of layers.

use etalon_core::{Operand, Result, Step};

use super::{Combine, DOT, Function, Pool, Recipe, SUM, Stage, Strided, Term};
use crate::layers::{Convolution, Epilogue, Lrn, Normalisation, Operands, Pooled, Pooling};

const LARGEST: (Combine, Term) = (Combine::Maximum, Term::X);

fn views<const N: usize>(operands: [Option<Operand>; N]) -> [Option<Strided>; N] {
    operands.map(|operand| operand.as_ref().map(Strided::from))
}

impl Recipe {
    /// Whether the step is of one of these ops.
    pub(super) fn layer(&mut self, step: &Step) -> Result<bool> {
        let view = |name| step.operand(name).map(Strided::from);
        let is_whole = match step.op() {
            "batch_matmul" => {
                self.products([view("x")?, view("y")?, view("z")?]);
                Some(())
            }
            "conv2d" | "dense" => {
                self.convolution(Convolution::read(step)?, Epilogue::read(step)?);
                Some(())
            }
            "max_pool" | "avg_pool" => self.pooling(Pooling::read(step)?),
            "batch_norm" | "layer_norm" => self.normalisation(Normalisation::read(step)?),
            "lrn" => self.lrn(Lrn::read(step)?),
            "softmax" => self.softmax(Operands::read(step), step.ints("axis")?[0] as usize),
            "softmax_cross_entropy" => self.cross_entropy(Operands::read(step), view("labels")?),
            _ => return Ok(false),
        };
        is_whole.map(|()| true).ok_or_else(|| step.unsupported())
    }

    /// This and those below give none if the step lacks an operand.
    fn pooling(&mut self, Pooling { operands, windows, pooled }: Pooling) -> Option<()> {
        let (x, z) = (Strided::from(operands.input()?), Strided::from(operands.output()));
        let is_global = z.shape[2..] == [1, 1]
            && (0..2)
                .all(|side| windows[side].pad == 0 && windows[side].kernel == x.shape[2 + side]);
        let share = 1.0 / (x.shape[2] * x.shape[3]) as f64;
        match (is_global, pooled, operands.dx.as_ref().map(Strided::from)) {
            (true, Pooled::Largest, None) => self.fold(LARGEST, &[&x], 1.0, &z),
            (true, _, None) => self.fold(SUM, &[&x], share, &z),
            (true, Pooled::Mean | Pooled::MeanWithPadding, Some(dx)) => {
                self.map(Function::Multiply, &[&z], &[share], &dx);
            }
            (.., dx) => self.stages.push(Stage::Pool(Box::new(Pool { pooled, windows, x, z, dx }))),
        }
        Some(())
    }

    fn normalisation(&mut self, layer: Normalisation) -> Option<()> {
        let Operands { x, w, b, z, dz, dx, dw, db } = layer.operands;
        let [x, w, b, z, dz, dx, dw, db] = views([x, w, b, z, dz, dx, dw, db]);
        if let Some(db) = &db {
            self.fold(SUM, &[dz.as_ref()?], 1.0, db);
        }
        let Some(x) = x else { return db.map(drop) };
        let (w, axes) = (w?, &layer.axes);
        let [mean, variance] = match &layer.moments {
            Some(both) => both.each_ref().map(Strided::from),
            None => [(); 2].map(|()| self.reduced(&x, axes)),
        };
        let share = 1.0 / axes.iter().map(|&axis| x.shape[axis] as f64).product::<f64>();
        if z.is_some() && layer.follow_x {
            self.fold(SUM, &[&x], share, &mean);
            self.fold((Combine::Add, Term::SquaredDistance), &[&x, &mean], share, &variance);
        }
        let scale = self.temporary(&variance);
        self.map(Function::Add, &[&variance], &[layer.epsilon], &scale);
        self.map(Function::Sqrt, &[&scale], &[], &scale);
        self.map(Function::Reciprocal, &[&scale], &[], &scale);
        match z {
            // With one weight for each mean, the layer is one multiplication and one addition.
            Some(z) if *axes == layer.shared => {
                let shift = self.temporary(&mean);
                self.map(Function::Multiply, &[&scale, &w], &[], &scale);
                self.map(Function::SubtractProduct, &[&b?, &mean, &scale], &[1.0], &shift);
                self.map(Function::MultiplyAdd, &[&x, &scale, &shift], &[], &z);
            }
            Some(z) => {
                self.map(Function::ShiftScale, &[&x, &mean, &scale], &[], &z);
                self.map(Function::MultiplyAdd, &[&z, &w, &b?], &[], &z);
            }
            None => {
                let (dz, normal) = (dz?, self.temporary(&x));
                self.map(Function::ShiftScale, &[&x, &mean, &scale], &[], &normal);
                dw.inspect(|dw| self.fold(DOT, &[&dz, &normal], 1.0, dw));
                let Some(dx) = dx else { return Some(()) };
                self.map(Function::Multiply, &[&dz, &w], &[], &dx);
                if !layer.follow_x {
                    self.map(Function::Multiply, &[&dx, &scale], &[], &dx);
                    return Some(());
                }
                let shift = self.folded(SUM, &[&dx], share, axes);
                let tilt = self.folded(DOT, &[&dx, &normal], share, axes);
                self.map(Function::SubtractProduct, &[&dx, &normal, &tilt], &[1.0], &dx);
                self.map(Function::ShiftScale, &[&dx, &shift, &scale], &[], &dx);
            }
        }
        Some(())
    }

    fn lrn(&mut self, Lrn { operands, window, alpha, beta, k }: Lrn) -> Option<()> {
        let [x, z, dz, dx] = views([operands.x, operands.z, operands.dz, operands.dx]);
        let (x, alpha) = (x?, alpha / window as f64);
        let squares = self.across_channels(&x, &x, window);
        if let Some(z) = z {
            self.map(Function::Damp, &[&x, &squares], &[k, alpha, -beta], &z);
            return Some(());
        }
        let (dz, dx) = (dz?, dx?);
        self.map(Function::Damp, &[&dz, &squares], &[k, alpha, -beta], &dx);
        self.map(Function::Damp, &[&dx, &squares], &[k, alpha, -1.0], &squares);
        let sums = self.across_channels(&x, &squares, window);
        self.map(Function::SubtractProduct, &[&dx, &x, &sums], &[2.0 * alpha * beta], &dx);
        Some(())
    }

    /// The sums of x * y over each window of channels.
    fn across_channels(&mut self, x: &Strided, y: &Strided, window: usize) -> Strided {
        let (sums, channels) = (self.temporary(x), x.shape[1]);
        self.map(Function::Multiply, &[x, y], &[], &sums);
        for away in 1..=(window / 2).min(channels - 1) {
            for (from, to) in [(0, away), (away, 0)] {
                let part = |view: &Strided, start| view.part(1, start, 1, channels - away);
                let sums = part(&sums, to);
                self.map(
                    Function::MultiplyAdd,
                    &[&part(x, from), &part(y, from), &sums],
                    &[],
                    &sums,
                );
            }
        }
        sums
    }

    fn softmax(&mut self, Operands { x, z, dz, dx, .. }: Operands, axis: usize) -> Option<()> {
        let [x, z, dz, dx] = views([x, z, dz, dx]);
        let z = z?;
        if let Some(dz) = dz {
            let sums = self.folded(DOT, &[&z, &dz], 1.0, &[axis]);
            self.map(Function::ShiftScale, &[&dz, &sums, &z], &[], &dx?);
        } else {
            self.softmax_along(&x?, &z, axis);
        }
        Some(())
    }

    /// x and z may be the same.
    pub(super) fn softmax_along(&mut self, x: &Strided, z: &Strided, axis: usize) {
        let largest = self.folded(LARGEST, &[x], 1.0, &[axis]);
        self.map(Function::ExpScale, &[x, &largest], &[1.0], z);
        let sums = self.folded(SUM, &[z], 1.0, &[axis]);
        self.map(Function::Reciprocal, &[&sums], &[], &sums);
        self.map(Function::Multiply, &[z, &sums], &[], z);
    }

    fn cross_entropy(&mut self, operands: Operands, labels: Strided) -> Option<()> {
        let [labels, loss] = [labels, operands.output().into()].map(|rows| rows.with_axes(&[1]));
        let [x, dx] = views([operands.x, operands.dx]);
        let x = x?;
        let largest = self.folded(LARGEST, &[&x], 1.0, &[1]);
        let sums = self.folded((Combine::Add, Term::Exp), &[&x, &largest], 1.0, &[1]);
        if let Some(dx) = dx {
            self.map(Function::Divide, &[&loss, &sums], &[], &sums);
            self.map(Function::ExpScale, &[&x, &largest, &sums], &[], &dx);
            self.gather(&dx, 1, &labels, &loss, true);
        } else {
            self.gather(&x, 1, &labels, &loss, false);
            self.map(Function::Subtract, &[&largest, &loss], &[], &loss);
            self.map(Function::Log, &[&sums], &[], &sums);
            self.map(Function::Add, &[&loss, &sums], &[], &loss);
        }
        Some(())
    }
}

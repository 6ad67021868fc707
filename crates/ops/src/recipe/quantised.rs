//! The recipes of the quantised ops, in floating point. Products are summed in f64, which holds their sums exactly.

use etalon_core::{Dtype, Result, Step};

use super::{Correlation, Function, Recipe, Strided};
use crate::layers::{Convolution, Epilogue};
use crate::quantised::{ELEMENTWISE, is_quantised};

/// The dtype that the recipe of a quantised op computes in.
pub(super) fn dtype_of(op: &str) -> Option<Dtype> {
    is_quantised(op).then(|| if ELEMENTWISE.contains(&op) { Dtype::F32 } else { Dtype::F64 })
}

impl Correlation {
    /// A step of `qconv2d`, `qdense` or `qmatmul`, without its scales and zero points. Each view is in its operand's dtype.
    pub fn of_quantised(step: &Step) -> Result<Correlation> {
        if step.op() == "qmatmul" {
            let views = [step.operand("x")?, step.operand("w")?, step.operand("z")?];
            return Ok(Correlation::of_products(views.map(Strided::from)));
        }
        let forward = Correlation::forward(&Convolution::read(step)?, Epilogue::read(step)?);
        forward.ok_or_else(|| step.unsupported())
    }
}

impl Recipe {
    /// Whether the step is of one of these ops.
    pub(super) fn quantised(&mut self, step: &Step) -> Result<bool> {
        let view = |name: &str| step.operand(name).map(Strided::from);
        match step.op() {
            "quantize" => self.quantise(step, &view("x")?, &view("z")?)?,
            "dequantize" => self.dequantise(step, "x", &view("z")?)?,
            "qadd" => {
                let z = view("z")?;
                let [x, y] = [(); 2].map(|()| self.temporary(&z));
                self.dequantise(step, "x", &x)?;
                self.dequantise(step, "y", &y)?;
                self.map(Function::Add, &[&x, &y], &[], &x);
                self.quantise(step, &x, &z)?;
            }
            op if is_quantised(op) => self.integer_product(step)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// A copy in the recipe's dtype, with the same elements broadcast.
    fn widened(&mut self, x: &Strided) -> Strided {
        if x.dtype == self.dtype {
            return x.clone();
        }
        let own = x.distinct();
        let copy = self.temporary(&own);
        self.map(Function::Widen, &[&copy, &copy, &own], &[], &copy);
        copy.stretched(&x.shape)
    }

    /// An operand of one element, with as many axes as another view.
    fn number(&mut self, step: &Step, name: &str, like: &Strided) -> Result<Strided> {
        let number = self.widened(&step.operand(name)?.into());
        Ok(number.with_axes(&vec![0; like.shape.len() - 1]))
    }

    fn dequantise(&mut self, step: &Step, name: &str, z: &Strided) -> Result<()> {
        let scale = self.number(step, &format!("{name}_scale"), z)?;
        let zero = self.number(step, &format!("{name}_zero"), z)?;
        self.map(Function::Widen, &[z, z, &step.operand(name)?.into()], &[], z);
        self.map(Function::ShiftScale, &[z, &zero, &scale], &[], z);
        Ok(())
    }

    fn quantise(&mut self, step: &Step, x: &Strided, z: &Strided) -> Result<()> {
        let (scale, zero) = (self.number(step, "z_scale", z)?, self.number(step, "z_zero", z)?);
        let steps = self.temporary(z);
        self.map(Function::Divide, &[x, &scale], &[], &steps);
        self.map(Function::Round, &[&steps], &[], &steps);
        self.map(Function::Add, &[&steps, &zero], &[], &steps);
        self.map(Function::Copy, &[&steps], &[], z);
        Ok(())
    }

    /// A factor less its zero point, which has as many axes.
    fn centred(&mut self, factor: &Strided, zero: Option<Strided>) -> Strided {
        let centred = self.widened(factor);
        if let Some(zero) = zero {
            let (own, zero) = (centred.distinct(), self.widened(&zero).distinct());
            self.map(Function::Subtract, &[&own, &zero], &[], &own);
        }
        centred
    }

    fn integer_product(&mut self, step: &Step) -> Result<()> {
        let own = Correlation::of_quantised(step)?;
        let by_filter = |name| step.optional(name).map(|vector| own.by_filter(&vector.into()));
        let image = self.centred(&own.image, by_filter("x_zero"));
        let w_zero = by_filter("w_zero").map(|zero| zero.permuted(&super::correlation::SWAPPED));
        let (filter, sums) = (self.centred(&own.filter, w_zero), self.temporary(&own.z));
        self.correlate(Correlation::bare(image, filter, sums.clone(), own.slides));
        for scale in ["x_scale", "w_scale"].into_iter().filter_map(by_filter) {
            let scale = self.widened(&scale);
            self.map(Function::Multiply, &[&sums, &scale], &[], &sums);
        }
        let [bias, residual] =
            [&own.bias, &own.residual].map(|added| Some(self.widened(added.as_ref()?)));
        let finishing = Correlation { bias, residual, z: sums.clone(), ..own.clone() }.finishing();
        self.stages.extend(finishing.into_iter().map(super::Stage::Map));
        match own.z.dtype {
            Dtype::I8 => self.quantise(step, &sums, &own.z)?,
            _ => self.map(Function::Copy, &[&sums], &[], &own.z),
        }
        Ok(())
    }
}

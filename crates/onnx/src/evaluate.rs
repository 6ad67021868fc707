//! Runs a program by the reference: each element in f64, and then rounded once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use etalon_core::{Flags, Operand};
use etalon_ops::{Timed, Values};
use etalon_reference::{
    Array, Claim, Expected, Math, Reference, claim, encode, runs, unit_roundoff,
};
use rayon::prelude::*;

use crate::program::{Instruction, Store};
use crate::{Data, Element, Error, Memory, Program, view};

/// How results are rounded to their dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// To the nearest.
    Nearest,
    /// With an error of up to two units wherever a backend may have one. How far that moves the
    /// outputs shows how well they are determined.
    Jittered,
}

/// The terms that one thread takes at a time.
const TASK: usize = 1 << 22;

fn computed(
    reference: &dyn Reference,
    z: &Operand,
    rounding: Rounding,
    stop: &AtomicBool,
) -> Vec<f64> {
    let (mut values, together) = (vec![0.0; z.count()], (TASK / reference.terms().max(256)).max(1));
    let unit = if rounding == Rounding::Jittered { 4.0 * unit_roundoff(z.dtype) } else { 0.0 };
    values.par_chunks_mut(together).enumerate().for_each(|(task, values)| {
        if stop.load(Ordering::Relaxed) {
            return;
        }
        let mut expected = vec![Expected::default(); values.len()];
        reference.elements(task * together, &mut expected);
        for (at, (own, Expected { value, bound })) in
            (task * together..).zip(values.iter_mut().zip(expected))
        {
            // By the place too, since a backend need not sum equal terms alike everywhere.
            let bits = (value.to_bits() ^ at as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            let sway = bits.cast_signed() as f64 / 2f64.powi(63);
            let is_exact = bound == 0.0 || value.fract() == 0.0 && value.abs() * unit < 1.0;
            *own = if is_exact || !value.is_finite() { value } else { value * (1.0 + unit * sway) };
        }
    });
    values
}

impl Instruction {
    /// Gives contents to the stores that it writes. Those that it reads have some.
    pub(crate) fn evaluate(
        &self,
        stores: &mut [Store],
        rounding: Rounding,
        stop: &AtomicBool,
    ) -> Result<(), Error> {
        let held = |view| stores[view::store(view)].contents.clone().unwrap_or_default();
        let held: Vec<Arc<Memory>> = self.views.iter().map(held).collect();
        let buffers: Vec<&[u8]> = held.iter().map(|memory| &memory[..]).collect();
        let step = self.step(|index, _| (index, 0));
        for (tensor, operand) in self.case.signature().tensors.iter().zip(step.operands()) {
            let Values::Below(limit) = tensor.values else { continue };
            let indices = Array::new(operand, &buffers).to_vec();
            if let Some(index) = indices.iter().find(|index| !(0.0..limit as f64).contains(index)) {
                let origin = &self.origin;
                let why = format!("on these inputs, {origin} looks up element {index} of {limit}");
                return Err(Error::Input(why));
            }
        }
        let references = match claim(&step, Timed::Compute, Math::Strict, &buffers) {
            Ok(Claim::Elements(references)) => references,
            Ok(_) => unreachable!("no model is lowered to BLAS"),
            Err(why) => return Err(Error::Input(format!("{}: {why}", self.origin))),
        };
        let written = step.operands().iter().filter(|operand| operand.flags.contains(Flags::WRITE));
        for (reference, z) in references.iter().zip(written) {
            let (values, mut done) = (computed(&**reference, z, rounding, stop), 0);
            let store = &mut stores[view::store(&self.views[z.buffer.0])];
            let mut memory = Memory::zeroed(store.bytes);
            for run in runs(z, 0..values.len()) {
                encode(z.dtype, &mut memory, run, |index| values[done + index]);
                done += run.len;
            }
            store.contents = Some(Arc::new(memory));
        }
        if stop.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

impl Program {
    /// The outputs, for the inputs that it was lowered for.
    pub fn evaluate(&self, rounding: Rounding, stop: &AtomicBool) -> Result<Vec<Data>, Error> {
        let mut stores = self.stores.clone();
        for (instruction, ends) in self.instructions.iter().zip(self.last_uses()) {
            instruction.evaluate(&mut stores, rounding, stop)?;
            ends.into_iter().for_each(|store| stores[store].contents = None);
        }
        let output = |value: &crate::program::Value| {
            let (view, size) = (&value.view, value.view.dtype.size());
            let contents = stores[view::store(view)].contents.as_ref().expect("a result");
            let bytes = view::gathered(view, size, contents);
            let stored = Data::new(Element::of(view.dtype), view.shape.clone(), &bytes);
            stored.expect("as many bytes as the shape has").converted(value.element)
        };
        Ok(self.outputs.iter().map(output).collect())
    }
}

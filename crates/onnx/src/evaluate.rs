//! Runs a program by the reference: each element in f64, and then rounded once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use etalon_core::{Dtype, Flags, Operand};
use etalon_ops::{Timed, Values};
use etalon_reference::{
    Array, Claim, Expected, Math, Reference, Run, claim, encode, runs, unit_roundoff,
};
use rayon::prelude::*;

use crate::perturb::sway;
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
    /// To the nearest, but a rounding to integers that is near a tie may fall the other way. Each does so for one of the
    /// two values.
    Flipped(bool),
}

/// The terms that one thread takes at a time.
const TASK: usize = 1 << 22;

/// Writes one output of an instruction into its store, which it has to itself.
fn compute(
    reference: &dyn Reference,
    z: &Operand,
    rounding: Rounding,
    stop: &AtomicBool,
    store: &mut [u8],
) {
    let unit = if rounding == Rounding::Jittered && z.dtype.is_float() {
        4.0 * unit_roundoff(z.dtype)
    } else {
        0.0
    };
    let finished = |at: usize, value: f64, is_exact: bool| match value {
        // One that is near a tie lies between two integers.
        _ if z.dtype == Dtype::I8 => value.round(),
        _ if is_exact
            || unit == 0.0
            || !value.is_finite()
            || value.fract() == 0.0 && value.abs() * unit < 1.0 =>
        {
            value
        }
        // By the place too, since a backend need not sum equal terms alike everywhere.
        _ => value * (1.0 + unit * sway(value.to_bits() ^ at as u64)),
    };
    let (all, together) = (reference.values(), (TASK / reference.terms().max(256)).max(1));
    let write = |first: usize, bytes: &mut [u8]| {
        let run = Run { at: 0, stride: 1, len: bytes.len() / z.dtype.size() };
        if let Some(all) = &all {
            encode(z.dtype, bytes, run, |at| finished(first + at, all[first + at], false));
        } else if !stop.load(Ordering::Relaxed) {
            let mut expected = vec![Expected::default(); run.len];
            reference.elements(first, &mut expected);
            encode(z.dtype, bytes, run, |at| {
                finished(first + at, expected[at].value, expected[at].bound == 0.0)
            });
        }
    };
    // Threads take parts of a row-major copy, unless z is that itself.
    let (flat, size) = (
        Operand { shape: vec![z.count()], strides: vec![1], offset: 0, ..z.clone() },
        z.dtype.size(),
    );
    let is_flat = runs(z, 0..z.count()).eq(runs(&flat, 0..z.count()));
    let mut copy = Memory::zeroed(if is_flat { 0 } else { z.count() * size });
    let bytes = if is_flat { &mut store[..z.count() * size] } else { &mut copy[..] };
    let parts = bytes.par_chunks_mut(together * size).enumerate();
    parts.for_each(|(task, bytes)| write(task * together, bytes));
    if !is_flat {
        view::scatter(&copy, z, store);
    }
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
        let mut held: Vec<Arc<Memory>> = self.views.iter().map(held).collect();
        if let Rounding::Flipped(is_first) = rounding
            && let Some(x) = self.perturbed_input(stores, if is_first { 1.0 } else { -1.0 })
        {
            held[0] = Arc::new(x);
        }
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
            let store = &mut stores[view::store(&self.views[z.buffer.0])];
            let mut memory = Memory::zeroed(store.bytes);
            compute(&**reference, z, rounding, stop, &mut memory);
            store.contents = Some(Arc::new(memory));
        }
        if stop.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

impl Program {
    /// The outputs, for the inputs that it was lowered for.
    pub fn evaluate(&self, rounding: Rounding, stop: &AtomicBool) -> Result<Vec<Data>, Error> {
        self.evaluate_with_progress(rounding, stop, &mut |_| {})
    }

    /// The same. Ahead of each step, `progress` gets the number that are done, and that of all.
    pub fn evaluate_with_progress(
        &self,
        rounding: Rounding,
        stop: &AtomicBool,
        progress: &mut dyn FnMut([usize; 2]),
    ) -> Result<Vec<Data>, Error> {
        let mut stores = self.stores.clone();
        for (done, (instruction, ends)) in
            self.instructions.iter().zip(self.last_uses()).enumerate()
        {
            progress([done, self.instructions.len()]);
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

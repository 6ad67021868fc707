//! Decides whether what a backend returned is right.

mod diagnosis;
mod expectation;
mod inputs;
mod moment;
mod pattern;
mod stray;
mod tally;

use etalon_reference::{Array, Math, references};
use etalon_results::Check;

use self::expectation::Expectation;
pub(crate) use self::inputs::{Inputs, stage};
pub(crate) use self::moment::Moment;
use crate::layout::Layout;
use crate::random::Stream;

/// What `returned` is filled with before a worker reads into it, so that an earlier backend's right
/// answer cannot be taken for this one's.
pub(crate) const NOT_RETURNED: u8 = 0xEE;

/// Knows what one call must make of the staged inputs.
pub(crate) struct Judge<'a> {
    layout: &'a Layout,
    inputs: Inputs,
    math: Math,
    staged: Vec<&'a [u8]>,
    expectations: Vec<Expectation<'a>>,
}

/// What a judge found.
pub(crate) struct Verdict {
    /// What is wrong, if anything.
    pub(crate) fault: Option<String>,
    pub(crate) check: Check,
    /// Equal for equal outputs.
    pub(crate) fingerprint: u64,
}

impl<'a> Judge<'a> {
    pub(crate) fn new(
        layout: &'a Layout,
        inputs: Inputs,
        math: Math,
        staged: &'a [u8],
        stream: Stream,
    ) -> Judge<'a> {
        let staged = layout.buffers(staged);
        let references = references(&layout.step(), layout.case.signature().timed, math, &staged)
            .expect("a reference, and the memory for it");
        let expectations = (references.into_iter().zip(layout.outputs()))
            .map(|(reference, output)| Expectation::new(reference, &output.shape, stream))
            .collect();
        Judge { layout, inputs, math, staged, expectations }
    }

    pub(crate) fn math(&self) -> Math {
        self.math
    }

    pub(crate) fn inputs(&self) -> Inputs {
        self.inputs
    }

    /// Makes `returned` hold the operands as they are before the call.
    pub(crate) fn copy_staged(&self, returned: &mut [u8]) {
        for (region, staged) in self.layout.regions.iter().zip(&self.staged) {
            returned[region.whole.clone()].copy_from_slice(staged);
        }
    }

    /// The first write to anything but an output's elements, on the returned side of the exchange.
    pub(crate) fn stray(&self, side: &[u8]) -> Option<String> {
        let buffers = self.staged.iter().zip(self.layout.buffers(side));
        (self.layout.operands.iter().zip(buffers))
            .find_map(|(operand, (before, after))| stray::find(operand, before, after))
    }

    /// `earlier` are the fingerprints of the backend's outputs for other inputs.
    pub(crate) fn verdict(&self, side: &[u8], earlier: &[u64]) -> Verdict {
        let returned = self.layout.buffers(side);
        let verdicts =
            self.layout.outputs().zip(&self.expectations).map(|(output, expectation)| {
                let actual = Array::new(output, &returned);
                let tally = expectation.compare(&actual);
                let evidence = diagnosis::Evidence {
                    before: Array::new(output, &self.staged),
                    after: actual,
                    inputs: self.inputs,
                    method: expectation.method(),
                    seen_before: earlier.contains(&tally.fingerprint),
                };
                Verdict {
                    fault: diagnosis::explain(&tally, &evidence),
                    check: tally.check(expectation.method(), self.inputs, &output.shape),
                    fingerprint: tally.fingerprint,
                }
            });
        let mut verdict =
            verdicts.min_by_key(|verdict| verdict.fault.is_none()).expect("an output");
        let faults: Vec<String> = self.stray(side).into_iter().chain(verdict.fault).collect();
        verdict.fault = (!faults.is_empty()).then(|| faults.join("; "));
        verdict
    }
}

/// The position of a flat, row-major index in a shape.
fn unravel(mut flat: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (at, &size) in index.iter_mut().zip(shape).rev() {
        (*at, flat) = (flat % size.max(1), flat / size.max(1));
    }
    index
}

/// An element as messages name it: `C[16,18]`.
fn element_name(operand: &etalon_core::Operand, flat: usize) -> String {
    let index: Vec<_> = unravel(flat, &operand.shape).iter().map(usize::to_string).collect();
    format!("{}[{}]", operand.name.to_uppercase(), index.join(","))
}

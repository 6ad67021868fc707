//! Decides whether what a backend returned is right.

use etalon_reference::{Allowance, Array, Claim, Output, Rotation, Solve, claim};
use etalon_results::{Check, Method, Subject};

use super::diagnosis::{self, Evidence};
use super::expectation::Expectation;
use super::kinds::InputKind;
use super::layout::Layout;
use super::stray;
use super::tally::{Tally, fingerprint};
use super::user::UserOp;
use crate::random::Stream;

/// Knows what one call must make of the staged inputs.
pub(crate) struct Verifier<'a> {
    layout: &'a Layout,
    inputs: InputKind,
    staged: Vec<&'a [u8]>,
    test: Test<'a>,
}

enum Test<'a> {
    /// One for each output.
    Elements(Vec<Expectation<'a>>),
    Residual(Solve, Stream),
    Identities(Rotation<'a>),
}

/// What a verifier found.
#[derive(Clone, Debug)]
pub(crate) struct Verdict {
    /// What is wrong, if anything.
    pub(crate) fault: Option<String>,
    /// One for each output, with any that is wrong first.
    pub(crate) checks: Vec<Check>,
    /// Equal for equal outputs.
    pub(crate) fingerprint: u64,
}

impl<'a> Verifier<'a> {
    pub(crate) fn new(
        layout: &'a Layout,
        inputs: InputKind,
        allowance: impl Into<Allowance>,
        staged: &'a [u8],
        stream: Stream,
    ) -> Verifier<'a> {
        let allowance @ Allowance { math, .. } = allowance.into();
        let measured =
            UserOp::of(layout.case.op()).map(|op| op.expect(layout, inputs, math, staged));
        let staged = layout.buffers(staged);
        let claim = match measured {
            Some(all) => {
                Ok(Claim::Elements(all.into_iter().map(|own| Box::new(own) as _).collect()))
            }
            None => claim(&layout.step(), layout.case.signature().timed, allowance, &staged),
        };
        let test = match claim.expect("a reference, and the memory for it") {
            Claim::Elements(references) => Test::Elements(
                (references.into_iter().zip(&layout.outputs))
                    .map(|(reference, output)| Expectation::new(reference, output, stream))
                    .collect(),
            ),
            Claim::Residual(solve) => Test::Residual(solve, stream),
            Claim::Identities(rotation) => Test::Identities(rotation),
        };
        Verifier { layout, inputs, staged, test }
    }

    /// `earlier` are the fingerprints of the backend's outputs for other inputs.
    pub(crate) fn verdict(&self, side: &[u8], earlier: &[u64]) -> Verdict {
        let returned = self.layout.buffers(side);
        let mut verdict = match &self.test {
            Test::Elements(expectations) => {
                let each = self.layout.outputs.iter().zip(expectations);
                let mut all: Vec<_> = each
                    .map(|(output, expected)| {
                        self.by_elements(output, expected, &returned, earlier)
                    })
                    .collect();
                all.sort_by_key(|verdict| verdict.fault.is_none());
                let checks = all.iter_mut().flat_map(|verdict| verdict.checks.drain(..)).collect();
                Verdict { checks, ..all.swap_remove(0) }
            }
            Test::Residual(solve, stream) => self.by_residual(solve, *stream, &returned, earlier),
            Test::Identities(rotation) => self.by_identities(rotation, &returned),
        };
        let faults: Vec<String> = stray::first(self.layout, &self.staged, &returned)
            .into_iter()
            .chain(verdict.fault)
            .collect();
        verdict.fault = (!faults.is_empty()).then(|| faults.join("; "));
        verdict
    }

    fn evidence<'e>(
        &'e self,
        output: &'e Output,
        method: Method,
        returned: &[&'e [u8]],
        seen_before: bool,
    ) -> Evidence<'e> {
        let buffer = output.operand.buffer.0;
        Evidence {
            output,
            before: self.staged[buffer],
            after: returned[buffer],
            inputs: self.inputs,
            method,
            seen_before,
        }
    }

    fn by_elements(
        &self,
        output: &Output,
        expectation: &Expectation,
        returned: &[&[u8]],
        earlier: &[u64],
    ) -> Verdict {
        let (tally, method) = (
            output.with_values(returned, |actual| expectation.compare(actual)),
            expectation.method(),
        );
        Verdict {
            fault: diagnosis::explain(
                &tally,
                &self.evidence(output, method, returned, earlier.contains(&tally.fingerprint)),
            ),
            checks: vec![tally.check_of(output, method, self.inputs)],
            fingerprint: tally.fingerprint,
        }
    }

    fn by_residual(
        &self,
        solve: &Solve,
        stream: Stream,
        returned: &[&[u8]],
        earlier: &[u64],
    ) -> Verdict {
        let output = &self.layout.outputs[0];
        let solution = Array::new(&output.operand, returned).to_vec();
        let expectation = Expectation::new(
            solve.right_hand_side(returned).expect("the memory for it"),
            output,
            stream,
        );
        let (tally, method) =
            (expectation.compare(&Array::new(&output.operand, &self.staged)), expectation.method());
        let fingerprint = fingerprint(&solution);
        let fault = match solution.iter().position(|value| !value.is_finite()) {
            Some(flat) => Some(diagnosis::explain_wild(flat, solution[flat], output)),
            None => diagnosis::explain_residual(
                &tally,
                &self.evidence(output, method, returned, earlier.contains(&fingerprint)),
            ),
        };
        let check = Check { of: Subject::Residual, ..tally.check_of(output, method, self.inputs) };
        Verdict { fault, checks: vec![check], fingerprint }
    }

    fn by_identities(&self, rotation: &Rotation, returned: &[&[u8]]) -> Verdict {
        let all = rotation.identities(returned);
        let (found, expected): (Vec<_>, Vec<_>) =
            all.iter().map(|one| (one.found, one.expected)).unzip();
        let tally = Tally::of(0, &found, &expected);
        Verdict {
            fault: tally
                .first
                .map(|miss| diagnosis::explain_identity(all[miss.flat], self.layout.case.dtype())),
            checks: vec![Check {
                of: Subject::Identities,
                ..tally.check(Method::Full, self.inputs, &[all.len()], 1)
            }],
            fingerprint: tally.fingerprint,
        }
    }
}

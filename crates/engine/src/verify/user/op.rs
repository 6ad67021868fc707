//! A user's op, as the checks use it: its inputs, its expected outputs, and whether those test anything.
//!
//! Making inputs and verifiers cannot fail, so the first failure of the op's file is kept. From then on any output
//! passes, and [`UserOp::failure`] ends the run before a result of that case is stored.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use etalon_core::{Dtype, Flags, Value};
use etalon_ops::{Case, Definition, Op, Outline, Slot};
use etalon_reference::{Expected, Math, Reference};
use etalon_results::UserOpInfo;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::process::{Process, Unanswered};
use crate::Error;
use crate::random::Stream;
use crate::verify::{InputKind, Layout};

#[derive(Debug)]
pub(crate) struct UserOp {
    pub(crate) info: UserOpInfo,
    /// What a Python backend's worker is told of it.
    pub(super) for_workers: serde_json::Value,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    process: Process,
    /// By the parameters.
    outlines: HashMap<String, Result<Outline, String>>,
    /// By the case's id and the backend's `math`.
    weaknesses: HashMap<(String, &'static str), Option<String>>,
    failure: Option<Unanswered>,
}

/// An operand as `Case.operands` has it: its name, role, dtype and shape.
type Described = (String, String, Option<String>, Vec<usize>);

/// One output's values, each with its bound.
pub(crate) struct Measured(Vec<Expected>);

impl Reference for Measured {
    fn elements(&self, start: usize, expected: &mut [Expected]) {
        expected.copy_from_slice(&self.0[start..][..expected.len()]);
    }
}

impl UserOp {
    pub(super) fn new(
        info: UserOpInfo,
        for_workers: serde_json::Value,
        process: Process,
    ) -> UserOp {
        let (outlines, weaknesses) = Default::default();
        let state = Mutex::new(State { process, outlines, weaknesses, failure: None });
        UserOp { info, for_workers, state }
    }

    /// None for a built-in op.
    pub(crate) fn of(op: &Op) -> Option<&'static UserOp> {
        (op.definition()? as &dyn Any).downcast_ref()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls a method on a case, with two more arguments. None after any failure.
    fn ask<T: DeserializeOwned>(
        &self,
        method: &str,
        case: &Case,
        [first, second]: [serde_json::Value; 2],
        values: &[f64],
    ) -> Option<(T, Vec<f64>)> {
        let state = &mut *self.state();
        if state.failure.is_some() {
            return None;
        }
        let arguments = json!([case.values(), case.dtype().to_string(), first, second]);
        let answer = state.process.ask(method, arguments, values);
        answer.map_err(|failure| state.failure = Some(failure)).ok()
    }

    /// Whether the file has failed, which voids the results of the case in hand.
    pub(crate) fn failure(&self, case: &Case) -> Result<(), Error> {
        match &self.state().failure {
            Some(Unanswered::Refused(why) | Unanswered::Lost(why)) => {
                Err(Error::at(&format!("--op {}, in {}", self.info.spec, case.id()), why))
            }
            // The workers are interrupted too, and so have no results.
            Some(Unanswered::Interrupted) | None => Ok(()),
        }
    }

    /// Ends its process, until that is next needed.
    pub(crate) fn close(&self) {
        self.state().process.script = None;
    }

    /// Why it would show nothing if a backend with this `math` passed the case.
    pub(crate) fn weakness(&self, case: &Case, math: Math, stream: Stream) -> Option<String> {
        let key = (case.id().to_owned(), math.word());
        if let Some(known) = self.state().weaknesses.get(&key) {
            return known.clone();
        }
        let arguments = [json!(math.word()), json!(stream.0)];
        let (found, _): (Option<String>, _) = self.ask("weakness", case, arguments, &[])?;
        self.state().weaknesses.insert(key, found.clone());
        found
    }

    /// Puts inputs of a kind in their buffers.
    pub(crate) fn stage(&self, layout: &Layout, kind: InputKind, stream: Stream, side: &mut [u8]) {
        let drawn = self.ask("draw", &layout.case, [word(kind), json!(stream.0)], &[]);
        let Some(((), values)) = drawn else { return };
        let mut rest = &values[..];
        for operand in layout.operands.iter().filter(|own| own.flags.contains(Flags::READ)) {
            let own = rest.split_off(..operand.count()).expect("the shapes of its outline");
            layout.store(operand, own, side);
        }
    }

    /// What each output must be, for the staged inputs.
    pub(crate) fn expect(
        &self,
        layout: &Layout,
        kind: InputKind,
        math: Math,
        staged: &[u8],
    ) -> Vec<Measured> {
        let inputs = layout.operands.iter().filter(|own| own.flags.contains(Flags::READ));
        let inputs = Vec::from_iter(inputs.flat_map(|own| layout.load(own, staged)));
        let answer = self.ask("expect", &layout.case, [word(kind), json!(math.word())], &inputs);
        let pairs = answer.map(|((), pairs)| pairs).unwrap_or_default();
        let mut all = (pairs.as_chunks().0.iter())
            .map(|&[value, bound]| Expected { value, bound })
            .chain(std::iter::repeat(Expected { value: 0.0, bound: f64::INFINITY }));
        layout
            .outputs
            .iter()
            .map(|own| Measured(all.by_ref().take(own.count()).collect()))
            .collect()
    }
}

/// A key of `SCALES` in `etalon_op/case.py`, or the inputs as they are drawn.
fn word(kind: InputKind) -> serde_json::Value {
    json!(match kind {
        InputKind::MixedSigns => "mixed",
        InputKind::Negated => "negated",
        InputKind::ScaledUp => "large",
        InputKind::ScaledDown => "small",
        _ => "usual",
    })
}

fn slot((name, role, dtype, shape): Described) -> Slot {
    let dtypes = [Dtype::BOOL, Dtype::I8, Dtype::I32, Dtype::I64];
    let flags = match &*role {
        "input" => Flags::READ,
        "constant" => Flags::READ | Flags::CONSTANT,
        _ => Flags::WRITE,
    };
    let dtype = dtypes.into_iter().find(|own| Some(own.to_string()) == dtype);
    Slot { name: name.leak(), dtype, flags, shape }
}

impl Definition for UserOp {
    fn outline(&self, params: &[(&'static str, Value)]) -> Result<Outline, String> {
        let (State { process, outlines, failure, .. }, params) =
            (&mut *self.state(), json!([params]));
        let ask = || {
            let answer =
                failure.clone().map_or_else(|| process.ask("outline", params.clone(), &[]), Err);
            // A refusal is of these parameters alone.
            if let Err(lost @ Unanswered::Lost(_)) = &answer {
                *failure = Some(lost.clone());
            }
            let ((operands, attributes), _): ((Vec<Described>, _), _) =
                answer.map_err(|why| match why {
                    Unanswered::Refused(why) | Unanswered::Lost(why) => why,
                    Unanswered::Interrupted => "interrupted".to_owned(),
                })?;
            Ok(Outline { operands: operands.into_iter().map(slot).collect(), attributes })
        };
        outlines.entry(params.to_string()).or_insert_with(ask).clone()
    }
}

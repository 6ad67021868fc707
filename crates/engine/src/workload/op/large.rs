//! A large case of `check --large`, which gets one call, or is left out for lack of memory.

use etalon_host::Worker;
use etalon_ops::{Case, Numerics, Reducing};
use etalon_results::{Run, Status};

use super::{Mode, OpState, OpWorkload, VerdictCache};
use crate::backend::{BackendInstance, RunContext};
use crate::error::{Error, Interrupted};
use crate::verify::CheckPhase::BeforeTiming;
use crate::verify::{InputKind, Layout};
use crate::workload::{Workload, live};

/// The inputs with the tightest bounds, or else those that have an extreme at the far end.
fn sharpest_inputs(case: &Case, may_sum_in_f16: bool) -> InputKind {
    match case.signature().numerics {
        Numerics::Search | Numerics::Reduces { into: Reducing::Extreme, .. } => InputKind::Peaked,
        _ => InputKind::of_case(case, true, may_sum_in_f16)
            .first()
            .copied()
            .unwrap_or(InputKind::Dense),
    }
}

impl<'a> OpWorkload<'a> {
    /// For [`check_once`](Self::check_once). Unless the case `fits`, it is only for [`leave_out`](Self::leave_out).
    pub(crate) fn large(
        context: &'a RunContext,
        run: &Run,
        case: Case,
        fits: bool,
        verdicts: &'a mut VerdictCache,
    ) -> Result<OpWorkload<'a>, Error> {
        let mapped =
            if fits { case.clone() } else { case.op().examples().next().expect("a dtype") };
        // A timed case takes no memory for the consistency checks, and neither does this.
        let workload = OpWorkload::new(context, run, mapped, Mode::Time, verdicts)?;
        Ok(OpWorkload { layout: Layout::new(case, 0), mode: Mode::Check, ..workload })
    }

    /// The state of each backend after one call or, if the run is interrupted, of those that had failed.
    pub(crate) fn check_once<'b>(
        &mut self,
        backends: &'b mut [&mut BackendInstance],
    ) -> Vec<OpState<'b>> {
        let mut states = Vec::from_iter(backends.iter_mut().map(|backend| OpState::new(backend)));
        if self.call_and_free(&mut states).is_err() {
            states.retain(|state| !state.is_live());
        }
        states
    }

    fn call_and_free(&mut self, states: &mut [OpState]) -> Result<(), Interrupted> {
        states.iter_mut().try_for_each(|state| self.set_up(state))?;
        self.test_the_test(states)?;
        let inputs = sharpest_inputs(&self.layout.case, self.context.may_sum_in_f16);
        self.checks().check_on(inputs, &[BeforeTiming], states)?;
        live(states).try_for_each(|state| state.session.turn(Worker::free).map(drop))
    }

    /// The state of each backend that is not given the case.
    pub(crate) fn leave_out<'b>(
        backends: &'b mut [&mut BackendInstance],
        reason: &str,
    ) -> Vec<OpState<'b>> {
        let mut states = Vec::from_iter(backends.iter_mut().map(|backend| OpState::new(backend)));
        for state in &mut states {
            state.session.end(Status::Unsupported, reason.to_owned());
        }
        states
    }
}

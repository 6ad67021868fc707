//! Which inputs a case is checked on, and when.

use std::cell::LazyCell;

use etalon_host::{Mapped, Side};
use etalon_reference::{Allowance, Math};

use super::derived::DerivedCases;
use super::phases::{call, note, only_strays};
use super::{Mode, OpState, consistency, repeats, special};
use crate::error::Interrupted;
use crate::random::Stream;
use crate::verify::CheckPhase::{self, *};
use crate::verify::{
    InputKind, Layout, Unrounded, Verdict, Verifier, extremes, restage, stage, stray,
};
use crate::workload::live;

/// The verdicts on a case's first dense inputs, by the hash of all buffers after the call. The same bits again
/// need no reference.
#[derive(Debug, Default)]
pub(crate) struct VerdictCache(Vec<((Allowance, blake3::Hash), Verdict)>);

impl VerdictCache {
    /// Keeps only verdicts that pass, since the words of a fault depend on the backend's earlier outputs.
    fn get_or(
        &mut self,
        allowance: Allowance,
        bytes: &[u8],
        verify: impl FnOnce() -> Verdict,
    ) -> Verdict {
        let key = (allowance, blake3::hash(bytes));
        if let Some((_, verdict)) = self.0.iter().find(|(known, _)| *known == key) {
            return verdict.clone();
        }
        let verdict = verify();
        self.0.extend(verdict.fault.is_none().then(|| (key, verdict.clone())));
        verdict
    }
}

/// What some backends are allowed, each once.
pub(super) fn allowances<'a, 's: 'a>(
    states: impl Iterator<Item = &'a OpState<'s>>,
) -> Vec<Allowance> {
    let mut all = Vec::from_iter(states.map(|state| state.session.allowance()));
    all.sort_by_key(|own| (own.math.word(), own.tile));
    all.dedup();
    all
}

/// Checks backends on one case.
pub(super) struct Checks<'a> {
    pub(super) layout: &'a Layout,
    pub(super) derived: &'a DerivedCases,
    pub(super) memory: &'a mut Mapped,
    pub(super) mode: Mode,
    pub(super) is_roundtrip: bool,
    /// Whether any backend of the run is allowed that.
    pub(super) may_sum_in_f16: bool,
    /// Whether results get their error against the unrounded problem.
    pub(super) measures_error: bool,
    pub(super) has_few_cases: bool,
    pub(super) stream: Stream,
    pub(super) verdicts: &'a mut VerdictCache,
}

impl Checks<'_> {
    /// Ends on the dense inputs, which are the ones that are timed.
    pub(super) fn before_timing(&mut self, states: &mut [OpState]) -> Result<(), Interrupted> {
        // First, since it says more of a wrong batch than the reference can.
        if let Some(item) = &self.derived.item {
            live(states).try_for_each(|state| {
                consistency::items(state, [self.layout, item], self.memory, self.stream.branch(3))
            })?;
        }
        for inputs in self.other_kinds() {
            for round in 0..extremes::rounds(self.layout, inputs) {
                self.check_round(inputs, round, &[BeforeTiming], states)?;
            }
        }
        if self.mode == Mode::Check {
            self.check_on(
                InputKind::Dense,
                &[BeforeTiming, Repeat, Guarded(Side::End), Guarded(Side::Start)],
                states,
            )?;
            self.prove_repeats(states)
        } else {
            self.prove_repeats(states)?;
            self.check_on(InputKind::Dense, &[BeforeTiming], states)
        }
    }

    pub(super) fn after_timing(mut self, states: &mut [OpState]) -> Result<(), Interrupted> {
        let kinds = self.other_kinds();
        // Only dense inputs keep the steps that were prepared for the constants. Without constants, any
        // other kind will do as new inputs.
        let has_none = kinds.iter().all(|&inputs| extremes::rounds(self.layout, inputs) == 0);
        // A user's op is timed on its own draws, of which no other kind is one.
        let needs_dense =
            has_none || self.layout.has_constants() || self.layout.case.op().definition().is_some();
        match self.mode {
            Mode::Repeat => {
                // What the timed calls have left, where that is known.
                let is_known = !self.is_roundtrip && !self.layout.is_in_place();
                let phase = if is_known { AsTimed } else { AfterTiming };
                return self.check_on(InputKind::Dense, &[phase], states);
            }
            Mode::Time => {
                let phases =
                    &[AsTimed, AfterTiming, Roundtrip][..2 + usize::from(self.is_roundtrip)];
                self.check_on(InputKind::Dense, phases, states)?;
                // The first kind has the tightest bounds.
                for &inputs in
                    needs_dense.then_some(&InputKind::Dense).into_iter().chain(kinds.first())
                {
                    self.check_on(inputs, &[Fresh], states)?;
                }
            }
            Mode::Check if needs_dense => self.check_on(InputKind::Dense, &[Again], states)?,
            Mode::Check => {}
        }
        // Nothing says what a user's op must make of NaN.
        if self.mode == Mode::Check && self.layout.case.op().definition().is_none() {
            let streams = [self.stream_of(InputKind::Dense, Again), self.stream.branch(20)];
            special::check(self.layout, self.memory, self.has_few_cases, streams, states)?;
        }
        Ok(())
    }

    /// Backends that have had the same values share a verifier. It leaves other inputs staged.
    pub(super) fn after_fresh_calls(mut self, states: &mut [OpState]) -> Result<(), Interrupted> {
        let unchecked = |state: &OpState| state.own.unchecked_values.filter(|_| state.is_live());
        while let Some(values) = states.iter().find_map(unchecked) {
            let streams = [values, self.timed_stream()];
            restage(self.layout, InputKind::Dense, streams, &mut self.memory.staged);
            let due = live(states).filter(|state| state.own.unchecked_values == Some(values));
            let mut due = Vec::from_iter(due);
            due.iter_mut().for_each(|state| state.own.unchecked_values = None);
            self.check_staged(InputKind::Dense, &[Hot], due)?;
        }
        Ok(())
    }

    /// The checks that prepare other steps, and so come last.
    pub(super) fn on_other_steps(self, states: &mut [OpState]) -> Result<(), Interrupted> {
        if self.mode == Mode::Repeat {
            return Ok(());
        }
        if let Some(forward) = &self.derived.forward {
            let (passes, stream) = ([self.layout, forward], self.stream.branch(4));
            live(states).try_for_each(|state| {
                consistency::differences(state, passes, self.memory, stream)
            })?;
        }
        self.check_exact_scalars(states)
    }

    /// The kinds of input that come before the dense ones.
    fn other_kinds(&self) -> Vec<InputKind> {
        match self.mode {
            Mode::Repeat => Vec::new(),
            mode => InputKind::of_case(&self.layout.case, mode == Mode::Time, self.may_sum_in_f16),
        }
    }

    fn prove_repeats(&mut self, states: &mut [OpState]) -> Result<(), Interrupted> {
        let Some(accumulating) = &self.derived.accumulating else { return Ok(()) };
        live(states).try_for_each(|state| {
            repeats::settle(state, accumulating, self.memory, self.stream, self.mode != Mode::Check)
        })
    }

    /// An alpha of 0.7 rounds even a sum of integers, and a lost term would hide in the bound.
    fn check_exact_scalars(self, states: &mut [OpState]) -> Result<(), Interrupted> {
        let Some(exact) = self.layout.case.exact_case() else { return Ok(()) };
        let layout = &Layout::new(exact, self.layout.extent().start);
        for state in live(states) {
            state.session.turn(|worker| worker.prepare(&layout.work()))?;
        }
        let mut checks = Checks { layout, ..self };
        let mut kinds = checks.other_kinds().into_iter().filter(|inputs| inputs.is_whole());
        kinds.try_for_each(|inputs| checks.check_on(inputs, &[SimplerScalars], states))
    }

    pub(super) fn timed_stream(&self) -> Stream {
        self.stream_of(InputKind::Dense, BeforeTiming)
    }

    pub(super) fn stage_timed_inputs(self) {
        stage(self.layout, InputKind::Dense, self.timed_stream(), &mut self.memory.staged);
    }

    fn stream_of(&self, inputs: InputKind, phase: CheckPhase) -> Stream {
        self.stream.branch(u64::from(matches!(phase, Fresh | Again))).branch(inputs as u64)
    }

    pub(super) fn check_on(
        &mut self,
        inputs: InputKind,
        phases: &[CheckPhase],
        states: &mut [OpState],
    ) -> Result<(), Interrupted> {
        self.check_round(inputs, 0, phases, states)
    }

    /// Stages some inputs, and takes each backend through these phases on them.
    fn check_round(
        &mut self,
        inputs: InputKind,
        round: usize,
        phases: &[CheckPhase],
        states: &mut [OpState],
    ) -> Result<(), Interrupted> {
        let streams = [phases[0], BeforeTiming].map(|phase| self.stream_of(inputs, phase));
        let (layout, staged) = (self.layout, &mut self.memory.staged);
        let is_staged = matches!(phases[0], AsTimed | AfterTiming);
        if !is_staged && states.iter().any(OpState::is_live) {
            restage(layout, inputs, streams, staged);
            extremes::shape_lines(layout, inputs, round, streams[0], staged);
        }
        self.check_staged(inputs, phases, live(states).collect())
    }

    /// Backends that are allowed the same precision share a verifier.
    fn check_staged(
        &mut self,
        inputs: InputKind,
        phases: &[CheckPhase],
        mut states: Vec<&mut OpState>,
    ) -> Result<(), Interrupted> {
        let stream = self.stream_of(inputs, phases[0]);
        let (layout, Mapped { staged, returned }) = (self.layout, &mut *self.memory);
        let is_repeated = inputs == InputKind::Dense && !matches!(phases[0], Fresh | Again | Hot);
        let is_measured = self.mode != Mode::Check && is_repeated && phases[0] == BeforeTiming;
        let unrounded = (self.measures_error && is_measured && !states.is_empty())
            .then(|| Unrounded::new(layout, [stream; 2], staged))
            .flatten();
        // A backend that may compute in a narrower type need not have the range of f32.
        let applies = |own: &Allowance| inputs != InputKind::Scaled || own.math == Math::Strict;
        for allowance in allowances(states.iter().map(|state| &**state)).into_iter().filter(applies)
        {
            let verifier =
                LazyCell::new(|| Verifier::new(layout, inputs, allowance, staged, stream));
            for state in states.iter_mut().filter(|state| state.session.allowance() == allowance) {
                for &phase in phases {
                    let is_made = call(phase, inputs, state, layout, staged, returned)?;
                    if !state.is_live() {
                        if matches!(phase, Guarded(_)) {
                            state.session.add_context(phase.context(inputs, &layout.case, false));
                        }
                        break;
                    } else if !is_made {
                        continue;
                    }
                    let is_first = state.own.fingerprints.is_empty();
                    let fault = if only_strays(phase, state, layout) {
                        stray::first(layout, &layout.buffers(staged), &layout.buffers(returned))
                    } else {
                        let verify = || verifier.verdict(returned, &state.own.fingerprints);
                        let verdict = match is_repeated {
                            true => {
                                self.verdicts.get_or(allowance, &returned[layout.extent()], verify)
                            }
                            false => verify(),
                        };
                        note(phase, state, verdict)
                    };
                    if let Some(unrounded) = unrounded.as_ref().filter(|_| fault.is_none()) {
                        state.own.unrounded_error = unrounded.error(layout, returned);
                    }
                    if let Some(fault) = fault {
                        state.session.wrong(fault);
                        state.session.add_context(phase.context(inputs, &layout.case, is_first));
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}

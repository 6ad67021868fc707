//! One case of one op, as a workload.

mod calls;
mod checks;
mod consistency;
mod derived;
mod describe;
mod fresh;
mod guard_pages;
mod large;
mod memory;
mod only_loop;
mod phases;
mod repeats;
mod soak;
mod special;

use std::time::{Duration, Instant};

use etalon_host::{AuditRound, Block, Failure, Mapped, Worker};
use etalon_ops::{Case, Timed};
use etalon_results::{Check, Record, Run, Setup, Status, Timing};

use self::calls::set_up;
use self::checks::Checks;
pub(crate) use self::checks::VerdictCache;
use self::derived::DerivedCases;
pub(crate) use self::memory::{check_fits, most_memory};
pub(crate) use self::soak::SOAK_FAULT;
use super::{BenchmarkState, Invocation, Workload, live};
use crate::backend::RunContext;
use crate::error::{Error, Interrupted};
use crate::random::Stream;
use crate::timing::burst::Burst;
use crate::timing::caching::RoundPlan;
use crate::timing::probes::SyncSample;
use crate::timing::{Calibration, Schedule, TimedBlock, calibrate};
use crate::verify::{InputKind, Layout, UserOp, stage};

/// What is done with a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Every check, and no timing.
    Check,
    /// Timing, between the checks that bear on a time.
    Time,
    /// Timing once more, on fresh workers of backends that have passed. Only the timed inputs are checked.
    Repeat,
}

/// A case, laid out in the exchange.
pub(crate) struct OpWorkload<'a> {
    context: &'a RunContext<'a>,
    layout: Layout,
    derived: DerivedCases,
    memory: Mapped,
    mode: Mode,
    timing: Timing,
    is_gate: bool,
    /// Whether the run can afford every call on special values.
    has_few_cases: bool,
    stream: Stream,
    verdicts: &'a mut VerdictCache,
    /// How many trials have been made on new values.
    fresh_trials: u64,
    /// The round of the audit whose values the returned side of the exchange still holds.
    renewed_for: Option<usize>,
}

/// What is known of one backend on a case.
#[derive(Default)]
pub(crate) struct OpResult {
    setup: Setup,
    /// Of each output: on the timed inputs, or on those that failed.
    checks: Vec<Check>,
    /// Those that compare the backend with itself.
    consistency: Vec<Check>,
    same_bits: Option<bool>,
    unrounded_error: Option<f64>,
    soak_calls: Option<u64>,
    /// Of the outputs that have passed.
    fingerprints: Vec<u64>,
    /// Whether it is proven to honour a repeat count.
    honours_repeats: bool,
    calibration: Option<Calibration>,
    /// The source of the new values that its buffers hold, after a call on them that is not checked yet.
    unchecked_values: Option<Stream>,
}

type OpState<'a> = BenchmarkState<'a, OpResult>;

impl<'a> OpWorkload<'a> {
    /// `verdicts` must be of this case in this run.
    pub(crate) fn new(
        context: &'a RunContext,
        run: &Run,
        case: Case,
        mode: Mode,
        verdicts: &'a mut VerdictCache,
    ) -> Result<OpWorkload<'a>, Error> {
        let stream = Stream(run.seed).branch(etalon_ops::hash(case.id()).cast_unsigned());
        let layout = Layout::new(case, 0);
        let derived = DerivedCases::of(&layout, mode == Mode::Check);
        let mut memory = context.exchange.map(derived.end(&layout))?;
        if layout.has_constants() {
            stage(&layout, InputKind::Dense, stream, &mut memory.staged);
        }
        let (timing, is_gate) = (run.timing, run.gate.is_some());
        Ok(OpWorkload {
            context,
            layout,
            derived,
            memory,
            mode,
            timing,
            is_gate,
            has_few_cases: run.cases <= special::FEW_CASES,
            stream,
            verdicts,
            fresh_trials: 0,
            renewed_for: None,
        })
    }

    /// An error if the file of a user's op has failed, in which case no result of this workload may be stored.
    pub(crate) fn check_op_file(&self) -> Result<(), Error> {
        let case = &self.layout.case;
        UserOp::of(case.op()).map_or(Ok(()), |op| op.failure(case))
    }

    /// Leaves the results of a user's op unchecked, if a wrong answer would pass.
    fn test_the_test(&self, states: &mut [OpState]) -> Result<(), Interrupted> {
        let (case, stream) = (&self.layout.case, self.stream.branch(8));
        let Some(op) = UserOp::of(case.op()) else { return Ok(()) };
        for state in live(states) {
            state.unchecked = op.weakness(case, state.session.math(), stream);
        }
        // The driver reports it.
        self.check_op_file().map_err(|_| Interrupted)
    }

    fn computes(&self) -> bool {
        self.layout.case.signature().timed == Timed::Compute
    }

    fn is_roundtrip(&self) -> bool {
        self.timing.roundtrip && self.computes()
    }

    /// A block of single calls, with no warm-up and no trials yet.
    fn block(&self, own: &OpResult) -> Block {
        Block {
            by_repeat_count: own.honours_repeats && !self.is_roundtrip(),
            roundtrip: self.is_roundtrip(),
            ..calls::single_calls(&self.layout)
        }
    }

    fn checks(&mut self) -> Checks<'_> {
        self.renewed_for = None;
        Checks {
            is_roundtrip: self.is_roundtrip(),
            has_few_cases: self.has_few_cases,
            layout: &self.layout,
            derived: &self.derived,
            memory: &mut self.memory,
            mode: self.mode,
            may_sum_in_f16: self.context.may_sum_in_f16,
            measures_error: self.context.measures_error,
            stream: self.stream,
            verdicts: self.verdicts,
        }
    }
}

impl Workload for OpWorkload<'_> {
    type Own = OpResult;

    fn id(&self) -> String {
        self.layout.case.id().to_owned()
    }

    fn is_audited(&self) -> bool {
        self.mode != Mode::Repeat && self.computes()
    }

    fn set_up(&mut self, OpState { session, own, .. }: &mut OpState) -> Result<(), Interrupted> {
        let op = self.layout.case.op().name;
        if session.backend.has_abandoned(op) {
            session.end(Status::Timeout, format!("not tried, since earlier cases of {op} hung"));
        }
        session.open(self.context)?;
        match session.turn(|worker| set_up(worker, &self.layout))? {
            Some(Ok(setup)) => own.setup = setup,
            Some(Err(reason)) => session.end(Status::Unsupported, reason),
            None => {}
        }
        if op == "conv2d" {
            session.tile =
                session.turn(|worker| worker.transform_tile(self.layout.step()))?.unwrap_or(0);
        }
        Ok(())
    }

    fn verify(&mut self, states: &mut [OpState]) -> Result<(), Interrupted> {
        self.test_the_test(states)?;
        self.checks().before_timing(states)
    }

    fn schedule(&self) -> Option<Schedule> {
        (self.mode != Mode::Check)
            .then(|| Schedule::of_op(self.timing, self.is_gate, self.stream.branch(2)))
    }

    fn burst(&self, own: &OpResult, worker: &mut Worker, calls: u64) -> Result<Burst, Failure> {
        let reads_back = own.calibration.is_some_and(|calibration| calibration.block.reads_back);
        let block =
            Block { trials: 1, reads_back, is_unread: true, ..calls::single_calls(&self.layout) };
        if self.mode == Mode::Check {
            // No time depends on them, so each call can have the very inputs that were checked.
            let block = Block { trials: calls as usize, calls_between_restores: 1, ..block };
            return Burst::of(calls, || worker.time(block));
        }
        let block = Block { batch: calls.min(block.calls_between_restores), ..block };
        worker.restore(block)?;
        Burst::of(block.batch, || worker.time(block))
    }

    fn sample_sync(
        &self,
        own: &OpResult,
        worker: &mut Worker,
        calls: u64,
    ) -> Result<Option<SyncSample>, Failure> {
        if self.is_roundtrip() || !self.computes() {
            return Ok(None);
        }
        let block = self.block(own);
        let calls = calls.min(block.calls_between_restores);
        Ok(Some(SyncSample { calls, times: worker.lag(Block { batch: calls, ..block })? }))
    }

    fn calibrate(
        &mut self,
        state: &mut OpState,
        call: Duration,
        reads_back: bool,
    ) -> Result<Option<Duration>, Interrupted> {
        let cold = self.timing.cold.then(|| state.session.backend.caches());
        let block = Block { cold, reads_back, fresh: state.fresh, ..self.block(&state.own) };
        state.own.calibration =
            state.session.turn(|worker| calibrate(block, call, |block| worker.time(block)))?;
        if state.own.calibration.is_some_and(|calibration| calibration.skips_repeats) {
            state.warn(
                "calls were enqueued one by one, since a repeat count made them implausibly cheap",
            );
        }
        Ok(state.own.calibration.map(|calibration| calibration.trial))
    }

    fn time_block(
        &mut self,
        state: &mut OpState,
        _round: usize,
        trials: usize,
    ) -> Result<Option<TimedBlock>, Interrupted> {
        let block = Block { trials, ..state.own.calibration.expect("it is calibrated").block };
        let started = Instant::now();
        let samples = match block.fresh {
            Some(_) => self.time_fresh(state, block)?,
            None => state.session.turn(|worker| worker.time(block))?,
        };
        Ok(samples.map(|samples| TimedBlock {
            samples,
            batch: block.batch,
            took: started.elapsed(),
        }))
    }

    fn verify_again(&mut self, states: &mut [OpState]) -> Result<(), Interrupted> {
        self.checks().after_timing(states)
    }

    fn restore_inputs(&mut self, states: &mut [OpState], due: &[bool]) -> Result<(), Interrupted> {
        self.checks().stage_timed_inputs();
        let mut due = states.iter_mut().zip(due).filter(|(_, is_due)| **is_due);
        due.try_for_each(|(state, _)| state.session.turn(Worker::write).map(drop))
    }

    fn audit_round(
        &mut self,
        state: &mut OpState,
        plan: RoundPlan,
    ) -> Result<Option<AuditRound>, Interrupted> {
        self.round_of_audit(state, plan)
    }

    fn verify_fresh(&mut self, states: &mut [OpState]) -> Result<(), Interrupted> {
        self.checks().after_fresh_calls(states)
    }

    fn finish(&mut self, states: &mut [OpState]) -> Result<(), Interrupted> {
        soak::spend_budgets(&self.layout, &mut self.memory, self.stream.branch(7), states)?;
        self.checks().on_other_steps(states)?;
        live(states).try_for_each(|state| state.session.turn(Worker::free).map(drop))
    }

    fn describe(&self, state: &OpState, record: Record) -> Record {
        self.with_rates(&state.own, self.with_case(&state.own, record))
    }

    fn invocation(&self, state: &OpState) -> Invocation {
        // What was wrong before it was timed fails a check too, which is quicker.
        let is_untimed = state.status() == Status::Wrong && state.own.calibration.is_none();
        let file = UserOp::of(self.layout.case.op()).map(|op| ["--op", &op.info.spec]);
        let words = file.into_iter().flatten().chain(["-r", self.layout.case.id()]);
        let selection = words.map(str::to_owned).collect();
        match self.mode == Mode::Check || is_untimed {
            true => Invocation { subcommand: "check", selection, flags: Vec::new() },
            false => Invocation { subcommand: "run", selection, flags: self.timing_flags() },
        }
    }
}

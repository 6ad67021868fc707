//! One phase of a language model, as a workload. A call is all of its passes.

mod checks;
mod distance;
mod inference;
mod job;
mod load;
mod profile;
mod reference;
mod steps;
mod tokens;

use std::time::Duration;

use etalon_host::{AuditRound, CommandList, Failure, FreshCall, Sample, Worker};
use etalon_results::{ModelResult, Pacing, Profile, Rate, Record, Run, Timing};

use self::inference::{Loaded, PASSES_AT_ONCE};
pub use self::job::DecoderJob;
use self::job::ModelFile;
pub(crate) use self::job::Row;
use self::reference::Bound;
pub(crate) use self::reference::Reference;
use super::pacing::Pacer;
use super::{BenchmarkState, Invocation, Workload, live, with_model};
use crate::backend::{RunContext, if_supported};
use crate::error::Interrupted;
use crate::event::Event;
use crate::random::Stream;
use crate::timing::burst::{Burst, calls_in};
use crate::timing::caching::RoundPlan;
use crate::timing::probes::SyncSample;
use crate::timing::{Schedule, TimedBlock};

/// The branch of the run's stream that all tokens but the timed ones are from.
const OTHER_TOKENS: u64 = 5;
const MOST_IN_A_BURST: u64 = 1000;
const SHORTEST_COMMAND: Duration = Duration::from_micros(100);

/// What every backend is given, and checked by.
#[derive(Clone, Copy)]
pub(crate) struct RowContext<'a> {
    pub(crate) context: &'a RunContext<'a>,
    pub(crate) job: &'a DecoderJob<'a>,
    pub(crate) row: Row,
    pub(crate) reference: &'a Reference<'a>,
    /// The reference's logits for the same phase of the first file, if this is another with its vocabulary.
    pub(crate) of_first_file: Option<&'a [f32]>,
    pub(crate) stream: Stream,
}

impl<'a> RowContext<'a> {
    fn file(self) -> &'a ModelFile {
        &self.job.files[self.row.file]
    }

    fn lowered(self, is_fused: bool, is_stepwise: bool) -> Loaded<'a> {
        Loaded::new(self.file().graph(is_fused), self.row.span, is_stepwise, &self.context.exchange)
    }

    /// Each `serial` gives other ones.
    fn other_tokens(self, serial: u64) -> Vec<usize> {
        self.job
            .tokens
            .drawn(self.row.span.tokens(), self.stream.branch(OTHER_TOKENS).branch(serial))
    }
}

/// A row on one set of workers.
pub(crate) struct DecoderWorkload<'a, 't> {
    row: RowContext<'a>,
    timing: Timing,
    /// Whether each step is checked and traced, and the time audited. A gate does that only in its first repetition.
    traces: bool,
    /// How many sequences of fresh tokens have been made.
    renewals: u64,
    tell: &'t mut dyn FnMut(Event),
}

/// What is known of one backend on a row.
#[derive(Default)]
pub(crate) struct DecoderProgress<'a> {
    loaded: Option<Loaded<'a>>,
    is_fused: bool,
    result: ModelResult,
    /// The worker's resident bytes before it had the model.
    resident: Option<u64>,
    /// Of its logits, unless they cannot be judged.
    bound: Option<Bound>,
    /// Those that have passed, on the timed tokens.
    checked_logits: Vec<f32>,
    /// What it first made of other tokens.
    other_logits: Vec<f32>,
    /// The fresh tokens and the logits of its last run, if that is not checked yet.
    unchecked_run: Option<(Vec<usize>, Vec<f32>)>,
    /// About how long a run takes.
    run_time: Duration,
    profile: Option<Profile>,
}

type DecoderState<'s, 'a> = BenchmarkState<'s, DecoderProgress<'a>>;

impl<'a, 't> DecoderWorkload<'a, 't> {
    pub(crate) fn new(
        row: RowContext<'a>,
        run: &Run,
        traces: bool,
        tell: &'t mut dyn FnMut(Event),
    ) -> Self {
        DecoderWorkload { row, timing: run.timing, traces, renewals: 0, tell }
    }

    fn announce(&mut self, stage: &str) {
        (self.tell)(Event::Stage(&format!("{}: {stage}", self.row.job.title(self.row.row))));
    }

    fn fresh_tokens(&mut self) -> Vec<usize> {
        self.renewals += 1;
        self.row.other_tokens(self.renewals)
    }

    /// Gives the decoder to a second worker, step by step. Gives a sentence on the first step that is wrong there.
    fn check_steps_and_trace(
        &self,
        state: &mut DecoderState,
    ) -> Result<Option<String>, Interrupted> {
        let (row, loaded) = (self.row, self.row.lowered(state.own.is_fused, true));
        state.aside(|DecoderState { session, own, warnings, .. }| {
            session.open(row.context)?;
            let prepared = session.turn(|worker| {
                loaded.place(worker, &row.reference.before)?;
                if_supported(loaded.prepare(worker))
            })?;
            let mut fault = None;
            if let Some(Err(why)) = &prepared {
                warnings
                    .push(format!("it refuses steps alone, so none is checked or profiled: {why}"));
            } else {
                let verdict = steps::check(session, &loaded, row)?;
                own.result.steps_checked = verdict.passed;
                (own.result.diverges_at, fault) = verdict.fault.unzip();
                if fault.is_none() {
                    own.profile = session
                        .turn(|worker| profile::trace(worker, &loaded, &row.reference.tokens))?;
                }
            }
            session.backend.kill_worker();
            Ok(fault)
        })
    }
}

impl<'a> Workload for DecoderWorkload<'a, '_> {
    type Own = DecoderProgress<'a>;

    fn id(&self) -> String {
        self.row.job.id(self.row.row)
    }

    fn is_audited(&self) -> bool {
        self.traces
    }

    fn set_up(&mut self, state: &mut DecoderState<'_, 'a>) -> Result<(), Interrupted> {
        self.announce(&format!("loading {}", state.session.backend.info.label));
        state.load(self.row)
    }

    fn verify(&mut self, states: &mut [DecoderState<'_, 'a>]) -> Result<(), Interrupted> {
        for state in live(states) {
            let label = state.session.backend.info.label.clone();
            self.announce(&format!("checking {label}"));
            let of_outputs = state.check_before_timing(self.row, self.traces)?;
            let mut of_a_step = None;
            if state.is_live()
                && self.row.reference.is_finite()
                && (self.traces || of_outputs.is_some())
            {
                self.announce(&format!("checking the steps of {label}"));
                of_a_step = self.check_steps_and_trace(state)?;
            }
            let is_right_alone = state.own.result.steps == Some(state.own.result.steps_checked);
            let alone = (of_outputs.is_some() && is_right_alone)
                .then(|| "each step is right when it is run alone".to_owned());
            let faults = Vec::from_iter([of_outputs, of_a_step, alone].into_iter().flatten());
            if state.is_live() && !faults.is_empty() {
                state.session.wrong(faults.join("; "));
            }
            state
                .session
                .turn(|worker| super::rest::note_split(worker, &mut state.own.result.rest))?;
        }
        self.announce("timing");
        Ok(())
    }

    fn schedule(&self) -> Option<Schedule> {
        Some(Schedule::of_model(self.timing, self.row.job.request.pacing.max_runs, self.row.stream))
    }

    /// With no transfers, which would be outside the clock. Each pass then has the inputs of the last that was fed.
    fn burst(&self, own: &Self::Own, worker: &mut Worker, calls: u64) -> Result<Burst, Failure> {
        let (Loaded { schedule, exchange, .. }, runs) =
            (own.loaded.as_ref().expect("it has run"), calls.min(MOST_IN_A_BURST));
        let passes = Vec::from_iter((0..runs).flat_map(|_| &schedule.passes).map(Vec::as_slice));
        // Very short passes share a command, whose own cost is outside the clock too.
        let joined =
            calls_in(SHORTEST_COMMAND, own.run_time / schedule.passes.len() as u32) as usize;
        let together =
            if own.run_time < Duration::from_millis(100) { passes.len() } else { PASSES_AT_ONCE };
        let commands = |passes: &[&[usize]]| {
            let mut commands = CommandList::default();
            passes.chunks(joined).for_each(|some| commands.run(&some.concat()));
            commands
        };
        let all = Vec::from_iter(passes.chunks(together.max(1)).map(commands));
        worker.submit(exchange, &CommandList::default(), &mut Vec::new())?;
        Burst::of(runs, || {
            let times =
                all.iter().map(|commands| worker.submit(exchange, commands, &mut Vec::new()));
            Ok(times.collect::<Result<Vec<_>, _>>()?.concat())
        })
    }

    /// Each pass ends with a read, and the audit finds work that is put off until then.
    fn sample_sync(
        &self,
        _: &Self::Own,
        _: &mut Worker,
        _: u64,
    ) -> Result<Option<SyncSample>, Failure> {
        Ok(None)
    }

    fn calibrate(
        &mut self,
        state: &mut DecoderState,
        call: Duration,
        _: bool,
    ) -> Result<Option<Duration>, Interrupted> {
        state.own.run_time = call;
        Ok(state.is_live().then_some(call))
    }

    fn time_block(
        &mut self,
        state: &mut DecoderState,
        round: usize,
        trials: usize,
    ) -> Result<Option<TimedBlock>, Interrupted> {
        let (DecoderState { session, own, fresh, .. }, row) = (&mut *state, self.row);
        let mut pacer = Pacer { pacing: row.job.request.pacing, context: row.context };
        if !self.traces && !pacer.warms_up(own.run_time) {
            pacer.pacing = Pacing { warmup_runs: 0, ..pacer.pacing };
        }
        let (loaded, mut fault) = (own.loaded.as_ref().expect("it has run"), None);
        let samples = session.turn(|worker| {
            let mut run = |_| -> Result<Sample, Failure> {
                let tokens = if fresh.is_some() {
                    self.fresh_tokens()
                } else {
                    row.reference.tokens.clone()
                };
                let run = loaded.infer(worker, &tokens, &row.reference.compared, false)?;
                let sample = run.sample(fresh.unwrap_or_default());
                if fresh.is_some() {
                    own.unchecked_run = Some((tokens, run.logits));
                } else if fault.is_none() && run.logits != own.checked_logits {
                    fault = own.bound.and_then(|bound| row.fault_of(&run.logits, bound));
                }
                Ok(sample)
            };
            pacer.block(round, trials, own.run_time, |runs| (0..runs).map(&mut run).collect())
        })?;
        if let Some(fault) = fault.filter(|_| session.is_live()) {
            session.wrong(format!("right at first, but wrong in a timed run: {fault}"));
        }
        Ok(samples.filter(|_| state.is_live()).map(TimedBlock::of_runs))
    }

    fn verify_again(&mut self, states: &mut [DecoderState<'_, 'a>]) -> Result<(), Interrupted> {
        self.announce("checking again");
        live(states).try_for_each(|state| {
            state
                .session
                .turn(|worker| super::rest::note_split(worker, &mut state.own.result.rest))?;
            state.check_after_timing(self.row)
        })
    }

    /// Each run writes its own.
    fn restore_inputs(&mut self, _: &mut [DecoderState], _: &[bool]) -> Result<(), Interrupted> {
        Ok(())
    }

    /// Each run writes its inputs, so the only pair to compare is of the same tokens again and of fresh ones.
    fn audit_round(
        &mut self,
        DecoderState { session, own, .. }: &mut DecoderState,
        _: RoundPlan,
    ) -> Result<Option<AuditRound>, Interrupted> {
        let (loaded, tokens, reference) =
            (own.loaded.as_ref().expect("it has run"), self.fresh_tokens(), self.row.reference);
        session.turn(|worker| {
            let mut infer =
                |tokens: &[usize]| loaded.infer(worker, tokens, &reference.compared, false);
            infer(&reference.tokens)?;
            let (same, run) = (infer(&reference.tokens)?.call, infer(&tokens)?);
            let (fresh, latency) = (
                FreshCall { write: run.write, call: run.call, read: run.read },
                loaded.latency(worker)?,
            );
            own.unchecked_run = Some((tokens, run.logits));
            Ok(AuditRound {
                trial: (same, 1),
                latency,
                repeated: same,
                touched: same,
                same,
                fresh,
                ..AuditRound::default()
            })
        })
    }

    fn verify_fresh(&mut self, states: &mut [DecoderState<'_, 'a>]) -> Result<(), Interrupted> {
        live(states).try_for_each(|state| state.check_fresh(self.row))
    }

    fn finish(&mut self, states: &mut [DecoderState]) -> Result<(), Interrupted> {
        live(states).try_for_each(|state| state.session.turn(Worker::free_model).map(drop))
    }

    fn describe(&self, state: &DecoderState, record: Record) -> Record {
        let (RowContext { job, row, .. }, file) = (self.row, self.row.file());
        let format = file.formats().into_iter().next().filter(|format| format != "f32");
        let params = job
            .params(row)
            .into_iter()
            .chain([("model", file.name.clone())])
            .chain(format.map(|own| ("format", own)));
        let record = Record {
            case: job.id(row),
            name: Some(job.title(row)),
            params: params.map(|(key, value)| (key.to_owned(), value)).collect(),
            phase: Some(row.phase),
            ..with_model(record, state.own.result.clone())
        };
        let Some((Loaded { schedule, .. }, time)) = state.own.loaded.as_ref().zip(record.time_ns)
        else {
            return record;
        };
        let costs = (0..row.span.passes)
            .flat_map(|pass| schedule.steps(pass))
            .map(|one| &one.case.signature().cost);
        let (flops, bytes) =
            costs.fold((0.0, 0.0), |(flops, bytes), cost| (flops + cost.flops, bytes + cost.bytes));
        Record {
            tokens_per_s: Some(row.span.tokens() as f64 * 1e9 / time.median),
            gflops: Some(flops / time.median),
            gbps: Some(bytes / time.median),
            rate: Some(if row.span.each == 1 { Rate::Gbps } else { Rate::Gflops }),
            operand_bytes: Some(schedule.buffers.iter().sum::<usize>() as f64),
            profile: state.own.profile.clone(),
            model: record.model.map(|model| ModelResult { flops: Some(flops), ..model }),
            ..record
        }
    }

    fn invocation(&self, _: &DecoderState) -> Invocation {
        Invocation {
            subcommand: "model",
            selection: self.row.job.words(self.row.row),
            flags: Vec::new(),
        }
    }
}

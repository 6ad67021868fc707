//! The traced runs, which give the time of each node.
//!
//! They are made in a second worker, in turns of their own between the timed ones. So tracing costs
//! those neither time nor memory, and a machine whose speed drifts slows both alike.

use std::collections::HashMap;
use std::iter::repeat_n;
use std::time::Duration;

use etalon_core::{ModelFile, NodeCall};
use etalon_host::{Sample, Worker};
use etalon_onnx::Schedule;
use etalon_results::{Node, Profile};

use super::loaded::Loaded;
use super::{ModelContext, ModelState};
use crate::backend::if_supported;
use crate::error::Interrupted;
use crate::workload::pacing::Pacer;
use crate::workload::profile::{Span, averaged, nodes_of};

/// There is one traced run for so many timed ones.
const TIMED_FOR_EACH: usize = 10;
const MOST_RUNS: usize = 200;
const MOST_IN_A_TURN: usize = 10;

/// What the traced runs of one backend have given so far.
#[derive(Default)]
pub(super) struct Tracing {
    /// For each run, whether it counts or only warms up.
    counts: Vec<bool>,
    /// Of each step in each run that counts, if the model is lowered.
    steps: Vec<Vec<(Duration, Sample)>>,
}

impl Tracing {
    fn runs(&self) -> usize {
        self.counts.iter().filter(|&&counts| counts).count()
    }

    /// Where a device has a clock, waiting for it is left out.
    fn of_steps(&self, schedule: &Schedule) -> Profile {
        let ((nodes, owners), mut spans) = (nodes_of(&schedule.steps), Vec::new());
        for (run, times) in self.steps.iter().enumerate() {
            let span = |(&(start, time), &node): (&(_, Sample), _)| Span {
                node,
                run,
                start,
                duration: time.device.unwrap_or(time.host),
            };
            spans.extend(times.iter().zip(&owners).map(span));
        }
        averaged(nodes, &spans, self.runs())
    }

    fn of_calls(&self, calls: Vec<NodeCall>) -> Profile {
        let (mut nodes, mut known, mut spans) = (Vec::new(), HashMap::new(), Vec::new());
        for call in
            calls.into_iter().filter(|call| self.counts.get(call.run as usize) == Some(&true))
        {
            let node = *known.entry((call.name.clone(), call.kind.clone())).or_insert_with(|| {
                nodes.push(Node {
                    name: call.name,
                    kind: call.kind,
                    bytes: call.bytes,
                    ..Node::default()
                });
                nodes.len() - 1
            });
            spans.push(Span {
                node,
                run: call.run as usize,
                start: call.start,
                duration: call.duration,
            });
        }
        averaged(nodes, &spans, self.runs())
    }
}

impl ModelState<'_> {
    /// Gives the model to the second worker, traced or step by step. Each step is checked there.
    pub(super) fn begin_tracing(
        &mut self,
        model: ModelContext,
        progress: &mut dyn FnMut([usize; 2]),
    ) -> Result<(), Interrupted> {
        self.aside(|this| {
            this.session.open(model.context)?;
            let Some(loaded) = &this.own.loaded else { return Ok(()) };
            let begun = this.session.turn(|worker| match loaded {
                Loaded::Steps(schedule) => {
                    worker.alloc_model(schedule.buffers.clone()).map(|_| Ok(()))
                }
                Loaded::Whole(file) => {
                    let (exchange, job) = (&model.context.exchange, model.job);
                    let traced = worker.load_model(ModelFile { traced: true, ..file.clone() });
                    let fed =
                        traced.and_then(|_| loaded.feed(worker, exchange, &job.graph, &job.inputs));
                    if_supported(fed.map(drop))
                }
            })?;
            this.own.tracing = this.or_warn(begun).map(|()| Tracing::default());
            this.check_steps(model, progress)?
                .into_iter()
                .for_each(|fault| this.session.wrong(fault));
            Ok(())
        })
    }

    fn or_warn<T>(&mut self, answer: Option<Result<T, String>>) -> Option<T> {
        answer?.map_err(|reason| self.warnings.push(format!("it has no profile: {reason}"))).ok()
    }

    /// Makes the traced runs that are due after the timed ones so far.
    pub(super) fn trace(&mut self, pacer: Pacer) -> Result<(), Interrupted> {
        let Some(mut tracing) = self.own.tracing.take() else { return Ok(()) };
        let due = (self.own.timed_runs / TIMED_FOR_EACH).clamp(1, MOST_RUNS) - tracing.runs();
        let warms_up = due > 0 && (tracing.counts.is_empty() || pacer.warms_up(self.own.run_time));
        let runs = repeat_n(false, warms_up.into()).chain(repeat_n(true, due.min(MOST_IN_A_TURN)));
        let is_whole = matches!(self.own.loaded, Some(Loaded::Whole(_)));
        let read_back = self.own.read_back.clone();
        let turn = |worker: &mut Worker| {
            read_back.map(|output| worker.end_runs_with_read(output)).transpose()?;
            for counts in runs {
                match is_whole {
                    true => drop(worker.time_model(1)?),
                    false => {
                        tracing.steps.extend(Some(worker.time_each_list()?).filter(|_| counts))
                    }
                }
                tracing.counts.push(counts);
                pacer.sleep_between_runs();
            }
            Ok(())
        };
        self.aside(|this| this.session.turn(turn))?;
        self.own.tracing = Some(tracing);
        Ok(())
    }

    /// Sums up the traced runs, and ends their worker.
    pub(super) fn end_tracing(&mut self) -> Result<(), Interrupted> {
        self.aside(|this| {
            this.own.profile = match (this.own.tracing.take(), &this.own.loaded) {
                (Some(tracing), Some(Loaded::Steps(schedule))) => Some(tracing.of_steps(schedule)),
                (Some(tracing), _) => {
                    let calls = this.session.turn(|worker| if_supported(worker.profile()))?;
                    this.or_warn(calls).map(|calls| tracing.of_calls(calls))
                }
                (None, _) => None,
            };
            this.session.backend.kill_worker();
            Ok(())
        })
    }
}

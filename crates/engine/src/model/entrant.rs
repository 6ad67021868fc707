//! One backend's way through a model, from the first run to the verdict.

use etalon_host::Exchange;
use etalon_onnx::{Data, Layouts, Rounding};
use etalon_reference::Math;
use etalon_results::{ModelResult, Profile, Status};

use super::loaded::{Loaded, fetch, if_supported};
use super::profile::Tracing;
use super::yardstick::{Miss, Yardstick};
use super::{Job, steps};
use crate::attempt::{Attempt, nanoseconds};
use crate::contender::Contender;
use crate::error::Interrupted;
use crate::random::Stream;

/// What every backend is checked by.
#[derive(Clone, Copy)]
pub(super) struct Checker<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) yardstick: &'a Yardstick<'a>,
    pub(super) exchange: &'a Exchange,
    pub(super) stream: Stream,
}

pub(super) struct Entrant<'a> {
    pub(super) attempt: Attempt<'a>,
    pub(super) loaded: Option<Loaded>,
    pub(super) result: ModelResult,
    pub(super) tracing: Option<Tracing>,
    pub(super) profile: Option<Profile>,
    /// Why its time does not count, if it is not wrong either.
    pub(super) unchecked: Option<String>,
    /// The worker's resident bytes before it had the model.
    resident: Option<u64>,
    /// What it first made of the job's other inputs.
    other_outputs: Vec<Data>,
}

impl<'a> Entrant<'a> {
    pub(super) fn new(contender: &'a mut Contender) -> Entrant<'a> {
        Entrant {
            attempt: Attempt::new(contender),
            loaded: None,
            result: ModelResult::default(),
            tracing: None,
            profile: None,
            unchecked: None,
            resident: None,
            other_outputs: Vec::new(),
        }
    }

    pub(super) fn note_resident(&mut self) -> Result<(), Interrupted> {
        self.resident =
            self.attempt.turn(|worker| Ok(worker.resident_bytes()))?.flatten().map(|[now, _]| now);
        Ok(())
    }

    fn math(&self) -> Math {
        self.attempt.contender.choice.spec.math
    }

    fn infer(&mut self, by: Checker, inputs: &[Data]) -> Result<Option<Vec<Data>>, Interrupted> {
        let Some(loaded) = &self.loaded else { return Ok(None) };
        let ran =
            self.attempt.turn(|worker| loaded.infer(worker, by.exchange, &by.job.graph, inputs))?;
        Ok(ran.map(|(took, outputs)| {
            self.result.first_run_ns.get_or_insert(nanoseconds(took));
            self.attempt.quickest_call = self.attempt.quickest_call.min(took);
            outputs
        }))
    }

    /// The other inputs go first, so that an answer which is kept from the first run is wrong.
    pub(super) fn check_before_timing(&mut self, by: Checker) -> Result<(), Interrupted> {
        if let Some(others) = &by.job.others {
            self.other_outputs = self.infer(by, others)?.unwrap_or_default();
        }
        let Some(outputs) = self.infer(by, &by.job.inputs)? else { return Ok(()) };
        self.attempt.warnings.extend(by.yardstick.warnings());
        let unknown = by.yardstick.unknown();
        if !unknown.is_empty() {
            self.unchecked = Some(format!(
                "the model cannot be lowered, so there is no reference for {}; give --expect NAME=FILE.npy",
                unknown.join(", ")
            ));
        } else if outputs.is_empty() && matches!(self.loaded, Some(Loaded::Whole(_))) {
            self.unchecked = Some("it has only targets; name an --output to check".to_owned());
        }
        self.judge(by, &outputs, "")
    }

    /// Checks what the timed runs have left, and that other inputs are still heeded.
    pub(super) fn check_after_timing(&mut self, by: Checker) -> Result<(), Interrupted> {
        let Some(loaded) = &self.loaded else { return Ok(()) };
        let asked = self.attempt.turn(|worker| {
            Ok((worker.resident_bytes(), loaded.outputs(worker, by.exchange, &by.job.graph)?))
        })?;
        let Some((resident, outputs)) = asked else { return Ok(()) };
        self.result.peak_memory_bytes =
            resident.zip(self.resident).map(|([_, peak], before)| peak.saturating_sub(before));
        if self.unchecked.is_some() {
            return Ok(());
        }
        self.judge(by, &outputs, "right at first, but wrong after timing: ")?;
        let Some(others) = &by.job.others else { return Ok(()) };
        let (again, math) = (self.infer(by, others)?.unwrap_or_default(), self.math());
        let mut pairs = by.job.graph.outputs.iter().zip(again.iter().zip(&self.other_outputs));
        let finding = pairs.find_map(|(name, (now, first))| {
            Some((name, by.yardstick.disagreement([now, first], math)?))
        });
        if let Some((name, finding)) = finding {
            self.attempt.wrong(format!(
                "on other inputs, `{name}` is not after timing what it was before: {finding}"
            ));
        }
        Ok(())
    }

    /// Ends the attempt if an output is wrong, and says where that begins.
    fn judge(&mut self, by: Checker, outputs: &[Data], when: &str) -> Result<(), Interrupted> {
        let (checks, misses) = by.yardstick.judge(outputs, self.math());
        self.result.outputs = checks;
        let Some(first) = misses.first() else { return Ok(()) };
        let is_wrong = |miss: &&Miss| !by.yardstick.is_sensitive(miss);
        let Some(miss) = misses.iter().find(is_wrong) else {
            self.unchecked = Some(format!(
                "{}. But rounding alone moves the reference's nearly as far, so these inputs cannot tell",
                first.finding
            ));
            return Ok(());
        };
        let cause = match self.loaded {
            Some(Loaded::Steps(_)) => self.check_steps(by)?,
            _ => self.first_divergence(by)?,
        };
        let cause = match cause {
            Some(cause) => format!("; {cause}"),
            None if by.yardstick.disputes(miss) => {
                "; the reference differs from that file too, so check that it is of these inputs"
                    .to_owned()
            }
            None if self.result.steps == Some(self.result.steps_checked) => {
                "; each step is right when it is run alone".to_owned()
            }
            None => String::new(),
        };
        self.attempt.wrong(format!("{when}{}{cause}", miss.finding));
        Ok(())
    }

    /// Prepares each step as a list of its own, in place of any others, and checks it. Gives a
    /// sentence on the first that is wrong.
    pub(super) fn check_steps(&mut self, by: Checker) -> Result<Option<String>, Interrupted> {
        let Some(loaded @ Loaded::Steps(schedule)) = &self.loaded else { return Ok(None) };
        self.attempt.turn(|worker| {
            worker.release_lists()?;
            schedule
                .steps
                .iter()
                .try_for_each(|one| worker.prepare_list(vec![one.step.clone()]).map(drop))?;
            loaded.feed(worker, by.exchange, &by.job.graph, &by.job.inputs)
        })?;
        let findings = steps::check(&mut self.attempt, by.exchange, schedule, by.stream)?;
        self.result.steps_checked = findings.passed;
        let (node, sentence) = findings.fault.unzip();
        self.result.diverges_at = node;
        Ok(sentence)
    }

    /// The same for a whole model, which is loaded again with the result of each node as an output.
    fn first_divergence(&mut self, by: Checker) -> Result<Option<String>, Interrupted> {
        let ((graph, nodes), math) = (by.job.graph.opened_up(), self.math());
        let program = graph.lower(&by.job.inputs, Layouts::Free).and_then(|program| {
            program.schedule(0, by.job.room)?;
            program.evaluate(Rounding::Nearest, by.yardstick.stop)
        });
        let (Ok(expected), Ok((file, _kept))) = (program, by.job.file_of(&graph)) else {
            return Ok(None);
        };
        let found = self.attempt.turn(|worker| {
            worker.free_model()?;
            if if_supported(worker.load_model(file.clone()))?.is_err() {
                return Ok(None);
            }
            Loaded::Whole(file).feed(worker, by.exchange, &graph, &by.job.inputs)?;
            worker.run_model(0)?;
            for ((name, node), expected) in graph.outputs.iter().zip(&nodes).zip(&expected) {
                let actual = fetch(worker, by.exchange, name)?.ok();
                if let Some(finding) =
                    actual.and_then(|actual| by.yardstick.finding([&actual, expected], math))
                {
                    return Ok(Some((
                        node.name.clone(),
                        format!("the first node that diverges is {node}: {finding}"),
                    )));
                }
            }
            Ok(None)
        })?;
        let (node, sentence) = found.flatten().unzip();
        self.result.diverges_at = node;
        Ok(sentence)
    }

    pub(super) fn status(&self) -> Status {
        let live = if self.unchecked.is_some() { Status::Unchecked } else { Status::Ok };
        self.attempt.ending.as_ref().map_or(live, |ending| ending.status)
    }
}

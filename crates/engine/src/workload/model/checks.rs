//! Checks a backend's outputs for a model, and finds the node where a wrong one begins.

use etalon_onnx::{Data, Layouts, Rounding};

use super::loaded::{Loaded, fetch, write_constants};
use super::noise::Noise;
use super::reference::Mismatch;
use super::similarity::similarity;
use super::{ModelContext, ModelJob, ModelState, steps};
use crate::backend::if_supported;
use crate::error::Interrupted;
use crate::timing::nanoseconds;
use crate::workload::refusals;

impl ModelState<'_> {
    fn infer(
        &mut self,
        model: ModelContext,
        inputs: &[Data],
    ) -> Result<Option<Vec<Data>>, Interrupted> {
        let Some(loaded) = &self.own.loaded else { return Ok(None) };
        let ran = self.session.turn(|worker| {
            loaded.infer(worker, &model.context.exchange, &model.job.graph, inputs)
        })?;
        Ok(ran.map(|(times, outputs)| {
            self.own.result.first_run_ns.get_or_insert(nanoseconds(times.call));
            self.quickest_call = self.quickest_call.min(times.call);
            // Only the second run is on values that are new to the backend, and that the reference has.
            if model.job.others.is_some()
                && !self.own.other_outputs.is_empty()
                && self.blocks.is_empty()
            {
                self.note_checked_call(times);
            }
            outputs
        }))
    }

    /// The other inputs go first, so that an answer which is kept from the first run is wrong. Without
    /// any there are still two runs, so that the quickest is not the one that compiles.
    pub(super) fn check_before_timing(&mut self, model: ModelContext) -> Result<(), Interrupted> {
        let others = model.job.others.as_ref().unwrap_or(&model.job.inputs);
        self.own.other_outputs = self.infer(model, others)?.unwrap_or_default();
        let Some(outputs) = self.infer(model, &model.job.inputs)? else { return Ok(()) };
        self.warnings.extend(model.reference.warnings());
        let shapes = outputs.iter().map(|own| own.shape().to_vec());
        self.own.result.output_shapes =
            model.job.graph.outputs.iter().cloned().zip(shapes).collect();
        let first = model.first.filter(|_| model.job.has_shared_inputs);
        self.own.result.similarity = first.zip(outputs.first()).and_then(|(first, output)| {
            let name = &model.job.graph.outputs[0];
            let (_, expected) =
                first.outputs.iter().find(|own| own.0 == *name).or(first.outputs.first())?;
            similarity(name, output, expected.as_ref()?)
        });
        let unknown = model.reference.unknown();
        if !unknown.is_empty() {
            let random = model.job.random_nodes();
            self.unchecked = Some(match random.is_empty() {
                true => format!(
                    "the model cannot be lowered, so there is no reference for {}; give --expect NAME=FILE.npy, or --reference BACKEND",
                    unknown.join(", ")
                ),
                false => format!(
                    "no two runs need agree, so there is no reference:\n{}",
                    refusals::list(&random)
                ),
            });
        } else if outputs.is_empty() && matches!(self.own.loaded, Some(Loaded::Whole(_))) {
            self.unchecked = Some("it has only targets; name an --output to check".to_owned());
        }
        if let Some(name) = model.reference.unheeded([&outputs, &self.own.other_outputs]) {
            self.session.wrong(format!("`{name}` is what it was for other inputs"));
            return Ok(());
        }
        self.compare(model, &outputs, "")
    }

    /// Checks what the timed runs have left, and that other inputs are still heeded.
    pub(super) fn check_after_timing(&mut self, model: ModelContext) -> Result<(), Interrupted> {
        let Some(loaded) = &self.own.loaded else { return Ok(()) };
        let asked = self.session.turn(|worker| {
            let (exchange, job) = (&model.context.exchange, model.job);
            let resident = worker.resident_bytes();
            // The values of its last timed run are gone.
            let outputs = match self.fresh {
                Some(_) => loaded.infer(worker, exchange, &job.graph, &job.inputs)?.1,
                None => loaded.outputs(worker, exchange, &job.graph)?.0,
            };
            Ok((resident, outputs))
        })?;
        let Some((resident, outputs)) = asked else { return Ok(()) };
        let peak =
            resident.zip(self.own.resident).map(|([_, peak], before)| peak.saturating_sub(before));
        self.own.result.peak_memory_bytes = self.own.result.peak_memory_bytes.or(peak);
        if self.unchecked.is_some() {
            return Ok(());
        }
        self.compare(model, &outputs, "right at first, but wrong after timing: ")?;
        let Some(others) = &model.job.others else { return Ok(()) };
        let again = self.infer(model, others)?.unwrap_or_default();
        if let Some((name, mismatch)) = self.disagreement(model, [&again, &self.own.other_outputs])
        {
            self.session.wrong(format!(
                "on other inputs, `{name}` is not after timing what it was before: {mismatch}"
            ));
        }
        Ok(())
    }

    /// Shuffled inputs have no reference, so the last run on them is held against an ordinary one.
    pub(super) fn check_fresh(&mut self, model: ModelContext) -> Result<(), Interrupted> {
        let Some((loaded, inputs)) = self.own.loaded.as_ref().zip(self.own.unchecked_inputs.take())
        else {
            return Ok(());
        };
        let ModelJob { graph, inputs: timed, .. } = model.job;
        let exchange = &model.context.exchange;
        let both = self.session.turn(|worker| {
            let (hot, _) = loaded.outputs(worker, exchange, graph)?;
            loaded.infer(worker, exchange, graph, timed)?;
            Ok([hot, loaded.infer(worker, exchange, graph, &inputs)?.1])
        })?;
        let Some([hot, ordinary]) = both.filter(|_| self.unchecked.is_none()) else {
            return Ok(());
        };
        if let Some((name, mismatch)) = self.disagreement(model, [&hot, &ordinary]) {
            self.session.wrong(format!(
                "straight after a run on other inputs, `{name}` is not what it is otherwise: {mismatch}"
            ));
        }
        Ok(())
    }

    /// The first output that differs between two runs on the same inputs, and how.
    fn disagreement<'j>(
        &self,
        model: ModelContext<'j>,
        [one, other]: [&[Data]; 2],
    ) -> Option<(&'j str, String)> {
        let mut pairs = model.job.graph.outputs.iter().zip(one.iter().zip(other));
        pairs.find_map(|(name, (one, other))| {
            Some((&**name, model.reference.disagreement([one, other], self.session.math())?))
        })
    }

    /// Ends the session if an output is wrong, and says where that begins.
    fn compare(
        &mut self,
        model: ModelContext,
        outputs: &[Data],
        when: &str,
    ) -> Result<(), Interrupted> {
        let (checks, mismatches) = model.reference.compare(outputs, self.session.math());
        self.own.result.outputs = checks;
        let Some(first) = mismatches.first() else { return Ok(()) };
        let is_wrong = |mismatch: &&Mismatch| !model.reference.is_sensitive(mismatch);
        let Some(mismatch) = mismatches.iter().find(is_wrong) else {
            self.unchecked = Some(format!(
                "{}. But rounding alone moves the reference's nearly as far, so these inputs cannot tell",
                first.text
            ));
            return Ok(());
        };
        let cause = match self.own.loaded {
            Some(Loaded::Steps(_)) => self.check_steps(model, &mut |_| {})?,
            _ => self.first_divergence(model)?,
        };
        let cause = match cause {
            Some(cause) => format!("; {cause}"),
            None if model.job.expected[mismatch.output].is_none()
                && model.reference.disputes(mismatch) =>
            {
                "; Etalon's own reference differs from that backend too".to_owned()
            }
            None if model.reference.disputes(mismatch) => {
                "; the reference differs from that file too, so check that it is of these inputs"
                    .to_owned()
            }
            None if self.own.result.steps == Some(self.own.result.steps_checked) => {
                "; each step is right when it is run alone".to_owned()
            }
            None => String::new(),
        };
        self.session.wrong(format!("{when}{}{cause}", mismatch.text));
        Ok(())
    }

    /// Prepares each step as a list of its own, in place of any others, and checks it. Gives a
    /// sentence on the first that is wrong.
    pub(super) fn check_steps(
        &mut self,
        model: ModelContext,
        progress: &mut dyn FnMut([usize; 2]),
    ) -> Result<Option<String>, Interrupted> {
        let Some(loaded @ Loaded::Steps(schedule)) = &self.own.loaded else { return Ok(None) };
        self.session.turn(|worker| {
            worker.release_lists()?;
            // The backend may have discarded the weights of the whole list.
            write_constants(worker, &model.context.exchange, schedule)?;
            schedule
                .steps
                .iter()
                .try_for_each(|one| worker.prepare_list(vec![one.step.clone()]).map(drop))?;
            loaded.feed(worker, &model.context.exchange, &model.job.graph, &model.job.inputs)
        })?;
        let verdict = steps::check(
            &mut self.session,
            &model.context.exchange,
            schedule,
            model.stream,
            progress,
        )?;
        self.own.result.steps_checked = verdict.passed;
        let (node, sentence) = verdict.fault.unzip();
        self.own.result.diverges_at = node;
        Ok(sentence)
    }

    /// The same for a whole model, which is loaded again with the result of each node as an output.
    fn first_divergence(&mut self, model: ModelContext) -> Result<Option<String>, Interrupted> {
        let ((graph, nodes), math) = (model.job.graph.opened_up(), self.session.math());
        let program = graph.lower(&model.job.inputs, Layouts::Free).and_then(|program| {
            program.schedule(0, model.job.room)?;
            let evaluate = |rounding| program.evaluate(rounding, model.reference.stop);
            let mut noise = Vec::new();
            if program.is_quantised() {
                let flipped = evaluate(Rounding::Flipped(true))?
                    .into_iter()
                    .zip(evaluate(Rounding::Flipped(false))?);
                noise.extend(flipped.map(|(one, other)| Noise::of([&one, &other])));
            }
            Ok((evaluate(Rounding::Nearest)?, noise))
        });
        let (Ok((expected, noise)), Ok((file, _kept))) = (program, model.job.file_of(&graph))
        else {
            return Ok(None);
        };
        let found = self.session.turn(|worker| {
            worker.free_model()?;
            if if_supported(worker.load_model(file.clone()))?.is_err() {
                return Ok(None);
            }
            Loaded::Whole(file).feed(worker, &model.context.exchange, &graph, &model.job.inputs)?;
            worker.run_model(0)?;
            for (at, (name, node)) in graph.outputs.iter().zip(&nodes).enumerate() {
                let actual = fetch(worker, &model.context.exchange, name)?.ok();
                if let Some(mismatch) = actual.and_then(|(actual, _)| {
                    model.reference.mismatch([&actual, &expected[at]], noise.get(at), math)
                }) {
                    return Ok(Some((
                        node.name.clone(),
                        format!("the first node that diverges is {node}: {mismatch}"),
                    )));
                }
            }
            Ok(None)
        })?;
        let (node, sentence) = found.flatten().unzip();
        self.own.result.diverges_at = node;
        Ok(sentence)
    }
}

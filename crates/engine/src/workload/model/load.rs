//! Finds the best form of a model that a backend accepts.

use std::time::{Duration, Instant};

use etalon_core::ModelFile;
use etalon_host::{Exchange, Failure, Worker};
use etalon_onnx::{Layouts, Schedule, Scheduled};
use etalon_results::{Status, Unsupported};

use super::loaded::{Loaded, place};
use super::routing::{Form, best_form};
use super::steps::transform_tile;
use super::{ModelJob, ModelState};
use crate::backend::{RunContext, if_supported};
use crate::error::Interrupted;
use crate::timing::nanoseconds;
use crate::verify::GUARD_BYTES;
use crate::workload::{refusals, rest};

/// As with `Identity` or `Reshape` alone, whose outputs are views of their inputs.
const NO_STEPS: &str = "the model computes nothing";

enum Answer<'s> {
    /// With the times to place it and to prepare it.
    Accepted([Duration; 2]),
    /// With each step that is refused, and why.
    Refused(Vec<(&'s Scheduled, String)>),
    /// It refuses the list, for this reason, though none of its steps alone.
    RefusedAsList(String),
}

fn ask<'s>(
    worker: &mut Worker,
    exchange: &Exchange,
    schedule: &'s Schedule,
) -> Result<Answer<'s>, Failure> {
    let placed = place(worker, exchange, schedule)?;
    let reason = match if_supported(worker.prepare_list(schedule.list()))? {
        Ok(prepared) => return Ok(Answer::Accepted([placed, prepared])),
        Err(reason) => reason,
    };
    // A backend names only the first step that it refuses.
    let mut refused = Vec::new();
    for one in &schedule.steps {
        refused.extend(
            if_supported(worker.prepare_list(vec![one.step.clone()]))?.err().map(|why| (one, why)),
        );
        worker.release_lists()?;
    }
    Ok(if refused.is_empty() { Answer::RefusedAsList(reason) } else { Answer::Refused(refused) })
}

impl ModelState<'_> {
    /// Gets the model into the backend, or else ends the session.
    pub(super) fn load(
        &mut self,
        context: &RunContext,
        job: &ModelJob,
        file: Option<&ModelFile>,
    ) -> Result<(), Interrupted> {
        self.session.open(context)?;
        if let Some(file) = file.filter(|_| self.session.backend.takes_whole_models()) {
            self.note_resident()?;
            match self.session.turn(|worker| if_supported(worker.load_model(file.clone())))? {
                Some(Ok(took)) => {
                    self.own.result.load_ns = Some(nanoseconds(took));
                    self.own.loaded = Some(Loaded::Whole(file.clone()));
                }
                Some(Err(reason)) => self.session.end(Status::Unsupported, reason),
                None => {}
            }
            return Ok(());
        }
        let Ok(program) = &job.program else {
            self.give_up("the model cannot be lowered to steps", job.obstacles());
            return Ok(());
        };
        let form = match self.session.backend.rest() {
            Some(_) => self.session.turn(|worker| best_form(worker, job, program))?,
            None => Some(Form::of(program.clone(), Layouts::Free)),
        };
        let Some(form) = form else { return Ok(()) };
        if self.session.backend.rest().is_some() {
            // Its memory owes nothing to the forms that were tried.
            self.session.backend.kill_worker();
        }
        let mut is_plain = form.layouts == Layouts::Plain;
        let mut refused = self.offer(context, job, form)?;
        if !refused.is_empty()
            && let Ok(plain) = job.graph.lower(&job.inputs, Layouts::Plain)
        {
            (refused, is_plain) =
                (self.offer(context, job, Form::of(plain, Layouts::Plain))?, true);
        }
        if is_plain && self.own.loaded.is_some() {
            self.warnings.push(
                "it refused strided or channels-last operands, so it was given plain ones"
                    .to_owned(),
            );
        }
        if let (Some(other), Some(Loaded::Steps(schedule))) =
            (self.session.backend.rest(), &self.own.loaded)
        {
            let own = self
                .session
                .turn(|worker| rest::own_steps(worker, &Vec::from_iter(&schedule.steps)))?;
            self.own.result.rest =
                own.map(|own| rest::describe(&other, &own, schedule.steps.len()));
            if self.own.result.rest.as_ref().is_some_and(|rest| rest.own_steps == 0) {
                self.session.end(Status::Unsupported, rest::NO_STEP.to_owned());
            }
        }
        if !refused.is_empty() {
            self.give_up("it lacks steps of these nodes", refused);
        }
        Ok(())
    }

    fn note_resident(&mut self) -> Result<(), Interrupted> {
        let resident = self.session.turn(|worker| Ok(worker.resident_bytes()))?;
        self.own.resident = resident.flatten().map(|[now, _]| now);
        Ok(())
    }

    fn give_up(&mut self, why: &str, nodes: Vec<Unsupported>) {
        if self.is_live() {
            self.session.end(Status::Unsupported, format!("{why}:\n{}", refusals::list(&nodes)));
            self.own.result.unsupported = nodes;
        }
    }

    /// Offers a program with ever fewer fusions. Gives the nodes that are refused even so.
    fn offer(
        &mut self,
        context: &RunContext,
        job: &ModelJob,
        Form { program, layouts, mut unwanted }: Form,
    ) -> Result<Vec<Unsupported>, Interrupted> {
        loop {
            let started = Instant::now();
            let schedule = match job.offer(&program, &unwanted).schedule(GUARD_BYTES, job.room) {
                Ok(schedule) => schedule,
                Err(why) => {
                    self.session.end(Status::Error, why.to_string());
                    return Ok(Vec::new());
                }
            };
            let lowered = job.took + started.elapsed();
            self.session.open(context)?;
            self.note_resident()?;
            let refused =
                match self.session.turn(|worker| ask(worker, &context.exchange, &schedule))? {
                    None => return Ok(Vec::new()),
                    Some(Answer::Refused(refused)) => refused,
                    Some(Answer::RefusedAsList(reason)) => match schedule.steps.first() {
                        Some(first) => vec![(first, format!("the list as a whole: {reason}"))],
                        None => {
                            let why = format!("{NO_STEPS}, and it refuses an empty list: {reason}");
                            self.session.end(Status::Unsupported, why);
                            return Ok(Vec::new());
                        }
                    },
                    Some(Answer::Accepted([placed, prepared])) => {
                        self.own.result.load_ns = Some(nanoseconds(lowered + placed));
                        self.own.result.prepare_ns = Some(nanoseconds(prepared));
                        self.own.result.buffer_bytes = Some(schedule.buffers.iter().sum());
                        self.own.result.steps = Some(schedule.steps.len());
                        if schedule.steps.is_empty() {
                            self.warnings
                                .push(format!("{NO_STEPS}, so its time is an empty call's"));
                        }
                        self.warnings.extend(job.fixed_note());
                        let largest = |worker: &mut Worker| {
                            schedule
                                .steps
                                .iter()
                                .try_fold(0, |most, one| Ok(transform_tile(worker, one)?.max(most)))
                        };
                        self.session.tile = self.session.turn(largest)?.unwrap_or(0);
                        self.own.loaded = Some(Loaded::Steps(schedule));
                        return Ok(Vec::new());
                    }
                };
            // The next offer gets a new worker, whose memory and caches owe nothing to this one.
            self.session.backend.kill_worker();
            let (known, fused) =
                (unwanted.len(), refused.iter().filter(|(one, _)| !one.fused.is_empty()));
            unwanted.extend(fused.map(|(one, _)| one.case.id().to_owned()));
            let is_hopeless =
                layouts == Layouts::Free && refused.iter().any(|(one, _)| one.fused.is_empty());
            if unwanted.len() == known || is_hopeless {
                let mut nodes = Vec::from_iter(
                    refused.iter().map(|(one, why)| refusals::of_node(&one.origin, why)),
                );
                nodes.dedup_by(|a, b| a.name == b.name);
                return Ok(nodes);
            }
        }
    }
}

//! Finds the best form of a model that a backend accepts.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use etalon_core::ModelFile;
use etalon_host::{Exchange, Failure, Worker};
use etalon_onnx::{Layouts, Program, Schedule, Scheduled};
use etalon_results::{Status, Unsupported};

use super::entrant::Entrant;
use super::loaded::{Loaded, if_supported, place};
use super::{Job, refusals};
use crate::attempt::nanoseconds;
use crate::contender::Workshop;
use crate::error::Interrupted;
use crate::layout::GUARD_BYTES;

enum Answer<'s> {
    /// With the times to place it and to prepare it.
    Accepted([Duration; 2]),
    /// With each step that is refused, and why.
    Refused(Vec<(&'s Scheduled, String)>),
}

fn ask<'s>(
    worker: &mut Worker,
    exchange: &Exchange,
    schedule: &'s Schedule,
) -> Result<Answer<'s>, Failure> {
    let placed = place(worker, exchange, schedule)?;
    let steps = schedule.steps.iter().map(|one| one.step.clone()).collect();
    let reason = match if_supported(worker.prepare_list(steps))? {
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
    if refused.is_empty() {
        refused.extend(
            schedule.steps.first().map(|first| (first, format!("the list as a whole: {reason}"))),
        );
    }
    Ok(Answer::Refused(refused))
}

impl Entrant<'_> {
    /// Gets the model into the backend, or else ends the attempt.
    pub(super) fn load(
        &mut self,
        workshop: &Workshop,
        job: &Job,
        file: Option<&ModelFile>,
    ) -> Result<(), Interrupted> {
        self.attempt.open(workshop)?;
        if let Some(file) = file.filter(|_| self.attempt.contender.takes_whole_models()) {
            self.note_resident()?;
            match self.attempt.turn(|worker| if_supported(worker.load_model(file.clone())))? {
                Some(Ok(took)) => {
                    self.result.load_ns = Some(nanoseconds(took));
                    self.loaded = Some(Loaded::Whole(file.clone()));
                }
                Some(Err(reason)) => self.attempt.end(Status::Unsupported, reason),
                None => {}
            }
            return Ok(());
        }
        let Ok(program) = &job.program else {
            self.give_up("the model cannot be lowered to steps", job.obstacles());
            return Ok(());
        };
        let mut refused = self.offer(workshop, job, program, Layouts::Free)?;
        if !refused.is_empty()
            && let Ok(plain) = job.graph.lower(&job.inputs, Layouts::Plain)
        {
            refused = self.offer(workshop, job, &plain, Layouts::Plain)?;
            self.attempt.warnings.extend(self.loaded.as_ref().map(|_| {
                "it refused strided or channels-last operands, so it was given plain ones"
                    .to_owned()
            }));
        }
        if !refused.is_empty() {
            self.give_up("it lacks steps of these nodes", refused);
        }
        Ok(())
    }

    fn give_up(&mut self, why: &str, nodes: Vec<Unsupported>) {
        if self.attempt.is_live() {
            self.attempt.end(Status::Unsupported, format!("{why}:\n{}", refusals::list(&nodes)));
            self.result.unsupported = nodes;
        }
    }

    /// Offers a program with ever fewer fusions. Gives the nodes that are refused even so.
    fn offer(
        &mut self,
        workshop: &Workshop,
        job: &Job,
        program: &Program,
        layouts: Layouts,
    ) -> Result<Vec<Unsupported>, Interrupted> {
        let mut unwanted = HashSet::new();
        loop {
            let started = Instant::now();
            let schedule = match job.offer(program, &unwanted).schedule(GUARD_BYTES, job.room) {
                Ok(schedule) => schedule,
                Err(why) => {
                    self.attempt.end(Status::Error, why.to_string());
                    return Ok(Vec::new());
                }
            };
            let lowered = job.took + started.elapsed();
            if self.attempt.is_live() {
                self.attempt.open(workshop)?;
            }
            self.note_resident()?;
            let refused =
                match self.attempt.turn(|worker| ask(worker, &workshop.exchange, &schedule))? {
                    None => return Ok(Vec::new()),
                    Some(Answer::Refused(refused)) => refused,
                    Some(Answer::Accepted([placed, prepared])) => {
                        self.result.load_ns = Some(nanoseconds(lowered + placed));
                        self.result.prepare_ns = Some(nanoseconds(prepared));
                        self.result.buffer_bytes = Some(schedule.buffers.iter().sum());
                        self.result.steps = Some(schedule.steps.len());
                        self.loaded = Some(Loaded::Steps(schedule));
                        return Ok(Vec::new());
                    }
                };
            // The next offer gets a new worker, whose memory and caches owe nothing to this one.
            self.attempt.contender.dismiss();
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

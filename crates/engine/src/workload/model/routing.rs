//! Finds the form of a model in which a backend with `rest=` gets all the nodes that it could run.
//!
//! The other backend takes any fused step and any layout, so nothing is ever refused, and the usual fallbacks never come.

use std::collections::HashSet;

use etalon_host::{Failure, Worker};
use etalon_onnx::{Layouts, Origin, Program, Schedule, Scheduled};

use super::ModelJob;
use crate::verify::GUARD_BYTES;
use crate::workload::rest::own_steps;

/// A program with its layouts, and the ids of the fused steps that it must do without.
pub(super) struct Form {
    pub(super) program: Program,
    pub(super) layouts: Layouts,
    pub(super) unwanted: HashSet<String>,
}

fn nodes(step: &Scheduled) -> impl Iterator<Item = String> {
    [&step.origin].into_iter().chain(&step.fused).map(Origin::to_string)
}

/// The nodes of the steps that the worker's own backend takes.
fn own_nodes(worker: &mut Worker, schedule: &Schedule) -> Result<HashSet<String>, Failure> {
    worker.alloc_model(schedule.buffers.clone())?;
    let own = own_steps(worker, &Vec::from_iter(&schedule.steps))?;
    worker.free_model()?;
    Ok(own.into_iter().flat_map(nodes).collect())
}

/// With the nodes that the backend takes in it. None if it does not fit in memory.
fn best_fusion(
    worker: &mut Worker,
    job: &ModelJob,
    program: Program,
    layouts: Layouts,
) -> Result<Option<(Form, usize)>, Failure> {
    let schedule = |program: &Program| program.schedule(GUARD_BYTES, job.room).ok();
    let fused = |unwanted: &HashSet<String>| schedule(&job.offer(&program, unwanted));
    let ids = |steps: &Schedule, is_picked: &dyn Fn(&Scheduled) -> bool| {
        let picked = steps.steps.iter().filter(|one| !one.fused.is_empty() && is_picked(one));
        HashSet::from_iter(picked.map(|one| one.case.id().to_owned()))
    };
    let (Some(unfused), Some(mut offered)) = (schedule(&program), fused(&HashSet::new())) else {
        return Ok(None);
    };
    let mut wanted = own_nodes(worker, &unfused)?;
    // A pattern of nodes may be one op, which a layer then takes for its activation.
    if let Some(patterns) = fused(&ids(&offered, &|one| one.case.id().contains("activation="))) {
        wanted.extend(own_nodes(worker, &patterns)?);
    }
    let mut unwanted = HashSet::new();
    loop {
        let (own, known) = (own_nodes(worker, &offered)?, unwanted.len());
        unwanted.extend(ids(&offered, &|one| {
            nodes(one).any(|node| wanted.contains(&node) && !own.contains(&node))
        }));
        match fused(&unwanted).filter(|_| unwanted.len() > known) {
            Some(next) => offered = next,
            None => return Ok(Some((Form { program, layouts, unwanted }, own.len()))),
        }
    }
}

/// Plain layouts only if they give the backend more.
pub(super) fn best_form(
    worker: &mut Worker,
    job: &ModelJob,
    program: &Program,
) -> Result<Form, Failure> {
    let free = best_fusion(worker, job, program.clone(), Layouts::Free)?;
    let plain = match job.graph.lower(&job.inputs, Layouts::Plain) {
        Ok(plain) => best_fusion(worker, job, plain, Layouts::Plain)?,
        Err(_) => None,
    };
    let best = plain.into_iter().chain(free).max_by_key(|(_, nodes)| *nodes);
    Ok(best.map_or_else(|| Form::of(program.clone(), Layouts::Free), |(form, _)| form))
}

impl Form {
    /// With all fusions.
    pub(super) fn of(program: Program, layouts: Layouts) -> Form {
        Form { program, layouts, unwanted: HashSet::new() }
    }
}

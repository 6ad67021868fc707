//! `etalon model` on several ONNX files or sizes. As many rows as fit in memory are loaded at once, and take turns.

use std::cell::RefCell;
use std::collections::HashMap;

use etalon_host::Launcher;
use etalon_results::{Run, Store};

use super::plan::Plan;
use super::runner::Runner;
use crate::backend::BackendInstance;
use crate::output::{Outcome, records, save_api_logs};
use crate::workload::measure_in_turns;
use crate::workload::model::{FirstFile, ModelJob, ModelSweep, ModelWorkload, PreparedModel};
use crate::{Error, Event};

pub(super) fn run_sweep(
    plan: &Plan,
    sweep: &ModelSweep,
    launcher: &Launcher,
    store: Store,
    tell: &mut dyn FnMut(Event),
) -> Result<Outcome, Error> {
    let models = Vec::from_iter(sweep.rows.iter().map(|row| row.info.clone()));
    let run = Run { cases: models.len(), recorder: false, models, ..plan.describe()? };
    let mut runner = Runner::start(plan, run, launcher, store, tell)?;
    runner.backends.iter_mut().for_each(|backend| drop(backend.kill_worker()));
    let due = Vec::from_iter(
        (0..sweep.rows.len()).filter(|&row| runner.writer.lacks(&sweep.rows[row].id)),
    );
    let mut first_files = HashMap::new();
    for rows in sweep.groups(&due, runner.backends.len()) {
        if let Err(error) = measure_group(&mut runner, sweep, &rows, &mut first_files, tell) {
            return Err(runner.writer.abandon(error));
        }
    }
    runner.finish(tell)
}

/// `first_files` are by row. Such a row is prepared even if its own results are stored.
fn measure_group(
    Runner { plan, context, backends, writer, .. }: &mut Runner,
    sweep: &ModelSweep,
    rows: &[usize],
    first_files: &mut HashMap<usize, FirstFile>,
    tell: &mut dyn FnMut(Event),
) -> Result<(), Error> {
    if context.is_interrupted() {
        return Ok(());
    }
    let jobs = rows.iter().map(|&row| sweep.job(row)).collect::<Result<Vec<ModelJob>, _>>()?;
    let mut models = Vec::new();
    for (&row, job) in rows.iter().zip(&jobs) {
        job.warning
            .iter()
            .for_each(|warning| writer.warn(format!("{}: {warning}", job.name()), tell));
        let first = sweep.rows[row].first;
        if first != row && !first_files.contains_key(&first) {
            let job = sweep.job(first)?;
            let Some(model) =
                PreparedModel::new(&job, context, backends, plan.reference.as_ref(), tell)?
            else {
                return Ok(());
            };
            first_files.insert(first, model.as_first_file());
        }
        let Some(mut model) =
            PreparedModel::new(job, context, backends, plan.reference.as_ref(), tell)?
        else {
            return Ok(());
        };
        match first == row {
            true => drop(first_files.insert(row, model.as_first_file())),
            false => model.first = first_files.get(&first).cloned(),
        }
        models.push(model);
    }

    let twins = |_| backends.iter().map(BackendInstance::twin).collect::<Result<Vec<_>, _>>();
    let mut workers = rows.iter().map(twins).collect::<Result<Vec<_>, _>>()?;
    let shared = RefCell::new(&mut *tell);
    let mut tellers =
        Vec::from_iter(rows.iter().map(|_| |event: Event| shared.borrow_mut()(event)));
    let mut workloads = Vec::from_iter(
        models
            .iter()
            .zip(&mut tellers)
            .map(|(model, tell)| ModelWorkload::new(model, context, &writer.run, true, tell)),
    );
    let entries = workloads.iter_mut().zip(workers.iter_mut().map(Vec::from_iter));
    let states = measure_in_turns(entries.collect(), true);
    let all = Vec::from_iter(
        workloads.iter().zip(states).map(|(own, states)| records(&writer.run, own, &states)),
    );

    let folder = writer.folder().to_owned();
    for ((&row, workers), mut records) in rows.iter().zip(&mut workers).zip(all) {
        let case = (row, &*sweep.rows[row].id, &*sweep.rows[row].info.name);
        save_api_logs(&folder, case, &Vec::from_iter(workers), &mut records)?;
        writer.append(records, tell)?;
    }
    Ok(())
}

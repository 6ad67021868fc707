//! `run`, `check`, `model` and `ab`, each a page that reads from top to bottom.

mod ab;
mod check;
mod comparison;
mod decoder;
mod estimate;
mod large;
mod model;
mod plan;
mod profiler;
mod run;
mod runner;
mod substitutes;
mod support;
mod sweep;
mod tuning;

use etalon_host::Launcher;
use etalon_results::Store;

pub use self::estimate::Estimate;
pub use self::plan::Plan;
use self::runner::Runner;
pub use self::support::{Support, support};
use crate::output::Outcome;
use crate::workload::decoder::DecoderJob;
use crate::workload::model::{ModelJob, ModelSweep};
use crate::{Error, Event};

impl Plan {
    /// Makes the run, or what is left of it. Workers die with the thread that calls this.
    pub fn run(
        &self,
        launcher: &Launcher,
        store: Store,
        tell: &mut dyn FnMut(Event),
    ) -> Result<Outcome, Error> {
        let mut runner = Runner::start(self, self.describe()?, launcher, store, tell)?;
        match &self.gate {
            Some(gate) => ab::compare_cases(&mut runner, gate, tell)?,
            None if self.check_only => check::check_cases(&mut runner, tell)?,
            None => run::time_cases(&mut runner, tell)?,
        }
        runner.finish(tell)
    }

    /// Makes a run of a model, in place of the plan's cases. Workers die with the thread that calls this.
    pub fn run_model(
        &self,
        job: &ModelJob,
        launcher: &Launcher,
        store: Store,
        tell: &mut dyn FnMut(Event),
    ) -> Result<Outcome, Error> {
        model::run_model(self, job, launcher, store, tell)
    }

    /// The same for several ONNX files or sizes.
    pub fn run_sweep(
        &self,
        sweep: &ModelSweep,
        launcher: &Launcher,
        store: Store,
        tell: &mut dyn FnMut(Event),
    ) -> Result<Outcome, Error> {
        sweep::run_sweep(self, sweep, launcher, store, tell)
    }

    /// The same for the phases of some decoders.
    pub fn run_decoders(
        &self,
        job: &DecoderJob,
        launcher: &Launcher,
        store: Store,
        tell: &mut dyn FnMut(Event),
    ) -> Result<Outcome, Error> {
        decoder::run_decoders(self, job, launcher, store, tell)
    }
}

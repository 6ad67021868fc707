//! The outputs of the backend of `--reference`, which are taken as expected.

use etalon_host::allowed_cpus;
use etalon_onnx::Data;

use super::{ModelJob, ModelState};
use crate::backend::{BackendChoice, BackendInstance, RunContext};
use crate::error::{Error, Interrupted};

/// From one run, in a worker of its own. None if the user interrupts.
pub(super) fn outputs(
    choice: &BackendChoice,
    job: &ModelJob,
    context: &RunContext,
) -> Result<Option<Vec<Data>>, Error> {
    let cpus = allowed_cpus()?;
    let mut backend =
        BackendInstance::new(choice, choice.spec.threads.unwrap_or(cpus.len()), &cpus);
    if let Some(reason) = backend.start(context)? {
        return Err(Error::Missing { backend: choice.label.clone(), reason });
    }
    let file = backend.takes_whole_models().then(|| job.file_of(&job.graph)).transpose()?;
    let mut state = ModelState::new(&mut backend);
    let ran = state.load(context, job, file.as_ref().map(|(file, _)| file)).and_then(|()| {
        let Some(loaded) = &state.own.loaded else { return Ok(None) };
        state
            .session
            .turn(|worker| loaded.infer(worker, &context.exchange, &job.graph, &job.inputs))
    });
    match (ran, state.session.exit) {
        (Err(Interrupted), _) => Ok(None),
        (Ok(_), Some(exit)) => Err(Error::at(
            "--reference",
            format!("{} cannot run the model: {}", choice.label, exit.reason),
        )),
        (Ok(ran), None) => Ok(ran.map(|(_, outputs)| outputs)),
    }
}

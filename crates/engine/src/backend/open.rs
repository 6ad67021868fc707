//! Opens the backends of a run, and notes what they are.

use std::path::Path;

use etalon_host::{Trace, allowed_cpus};
use etalon_results::{Run, Store};

use super::context::RunContext;
use super::instance::BackendInstance;
use super::set::BackendSet;
use crate::config::shell;
use crate::{Error, Event};

/// What opening the backends needs beyond the run's own settings.
pub(crate) struct OpenOptions<'a> {
    /// The run's folder, which gets their logs.
    pub(crate) folder: &'a Path,
    /// Whether the limits of each device will be measured.
    pub(crate) roofline: bool,
}

/// Opens each backend on each of its thread counts, and notes in `run` those that are there and those
/// that are missing.
pub(crate) fn open_all(
    set: &BackendSet,
    context: &RunContext,
    OpenOptions { folder, roofline }: OpenOptions,
    run: &mut Run,
    tell: &mut dyn FnMut(Event),
) -> Result<Vec<BackendInstance>, Error> {
    let (mut opened, hash) = (Vec::new(), |file: &Path| context.files.hash(file));
    let program_hash = hash(&context.launcher.program);
    let backends = instances(set, &run.threads, &allowed_cpus()?);
    let is_alone = backends.len() == 1;
    for (index, mut backend) in backends.into_iter().enumerate() {
        backend.log = Some((folder.to_owned(), Store::log_name(index + 1, &backend.info.label)));
        backend.number = opened.len() + 1;
        backend.checks_alone = run.check_only && is_alone;
        backend.is_strict = run.strict;
        backend.trace = run.timing.api_log.then(Trace::new).transpose()?;
        if let Some(reason) = backend.start(context)? {
            run.missing.insert(backend.info.label, reason);
            continue;
        }
        if is_skipped(&backend, run.is_of_onnx(), tell) {
            continue;
        }
        if backend.rest().is_some() && (!run.is_of_models() || backend.takes_whole_models()) {
            let why = "rest= is for a backend that is given the steps of a model, in `etalon model` or `etalon ab --model`";
            return Err(Error::at(&format!("-b {}", backend.info.spec), why));
        }
        let needs_kind = run.timing.cold || roofline;
        if run.timing.api_log || needs_kind && !backend.info.facts.contains_key("device_kind") {
            list_devices(&mut backend, context);
        }
        let info = &mut backend.info;
        info.file_hash = backend.choice.file().map_or_else(|| program_hash.clone(), hash);
        info.library_hash = info.facts.get("library").and_then(|file| hash(Path::new(file)));
        run.baseline.get_or_insert_with(|| info.label.clone());
        run.backends.push(info.clone());
        opened.push(backend);
    }
    run.missing.iter().for_each(|(backend, reason)| tell(Event::Missing { backend, reason }));
    Ok(opened)
}

/// Opens the backends only to ask them questions, and leaves out those that a run would skip. Gives
/// those that open, and the label of each other, which may open where the run is made.
pub(crate) fn open_to_ask(
    set: &BackendSet,
    threads: &[usize],
    context: &RunContext,
    tell: &mut dyn FnMut(Event),
) -> Result<Vec<Result<BackendInstance, String>>, Error> {
    let mut all = Vec::new();
    for mut backend in instances(set, threads, &allowed_cpus()?) {
        if let Some(why) = backend.start(context).unwrap_or_else(|why| Some(why.to_string())) {
            tell(Event::Warning(&format!("{} does not open here: {why}", backend.info.label)));
            all.push(Err(backend.info.label));
        } else if !is_skipped(&backend, false, tell) {
            if !backend.info.facts.contains_key("device_kind") {
                list_devices(&mut backend, context);
            }
            all.push(Ok(backend));
        }
    }
    Ok(all)
}

/// Whether an open backend runs only on request, and nobody asked for it. The user is then told.
fn is_skipped(backend: &BackendInstance, is_model: bool, tell: &mut dyn FnMut(Event)) -> bool {
    let Some(why) = backend.unrequested(is_model) else { return false };
    let backend = &backend.info.label;
    let reason = &format!("{why}; add it with {}", shell::flag("--require", backend));
    tell(Event::Skipped { backend, reason });
    true
}

/// Not by its own worker, where listing might load a library that it does not use.
fn list_devices(backend: &mut BackendInstance, context: &RunContext) {
    let listed = context.launcher.devices(std::slice::from_ref(&backend.choice.offer));
    backend.devices = listed.into_iter().flatten().flatten().collect();
}

fn instances(set: &BackendSet, threads: &[usize], cpus: &[usize]) -> Vec<BackendInstance> {
    let mut instances = Vec::new();
    for choice in &set.choices {
        let counts = choice.spec.thread_counts(threads);
        instances.extend(counts.iter().map(|&count| BackendInstance::new(choice, count, cpus)));
    }
    instances
}

//! Whether a run may go on from an earlier one.

use std::path::Path;

use etalon_results::{BackendInfo, Listed, Run, read_cases};

use crate::Error;

/// Refuses a run that differs from the one in `folder` in anything that bears on its results.
pub(super) fn check_unchanged(
    folder: &Path,
    earlier: &Run,
    now: &Run,
    cases: impl Iterator<Item = Listed>,
) -> Result<(), Error> {
    let mut changes = changes(earlier, now);
    if !read_cases(folder)?.into_iter().eq(cases) {
        changes.push("the cases".to_owned());
    }
    if changes.is_empty() {
        return Ok(());
    }
    let why = format!("these differ from what the run began with: {}", changes.join("; "));
    Err(Error::at("--resume", why))
}

fn changes(earlier: &Run, now: &Run) -> Vec<String> {
    let backends = |run: &Run| {
        let each = run
            .backends
            .iter()
            .map(|backend| format!("{} on {}", backend.spec, backend.threads_requested));
        Vec::from_iter(each).join(", ")
    };
    let mut all = Vec::new();
    let mut compare = |what: &str, part: &dyn Fn(&Run) -> String| {
        let (then, now) = (part(earlier), part(now));
        all.extend((then != now).then(|| format!("{what}, from {then} to {now}")));
    };
    compare("Etalon's version", &|run| run.etalon.clone());
    compare("the CPU", &|run| run.machine.cpu.clone());
    compare("the seed", &|run| run.seed.to_string());
    compare("the backends and their threads", &backends);
    compare("--strict", &|run| run.strict.to_string());
    compare("--soak", &|run| format!("{} s", run.soak_s.unwrap_or_default()));
    // A hang may be why it was stopped.
    let mode = |run: &Run| {
        let timing = etalon_results::Timing { timeout_s: 0.0, sample_time_s: None, ..run.timing };
        (timing, run.check_only, run.baseline.clone(), run.gate.clone())
    };
    all.extend((mode(earlier) != mode(now)).then(|| "how cases are timed and compared".to_owned()));
    let is_same_model = earlier.model == now.model && earlier.models == now.models;
    all.extend((!is_same_model).then(|| "the model or its inputs".to_owned()));
    all.extend(earlier.redefined_op(now).map(|op| format!("the file of the op {op}")));
    let build = |backend: &BackendInfo| {
        let BackendInfo { label, file_hash, library_hash, facts, .. } = backend.clone();
        (label, file_hash, library_hash, facts.get("device").cloned())
    };
    if backends(earlier) == backends(now) {
        let changed = earlier
            .backends
            .iter()
            .zip(&now.backends)
            .filter(|(then, now)| build(then) != build(now));
        all.extend(
            changed
                .map(|(then, _)| format!("the plugin, library, device or label of {}", then.label)),
        );
    }
    all.dedup();
    all
}

//! What keeps results apart: the conditions of a row, and the backend of a column.

use etalon_results::{BackendInfo, Machine, Run, Statistic};

use crate::Source;
use crate::text::counted;

/// The conditions under which times can be compared.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Setting {
    pub(crate) machine: String,
    /// How calls were timed, where that is not the usual way.
    pub(crate) mode: Vec<&'static str>,
    pub(crate) threads: usize,
}

/// No host name is stored, so that the runners of a CI service count as one machine.
pub(crate) fn machine(source: &Source) -> String {
    let Machine { cpu, arch, usable_cpus, memory_bytes, .. } = &source.run.machine;
    let gibibytes = (*memory_bytes as f64 / f64::from(1 << 30)).round();
    let name = source.machine.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    let cpu = if cpu.is_empty() { arch } else { cpu };
    format!("{name}{cpu}, {}, {gibibytes} GiB", counted(*usable_cpus, "CPU"))
}

impl Setting {
    pub(super) fn of(source: &Source, backend: &BackendInfo) -> Setting {
        let Run { check_only, timing, threads, backends, .. } = &source.run;
        let mode = [
            (*check_only, "checked only"),
            (timing.roundtrip, "round trip"),
            (timing.cold, "cold"),
            (timing.statistic == Statistic::Min, "best trial"),
        ];
        let own = backend.threads_requested;
        Setting {
            machine: machine(source),
            mode: mode.into_iter().filter_map(|(is_so, word)| is_so.then_some(word)).collect(),
            // Backends whose specs have counts of their own were run to be compared.
            threads: match threads[..] {
                [only] if backends.iter().any(|other| other.threads_requested != own) => only,
                _ => own,
            },
        }
    }
}

/// A backend, over all runs. A new build of it is the same one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Column {
    pub(crate) label: String,
    /// Unless the user's own label says what it is.
    spec: Option<String>,
    pub(crate) device: Option<String>,
    /// Where they are not those of its rows.
    threads: Option<usize>,
}

impl Column {
    pub(super) fn of(backend: &BackendInfo, setting: &Setting) -> Column {
        let BackendInfo { label, name, spec, facts, threads_requested, .. } = backend;
        Column {
            label: label.clone(),
            spec: (label == name).then(|| spec.clone()),
            device: facts.get("device").cloned(),
            threads: Some(*threads_requested).filter(|&own| own != setting.threads),
        }
    }

    /// Its label, and whatever tells it from others of that label.
    pub(super) fn title(&self, all: &[Column]) -> String {
        let alike = || all.iter().filter(|other| other.label == self.label);
        let spec = self.spec.as_ref().filter(|_| alike().any(|other| other.spec != self.spec));
        let mut title = spec.unwrap_or(&self.label).clone();
        if let Some(device) = &self.device
            && alike().any(|other| other.spec == self.spec && other.device != self.device)
        {
            title += &format!(" on {device}");
        }
        if let Some(threads) = self.threads.filter(|_| !title.contains("threads=")) {
            title += &format!(" ({})", counted(threads, "thread"));
        }
        title
    }
}

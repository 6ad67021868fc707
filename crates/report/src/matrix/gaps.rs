//! What should be among some runs, and is not.

use std::collections::{BTreeMap, BTreeSet};

use etalon_results::{State, Status};

use super::{Entry, Matrix};

const SHARDS_NAMED: usize = 20;

impl Matrix {
    /// Notes each of these backends, by label or name, that no whole run has tested.
    pub fn require(&mut self, names: &[String]) {
        let unmet = |name: &String| {
            let answers = |entry: &&Entry| {
                let backend = self.backend(entry);
                [&backend.label, &backend.name, &backend.spec].contains(&name)
            };
            let own = Vec::from_iter(self.entries.iter().filter(answers));
            let tested = || own.iter().filter(|entry| entry.record.status != Status::Unsupported);
            let why = if own.is_empty() {
                "no run has a result of it"
            } else if tested().next().is_none() {
                "it supports none of the cases"
            } else if tested().all(|entry| self.sources[entry.source].run.state != State::Complete)
            {
                "its run was cut short"
            } else {
                return None;
            };
            Some(format!("{name} is required, but {why}"))
        };
        let unmet = Vec::from_iter(names.iter().filter_map(unmet));
        self.unmet.extend(unmet);
    }

    /// Notes the shards of each selection that no whole run has. Each backend should be in all.
    pub fn require_shards(&mut self) {
        let mut selections: BTreeMap<_, BTreeMap<&str, BTreeSet<usize>>> = BTreeMap::new();
        for run in self.sources.iter().map(|source| &source.run) {
            let Some(shard) = &run.shard else { continue };
            let backends = selections.entry((&shard.selection, shard.count)).or_default();
            // One that was killed at once has no backend yet.
            for label in run.backends.iter().map(|backend| &*backend.label).chain([""]) {
                backends
                    .entry(label)
                    .or_default()
                    .extend((run.state == State::Complete).then_some(shard.index));
            }
        }
        let mut unmet = Vec::new();
        for ((_, count), backends) in selections {
            let any = &backends[""];
            for (label, own) in &backends {
                let missing = (1..=count).filter(|index| {
                    !own.contains(index) && (label.is_empty() || any.contains(index))
                });
                let mut missing = Vec::from_iter(
                    missing.take(SHARDS_NAMED + 1).map(|index| format!("{index}/{count}")),
                );
                if let Some(beyond) = missing.get_mut(SHARDS_NAMED) {
                    "and more".clone_into(beyond);
                }
                let whose = if label.is_empty() { String::new() } else { format!(" for {label}") };
                let these = if missing.len() == 1 { "a shard is" } else { "shards are" };
                unmet.extend((!missing.is_empty()).then(|| {
                    format!("{these} missing or unfinished{whose}: {}", missing.join(", "))
                }));
            }
        }
        self.unmet.extend(unmet);
    }

    /// What was required and is not there.
    pub fn unmet(&self) -> &[String] {
        &self.unmet
    }

    /// That, and whatever kept a run from testing all that it should.
    pub(crate) fn gaps(&self) -> Vec<String> {
        let mut all = self.unmet.clone();
        for source in &self.sources {
            let name = (self.sources.len() > 1).then(|| format!("{}: ", source.name()));
            all.extend(source.gaps().iter().map(|gap| name.clone().unwrap_or_default() + gap));
        }
        all
    }
}

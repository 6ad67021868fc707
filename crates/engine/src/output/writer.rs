//! Writes a run to its folder, and knows what is stored there already.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use etalon_results::{Listed, Record, Run, State, Status, Store, read_records};

use super::resume;
use crate::backend::BackendInstance;
use crate::config::select::Selected;
use crate::{Error, Event};

/// How a run ended.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// The run's folder.
    pub folder: PathBuf,
    /// Whether the user stopped it.
    pub interrupted: bool,
    /// Every status that some result has.
    pub statuses: BTreeSet<Status>,
    /// Whether a backend that was asked for could not be used.
    pub any_missing: bool,
    /// What else was asked for and not measured.
    pub shortfalls: Vec<String>,
}

pub(crate) struct ResultWriter {
    store: Store,
    pub(crate) run: Run,
    /// From before it was resumed: by case, the position and the status of each backend that has a result.
    earlier: HashMap<String, Vec<(usize, Status)>>,
    statuses: BTreeSet<Status>,
    /// The backends that supported a case, and whether that case computes.
    tested: BTreeSet<(String, bool)>,
}

impl ResultWriter {
    pub(crate) fn new(store: Store, run: Run) -> ResultWriter {
        let (earlier, statuses, tested) = Default::default();
        ResultWriter { store, run, earlier, statuses, tested }
    }

    /// The run that is resumed. One that never got as far as having backends has nothing to keep.
    fn earlier_run(&self) -> Option<&Run> {
        self.store.earlier().filter(|earlier| !earlier.backends.is_empty())
    }

    /// Stores a new run before its backends are opened, so that it can be resumed from any moment on.
    pub(crate) fn begin(&self, cases: &[Selected]) -> Result<(), Error> {
        if self.earlier_run().is_none() {
            self.store.write_cases(cases.iter().map(listed))?;
            self.write_run()?;
        }
        Ok(())
    }

    /// Once the backends are open, goes on with the earlier run if there is one.
    pub(crate) fn resume(&mut self, cases: &[Selected]) -> Result<(), Error> {
        let Some(earlier) = self.earlier_run().cloned() else { return Ok(()) };
        resume::check_unchanged(self.folder(), &earlier, &self.run, cases.iter().map(listed))?;
        let resumed = [earlier.resumed.clone(), vec![self.run.started.clone()]].concat();
        self.run = Run { resumed, state: State::Running, finished: None, ..earlier };
        for record in read_records(self.folder())? {
            let record = record?;
            self.count(&record);
            let backend = self.run.backend_of(&record);
            self.earlier
                .entry(record.case)
                .or_default()
                .extend(backend.map(|at| (at, record.status)));
        }
        Ok(())
    }

    pub(crate) fn write_run(&self) -> Result<(), Error> {
        Ok(self.store.write_run(&self.run)?)
    }

    /// Gives the folder back, unless the run was resumed.
    pub(crate) fn abandon(self, error: Error) -> Error {
        self.store.abandon();
        error
    }

    pub(crate) fn folder(&self) -> &Path {
        self.store.folder()
    }

    /// The status of a result that was stored before the run was resumed.
    pub(crate) fn stored(&self, case: &str, backend: usize) -> Option<Status> {
        self.earlier.get(case)?.iter().find(|(own, _)| *own == backend).map(|(_, status)| *status)
    }

    pub(crate) fn lacks(&self, case: &str) -> bool {
        (0..self.run.backends.len()).any(|backend| self.stored(case, backend).is_none())
    }

    fn count(&mut self, record: &Record) {
        self.statuses.insert(record.status);
        if record.status != Status::Unsupported {
            self.tested.insert((record.backend.clone(), record.computes()));
        }
    }

    pub(crate) fn warn(&mut self, warning: String, tell: &mut dyn FnMut(Event)) {
        tell(Event::Warning(&warning));
        if !self.run.warnings.contains(&warning) {
            self.run.warnings.push(warning);
        }
    }

    /// Stores those results of a case that it does not have yet.
    pub(crate) fn append(
        &mut self,
        mut records: Vec<Record>,
        tell: &mut dyn FnMut(Event),
    ) -> Result<(), Error> {
        records.retain(|record| {
            let backend = self.run.backend_of(record);
            backend.is_none_or(|backend| self.stored(&record.case, backend).is_none())
        });
        self.store.append(&records)?;
        // A case that is only checked takes less time than the disk would.
        if !self.run.check_only {
            self.store.sync()?;
        }
        records.iter().for_each(|record| self.count(record));
        tell(Event::Results(&records));
        Ok(())
    }

    /// Stores how the run has ended. `computes` is whether any of its work does more than allocate and
    /// write.
    pub(crate) fn finish(
        mut self,
        backends: &[BackendInstance],
        computes: bool,
        interrupted: bool,
    ) -> Result<Outcome, Error> {
        self.store.sync()?;
        for (info, backend) in self.run.backends.iter_mut().zip(backends) {
            // A backend that failed to open at first may have told its facts since.
            info.facts.clone_from(&backend.info.facts);
        }
        self.run.shortfalls =
            if interrupted { Vec::new() } else { self.shortfalls(backends, computes) };
        self.run.state = if interrupted { State::Interrupted } else { State::Complete };
        self.run.finished = Some(now());
        self.write_run()?;
        Ok(Outcome {
            folder: self.folder().to_owned(),
            interrupted,
            statuses: self.statuses,
            any_missing: !self.run.missing.is_empty(),
            shortfalls: self.run.shortfalls,
        })
    }

    fn shortfalls(&self, backends: &[BackendInstance], computes: bool) -> Vec<String> {
        let [one, none] = match self.run.is_of_models() {
            true => ["cannot run the model", "can run the model"],
            false => ["supports none of the cases", "supports any of the cases"],
        };
        // Any backend can allocate and write, so those cases count only where there are no others.
        let is_tested = |backend: &&BackendInstance| {
            self.tested.contains(&(backend.info.label.clone(), computes))
        };
        // What a backend supports may all be in other shards.
        let named =
            backends.iter().filter(|backend| backend.choice.named && self.run.shard.is_none());
        let mut all = Vec::from_iter(
            named.filter(|c| !is_tested(c)).map(|c| format!("{} {one}", c.info.label)),
        );
        all.dedup();
        if all.is_empty() && !backends.iter().any(|backend| is_tested(&backend)) {
            all.push(format!("nothing ran: no usable backend {none}"));
        }
        all
    }
}

fn listed(selected: &Selected) -> Listed {
    Listed { case: selected.id.clone(), name: selected.name.clone(), weight: selected.weight }
}

pub(crate) fn now() -> String {
    humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string()
}

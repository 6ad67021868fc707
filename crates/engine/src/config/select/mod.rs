//! From `--suite`, `--cases`, `-r` and `--axis` to a list of valid cases.

mod axis;
mod brackets;
mod columns;
mod duplicates;
mod entry;
mod export;
mod file;
mod filter;
mod large;
mod limits;
mod notes;
mod rows;
mod suite;
mod table;
mod weights;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use etalon_ops::{Case, Draft, Registry};
use etalon_results::{Weight, WorkloadInfo};

pub use self::axis::Axis;
use self::entry::Entry;
pub use self::export::{NamedStep, count_steps, write_cases, write_counted_cases, write_recording};
pub use self::file::is_suite;
pub use self::large::add_large_cases;
pub use self::limits::MAX_CASES;
use self::limits::too_many;
pub use self::suite::Suite;
pub use self::weights::{NEVER_SAMPLED, prioritise};
use crate::Error;
use crate::random::Stream;

/// What the user asked to run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// A built-in suite.
    pub suite: Option<String>,
    /// A CSV table or TOML suite.
    pub file: Option<PathBuf>,
    /// Case names, globs, ids and op names.
    pub patterns: Vec<String>,
    /// Parameters to sweep.
    pub axes: Vec<Axis>,
    /// The items in each batch, for every case that has one. Their names stay.
    pub batch: Option<usize>,
    /// If given, an op's name stands for its conformance cases of this seed, and no selection at all
    /// for those of every op.
    pub conformance: Option<u64>,
}

/// A valid case, kept as text so that a long list stays small.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selected {
    /// Its short name in its suite.
    pub name: Option<String>,
    /// Its id.
    pub id: String,
    /// What it is to its workload, if it is of one.
    pub weight: Option<Weight>,
}

impl Selected {
    /// The case.
    ///
    /// # Panics
    /// If `registry` lacks its op, which the one that it was selected from does not.
    pub fn case_in(&self, registry: &Registry) -> Case {
        registry.case(&self.id).expect("an id reads back")
    }

    /// The case, of a built-in op.
    #[deprecated(note = "use `case_in`")]
    pub fn case(&self) -> Case {
        self.case_in(&Registry::builtin())
    }

    /// Its name, or else its id.
    pub fn title(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.id)
    }
}

/// The edge cases that were drawn for an op's name, or for an id that lacks a size.
#[derive(Clone, Debug)]
pub struct EdgeCases {
    pub(crate) draft: Draft,
    /// At least one.
    pub(crate) cases: Vec<Selected>,
}

/// All that a selection stands for.
#[derive(Clone, Debug)]
pub struct Resolved {
    /// The cases, in order, each once.
    pub cases: Vec<Selected>,
    /// Those of them that were drawn as edge cases.
    pub edge_cases: Vec<EdgeCases>,
    /// Their sum, if they have counts.
    pub workload: Option<WorkloadInfo>,
}

impl Selection {
    /// As [`cases_in`](Selection::cases_in), among the built-in ops.
    #[deprecated(note = "use `cases_in`")]
    pub fn cases(&self, warn: &mut dyn FnMut(String)) -> Result<Vec<Selected>, Error> {
        self.cases_in(&Registry::builtin(), warn)
    }

    /// The cases, in order, each once. Every one is checked here, before anything runs.
    /// `warn` is told of whatever a file holds that is passed over or merged.
    pub fn cases_in(
        &self,
        registry: &Registry,
        warn: &mut dyn FnMut(String),
    ) -> Result<Vec<Selected>, Error> {
        Ok(self.resolve(registry, warn)?.cases)
    }

    /// The same, and which of them were drawn as edge cases.
    pub fn cases_and_draws(
        &self,
        registry: &Registry,
        warn: &mut dyn FnMut(String),
    ) -> Result<(Vec<Selected>, Vec<EdgeCases>), Error> {
        self.resolve(registry, warn).map(|all| (all.cases, all.edge_cases))
    }

    /// The same, and their workload.
    pub fn resolve(
        &self,
        registry: &Registry,
        warn: &mut dyn FnMut(String),
    ) -> Result<Resolved, Error> {
        let (mut given, mut notes) = (Vec::new(), WorkloadInfo::default());
        if let Some(name) = &self.suite {
            given.extend(Suite::named(name)?.entries(registry));
        }
        if let Some(file) = &self.file {
            let (entries, own) = file::read(registry, file, warn)?;
            notes = WorkloadInfo {
                has_counts: entries.iter().any(|entry| entry.weight.is_some()),
                ..own
            };
            given.extend(entries);
            if notes.has_counts || duplicates::report(&given, warn) {
                // A recorded time is not that of what a sweep makes of its case.
                let is_as_recorded = self.axes.is_empty() && self.batch.is_none();
                for entry in given.iter_mut().filter(|entry| !entry.is_builtin) {
                    entry.weight.get_or_insert(1.into()).recorded_ns.take_if(|_| !is_as_recorded);
                }
            }
        }
        if given.is_empty() && self.patterns.is_empty() {
            let own = registry.iter().filter(|op| op.definition().is_some());
            given.extend(own.map(|op| Entry::new(None, &Draft::new(op), op.name)));
        }
        // A case of a file or a suite must be whole, and the default case of a user's op is.
        let seed = self.conformance.filter(|_| given.is_empty());
        let mut entries = match (self.patterns.is_empty(), given.is_empty()) {
            (true, true) if seed.is_some() => {
                registry.iter().map(|op| Entry::new(None, &Draft::new(op), op.name)).collect()
            }
            (true, true) => Suite::named("quick")?.entries(registry),
            (true, false) => given,
            (false, _) => {
                filter::apply(registry, &self.patterns, &given, &self.axes, seed.is_none())?
            }
        };
        if let Some(batch) = self.batch {
            set_batch(&mut entries, batch, &self.axes)?;
        }
        axis::check(&self.axes, &entries)?;
        let (mut cases, mut places) = (Vec::<Selected>::new(), HashMap::new());
        let (mut expanded, mut draws) = (HashSet::new(), Vec::new());
        for entry in entries {
            let own_id = entry.name.as_ref().and_then(|_| entry.id());
            for draft in axis::sweep(&self.axes, entry.draft()) {
                let draft = draft.map_err(|error| Error::at(&entry.place, error))?;
                // Each stands for hundreds of conformance cases, and repeats count towards no limit.
                if seed.is_some() && !expanded.insert(draft.to_string()) {
                    continue;
                }
                let (open, first) =
                    (seed.filter(|_| draft.is_open()).map(|_| draft.clone()), cases.len());
                for case in complete(draft, seed).map_err(|error| Error::at(&entry.place, error))? {
                    let place = *places.entry(case.id().to_owned()).or_insert(cases.len());
                    if let Some(Selected { weight, .. }) = cases.get_mut(place) {
                        *weight = weight.iter().copied().chain(entry.weight).reduce(Weight::plus);
                    } else {
                        // A name stands for one case, and not for what a sweep makes of it.
                        let name =
                            entry.name.clone().filter(|_| own_id.as_deref() == Some(case.id()));
                        cases.push(Selected {
                            name,
                            id: case.id().to_owned(),
                            weight: entry.weight,
                        });
                    }
                }
                // A user's op has no large cases and no substitutes.
                let open =
                    open.filter(|draft| cases.len() > first && draft.op().definition().is_none());
                draws.extend(open.map(|draft| EdgeCases { draft, cases: cases[first..].to_vec() }));
                if cases.len() > MAX_CASES {
                    return Err(too_many("the selection", format!("over {MAX_CASES}")));
                }
            }
        }
        Ok(Resolved { workload: weights::sum_up(&cases, notes), cases, edge_cases: draws })
    }
}

fn set_batch(entries: &mut [Entry], batch: usize, axes: &[Axis]) -> Result<(), Error> {
    if axes.iter().any(|axis| axis.key == "batch") {
        return Err(Error::at("--batch", "--axis sets the batch too; give one of the two"));
    }
    let mut batched = entries.iter_mut().filter(|entry| entry.op.takes("batch")).peekable();
    batched.peek().ok_or_else(|| Error::at("--batch", "none of these cases has a batch"))?;
    for entry in batched {
        entry.set(&entry.draft().assign(&format!("batch={batch}")).expect("a size"));
    }
    Ok(())
}

/// The case of a draft or, with a seed, the conformance cases of one that lacks a size.
fn complete(draft: Draft, seed: Option<u64>) -> Result<Vec<Case>, etalon_ops::Error> {
    match seed.filter(|_| draft.is_open()) {
        Some(seed) => {
            let op = draft.op().name;
            let (stream, mut drawn) = (Stream(seed).branch(draft.op().hash().cast_unsigned()), 0..);
            let cases =
                draft.conformance(&mut |limit| stream.below(drawn.next().expect("endless"), limit));
            let none = || {
                etalon_ops::Error::Inconsistent(format!(
                    "no conformance case of {op} can take these parameters"
                ))
            };
            if cases.is_empty() { Err(none()) } else { Ok(cases) }
        }
        None => Ok(vec![draft.finish()?]),
    }
}

#[cfg(test)]
mod tests;

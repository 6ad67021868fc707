//! What a workload comes to on each backend: its total, the share that is covered, and the program's predicted time.

mod estimator;
mod switch;
mod words;

use std::collections::HashMap;
use std::io;

use etalon_results::{BackendInfo, Record, Run, Sampling, Status, WorkloadInfo, read_records};
use serde_json::{Value, json};

use self::estimator::{Sum, sum};
pub use self::words::other_calls;
use crate::Source;
use crate::text::title;

/// One case that has been measured.
struct Case {
    title: String,
    count: f64,
    recorded_ns: Option<f64>,
    sampling: Option<Sampling>,
    /// Of one call, on each backend that has passed.
    times: Vec<Option<f64>>,
    results: usize,
}

pub(crate) struct Workload<'a> {
    run: &'a Run,
    info: &'a WorkloadInfo,
    cases: Vec<Case>,
    /// By backend, whether it has failed a case.
    has_failed: Vec<bool>,
}

/// What it comes to on one backend.
struct Total<'a> {
    at: usize,
    backend: &'a BackendInfo,
    /// Of the cases that it has passed.
    time: Option<Sum>,
    coverage: f64,
    /// Over the baseline, on the cases that both have passed.
    speedup: Option<f64>,
    predicted: Option<Sum>,
}

impl<'a> Workload<'a> {
    /// That of the latest run, with any other shards of it. None unless they have timed all its cases, or a sample.
    pub(crate) fn of(sources: &'a [Source]) -> io::Result<Option<Workload<'a>>> {
        let Some(latest @ Source { run, .. }) = sources.last() else { return Ok(None) };
        let Some(info) = run.workload.as_ref().filter(|_| !run.check_only) else { return Ok(None) };
        let selection = |run: &'a Run| run.shard.as_ref().map(|shard| &shard.selection);
        let is_part = |source: &&'a Source| {
            source.folder == latest.folder
                || run.shard.is_some() && selection(&source.run) == selection(run)
        };
        let has_failed = vec![false; run.backends.len()];
        let (mut workload, mut places) =
            (Workload { run, info, cases: Vec::new(), has_failed }, HashMap::new());
        for source in sources.iter().filter(is_part) {
            for record in read_records(&source.folder).map_err(io::Error::other)? {
                workload.add(&record.map_err(io::Error::other)?, &mut places);
            }
        }
        workload.cases.retain(|case| case.results >= run.backends.len());
        // A shard is no sample, since the cases that count most may all be in another.
        let is_partial = run.shard.is_some() && workload.cases.len() < info.cases;
        Ok(Some(workload).filter(|own| !is_partial && own.sum(|_| 0.0).is_some()))
    }

    fn add(&mut self, record: &Record, places: &mut HashMap<String, usize>) {
        let Some((count, backend)) = record.count.zip(self.run.backend_of(record)) else { return };
        let place = *places.entry(record.case.clone()).or_insert_with(|| {
            self.cases.push(Case {
                title: title(record),
                count: count as f64,
                recorded_ns: record.recorded_ns.map(|ns| ns as f64),
                sampling: record.sampling,
                times: vec![None; self.run.backends.len()],
                results: 0,
            });
            self.cases.len() - 1
        });
        let time = record.time_ns.filter(|_| record.status == Status::Ok);
        self.cases[place].times[backend] = time.map(|time| self.run.timing.statistic.of(time));
        self.cases[place].results += 1;
        self.has_failed[backend] |= record.status.is_failure();
    }

    fn sum(&self, term: impl Fn(&Case) -> f64) -> Option<Sum> {
        sum(self.info, &Vec::from_iter(self.cases.iter().map(|case| (case.sampling, term(case)))))
    }

    /// The time of the cases that both backends have passed, on the first.
    fn time(&self, own: usize, other: usize) -> Option<Sum> {
        let term = |case: &Case| {
            case.times[other].and(case.times[own]).map_or(0.0, |time| case.count * time)
        };
        self.sum(term).filter(|sum| sum.value > 0.0)
    }

    /// By the recorded time or, with none, by the calls.
    fn coverage(&self, at: usize) -> f64 {
        let share = |case: &Case| {
            self.info.recorded_ns.and(case.recorded_ns).unwrap_or(case.count).max(1.0)
        };
        let [covered, all] = [false, true].map(|all| {
            self.sum(|case| if all || case.times[at].is_some() { share(case) } else { 0.0 })
                .map_or(0.0, |sum| sum.value)
        });
        covered / all
    }

    /// The backend with a label that is nearest in threads.
    fn find(&self, is_wanted: impl Fn(&BackendInfo) -> bool, threads: usize) -> Option<usize> {
        let wanted = self.run.backends.iter().enumerate().filter(|(_, own)| is_wanted(own));
        wanted.min_by_key(|(_, own)| own.threads_requested.abs_diff(threads)).map(|(at, _)| at)
    }

    fn baseline(&self, backend: &BackendInfo) -> Option<usize> {
        self.find(|own| Some(&own.label) == self.run.baseline.as_ref(), backend.threads_requested)
    }

    /// The backend that is the program's own library, on the threads that it had.
    fn as_recorded(&self) -> Option<usize> {
        let program = self.info.program.as_ref()?;
        let threads = program.threads.unwrap_or(usize::MAX).min(self.run.machine.usable_cpus);
        let found = self.find(
            |own| program.library.is_some() && own.facts.get("library") == program.library.as_ref(),
            threads,
        );
        found.filter(|&at| self.run.backends[at].threads_requested == threads)
    }

    /// The program's time, with each call's recorded time [`switched`] from the program's library to this backend.
    /// Without that library, the case's own time takes its place. All else takes what it took.
    fn predicted(&self, at: usize) -> Option<Sum> {
        let (program, own) =
            (self.info.program.as_ref().filter(|_| !self.has_failed[at])?, self.as_recorded());
        let change = self.sum(|case| {
            let (Some(time), Some(recorded)) = (case.times[at], case.recorded_ns) else {
                return 0.0;
            };
            let theirs = own.and_then(|own| case.times[own]);
            theirs.map_or(case.count * time, |theirs| {
                switched(recorded, case.count * theirs, case.count * time)
            }) - recorded
        })?;
        let value = program.ns + change.value / program.callers;
        (value > 0.0)
            .then_some(Sum { value, error: change.error.map(|error| error / program.callers) })
    }

    fn totals(&self) -> Vec<Total<'a>> {
        let total = |(at, backend): (usize, &'a BackendInfo)| {
            let speedup = |base| Some(self.time(base, at)?.value / self.time(at, base)?.value);
            let time = self.time(at, at);
            let (coverage, predicted) = (self.coverage(at), time.and_then(|_| self.predicted(at)));
            Total {
                at,
                backend,
                time,
                coverage,
                speedup: self.baseline(backend).and_then(speedup),
                predicted,
            }
        };
        self.run.backends.iter().enumerate().map(total).collect()
    }

    pub(crate) fn json(&self) -> Value {
        let one = |total: &Total| {
            json!({
                "backend": total.backend.label,
                "threads": total.backend.threads_requested,
                "total_ns": total.time.map(|own| own.value),
                "error_ns": total.time.and_then(|own| own.error),
                "coverage": total.coverage,
                "speedup": total.speedup,
                "predicted_ns": total.predicted.map(|own| own.value),
                "switch": total.predicted.and_then(|_| self.switch(total.at)),
            })
        };
        self.totals().iter().map(one).collect()
    }
}

/// What calls that took `recorded` in the program take on another library, if they took `old` and `new` on their own.
/// Any more than `old` is put down to operands that were not in cache, which no library changes. The rest is scaled.
fn switched(recorded: f64, old: f64, new: f64) -> f64 {
    let scaled = recorded.min(old);
    scaled * new / old + (recorded - scaled)
}

#[cfg(test)]
mod tests {
    use super::switched;

    #[test]
    fn only_the_time_that_a_case_explains_is_scaled() {
        assert_eq!(switched(8.0, 16.0, 4.0), 2.0);
        assert_eq!(switched(20.0, 16.0, 4.0), 8.0);
        assert_eq!(switched(20.0, 16.0, 160.0), 164.0);
    }
}

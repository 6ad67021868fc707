//! The distinct calls of a workload, however they were learned of.

use std::collections::{BTreeMap, HashMap};
use std::ops::AddAssign;

use etalon_ops::{Draft, Error};
use etalon_results::{OtherCalls, ProgramInfo};

/// How often a call was made, and how long that took.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// The calls.
    pub count: u64,
    /// Their time in all, or 0 if that is unknown.
    pub ns: f64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        (self.count, self.ns) = (self.count + other.count, self.ns + other.ns);
    }
}

/// What a program or a log has shown.
#[derive(Debug, Default)]
pub struct Recording {
    /// None for a log.
    pub program: Option<ProgramInfo>,
    cases: HashMap<String, Tally>,
    others: BTreeMap<String, Tally>,
}

impl Recording {
    /// Adds calls of a routine. They are still named and counted if they are no valid case.
    pub(crate) fn add(&mut self, routine: &str, draft: Option<Result<Draft, Error>>, tally: Tally) {
        match draft.map(|draft| draft?.finish()) {
            Some(Ok(case)) => *self.cases.entry(case.id().to_owned()).or_default() += tally,
            Some(Err(_)) => {
                self.add_other(format!("{routine} with arguments that its op lacks"), tally)
            }
            None => self.add_other(routine.to_owned(), tally),
        }
    }

    pub(crate) fn add_other(&mut self, routine: String, tally: Tally) {
        *self.others.entry(routine).or_default() += tally;
    }

    /// Whether no call was seen.
    pub fn is_empty(&self) -> bool {
        self.cases.is_empty() && self.others.is_empty()
    }

    /// The ids of at most so many cases, and the other calls, each with the longest first.
    pub fn into_calls(mut self, most: usize) -> (Vec<(String, Tally)>, Vec<OtherCalls>) {
        let mut cases = longest_first(std::mem::take(&mut self.cases));
        for (_, tally) in cases.split_off(most.min(cases.len())) {
            self.add_other(format!("rarer calls than the first {most}"), tally);
        }
        let other = |(routine, Tally { count, ns })| OtherCalls { routine, count, ns };
        (cases, longest_first(self.others).into_iter().map(other).collect())
    }
}

fn longest_first(all: impl IntoIterator<Item = (String, Tally)>) -> Vec<(String, Tally)> {
    let mut all = Vec::from_iter(all);
    all.sort_by(|(a, x), (b, y)| y.ns.total_cmp(&x.ns).then(y.count.cmp(&x.count)).then(a.cmp(b)));
    all
}

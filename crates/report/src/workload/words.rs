//! A workload's totals as a table and some sentences, for a terminal or a page.

use etalon_results::{OtherCalls, ProgramInfo};

use super::estimator::Sum;
use super::{Case, Total, Workload};
use crate::table::{Cell, Row};
use crate::text::{counted, duration, printable, ratio, shortened};

/// How many cases, and how many routines with no op, are named.
const NAMED: usize = 3;
/// A predicted gain of less than this is no reason to switch.
const WORTH_SWITCHING: f64 = 1.02;

/// A table's first heading, its others, and its rows.
pub(crate) type Table = (String, Vec<String>, Vec<Row>);

fn shown(Sum { value, error }: Sum) -> String {
    match error {
        Some(0.0) => duration(value),
        Some(error) => format!("{} ± {:.1}%", duration(value), 100.0 * error / value),
        None => format!("about {}", duration(value)),
    }
}

impl Workload<'_> {
    fn name(&self, total: &Total) -> String {
        let threads = counted(total.backend.threads_requested, "thread");
        let threads =
            if self.run.threads.len() > 1 { format!(" ({threads})") } else { String::new() };
        printable(&total.backend.label) + &threads
    }

    /// What the workload is, and how much of it was measured.
    pub(crate) fn heading(&self) -> String {
        let (calls, cases) =
            (counted(self.info.calls as usize, "call"), counted(self.info.cases, "case"));
        let sizes = self.cases.iter().filter_map(|case| Some(case.sampling?.size as f64));
        let sample = self.info.size.filter(|_| self.cases.len() < self.info.cases).map(|all| {
            let share = (100.0 * sizes.sum::<f64>() / all as f64).floor();
            format!(
                ". {} were measured, which are {share}% of its time; ± is the sample's 95% error",
                self.cases.len()
            )
        });
        format!("The workload makes {calls} of {cases}{}.", sample.unwrap_or_default())
    }

    /// The totals, and then the cases that make most of the difference between the baseline and the fastest other backend.
    pub(crate) fn tables(&self) -> Vec<Table> {
        let totals = self.totals();
        let is_predicted = totals.iter().any(|own| own.predicted.is_some());
        let row = |total: &Total| {
            let mut cells = vec![
                total.time.map(shown).unwrap_or_default(),
                format!("{}%", (100.0 * total.coverage + 1e-9).floor()),
                total.speedup.filter(|_| totals.len() > 1).map(ratio).unwrap_or_default(),
            ];
            cells.extend(is_predicted.then(|| total.predicted.map(shown).unwrap_or_default()));
            Row::new(self.name(total), cells.into_iter().map(Cell::text).collect())
        };
        let header = ["total", "coverage", "speed-up", "program, predicted"].map(String::from);
        let all = (
            "workload".to_owned(),
            header[..3 + usize::from(is_predicted)].to_vec(),
            totals.iter().map(row).collect(),
        );
        [all].into_iter().chain(self.differences(&totals)).collect()
    }

    fn differences(&self, totals: &[Total]) -> Option<Table> {
        let others = totals
            .iter()
            .filter(|own| own.speedup.is_some() && self.baseline(own.backend) != Some(own.at));
        let rank = |own: &&Total| (own.coverage, -own.time.map_or(0.0, |time| time.value));
        let other = others
            .max_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal))?;
        let base = &totals[self.baseline(other.backend)?];
        let times = |case: &Case| {
            Some([case.count * case.times[base.at]?, case.count * case.times[other.at]?])
        };
        let mut cases =
            Vec::from_iter(self.cases.iter().filter_map(|case| Some((case, times(case)?))));
        cases.sort_by(|(_, a), (_, b)| (b[0] - b[1]).abs().total_cmp(&(a[0] - a[1]).abs()));
        let row = |(case, times): &(&Case, [f64; 2])| {
            let cells = [case.count.to_string(), duration(times[0]), duration(times[1])];
            Row::new(case.title.clone(), cells.map(Cell::text).into())
        };
        let header = vec!["calls".to_owned(), self.name(base), self.name(other)];
        Some((
            "most of the difference".to_owned(),
            header,
            cases.iter().take(NAMED).map(row).collect(),
        ))
    }

    /// Sentences, each with any command that goes with it.
    pub(crate) fn remarks(&self) -> Vec<(String, Option<String>)> {
        let (totals, others) = (self.totals(), &self.info.other_calls);
        let mut all = Vec::new();
        if totals.iter().any(|own| own.time.is_some() && own.coverage < 1.0) {
            all.push(("A total is of the cases that its backend passed, and a speed-up of those that both passed.".to_owned(), None));
        }
        if !others.is_empty() {
            all.push((
                format!("Not in these totals, for want of an op: {}.", other_calls(others, NAMED)),
                None,
            ));
        }
        all.extend(self.info.program.iter().flat_map(|program| self.advice(program, &totals)));
        all.iter()
            .map(|(text, command)| (printable(text), command.as_deref().map(printable)))
            .collect()
    }

    fn advice(&self, program: &ProgramInfo, totals: &[Total]) -> Vec<(String, Option<String>)> {
        let inside = self.info.recorded_ns.unwrap_or_default() as f64 / program.callers;
        let (took, share) = (duration(program.ns), (100.0 * inside / program.ns).min(100.0));
        let mut all = vec![(
            format!("The program took {took} as recorded, {share:.0}% of it in these calls."),
            None,
        )];
        let is_run = |file: &String| {
            self.run.backends.iter().any(|own| own.facts.get("library") == Some(file))
        };
        if let Some(file) = program.library.as_ref().filter(|file| !is_run(file)) {
            let spec =
                shlex::try_quote(&format!("cblas:lib={file},label=program")).map(String::from);
            let text =
                "To have its own library as the baseline, which makes the predictions surer, add:";
            all.push((text.to_owned(), spec.ok().map(|spec| format!("-b {spec}"))));
        }
        let mut ranked =
            Vec::from_iter(totals.iter().filter_map(|own| Some((own, own.predicted?.value))));
        ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
        let has_predictions = !ranked.is_empty();
        ranked.retain(|(own, ns)| {
            program.ns / ns >= WORTH_SWITCHING
                && self.switch(own.at).is_none_or(|own| !own.is_empty())
        });
        let gain = |&(own, ns): &(&Total, f64)| {
            format!("{} would make it {} as fast", self.name(own), ratio(program.ns / ns))
        };
        let reachable = ranked
            .iter()
            .enumerate()
            .find_map(|(place, own)| Some((place, self.switch(own.0.at)?)));
        if let Some(best) =
            ranked.first().filter(|_| reachable.as_ref().is_none_or(|(place, _)| *place > 0))
        {
            let why = match best.0.backend.facts.contains_key("integer_bits") {
                true => {
                    "LD_PRELOAD cannot switch to it, since it lacks the names or the integers that the program calls with. \
                         For NumPy and SciPy, conda-forge's builds take any BLAS"
                }
                false => "it is no BLAS library, so no setting switches to it",
            };
            all.push((format!("{}, but {why}.", gain(best)), None));
        }
        all.extend(reachable.map(|(place, words)| {
            (format!("{}:", gain(&ranked[place])), Some(format!("{words} {}", program.command)))
        }));
        if has_predictions && ranked.is_empty() {
            all.push(("None of these backends would make it faster.".to_owned(), None));
        }
        all
    }
}

/// `dgetrf (3 calls, 1.20 ms), dgetrs (1 call)`, for so many of them.
pub fn other_calls(all: &[OtherCalls], most: usize) -> String {
    let one = |OtherCalls { routine, count, ns }: &OtherCalls| {
        let time = if *ns > 0.0 { format!(", {}", duration(*ns)) } else { String::new() };
        format!("{} ({}{time})", shortened(routine, 60), counted(*count as usize, "call"))
    };
    let more = (all.len() > most).then(|| format!("and {} more", all.len() - most));
    Vec::from_iter(all.iter().take(most).map(one).chain(more)).join(", ")
}

//! A gate's verdicts, from a run of `etalon ab` or from two runs that were not paired.

mod noise;
mod table;
mod total;
mod unpaired;

use std::collections::BTreeMap;

use etalon_results::{BUSY_WARNING, Comparison, Record, Sampling, Verdict};
use serde::Serialize;

pub use self::unpaired::CompareOptions;
use crate::Matrix;
use crate::busy::busy_warning;
use crate::matrix::Entry;
use crate::text::{counted, duration};

/// One case of a gate.
#[derive(Debug, Serialize)]
pub(crate) struct GateRow {
    case: String,
    name: Option<String>,
    backend: String,
    threads: usize,
    new_ns: Option<f64>,
    #[serde(flatten)]
    pub(crate) comparison: Comparison,
    /// Why NEW did not pass, or else why OLD did not.
    pub(crate) reason: Option<String>,
    /// With whatever tells it from other lines of its case.
    #[serde(skip)]
    pub(crate) title: String,
    /// The calls of a workload that it stands for.
    #[serde(skip)]
    weight: Option<f64>,
    #[serde(skip)]
    sampling: Option<Sampling>,
}

/// What a gate comes to, the worst last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GateOutcome {
    /// Nothing stands in NEW's way.
    Passed,
    /// A case is slower, or is inconclusive where that fails.
    Slower,
    /// NEW failed or lost a case, something is missing, or nothing was compared.
    NotMeasured,
    /// NEW gets a case wrong.
    Wrong,
}

/// NEW against OLD, case by case.
#[derive(Debug, Serialize)]
pub struct Gate {
    /// The warning that the machine was busy during some of its runs.
    #[serde(skip)]
    pub busy: Option<String>,
    /// What it comes to, which gives the exit code.
    pub ending: GateOutcome,
    /// False if it is inconclusive on every case that it has a ratio of, and finds no other fault.
    settled: bool,
    /// What it comes to, in words.
    pub(crate) headline: String,
    old: String,
    new: String,
    threshold: f64,
    strict: bool,
    pub(crate) paired: bool,
    /// Whatever kept it from comparing all that it should.
    pub(crate) gaps: Vec<String>,
    pub(crate) warnings: Vec<String>,
    /// The worst first.
    pub(crate) cases: Vec<GateRow>,
    /// The weighted total on each thread count, if the cases have counts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) workload: Vec<GateRow>,
}

impl GateRow {
    fn new(
        record: &Record,
        new: Option<&Entry>,
        old: Option<&Entry>,
        comparison: Comparison,
    ) -> GateRow {
        GateRow {
            case: record.case.clone(),
            name: record.name.clone(),
            backend: record.backend.clone(),
            threads: record.threads_requested,
            new_ns: new.and_then(|new| new.time),
            comparison,
            reason: [new, old].into_iter().flatten().find_map(|entry| entry.record.reason.clone()),
            title: crate::text::title(record),
            weight: record.count.map(|count| count as f64),
            sampling: record.sampling,
        }
    }

    /// Under [`Gate::HEADER`], but for the title.
    pub(crate) fn cells(&self) -> [String; 5] {
        let Comparison { verdict, old_ns, ratio, interval, .. } = self.comparison;
        let word = verdict.word();
        [
            old_ns.map(duration).unwrap_or_default(),
            self.new_ns.map(duration).unwrap_or_default(),
            ratio.map(|ratio| format!("{ratio:.3}")).unwrap_or_default(),
            interval.map(|[low, high]| format!("{low:.3} to {high:.3}")).unwrap_or_default(),
            if verdict <= Verdict::Slower { word.to_uppercase() } else { word },
        ]
    }
}

impl Gate {
    pub(crate) const HEADER: [&str; 6] = ["case", "old", "new", "new/old", "interval", "verdict"];

    /// That of the latest run, with any other shards of it. None if that run is no gate.
    pub fn of(matrix: &Matrix) -> Option<Gate> {
        let info = matrix.sources.last()?.run.gate.as_ref()?;
        let line = |(row, new): (_, &Entry)| {
            let comparison = new
                .record
                .gate
                .clone()
                .filter(|_| matrix.sources[new.source].run.gate.as_ref() == Some(info))?;
            let line = GateRow::new(
                &new.record,
                Some(new),
                matrix.cells(row).find(|old| old.record.backend == info.old),
                comparison,
            );
            Some(GateRow { title: matrix.qualified(&line.title, &row.setting), ..line })
        };
        let spec = |label: &String| {
            let backend = matrix
                .sources
                .last()?
                .run
                .backends
                .iter()
                .find(|backend| backend.label == *label)?;
            Some(backend.spec.clone())
        };
        let [old, new] = [&info.old, &info.new].map(|label| spec(label).unwrap_or(label.clone()));
        let gate = Gate {
            busy: busy_warning(&matrix.sources),
            ending: GateOutcome::Passed,
            settled: false,
            headline: String::new(),
            old,
            new,
            threshold: info.threshold,
            strict: info.strict,
            paired: true,
            gaps: matrix.gaps(),
            warnings: matrix.warnings(),
            cases: matrix.latest().filter_map(line).collect(),
            workload: Vec::new(),
        };
        Some(gate.concluded(matrix))
    }

    fn concluded(mut self, new: &Matrix) -> Gate {
        let workload = new.sources.last().and_then(|source| source.run.workload.as_ref());
        self.workload =
            workload.map(|own| total::rows(&self.cases, own, self.threshold)).unwrap_or_default();
        self.cases.sort_by_key(|line| line.comparison.verdict);
        let is_measured = |line: &GateRow| {
            line.comparison.ratio.is_some() || line.comparison.verdict < Verdict::Slower
        };
        if self.gaps.is_empty() && !self.cases.iter().any(is_measured) {
            self.gaps.push("nothing was compared: there is no case that both passed".to_owned());
        }
        let ending = |line: &GateRow| match line.comparison.verdict {
            Verdict::Wrong => GateOutcome::Wrong,
            Verdict::Failed | Verdict::Lost => GateOutcome::NotMeasured,
            Verdict::Slower => GateOutcome::Slower,
            Verdict::Inconclusive if self.strict => GateOutcome::Slower,
            _ => GateOutcome::Passed,
        };
        let least =
            if self.gaps.is_empty() { GateOutcome::Passed } else { GateOutcome::NotMeasured };
        self.ending =
            self.cases.iter().chain(&self.workload).map(ending).fold(least, GateOutcome::max);
        let mut timed = self.cases.iter().filter(|line| line.comparison.ratio.is_some());
        self.settled = self.ending > GateOutcome::Slower
            || timed.any(|line| line.comparison.verdict != Verdict::Inconclusive);
        self.headline = self.in_words();
        self
    }

    /// `The gate fails: 1 slower, 49 same`.
    fn in_words(&self) -> String {
        let mut counts = BTreeMap::<Verdict, usize>::new();
        self.cases.iter().for_each(|line| *counts.entry(line.comparison.verdict).or_default() += 1);
        let mut parts = Vec::from_iter(
            counts.iter().map(|(verdict, count)| format!("{count} {}", verdict.word())),
        );
        parts.extend((!self.gaps.is_empty()).then(|| "not all was measured".to_owned()));
        let outcome = match self.ending {
            GateOutcome::Passed if !self.settled => "settled nothing",
            GateOutcome::Passed => "passes",
            _ => "fails",
        };
        format!("The gate {outcome}: {}{}", parts.join(", "), total::in_words(&self.workload))
    }

    /// What was compared, and how to read it.
    pub(crate) fn legend(&self) -> String {
        let pairs =
            self.cases.iter().map(|line| line.comparison.ratios.len()).filter(|&pairs| pairs > 0);
        let method = match (self.paired, pairs.clone().min().zip(pairs.max())) {
            (false, _) => "The runs are not paired, so the intervals are wide.".to_owned(),
            (true, Some((least, most))) => {
                let least = if least < most { format!("{least} to ") } else { String::new() };
                format!(
                    "The intervals hold together at 95%, each from {least}{} of workers.",
                    counted(most, "pair")
                )
            }
            (true, None) => String::new(),
        };
        let percent = crate::text::plain(100.0 * self.threshold);
        format!("{} against {}, with a threshold of {percent}%. {method}", self.new, self.old)
    }

    /// What to do about inconclusive cases, if there are any, and then the warnings that are not said first.
    pub(crate) fn notes(&self) -> Vec<String> {
        let advice = match self.paired {
            true => {
                "an inconclusive case could be on either side of the threshold; raise --max-time, or quieten the machine"
            }
            false => {
                "an inconclusive case is within what two runs differ by; `etalon ab` can settle it"
            }
        };
        let is_open =
            self.cases.iter().any(|line| line.comparison.verdict == Verdict::Inconclusive);
        is_open
            .then(|| advice.to_owned())
            .into_iter()
            .chain(self.warnings.iter().filter(|text| !text.starts_with(BUSY_WARNING)).cloned())
            .collect()
    }
}

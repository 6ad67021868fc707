//! A gate from two runs that were not paired.

use std::collections::{BTreeMap, BTreeSet};

use etalon_results::{Comparison, Verdict};

use super::noise::Noise;
use super::{Gate, GateOutcome, GateRow};
use crate::Matrix;
use crate::busy::busy_warning;
use crate::matrix::{Entry, Row};
use crate::text::counted;

/// How two stored runs are compared.
#[derive(Clone, Debug)]
pub struct CompareOptions {
    /// The change that counts, as a share of OLD's time.
    pub threshold: f64,
    /// Whether an inconclusive case fails.
    pub strict: bool,
    /// By how much of a time two runs may differ, beyond what their own trials show.
    pub drift: f64,
    /// The labels to compare; all, if there are none.
    pub backends: Vec<String>,
    /// Whether to compare runs that were made under different conditions.
    pub force: bool,
}

/// The results of one of the two runs that are asked for.
struct Side<'a> {
    matrix: &'a Matrix,
    entries: Vec<(&'a Row, &'a Entry)>,
}

impl<'a> Side<'a> {
    fn new(matrix: &'a Matrix, options: &CompareOptions) -> Side<'a> {
        let is_wanted = |(_, entry): &(_, &Entry)| {
            options.backends.is_empty() || options.backends.contains(&entry.record.backend)
        };
        Side { matrix, entries: matrix.latest().filter(is_wanted).collect() }
    }

    fn distinct(&self, part: impl Fn(&Matrix, &Row, &Entry) -> Option<String>) -> BTreeSet<String> {
        self.entries.iter().filter_map(|(row, entry)| part(self.matrix, row, entry)).collect()
    }

    fn name(&self) -> String {
        match &self.matrix.sources[..] {
            [only] => only.name(),
            all => format!("{} from {} on", counted(all.len(), "run"), all[0].name()),
        }
    }
}

fn label(_: &Matrix, _: &Row, entry: &Entry) -> Option<String> {
    Some(entry.record.backend.clone())
}

fn threads(_: &Matrix, _: &Row, entry: &Entry) -> Option<String> {
    Some(entry.record.threads_requested.to_string())
}

/// `is_shared` says whether both runs have a backend, since no other is compared.
fn differences(sides: &[Side; 2], is_shared: impl Fn(&Entry) -> bool) -> Vec<String> {
    type Part = fn(&Matrix, &Row, &Entry) -> Option<String>;
    let parts: [(&str, Part); 5] = [
        ("CPU", |matrix, _, entry| Some(matrix.sources[entry.source].run.machine.cpu.clone())),
        ("device", |matrix, _, entry| matrix.columns[entry.column].device.clone()),
        ("thread count", threads),
        ("timing mode", |_, row, _| {
            Some(row.setting.mode.join(" and ")).filter(|mode| !mode.is_empty())
        }),
        ("model", |matrix, _, entry| {
            Some(matrix.sources[entry.source].run.model_of(&entry.record)?.hash.clone())
        }),
    ];
    let differs = |(what, part): (&str, Part)| {
        let [old, new] = sides.each_ref().map(|side| {
            side.distinct(|matrix, row, entry| {
                part(matrix, row, entry).filter(|_| is_shared(entry))
            })
        });
        let shown = |all: BTreeSet<String>| {
            if all.is_empty() { "the default".to_owned() } else { Vec::from_iter(all).join(", ") }
        };
        (old != new)
            .then(|| format!("the {what} is {} in OLD, and {} in NEW", shown(old), shown(new)))
    };
    parts.into_iter().filter_map(differs).collect()
}

impl Gate {
    /// Compares two runs, each of which may be in shards. An error says why they cannot be.
    pub fn between(old: &Matrix, new: &Matrix, options: &CompareOptions) -> Result<Gate, String> {
        for (own, other) in
            new.sources.iter().flat_map(|own| old.sources.iter().map(move |other| (own, other)))
        {
            own.check_same_ops(other).map_err(|why| why.to_string())?;
        }
        let sides = [old, new].map(|matrix| Side::new(matrix, options));
        let labels = sides.each_ref().map(|side| side.distinct(label));
        if let Some(absent) =
            options.backends.iter().find(|wanted| labels.iter().all(|own| !own.contains(*wanted)))
        {
            return Err(format!("-b: neither run has a backend labelled `{absent}`"));
        }
        // Two runs of one backend each are of the same one, whatever they call it.
        let by_label = labels.iter().any(|own| own.len() > 1);
        let is_shared = |entry: &Entry| {
            !by_label || labels.iter().all(|own| own.contains(&entry.record.backend))
        };
        let differences = differences(&sides, is_shared);
        if !differences.is_empty() && !options.force {
            return Err(format!(
                "these runs cannot be compared: {}; --force compares them all the same",
                differences.join("; ")
            ));
        }
        let by_threads = sides.iter().any(|side| side.distinct(threads).len() > 1);

        let mut pairs: BTreeMap<_, (usize, [Option<&Entry>; 2])> = BTreeMap::new();
        for (at, side) in sides.iter().enumerate().rev() {
            for &(_, entry) in &side.entries {
                let (record, order) = (&entry.record, pairs.len());
                let key = (
                    &record.case,
                    by_label.then_some(&record.backend),
                    by_threads.then_some(record.threads_requested),
                );
                if pairs.entry(key).or_insert((order, [None; 2])).1[at].replace(entry).is_some() {
                    return Err(format!(
                        "{} has {} on {} under several conditions; name runs of one machine, mode and backend",
                        side.name(),
                        record.case,
                        record.backend
                    ));
                }
            }
        }
        let mut pairs = Vec::from_iter(pairs.into_values());
        pairs.sort_by_key(|(order, _)| *order);

        let entries = sides.iter().flat_map(|side| &side.entries).map(|&(_, entry)| entry);
        let noise = Noise::new([old, new], entries, options.drift);
        let line = |(_, [old, new]): (usize, [Option<&Entry>; 2])| {
            let [old_status, new_status] = [old, new].map(|entry| Some(entry?.record.status));
            let timed = |old: &Entry, new: &Entry| {
                let ratio = new.checked_time()? / old.checked_time()?;
                let interval = noise.interval(ratio, [old, new]);
                let verdict = Verdict::of_interval(interval, options.threshold, true);
                Some(Comparison { ratio: Some(ratio), interval: Some(interval), ..verdict.into() })
            };
            let comparison = Verdict::of_statuses(old_status, new_status)
                .map(Comparison::from)
                .or_else(|| timed(old?, new?));
            // Runs of `etalon check` have verdicts and no times.
            let comparison = Comparison {
                old_ns: old.and_then(|old| old.time),
                ..comparison.unwrap_or(Verdict::Untimed.into())
            };
            let mut line =
                GateRow::new(&new.or(old).expect("one of the two").record, new, old, comparison);
            let own = [
                by_label.then(|| line.backend.clone()),
                by_threads.then(|| counted(line.threads, "thread")),
            ];
            if own.iter().any(Option::is_some) {
                line.title +=
                    &format!(" ({})", Vec::from_iter(own.into_iter().flatten()).join(", "));
            }
            line
        };
        let forced =
            differences.iter().map(|difference| format!("the comparison is forced: {difference}"));
        let gate = Gate {
            busy: busy_warning(old.sources.iter().chain(&new.sources)),
            ending: GateOutcome::Passed,
            settled: false,
            headline: String::new(),
            old: sides[0].name(),
            new: sides[1].name(),
            threshold: options.threshold,
            strict: options.strict,
            paired: false,
            gaps: new.gaps(),
            warnings: forced.chain(old.gaps().iter().map(|gap| format!("in OLD, {gap}"))).collect(),
            cases: pairs.into_iter().map(line).collect(),
            workload: Vec::new(),
        };
        Ok(gate.concluded(new))
    }
}

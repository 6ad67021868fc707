//! The results of some runs as one table: a row for each case in each setting, and a column for each
//! backend.

mod axes;
mod entry;
mod gaps;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use etalon_results::{BackendInfo, Error, Record, State, read_records};

pub(crate) use self::axes::{Column, Setting, machine};
use self::axes::{shared_threads, titles};
pub(crate) use self::entry::{Entry, Histogram};
use crate::Source;
use crate::notes::Notes;
use crate::text::counted;

/// One case in one setting.
#[derive(Debug)]
pub(crate) struct Row {
    pub(crate) setting: Setting,
    /// By column, the positions of its entries. The latest stands for them.
    cells: BTreeMap<usize, Vec<usize>>,
}

/// All that is in some runs.
#[derive(Debug, Default)]
pub struct Matrix {
    /// The earliest first.
    pub(crate) sources: Vec<Source>,
    pub(crate) columns: Vec<Column>,
    pub(crate) titles: Vec<String>,
    /// In the order in which they are stored.
    pub(crate) entries: Vec<Entry>,
    pub(crate) rows: Vec<Row>,
    pub(crate) settings: BTreeSet<Setting>,
    /// The label that speed-ups are against.
    pub(crate) baseline: Option<String>,
    /// The required backends and the shards that are not there.
    pub(crate) unmet: Vec<String>,
}

/// The position of an item, which is added if it is new.
pub(crate) fn place<T: PartialEq>(all: &mut Vec<T>, item: T) -> usize {
    all.iter().position(|other| *other == item).unwrap_or_else(|| {
        all.push(item);
        all.len() - 1
    })
}

impl Matrix {
    /// Reads the results. Speed-ups are against `baseline`, or else against the first run's.
    pub fn read(mut sources: Vec<Source>, baseline: Option<String>) -> Result<Matrix, Error> {
        let with_ops = || sources.iter().filter(|source| !source.run.user_ops.is_empty());
        with_ops()
            .try_for_each(|own| with_ops().try_for_each(|other| own.check_same_ops(other)))?;
        let mut matrix = Matrix::default();
        let (mut cases, mut rows, mut columns) = (HashMap::new(), BTreeMap::new(), HashMap::new());
        for (index, source) in sources.iter_mut().enumerate() {
            let (first, mut places) = (matrix.entries.len(), HashMap::new());
            let mut backends: HashMap<_, _> = (source.run.backends.iter().enumerate())
                .rev()
                .map(|(at, backend)| ((backend.label.clone(), backend.threads_requested), at))
                .collect();
            let shared_threads = shared_threads(&source.run);
            for record in read_records(&source.folder)? {
                let record = record?;
                let key = (record.backend.clone(), record.threads_requested);
                let backend = *backends.entry(key).or_insert_with(|| add_backend(source, &record));
                let (setting, column) = places.entry(backend).or_insert_with(|| {
                    let setting =
                        Setting::of(source, &source.run.backends[backend], shared_threads);
                    let column = Column::of(&source.run.backends[backend], &setting);
                    let column = columns.entry(column).or_insert_with_key(|column| {
                        matrix.columns.push(column.clone());
                        matrix.columns.len() - 1
                    });
                    (setting, *column)
                });
                // Two models may have one name.
                let hash = source.run.model_of(&record).map(|model| model.hash.clone());
                let count = cases.len();
                let case = *cases.entry((record.case.clone(), hash)).or_insert(count);
                let key = (setting.machine.clone(), setting.mode.clone(), case, setting.threads);
                let blank = || Row { setting: setting.clone(), cells: BTreeMap::new() };
                let row = rows.entry(key).or_insert_with(blank);
                row.cells.entry(*column).or_default().push(matrix.entries.len());
                matrix.entries.push(Entry::new([index, backend, *column], &source.run, record));
            }
            // A copy may have been cut off after the run itself had ended well.
            let due = source.run.cases.saturating_mul(source.run.backends.len());
            if matrix.entries.len() - first < due && source.run.state == State::Complete {
                source.run.state = State::Interrupted;
            }
        }
        matrix.rows = rows.into_values().collect();
        matrix.settings = matrix.rows.iter().map(|row| row.setting.clone()).collect();
        matrix.titles = titles(&matrix.columns);
        matrix.baseline =
            baseline.or(sources.iter().find_map(|source| source.run.baseline.clone()));
        matrix.sources = sources;
        (0..matrix.rows.len()).for_each(|row| matrix.rebase(row));
        Ok(matrix)
    }

    /// Gives a row speed-ups over the report's baseline, where its runs had another or ran apart.
    fn rebase(&mut self, row: usize) {
        let base = self.baseline_in(&self.rows[row]).map(|base| (base.source, base.checked_time()));
        for &index in self.rows[row].cells.values().filter_map(|history| history.last()) {
            let entry = &mut self.entries[index];
            let is_same = self.sources[entry.source].run.baseline == self.baseline;
            if !(is_same && base.is_none_or(|(source, _)| source == entry.source)) {
                let times = base.and_then(|(_, time)| time).zip(entry.checked_time());
                entry.record.speedup = times.map(|(theirs, own)| theirs / own);
                entry.record.speedup_interval = None;
                entry.is_paired = entry.record.speedup == Some(1.0);
            }
        }
    }

    /// The labels of the backends, each once.
    pub fn labels(&self) -> BTreeSet<&str> {
        self.columns.iter().map(|column| column.label.as_str()).collect()
    }

    /// What to know about the runs and their results, beyond their verdicts.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut notes = Notes::default();
        self.latest().for_each(|(_, entry)| {
            notes.add(&self.sources[entry.source].run, Some(self.backend(entry)), &entry.record)
        });
        let of_runs =
            BTreeSet::from_iter(self.sources.iter().flat_map(|source| &source.run.warnings));
        of_runs.into_iter().cloned().chain(notes.remarks()).collect()
    }

    /// The runs, the earliest first.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    pub(crate) fn backend(&self, entry: &Entry) -> &BackendInfo {
        &self.sources[entry.source].run.backends[entry.backend]
    }

    /// All results of a cell, the earliest first.
    pub(crate) fn history<'a>(
        &'a self,
        row: &'a Row,
        column: usize,
    ) -> impl DoubleEndedIterator<Item = &'a Entry> + Clone {
        row.cells.get(&column).into_iter().flatten().map(|&index| &self.entries[index])
    }

    pub(crate) fn cell<'a>(&'a self, row: &'a Row, column: usize) -> Option<&'a Entry> {
        self.history(row, column).next_back()
    }

    /// The latest result of each backend that has one.
    pub(crate) fn cells<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = &'a Entry> + Clone {
        row.cells.keys().filter_map(|&column| self.cell(row, column))
    }

    /// Those of all rows.
    pub(crate) fn latest(&self) -> impl Iterator<Item = (&Row, &Entry)> + Clone {
        self.rows.iter().flat_map(|row| self.cells(row).map(move |entry| (row, entry)))
    }

    /// A result of a row, for what they all say of their case.
    pub(crate) fn case<'a>(&'a self, row: &'a Row) -> &'a Record {
        &self.cells(row).next().expect("a row has a result").record
    }

    pub(crate) fn baseline_in<'a>(&'a self, row: &'a Row) -> Option<&'a Entry> {
        self.cells(row).find(|entry| Some(&entry.record.backend) == self.baseline.as_ref())
    }

    pub(crate) fn rows_in<'a>(
        &'a self,
        setting: &'a Setting,
    ) -> impl Iterator<Item = &'a Row> + Clone {
        self.rows.iter().filter(move |row| row.setting == *setting)
    }

    /// The rows in which some backend has a time that may be ranked.
    pub(crate) fn timed_rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| self.cells(row).any(|entry| entry.checked_time().is_some()))
    }

    pub(crate) fn has_one_machine(&self) -> bool {
        let [first, last] = [self.settings.first(), self.settings.last()];
        first.map(|setting| &setting.machine) == last.map(|setting| &setting.machine)
    }

    /// What tells a setting from the others, but for its threads.
    pub(crate) fn conditions<'a>(&self, setting: &'a Setting) -> Vec<&'a str> {
        let machine = (!self.has_one_machine()).then_some(setting.machine.as_str());
        machine.into_iter().chain(setting.mode.iter().copied()).collect()
    }

    pub(crate) fn describe(&self, setting: &Setting) -> String {
        [self.conditions(setting), vec![&counted(setting.threads, "thread")]].concat().join(", ")
    }

    /// Adds a setting to a text, if there are several.
    pub(crate) fn qualified(&self, text: &str, setting: &Setting) -> String {
        match self.settings.len() {
            1 => text.to_owned(),
            _ => format!("{text} ({})", self.describe(setting)),
        }
    }
}

/// A result that was copied in from another run gets a backend of its own.
fn add_backend(source: &mut Source, record: &Record) -> usize {
    let (label, threads_requested) = (record.backend.clone(), record.threads_requested);
    source.run.backends.push(BackendInfo { label, threads_requested, ..BackendInfo::default() });
    source.run.backends.len() - 1
}

//! One of the runs that a report is made from.

use std::collections::HashSet;
use std::io;
use std::path::{Component, Path, PathBuf};

use etalon_results::{Error, Record, Run, State, find_runs, read_records, read_run};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

/// All but what means the same in a file's name and in a link.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// A stored run.
#[derive(Clone, Debug)]
pub struct Source {
    /// Where it is.
    pub folder: PathBuf,
    /// What the user calls its machine.
    pub(crate) machine: Option<String>,
    pub(crate) run: Run,
}

impl Source {
    /// The run in a folder.
    pub fn open(folder: &Path) -> Result<Source, Error> {
        Ok(Source { folder: folder.to_owned(), machine: None, run: read_run(folder)? })
    }

    /// The runs that these paths stand for, each once and the earliest first. A path may come with a
    /// name for its machine.
    pub fn find(paths: &[(Option<String>, PathBuf)]) -> Result<Vec<Source>, Error> {
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        for (machine, path) in paths {
            for folder in find_runs(path)? {
                if seen.insert(folder.canonicalize().map_err(|why| Error::File(path.clone(), why))?)
                {
                    all.push(Source { machine: machine.clone(), ..Source::open(&folder)? });
                }
            }
        }
        all.sort_by(|a, b| a.run.started.cmp(&b.run.started));
        Ok(all)
    }

    /// Refuses to take two runs together if one op has different files in them.
    pub(crate) fn check_same_ops(&self, other: &Source) -> Result<(), Error> {
        self.run.redefined_op(&other.run).map_or(Ok(()), |op| {
            let why = format!(
                "its op {op} is from a file with another hash than in {}, so their results cannot be \
                 compared or merged; run both again with one file",
                other.name()
            );
            Err(Error::File(self.folder.clone(), io::Error::other(why)))
        })
    }

    pub(crate) fn name(&self) -> String {
        self.folder.display().to_string()
    }

    /// When it started, to the minute.
    pub(crate) fn date(&self) -> String {
        self.run.started.chars().take(16).collect::<String>().replace('T', " ")
    }

    /// Whatever kept it from testing all that it should.
    pub(crate) fn gaps(&self) -> Vec<String> {
        let Run { missing, state, shortfalls, .. } = &self.run;
        let missing = missing.iter().map(|(backend, why)| format!("{backend} is missing: {why}"));
        let cut_short = (*state != State::Complete).then(|| "the run was cut short".to_owned());
        missing.chain(cut_short).chain(shortfalls.iter().cloned()).collect()
    }

    /// A link to one of its logs from a page in the folder `from`. A stored result cannot make it
    /// lead anywhere but to a file of the run.
    pub(crate) fn link(&self, log: &str, from: &Path) -> Option<String> {
        let is_within =
            Path::new(log).components().all(|part| matches!(part, Component::Normal(_)));
        if !is_within || !self.folder.join(log).is_file() {
            return None;
        }
        let folder =
            pathdiff::diff_paths(self.folder.canonicalize().ok()?, from.canonicalize().ok()?)?;
        Some(href(&folder.join(log)))
    }
}

/// Reads a run's results one case at a time.
pub(crate) fn for_each_case(
    folder: &Path,
    mut each: impl FnMut(&[Record]) -> io::Result<()>,
) -> io::Result<()> {
    let mut case = Vec::<Record>::new();
    for record in read_records(folder).map_err(io::Error::other)? {
        let record = record.map_err(io::Error::other)?;
        if case.first().is_some_and(|first| first.case != record.case) {
            each(&case)?;
            case.clear();
        }
        case.push(record);
    }
    if case.is_empty() { Ok(()) } else { each(&case) }
}

/// A relative path as a link.
pub(crate) fn href(path: &Path) -> String {
    percent_encode(path.as_os_str().as_encoded_bytes(), ENCODED).to_string()
}

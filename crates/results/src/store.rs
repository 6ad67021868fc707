//! A run's folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::{FORMAT, Record, Run};

pub(crate) const RUN: &str = "run.json";
pub(crate) const RESULTS: &str = "results.jsonl";
const LOGS: &str = "logs";

/// Why a run could not be stored or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The folder holds another run.
    #[error("{} already holds a run, or files of a run's names; give --out a new folder", .0.display())]
    Taken(PathBuf),
    /// A path leads to no run.
    #[error("{} holds no run: there is no {RUN} in it, or in a folder within it", .0.display())]
    NoRun(PathBuf),
    /// A later release wrote the run.
    #[error("{} has format {}, but this Etalon reads formats up to {FORMAT}; use a newer one", .0.display(), .1)]
    Newer(PathBuf, u64),
    /// A whole line of the results cannot be read.
    #[error("{}, line {}: {}; mend that line or remove it", .0.display(), .1, .2)]
    Line(PathBuf, usize, String),
    /// A file could not be read or written.
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
}

pub(crate) fn at<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Error + use<E> {
    let path = path.to_owned();
    move |error| Error::File(path.clone(), error.into())
}

/// The start of a name, with nothing in it that means anything to a file system or a shell.
fn file_name(name: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "-.=".contains(c) { c } else { '_' };
    name.chars().take(80).map(safe).collect()
}

/// The folder of a run that is being made.
#[derive(Debug)]
pub struct Store {
    folder: PathBuf,
    results: File,
}

impl Store {
    /// The file in the folder that holds the table.
    pub const TEXT_REPORT: &str = "report.txt";
    /// The page.
    pub const HTML_REPORT: &str = "report.html";
    /// The same findings as Markdown.
    pub const MARKDOWN_REPORT: &str = "report.md";
    /// Their short form.
    pub const COMMENT_REPORT: &str = "report-comment.md";

    /// Whether a file is one of the two that a run is stored in.
    pub fn holds(folder: &Path, file: &Path) -> bool {
        let Ok(file) = file.canonicalize() else { return false };
        [RUN, RESULTS]
            .iter()
            .any(|name| folder.join(name).canonicalize().is_ok_and(|own| own == file))
    }

    /// Claims a folder, which need not exist. Two runs never get the same one.
    pub fn create(folder: &Path) -> Result<Store, Error> {
        let reports =
            [Store::TEXT_REPORT, Store::HTML_REPORT, Store::MARKDOWN_REPORT, Store::COMMENT_REPORT];
        if reports.iter().chain([&RUN]).any(|name| folder.join(name).exists()) {
            return Err(Error::Taken(folder.to_owned()));
        }
        fs::create_dir_all(folder.join(LOGS)).map_err(at(folder))?;
        match File::options().append(true).create_new(true).open(folder.join(RESULTS)) {
            Ok(results) => Ok(Store { folder: folder.to_owned(), results }),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Err(Error::Taken(folder.to_owned()))
            }
            Err(error) => Err(at(folder)(error)),
        }
    }

    /// Claims `folder` or, if that is taken, `folder-2`, `folder-3` and so on.
    pub fn create_numbered(folder: &Path) -> Result<Store, Error> {
        let mut claim = Store::create(folder);
        for number in 2.. {
            let Err(Error::Taken(_)) = claim else { break };
            claim = Store::create(Path::new(&format!("{}-{number}", folder.display())));
        }
        claim
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A file name for a log, relative to the folder. `number` keeps apart names that look alike.
    pub fn log_name(number: usize, name: &str) -> String {
        format!("{LOGS}/{number}-{}.log", file_name(name))
    }

    /// A file name for an API log, likewise. The case and the backend each have a number and a name.
    pub fn api_log_name(case: (usize, &str), backend: (usize, &str)) -> String {
        let [case, backend] = [case, backend].map(|(n, name)| format!("{n}-{}", file_name(name)));
        format!("{LOGS}/{case}.{backend}.api.log")
    }

    /// Writes `run.json`, or replaces it in one step.
    pub fn write_run(&self, run: &Run) -> Result<(), Error> {
        let (partial, whole) = (self.folder.join(".run.json"), self.folder.join(RUN));
        let text = serde_json::to_string_pretty(run).map_err(at(&whole))?;
        fs::write(&partial, text + "\n")
            .and_then(|()| fs::rename(&partial, &whole))
            .map_err(at(&whole))
    }

    /// Adds results, which then outlive this process.
    pub fn append(&mut self, records: &[Record]) -> Result<(), Error> {
        let path = self.folder.join(RESULTS);
        for record in records {
            let line = serde_json::to_string(record).map_err(at(&path))? + "\n";
            self.results.write_all(line.as_bytes()).map_err(at(&path))?;
        }
        Ok(())
    }

    /// Returns once the results are on disk.
    pub fn sync(&self) -> Result<(), Error> {
        self.results.sync_data().map_err(at(&self.folder.join(RESULTS)))
    }

    /// Gives the folder up before any result is in it, so that the corrected command can use it.
    pub fn abandon(self) {
        // Each of these leaves alone what holds anything else.
        let _ = fs::remove_file(self.folder.join(RESULTS))
            .and_then(|()| fs::remove_dir(self.folder.join(LOGS)))
            .and_then(|()| fs::remove_dir(&self.folder));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_claimed_once() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("run");
        let _first = Store::create(&folder).unwrap();
        assert!(matches!(Store::create(&folder), Err(Error::Taken(_))));
        assert_eq!(Store::create_numbered(&folder).unwrap().folder(), parent.path().join("run-2"));
    }

    #[test]
    fn a_label_cannot_lead_a_log_out_of_the_folder() {
        assert_eq!(Store::log_name(2, "../a b"), "logs/2-.._a_b.log");
    }
}

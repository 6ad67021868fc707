//! A run's folder.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use crate::{Record, Run};

const RUN: &str = "run.json";
const RESULTS: &str = "results.jsonl";
const LOGS: &str = "logs";

/// Why a run could not be stored or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The folder holds another run.
    #[error("{} already holds a run, or files of a run's names; give --out a new folder", .0.display())]
    Taken(PathBuf),
    /// A file could not be read or written.
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
}

fn at<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Error + use<E> {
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

    /// Claims a folder, which need not exist. Two runs never get the same one.
    pub fn create(folder: &Path) -> Result<Store, Error> {
        if [RUN, Store::TEXT_REPORT].iter().any(|name| folder.join(name).exists()) {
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

/// Reads a folder's `run.json`.
pub fn read_run(folder: &Path) -> Result<Run, Error> {
    let path = folder.join(RUN);
    serde_json::from_slice(&fs::read(&path).map_err(at(&path))?).map_err(at(&path))
}

/// Reads a folder's results one at a time. A last line that was cut off is left out.
pub fn read_records(
    folder: &Path,
) -> Result<impl Iterator<Item = Result<Record, Error>> + use<>, Error> {
    let path = folder.join(RESULTS);
    let mut file = BufReader::new(File::open(&path).map_err(at(&path))?);
    Ok(std::iter::from_fn(move || {
        let mut line = Vec::new();
        match file.read_until(b'\n', &mut line) {
            Ok(_) if !line.ends_with(b"\n") => None,
            Ok(_) => Some(serde_json::from_slice(&line).map_err(at(&path))),
            Err(error) => Some(Err(at(&path)(error))),
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_cut_off_in_mid_line_keeps_its_whole_results() {
        let folder = tempfile::tempdir().unwrap();
        let mut store = Store::create(folder.path()).unwrap();
        let record = Record {
            case: "sum/dtype=f32/shape=1".into(),
            gbps: Some(0.1 + 0.2),
            ..Record::default()
        };
        store.append(std::slice::from_ref(&record)).unwrap();
        store.results.write_all(br#"{"case": "su"#).unwrap();
        let found: Vec<_> = read_records(folder.path()).unwrap().map(Result::unwrap).collect();
        assert_eq!(found, [record]);
    }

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

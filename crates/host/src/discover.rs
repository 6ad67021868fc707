//! Finds plugin files, and asks each, in a worker, what it offers.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use etalon_core::{Device, Status};

use crate::{Description, Exchange, Failure, Launch, Launcher, Source, Worker, python};

/// How long a plugin may take to load, or a driver to list its devices.
const PROBE_TIMEOUT: Duration = Duration::from_secs(15);
const PROBES_AT_ONCE: usize = 32;

/// A backend that a plugin offers.
#[derive(Clone, Debug)]
pub struct Offer {
    /// The plugin.
    pub source: Source,
    /// What the plugin says of the backend.
    pub description: Description,
}

/// A file or folder that yields no backend, or a backend that an earlier one hides.
#[derive(Clone, Debug)]
pub struct Rejected {
    /// The file or folder.
    pub file: PathBuf,
    /// The hidden backend's name.
    pub name: Option<String>,
    /// The cause and the remedy.
    pub reason: String,
}

/// What some plugins offer.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// The backends, each name once.
    pub offers: Vec<Offer>,
    /// Everything else that was found.
    pub rejected: Vec<Rejected>,
}

impl Catalog {
    /// Everything in these folders, and then the built-in backends that no file replaces.
    pub fn discover(launcher: &Launcher, folders: &[PathBuf]) -> Catalog {
        let mut catalog = Catalog::default();
        let mut sources = Vec::new();
        let mut seen = HashSet::new();
        for folder in folders {
            match plugin_files(folder) {
                // One file can be reached through several folders or links.
                Ok(files) => sources.extend(
                    (files.into_iter())
                        .filter(|file| seen.insert(fs::canonicalize(file).unwrap_or(file.clone())))
                        .map(Source::File),
                ),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => {
                    catalog.reject(folder, None, format!("cannot list the folder: {error}"))
                }
            }
        }
        sources.push(Source::BuiltIn);
        for (source, offered) in sources.iter().zip(concurrently(&sources, |s| launcher.offers(s)))
        {
            match (offered, source) {
                (Ok(offers), _) => offers.into_iter().for_each(|offer| catalog.add(offer)),
                (Err(reason), Source::File(file)) => catalog.reject(file, None, reason),
                (Err(reason), Source::BuiltIn) => catalog.reject(&launcher.program, None, reason),
            }
        }
        catalog
    }

    /// How to get the other plugins, if there is no file of any.
    pub fn hint(&self) -> Option<&'static str> {
        let is_bare = self.rejected.is_empty()
            && self.offers.iter().all(|offer| offer.source == Source::BuiltIn);
        is_bare.then_some(
            "no plugin file was found, so there are only the built-in backends; for BLAS libraries, oneDNN, \
             ggml, ONNX Runtime, OpenCL and CUDA, run `cargo xtask install --prefix DIR` in Etalon's source, \
             where DIR is ~/.cargo if `cargo install` put this program there",
        )
    }

    fn add(&mut self, offer: Offer) {
        let name = &offer.description.name;
        let earlier = self.offers.iter().find(|earlier| earlier.description.name == *name);
        match (earlier.map(|earlier| &earlier.source), &offer.source) {
            (None, _) => self.offers.push(offer),
            (Some(Source::File(winner)), Source::File(file)) => {
                let reason = format!(
                    "hidden by the backend of this name in {}; remove one, or give -b this file's path",
                    winner.display()
                );
                self.reject(file, Some(name.clone()), reason);
            }
            _ => {}
        }
    }

    fn reject(&mut self, file: &Path, name: Option<String>, reason: String) {
        self.rejected.push(Rejected { file: file.to_owned(), name, reason });
    }
}

impl Launcher {
    /// The backends of one plugin, or why it cannot be loaded.
    pub fn offers(&self, source: &Source) -> Result<Vec<Offer>, String> {
        let described = match source {
            Source::File(file) if python::is_python(file) => vec![python::describe(file)?],
            _ => self.probe(source, Worker::describe)?,
        };
        let typeable = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        if let Some(bad) =
            described.iter().find(|d| d.name.is_empty() || !d.name.chars().all(typeable))
        {
            return Err(format!(
                "{:?} cannot name a backend; use only letters, digits, `-`, `_` and `.`",
                bad.name
            ));
        }
        if described.is_empty() {
            return Err(
                "the file offers no backend; `describe` must call `reply->backend`".to_owned()
            );
        }
        let offer = |description| Offer { source: source.clone(), description };
        Ok(described.into_iter().map(offer).collect())
    }

    /// For each backend, its devices or why it is unusable. Each is asked in a worker of its own.
    pub fn devices(&self, offers: &[Offer]) -> Vec<Result<Vec<Device>, String>> {
        concurrently(offers, |offer| {
            let devices =
                self.probe(&offer.source, |worker| worker.devices(&offer.description.name))?;
            if devices.is_empty() { Err("it lists no device".to_owned()) } else { Ok(devices) }
        })
    }

    fn probe<T>(
        &self,
        source: &Source,
        ask: impl FnOnce(&mut Worker) -> Result<T, Failure>,
    ) -> Result<T, String> {
        let exchange = Exchange::new().map_err(|error| error.to_string())?;
        let launch = Launch {
            cpus: &[],
            timeout: PROBE_TIMEOUT,
            log: None,
            exchange: &exchange,
            trace: None,
            source,
            interpreter: None,
        };
        let mut worker = self.spawn(launch).map_err(|failure| {
            failure.refusal(Status::UNAVAILABLE).map_or(failure.to_string(), ToString::to_string)
        })?;
        let answer = worker.load(source).and_then(|()| ask(&mut worker));
        answer.map_err(|failure| match failure.refusal(Status::UNAVAILABLE) {
            Some(error) => error.reason.clone(),
            None => {
                let output = worker.kill();
                let last = output.lines().last().map(|line| format!(", after printing {line:?}"));
                format!("{failure}{}; fix or remove the plugin", last.unwrap_or_default())
            }
        })
    }
}

/// The shared libraries in a folder, which are whatever is named like one or starts like one, and its Python files
/// whose names do not start with `_` or `.`.
fn plugin_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let starts_as_elf = |file: &Path| {
        let mut magic = [0; 4];
        let read = File::open(file).and_then(|mut file| file.read_exact(&mut magic));
        read.is_ok() && magic == object::elf::ELFMAG
    };
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let file = std::path::absolute(entry?.path())?;
        let named_so = file.extension().is_some_and(|end| end.eq_ignore_ascii_case("so"));
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let named_py = python::is_python(&file) && !name.starts_with(['_', '.']);
        let is_named = (named_so || named_py) && !file.is_dir();
        if name != python::BRIDGE && (is_named || (file.is_file() && starts_as_elf(&file))) {
            files.push(file);
        }
    }
    files.sort();
    Ok(files)
}

fn concurrently<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let together = |items: &[T]| {
        thread::scope(|scope| {
            let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
            threads
                .into_iter()
                .map(|t| t.join().expect("a probe does not panic"))
                .collect::<Vec<_>>()
        })
    };
    items.chunks(PROBES_AT_ONCE).flat_map(together).collect()
}

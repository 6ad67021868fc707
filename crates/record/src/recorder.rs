//! The side of a recording that is outside the program: it lends the table, and reads it afterwards.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{env, io, process};

use etalon_results::ProgramInfo;
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::recording::{Recording, Tally};
use crate::routine::Routine;
use crate::symbol::Spelling;
use crate::table::{self, Mapped, Table};

const AUDITOR: &str = "libetalon_record.so";

/// Counts the calls of the programs that it is attached to, and of their descendants.
pub struct Recorder {
    auditor: PathBuf,
    file: File,
    table: Mapped,
}

impl Recorder {
    /// `program` is Etalon's binary, which the auditor is installed with.
    pub fn new(program: &Path) -> io::Result<Recorder> {
        let places =
            ["", "../lib/etalon"].map(|folder| program.with_file_name(folder).join(AUDITOR));
        let auditor = places.iter().find_map(|file| file.canonicalize().ok()).ok_or_else(|| {
            let [first, second] = places.each_ref().map(|file| file.display());
            io::Error::other(format!("there is neither {first} nor {second}; `cargo install` leaves it out, so use `cargo xtask install`"))
        })?;
        if auditor.as_os_str().as_encoded_bytes().contains(&b':') {
            let why = format!(
                "the dynamic linker cannot load {}, whose path has a colon",
                auditor.display()
            );
            return Err(io::Error::other(why));
        }
        let file = File::from(memfd_create(c"etalon-record", MFdFlags::MFD_CLOEXEC)?);
        file.set_len(Mapped::BYTES)?;
        Ok(Recorder { auditor, table: Mapped::new(&file)?, file })
    }

    /// Sets a command's environment, so that its calls are counted.
    pub fn attach(&self, command: &mut Command) {
        let mut auditors = OsString::from(&self.auditor);
        // Two of them in one process would count each call twice, in the same table.
        let others = env::var_os("LD_AUDIT").unwrap_or_default();
        for other in env::split_paths(&others)
            .filter(|own| own.file_name().is_some_and(|name| name != AUDITOR))
        {
            auditors.push(":");
            auditors.push(other);
        }
        // By a path, since programs close the descriptors that they do not know.
        let table = format!("/proc/{}/fd/{}", process::id(), self.file.as_raw_fd());
        command.env("LD_AUDIT", auditors).env(table::VARIABLE, table);
    }

    /// What has been counted, of a program that has taken so long.
    pub fn finish(self, command: String, took: Duration) -> Recording {
        let (table, mut recording) = (&*self.table, Recording::default());
        let (mut calls, mut threads) = (HashMap::<_, Tally>::new(), BTreeMap::new());
        for (symbol, words, entry) in
            table.entries().filter(|(.., own)| own.counter.tally().count > 0)
        {
            *calls.entry((symbol, words)).or_default() += entry.counter.tally();
            *threads.entry(entry.threads.load(Relaxed) as usize).or_default() +=
                entry.counter.tally().ns;
        }
        let (mut names, mut libraries, mut symbols) =
            (HashMap::new(), BTreeMap::new(), BTreeSet::new());
        for ((symbol, words), tally) in calls {
            let (name, library) =
                &*names.entry(symbol).or_insert_with(|| table.symbol(symbol).names());
            let spelled = Spelling::of(name).map(|own| own.routine).unwrap_or_default();
            let routine = Routine::named(&spelled);
            if routine.is_some() {
                *libraries.entry(library.clone()).or_default() += tally.ns;
                symbols.insert(name.clone());
            }
            recording.add(&spelled, routine.map(|routine| routine.draft(&words)), tally);
        }
        for symbol in table.overflowed() {
            let name = format!("{}, past the limit of distinct calls", symbol.names().0);
            recording.add_other(name, symbol.unlisted.tally());
        }
        recording.program = Some(ProgramInfo {
            command,
            ns: took.as_nanos() as f64,
            library: longest(libraries),
            symbols: Vec::from_iter(symbols),
            threads: longest(threads).filter(|&count| count > 0).or_else(threads_by_variable),
            callers: callers(table),
        });
        recording
    }
}

fn longest<K>(times: BTreeMap<K, f64>) -> Option<K> {
    times.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(key, _)| key)
}

fn threads_by_variable() -> Option<usize> {
    let count = |name| env::var(name).ok()?.parse().ok().filter(|&count| count > 0);
    ["OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS", "OMP_NUM_THREADS"].into_iter().find_map(count)
}

/// How many threads were making calls at a time, on average: the sum of their spans over the length of the union.
fn callers(table: &Table) -> f64 {
    let mut spans = Vec::from_iter(table.spans());
    spans.sort_unstable();
    let (mut sum, mut union, mut end) = (0, 0, 0);
    for [first, last] in spans {
        sum += last - first;
        union += last.saturating_sub(first.max(end));
        end = end.max(last);
    }
    (sum as f64 / union as f64).max(1.0)
}

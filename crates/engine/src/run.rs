//! A whole run: opens the backends, takes them through the cases, and stores each result.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use etalon_host::{Exchange, Launcher, Trace, allowed_cpus};
use etalon_ops::{Case, Timed};
use etalon_results::{FORMAT, Machine, Record, Run, State, Status, Store, Timing};

use crate::api_log::save_api_logs;
use crate::conform::Failures;
use crate::contender::{Contender, Workshop};
use crate::one_case::run_case;
use crate::{Error, Lineup, Selected, machine, roof};

/// A run that is longer measures its roofs again, since the machine may have been busy at first.
const LONG_RUN: Duration = Duration::from_secs(10);

/// Everything that a run is made from.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The command line, for the record.
    pub command: Vec<String>,
    /// The folders of `--plugins`, which a command that repeats a result needs too.
    pub plugins: Vec<PathBuf>,
    /// The cases.
    pub cases: Vec<Selected>,
    /// The backends.
    pub lineup: Lineup,
    /// Each backend runs on each of these thread counts, unless its spec has one.
    pub threads: Vec<usize>,
    /// The seed of all inputs.
    pub seed: u64,
    /// How calls are timed.
    pub timing: Timing,
    /// Whether cases are only checked, and failures shrunk.
    pub check_only: bool,
    /// Whether the limits of each device are measured.
    pub roofline: bool,
}

/// What a run tells the user as it goes.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A backend that was asked for cannot be used.
    Missing {
        /// Its label.
        backend: &'a str,
        /// Why not.
        reason: &'a str,
    },
    /// A backend that nobody asked for is left out.
    Skipped {
        /// Its label.
        backend: &'a str,
        /// Why.
        reason: &'a str,
    },
    /// A case begins.
    Case {
        /// Its position in the plan.
        index: usize,
        /// The share of the run's work that is behind it, roughly.
        done: f64,
    },
    /// A part of the work on a model begins.
    Stage(&'a str),
    /// The results of a case have been stored.
    Results(&'a [Record]),
}

/// How a run ended.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// The run's folder.
    pub folder: PathBuf,
    /// Whether the user stopped it.
    pub interrupted: bool,
    /// Every status that some result has.
    pub statuses: BTreeSet<Status>,
    /// Whether a backend that was asked for could not be used.
    pub any_missing: bool,
    /// What else was asked for and not measured.
    pub shortfalls: Vec<String>,
}

impl Plan {
    /// Refuses what cannot be run on this machine. Call it before making a folder.
    pub fn check(&self) -> Result<(), Error> {
        let copies = self.contenders(&[]).len() * (1 + usize::from(self.timing.roundtrip));
        let (_, available) = machine::describe()?;
        self.cases
            .iter()
            .try_for_each(|selected| machine::check_fits(&selected.case(), copies, available))
    }

    /// Makes the run. Workers die with the thread that calls this.
    pub fn run(
        &self,
        launcher: &Launcher,
        mut store: Store,
        tell: &mut dyn FnMut(Event),
    ) -> Result<Outcome, Error> {
        let timeout = Duration::from_secs_f64(self.timing.timeout_s);
        let workshop = Workshop { launcher, exchange: Exchange::new()?, timeout };
        let mut run = self.describe(machine::describe()?.0);
        let mut contenders = match self.open(&workshop, store.folder(), &mut run, tell) {
            Ok(contenders) => contenders,
            Err(error) => {
                store.abandon();
                return Err(error);
            }
        };
        store.write_run(&run)?;
        let began = Instant::now();

        let mut outcome = Outcome::default();
        // Any backend can allocate and write, so those cases count only where there are no others.
        let computes =
            self.cases.iter().any(|selected| selected.case().signature().timed == Timed::Compute);
        let counts = |record: &&Record| {
            record.status != Status::Unsupported && (record.computes() || !computes)
        };
        let (mut tested, mut failures) = (BTreeSet::new(), Failures::default());
        let (total, mut done) =
            (self.cases.iter().map(|s| self.effort(&s.case())).sum::<f64>(), 0.0);
        for (index, selected) in
            self.cases.iter().enumerate().take_while(|_| !run.backends.is_empty())
        {
            tell(Event::Case { index, done: done / total });
            let is_last = index + 1 == self.cases.len();
            let mut records = run_case(&workshop, &run, selected, &mut contenders, is_last)?;
            save_api_logs(
                store.folder(),
                (index, &selected.id, selected.title()),
                &contenders,
                &mut records,
            )?;
            if self.check_only {
                failures.note(&workshop, &run, &mut contenders, &mut records)?;
            }
            store.append(&records)?;
            // A case that is only checked takes less time than the disk would.
            if !self.check_only {
                store.sync()?;
            }
            tell(Event::Results(&records));
            outcome.statuses.extend(records.iter().map(|record| record.status));
            tested.extend(records.iter().filter(counts).map(|record| record.backend.clone()));
            done += self.effort(&selected.case());
            if launcher.interrupt.load(Ordering::Relaxed) {
                break;
            }
        }

        if self.roofline && began.elapsed() > LONG_RUN {
            roof::measure(&workshop, &contenders, &mut run);
        }
        outcome.shortfalls = shortfalls(
            &contenders,
            &tested,
            ["supports none of the cases", "supports any of the cases"],
        );
        finish(launcher, &store, run, &contenders, outcome)
    }

    pub(crate) fn describe(&self, machine: Machine) -> Run {
        Run {
            format: FORMAT,
            etalon: env!("CARGO_PKG_VERSION").to_owned(),
            command: self.command.clone(),
            plugins: self.plugins.iter().map(|folder| folder.display().to_string()).collect(),
            started: now(),
            cases: self.cases.len(),
            seed: self.seed,
            threads: self.threads.clone(),
            baseline: self.lineup.baseline.clone(),
            recorder: self.lineup.baseline.is_some(),
            check_only: self.check_only,
            timing: self.timing,
            machine,
            missing: self.lineup.missing.clone(),
            ..Run::default()
        }
    }

    pub(crate) fn contenders(&self, cpus: &[usize]) -> Vec<Contender> {
        let mut contenders = Vec::new();
        for choice in &self.lineup.choices {
            let counts =
                choice.spec.threads.as_ref().map_or(&self.threads[..], std::slice::from_ref);
            contenders.extend(counts.iter().map(|&threads| Contender::new(choice, threads, cpus)));
        }
        contenders
    }

    /// Opens each backend, and notes in `run` those that are there and those that are missing.
    pub(crate) fn open(
        &self,
        workshop: &Workshop,
        folder: &Path,
        run: &mut Run,
        tell: &mut dyn FnMut(Event),
    ) -> Result<Vec<Contender>, Error> {
        let (mut opened, mut hashes) = (Vec::new(), HashMap::new());
        let mut hash =
            |file: &Path| hashes.entry(file.to_owned()).or_insert_with(|| hash_file(file)).clone();
        let contenders = self.contenders(&allowed_cpus()?);
        let is_alone = contenders.len() == 1;
        for (index, mut contender) in contenders.into_iter().enumerate() {
            contender.log =
                Some((folder.to_owned(), Store::log_name(index + 1, &contender.info.label)));
            contender.checks_alone = self.check_only && is_alone;
            contender.trace = self.timing.api_log.then(Trace::new).transpose()?;
            if let Some(reason) = contender.start(workshop)? {
                run.missing.insert(contender.info.label, reason);
                continue;
            }
            if let Some(why) = contender.unrequested(run.model.is_some()) {
                let backend = &contender.info.label;
                tell(Event::Skipped {
                    backend,
                    reason: &format!("{why}; add it with --require {backend}"),
                });
                continue;
            }
            let needs_kind = self.timing.cold || self.roofline;
            if self.timing.api_log
                || needs_kind && !contender.info.facts.contains_key("device_kind")
            {
                // Not by its own worker, where listing might load a library that it does not use.
                let listed =
                    workshop.launcher.devices(std::slice::from_ref(&contender.choice.offer));
                contender.devices = listed.into_iter().flatten().flatten().collect();
            }
            let info = &mut contender.info;
            info.file_hash = hash(contender.choice.file().unwrap_or(&workshop.launcher.program));
            info.library_hash = info.facts.get("library").and_then(|file| hash(Path::new(file)));
            run.baseline.get_or_insert_with(|| info.label.clone());
            run.backends.push(info.clone());
            opened.push(contender);
        }
        run.missing.iter().for_each(|(backend, reason)| tell(Event::Missing { backend, reason }));
        if self.roofline {
            roof::measure(workshop, &opened, run);
        }
        Ok(opened)
    }

    /// Roughly the seconds that a case takes on one backend. Only its share of the whole is used.
    fn effort(&self, case: &Case) -> f64 {
        let cost = case.signature().cost;
        let call = cost.flops / 5e10 + cost.bytes / 1e10 + 1e-4;
        let timing = match self.timing.trials {
            _ if self.check_only => 0.0,
            Some(trials) => 2.0 * trials as f64 * call,
            None => f64::max(10.0 * call, self.timing.max_time_s.min(2000.0 * call)),
        };
        timing + 7.0 * call + cost.bytes / 2e8
    }
}

/// Stores how the run has ended.
pub(crate) fn finish(
    launcher: &Launcher,
    store: &Store,
    mut run: Run,
    contenders: &[Contender],
    outcome: Outcome,
) -> Result<Outcome, Error> {
    store.sync()?;
    let interrupted = launcher.interrupt.load(Ordering::Relaxed);
    // A backend that failed to open at first may have told its facts since.
    run.backends
        .iter_mut()
        .zip(contenders)
        .for_each(|(info, contender)| info.facts.clone_from(&contender.info.facts));
    run.state = if interrupted { State::Interrupted } else { State::Complete };
    run.finished = Some(now());
    run.shortfalls = if interrupted { Vec::new() } else { outcome.shortfalls.clone() };
    store.write_run(&run)?;
    Ok(Outcome {
        folder: store.folder().to_owned(),
        interrupted,
        any_missing: !run.missing.is_empty(),
        ..outcome
    })
}

/// `tested` are the backends that supported a case that counts. The texts are for one backend that
/// did not, and for all.
pub(crate) fn shortfalls(
    contenders: &[Contender],
    tested: &BTreeSet<String>,
    [one, none]: [&str; 2],
) -> Vec<String> {
    let idle = contenders.iter().filter(|c| c.choice.named && !tested.contains(&c.info.label));
    let mut all: Vec<_> = idle.map(|c| format!("{} {one}", c.info.label)).collect();
    all.dedup();
    if all.is_empty() && tested.is_empty() {
        all.push(format!("nothing ran: no usable backend {none}"));
    }
    all
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub(crate) fn hash_file(file: &Path) -> Option<String> {
    let file =
        std::fs::File::open(file).ok().filter(|file| file.metadata().is_ok_and(|m| m.is_file()))?;
    Some(format!("blake3:{}", blake3::Hasher::new().update_reader(file).ok()?.finalize()))
}

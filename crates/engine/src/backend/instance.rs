//! A backend in a run: it has a worker, and gets a new one whenever that is lost.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use etalon_core::{Device, DeviceKind, Status as PluginStatus};
use etalon_host::{Caches, Failure, Fresh, Launch, MALFORMED_OUTPUT, Trace, Worker};
use etalon_results::{BackendInfo, Status};

use super::context::RunContext;
use super::set::BackendChoice;
use crate::error::{Error, Interrupted};

/// After this many hangs in a row while opening, further cases fail without the wait.
const OPEN_HANGS: usize = 2;
/// Likewise for one op, which has hundreds of conformance cases.
const HANGS_OF_AN_OP: usize = 2;

/// A failure, with the last that the worker printed.
#[derive(Clone, Debug)]
pub(crate) struct WorkerFailure {
    pub(crate) failure: Failure,
    pub(crate) output: String,
}

impl WorkerFailure {
    /// The status and the reason of the result that it costs.
    pub(crate) fn verdict(&self) -> Result<(Status, String), Interrupted> {
        let status = match &self.failure {
            Failure::Interrupted => return Err(Interrupted),
            Failure::Crashed(..) => Status::Crashed,
            Failure::Timeout(..) => Status::Timeout,
            Failure::Refused(_, error) if error.status == MALFORMED_OUTPUT => {
                return Ok((Status::Wrong, error.reason.clone()));
            }
            Failure::Refused(..) | Failure::Channel(_) => Status::Error,
        };
        let remedy =
            if status == Status::Timeout { "; if it is only slow, raise --timeout" } else { "" };
        Ok((status, format!("{}{remedy}", self.failure)))
    }
}

/// What an accumulating case showed about the repeat count.
#[derive(Clone, Debug)]
pub(crate) enum RepeatSupport {
    Honoured,
    /// The backend cannot run the accumulating case, or gets a single call of it wrong.
    Unproven {
        warning: Option<String>,
    },
    Ignored {
        reason: String,
    },
    /// Single calls are wrong too, now and then.
    Intermittent {
        reason: String,
    },
}

/// The time for which a backend is still to be called over and over, and the cases that share it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SoakBudget {
    pub(crate) time: Duration,
    pub(crate) cases: u32,
}

/// One backend, with one set of options, on one thread count.
pub(crate) struct BackendInstance {
    pub(crate) choice: BackendChoice,
    pub(crate) info: BackendInfo,
    /// Its place among the run's backends, from 1.
    pub(crate) number: usize,
    /// The folder of the run, and the log within it.
    pub(crate) log: Option<(PathBuf, String)>,
    /// Whether nothing is timed and there is no other worker, so that its own need never be stopped.
    pub(crate) checks_alone: bool,
    /// Whether a finding makes its result wrong.
    pub(crate) is_strict: bool,
    /// Whether hardware counters are read for its results.
    pub(crate) has_counters: bool,
    /// The command that its worker runs under, if any.
    pub(crate) profiler: Vec<String>,
    /// Where its workers report their calls, if the run keeps API logs.
    pub(crate) trace: Option<Trace>,
    /// Listed only for those logs, and where it matters whether it is on the host.
    pub(crate) devices: Vec<Device>,
    /// By the id of the accumulating case or, if nothing is timed, by its dtype.
    pub(crate) repeats: HashMap<String, RepeatSupport>,
    /// The cases that it is timed on fresh inputs of, each with how, and about how long a call takes.
    pub(crate) fresh_cases: HashMap<String, (Fresh, Duration)>,
    /// What is left of `--soak`.
    pub(crate) soak: SoakBudget,
    /// By op, where the run counts them.
    hangs: HashMap<String, usize>,
    worker: Option<Worker>,
    /// A second one, which is stopped while it is here.
    spare: Option<Worker>,
    /// A failure to open that no result has paid for yet, or that is not worth trying again.
    unopened: Option<WorkerFailure>,
    open_hangs: usize,
}

impl BackendInstance {
    /// `cpus` are all that the run may use, best first.
    pub(crate) fn new(choice: &BackendChoice, threads: usize, cpus: &[usize]) -> BackendInstance {
        let info = BackendInfo {
            label: choice.label.clone(),
            name: choice.offer.description.name.clone(),
            version: choice.offer.description.version.clone(),
            spec: choice.spec.to_string(),
            file: choice.file().map(|file| file.display().to_string()),
            threads_requested: threads,
            cpus: cpus[..threads.min(cpus.len())].to_vec(),
            ..BackendInfo::default()
        };
        BackendInstance {
            choice: choice.clone(),
            info,
            number: 0,
            log: None,
            checks_alone: false,
            is_strict: false,
            has_counters: false,
            profiler: Vec::new(),
            trace: None,
            devices: Vec::new(),
            repeats: HashMap::new(),
            fresh_cases: HashMap::new(),
            soak: SoakBudget::default(),
            hangs: HashMap::new(),
            worker: None,
            spare: None,
            unopened: None,
            open_hangs: 0,
        }
    }

    /// The same backend, for a worker of its own.
    pub(crate) fn twin(&self) -> std::io::Result<BackendInstance> {
        Ok(BackendInstance {
            info: self.info.clone(),
            number: self.number,
            log: self.log.clone(),
            is_strict: self.is_strict,
            trace: self.trace.as_ref().map(|_| Trace::new()).transpose()?,
            devices: self.devices.clone(),
            ..BackendInstance::new(&self.choice, self.info.threads_requested, &self.info.cpus)
        })
    }

    /// The name of the backend of its option `rest`.
    pub(crate) fn rest(&self) -> Option<String> {
        self.choice.rest.as_ref().map(|offer| offer.description.name.clone())
    }

    /// Why the open backend is to be left out, if it runs only on request and nobody asked for it.
    pub(crate) fn unrequested(&self, is_model: bool) -> Option<&str> {
        let is_wanted = self.choice.named || is_model && self.takes_whole_models();
        self.info.facts.get("on_request").filter(|_| !is_wanted).map(String::as_str)
    }

    /// Whether it is given a model's file, in place of steps.
    pub(crate) fn takes_whole_models(&self) -> bool {
        self.info.facts.get("model_format").is_some_and(|format| format == "onnx")
    }

    pub(crate) fn count_hang(&mut self, op: &str) {
        *self.hangs.entry(op.to_owned()).or_default() += 1;
    }

    /// Whether it has hung on an op too often to be given another case of it.
    pub(crate) fn has_abandoned(&self, op: &str) -> bool {
        self.hangs.get(op).is_some_and(|&hangs| hangs >= HANGS_OF_AN_OP)
    }

    /// The threads in effect. A backend that does not say can use no more than its CPUs.
    pub(crate) fn threads(&self) -> usize {
        self.info
            .facts
            .get("threads")
            .and_then(|count| count.parse().ok())
            .unwrap_or(self.info.cpus.len())
    }

    /// Whether the device in use is a CPU or, if it does not say which that is, all that it lists are.
    pub(crate) fn is_host(&self) -> bool {
        match self.info.facts.get("device_kind") {
            Some(kind) => *kind == DeviceKind::CPU.to_string(),
            None => self.devices.iter().all(|device| device.kind == DeviceKind::CPU),
        }
    }

    /// The caches that can hold its operands.
    pub(crate) fn caches(&self) -> Caches {
        let bytes = self.info.facts.get("cache_bytes").and_then(|bytes| bytes.parse().ok());
        if self.is_host() { Caches::Host } else { Caches::Device { bytes } }
    }

    /// Opens the backend ahead of the first case, which pays for any crash or hang. Gives the
    /// reason if it cannot run on this machine at all.
    pub(crate) fn start(&mut self, context: &RunContext) -> Result<Option<String>, Error> {
        let Err(failure) = self.open(context) else { return Ok(None) };
        if let Some(error) = failure.failure.refusal(PluginStatus::BAD_OPTION) {
            return Err(Error::at(&format!("-b {}", self.info.spec), error));
        }
        let unavailable =
            failure.failure.refusal(PluginStatus::UNAVAILABLE).map(ToString::to_string);
        self.unopened = Some(failure);
        Ok(unavailable)
    }

    /// Makes sure that there is a worker with the backend open.
    pub(crate) fn open(&mut self, context: &RunContext) -> Result<(), WorkerFailure> {
        match &self.unopened {
            Some(failure) if self.open_hangs >= OPEN_HANGS => return Err(failure.clone()),
            Some(_) => return Err(self.unopened.take().expect("just seen")),
            None if self.worker.is_some() => return Ok(()),
            None => {}
        }
        // On both sides of loading, since a build may replace a file at any moment.
        self.check_files(context)?;
        let opened = self.spawn(context);
        self.check_files(context).and(opened)
    }

    /// Interrupts the run if a new worker would not run the code that earlier ones did.
    fn check_files(&mut self, context: &RunContext) -> Result<(), WorkerFailure> {
        let library = self.info.facts.get("library").map(Path::new);
        let files = [Some(&*context.launcher.program), self.choice.file(), library];
        files.into_iter().flatten().for_each(|file| context.files.check(file));
        match context.files.replaced() {
            Some(_) => {
                Err(WorkerFailure { failure: Failure::Interrupted, output: self.kill_worker() })
            }
            None => Ok(()),
        }
    }

    fn spawn(&mut self, context: &RunContext) -> Result<(), WorkerFailure> {
        let launch = Launch {
            cpus: &self.info.cpus,
            timeout: context.timeout,
            log: self.log.as_ref().map(|(folder, log)| folder.join(log)),
            exchange: &context.exchange,
            trace: self.trace.as_ref(),
            source: &self.choice.offer.source,
            interpreter: self.choice.spec.interpreter(),
        };
        let spawned = context.launcher.spawn_under(&self.profiler, launch);
        self.worker =
            Some(spawned.map_err(|failure| WorkerFailure { failure, output: String::new() })?);
        let (source, name) = (self.choice.offer.source.clone(), self.info.name.clone());
        let mut options = self.choice.spec.options.clone();
        options.retain(|(key, _)| key != "rest");
        options.push(("threads".to_owned(), self.info.threads_requested.to_string()));
        let rest = self.choice.rest.clone();
        let open = |worker: &mut Worker| {
            let facts = worker.load(&source).and_then(|()| worker.open(&name, &options))?;
            if let Some(rest) = rest {
                let threads = &options[options.len() - 1..];
                worker.open_rest(&rest.source, &rest.description.name, threads)?;
            }
            Ok(facts)
        };
        match self.turn(open) {
            Ok(facts) => (self.info.facts, self.open_hangs) = (facts.into_iter().collect(), 0),
            Err(failure) => {
                self.open_hangs += usize::from(matches!(failure.failure, Failure::Timeout(..)));
                self.unopened = (self.open_hangs >= OPEN_HANGS).then(|| failure.clone());
                return Err(failure);
            }
        }
        Ok(())
    }

    /// Lets the open worker run for some requests, and stops it again. A failure ends the worker.
    pub(crate) fn turn<T>(
        &mut self,
        requests: impl FnOnce(&mut Worker) -> Result<T, Failure>,
    ) -> Result<T, WorkerFailure> {
        let Some(worker) = &mut self.worker else {
            let failure = Failure::Channel("its worker has been ended".to_owned());
            return Err(WorkerFailure { failure, output: String::new() });
        };
        let done = requests(worker).and_then(|value| {
            if self.checks_alone { Ok(value) } else { worker.pause().map(|()| value) }
        });
        done.map_err(|failure| WorkerFailure { failure, output: self.kill_worker() })
    }

    /// Puts the worker aside, and takes up the one that was aside, if there is one.
    pub(crate) fn swap_workers(&mut self) {
        std::mem::swap(&mut self.worker, &mut self.spare);
    }

    /// Ends the worker, whose state can no longer be trusted. Returns the last that it printed.
    pub(crate) fn kill_worker(&mut self) -> String {
        self.worker.take().map(Worker::kill).unwrap_or_default()
    }

    /// Closes the backend, and lets its worker end by itself.
    pub(crate) fn let_end(&mut self) -> Result<(), Failure> {
        self.worker
            .take()
            .map_or(Ok(()), |mut worker| worker.close().and_then(|()| worker.let_end()))
    }

    /// Closes the backend, if it is open.
    pub(crate) fn close(&mut self) -> Result<(), WorkerFailure> {
        if self.worker.is_some() {
            self.turn(Worker::close)?;
            self.kill_worker();
        }
        Ok(())
    }
}

//! A run whose one case is a model.

mod cache;
mod entrant;
mod feeds;
mod job;
mod loaded;
mod norm;
mod offer;
mod profile;
mod refusals;
mod request;
mod steps;
mod timing;
mod yardstick;

use std::collections::BTreeSet;
use std::time::Duration;

use etalon_core::ModelFile;
use etalon_host::{Exchange, Launcher, Worker};
use etalon_onnx::Program;
use etalon_results::{ModelResult, Rate, Record, Run, Statistic, Status, Store, stats};

use self::entrant::{Checker, Entrant};
pub use self::feeds::Feeds;
pub use self::job::{Job, Source};
pub use self::request::{Named, Request};
use self::timing::Clock;
use self::yardstick::Yardstick;
use crate::api_log::save_api_logs;
use crate::contender::{Contender, Workshop};
use crate::error::Interrupted;
use crate::random::Stream;
use crate::run::{finish, shortfalls};
use crate::{Error, Event, Outcome, Plan, machine, record};

impl Plan {
    /// Refuses a model that cannot be run on this machine. Call it before making a folder.
    pub fn check_model(&self, job: &Job) -> Result<(), Error> {
        job.check_fits(self.contenders(&[]).len())
    }

    /// Makes a run of a model, in place of the plan's cases. Workers die with the thread that calls this.
    pub fn run_model(
        &self,
        job: &Job,
        launcher: &Launcher,
        mut store: Store,
        tell: &mut dyn FnMut(Event),
    ) -> Result<Outcome, Error> {
        let timeout = Duration::from_secs_f64(self.timing.timeout_s);
        let workshop = Workshop { launcher, exchange: Exchange::new()?, timeout };
        let mut run = Run {
            cases: 1,
            recorder: false,
            model: Some(job.info.clone()),
            ..self.describe(machine::describe()?.0)
        };
        let mut begin = || {
            let contenders = self.open(&workshop, store.folder(), &mut run, tell)?;
            let wants_file = contenders.iter().any(Contender::takes_whole_models);
            refuse_invalid(job, wants_file)?;
            let file = wants_file.then(|| job.file_of(&job.graph)).transpose()?;
            let announce = || tell(Event::Stage("computing the reference's outputs"));
            match (!contenders.is_empty())
                .then(|| Yardstick::new(job, launcher, announce))
                .transpose()
            {
                Err(etalon_onnx::Error::Interrupted) => Ok((contenders, file, None)),
                yardstick => Ok::<_, Error>((contenders, file, yardstick?)),
            }
        };
        let (mut contenders, file, yardstick) = match begin() {
            Ok(begun) => begun,
            Err(error) => {
                store.abandon();
                return Err(error);
            }
        };
        store.write_run(&run)?;

        let mut entrants: Vec<_> = contenders.iter_mut().map(Entrant::new).collect();
        let clock =
            Clock { timing: self.timing, pacing: job.request.pacing, stop: &launcher.interrupt };
        let finished = yardstick.as_ref().ok_or(Interrupted).and_then(|yardstick| {
            let by =
                Checker { job, yardstick, exchange: &workshop.exchange, stream: Stream(self.seed) };
            measure(&mut entrants, &workshop, by, clock, file.as_ref().map(|file| &file.0), tell)
        });
        entrants.retain(|entrant| finished.is_ok() || !entrant.attempt.is_live());
        let mut records =
            Vec::from_iter(entrants.iter().map(|entrant| result(&run, job, entrant, &entrants)));
        save_api_logs(store.folder(), (0, &job.id(), job.name()), &contenders, &mut records)?;
        store.append(&records)?;

        let supported = records.iter().filter(|record| record.status != Status::Unsupported);
        let tested: BTreeSet<String> = supported.map(|record| record.backend.clone()).collect();
        let outcome = Outcome {
            statuses: records.iter().map(|record| record.status).collect(),
            shortfalls: shortfalls(
                &contenders,
                &tested,
                ["cannot run the model", "can run the model"],
            ),
            ..Outcome::default()
        };
        finish(launcher, &store, run, &contenders, outcome)
    }
}

/// A runtime that takes whole models may have its own view of what breaks ONNX's rules.
fn refuse_invalid(job: &Job, has_runtime: bool) -> Result<(), Error> {
    let obstacles = job.program.as_ref().err().into_iter().flatten();
    let invalid = Vec::from_iter(obstacles.filter(|obstacle| obstacle.is_invalid).cloned());
    if has_runtime || invalid.is_empty() {
        return Ok(());
    }
    let nodes = refusals::list(&refusals::of_obstacles(&invalid));
    Err(Error::at(&job.info.file, format!("it is not valid on these inputs:\n{nodes}")))
}

fn measure(
    entrants: &mut [Entrant],
    workshop: &Workshop,
    by: Checker,
    clock: Clock,
    file: Option<&ModelFile>,
    tell: &mut dyn FnMut(Event),
) -> Result<(), Interrupted> {
    let each = |entrants: &mut [Entrant],
                tell: &mut dyn FnMut(Event),
                stage: &str,
                work: &dyn Fn(&mut Entrant) -> Result<(), Interrupted>| {
        entrants.iter_mut().filter(|entrant| entrant.attempt.is_live()).try_for_each(|entrant| {
            tell(Event::Stage(&format!("{stage} {}", entrant.attempt.contender.info.label)));
            work(entrant)
        })
    };
    each(entrants, tell, "loading", &|entrant| entrant.load(workshop, by.job, file))?;
    each(entrants, tell, "checking", &|entrant| entrant.check_before_timing(by))?;
    each(entrants, tell, "checking the steps of", &|entrant| entrant.begin_tracing(workshop, by))?;
    tell(Event::Stage("timing"));
    clock.time(entrants, by.stream)?;
    each(entrants, tell, "checking again", &|entrant| {
        entrant.check_after_timing(by)?;
        entrant.end_tracing()?;
        entrant.attempt.turn(Worker::free_model)?;
        entrant.attempt.close()
    })
}

fn result(run: &Run, job: &Job, entrant: &Entrant, all: &[Entrant]) -> Record {
    let (attempt, status, words) = (&entrant.attempt, entrant.status(), job.request.words());
    let flops = job.program.as_ref().ok().map(Program::flops);
    let mut model = ModelResult { flops, ..entrant.result.clone() };
    let mut record = Record {
        case: job.id(),
        name: Some(job.name().to_owned()),
        op: "model".to_owned(),
        routine: "model".to_owned(),
        family: "models".to_owned(),
        status,
        command: record::command(
            run,
            attempt.contender,
            "model",
            &Vec::from_iter(words.iter().map(String::as_str)),
            &[],
        ),
        ..record::of_attempt(attempt)
    };
    if !attempt.is_live() {
        // No time is shown for what is wrong.
        model = ModelResult { load_ns: None, prepare_ns: None, first_run_ns: None, ..model };
        return Record { model: Some(model), ..record };
    }
    let checked = all.iter().filter(|other| status == Status::Ok && other.status() == Status::Ok);
    let baseline = record::baseline(run, attempt, checked.map(|other| &other.attempt));
    record::add_times(&mut record, Statistic::Median, attempt, baseline);
    model.latency_ns = stats::latency(&record::trials(attempt));
    model.runs_per_s = model.latency_ns.map(|latency| 1e9 / latency.mean);
    let gflops = flops
        .filter(|&flops| flops > 0.0)
        .zip(model.latency_ns)
        .map(|(flops, latency)| flops / latency.p50);
    Record {
        reason: entrant.unchecked.clone(),
        gflops,
        rate: gflops.map(|_| Rate::Gflops),
        batch: Some(1),
        model: Some(model),
        profile: entrant.profile.clone(),
        ..record
    }
}

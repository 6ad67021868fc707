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

use etalon_core::ModelFile;
use etalon_host::{Launcher, Worker};
use etalon_onnx::Program;
use etalon_results::{ModelResult, Rate, Record, Run, Statistic, Status, Store, Timing, stats};

use self::entrant::{Checker, Entrant};
pub use self::feeds::Feeds;
pub use self::job::{Job, Source};
pub use self::request::{Named, Request};
use self::timing::Clock;
use self::yardstick::Yardstick;
use crate::api_log::save_api_logs;
use crate::contender::{Contender, Workshop};
use crate::error::Interrupted;
use crate::gate::{self, Sitting};
use crate::ledger::Ledger;
use crate::random::Stream;
use crate::{Error, Event, Outcome, Plan, machine, record};

/// The seconds of inference that one worker gets in a gate.
const SITTING_S: f64 = 0.1;

impl Plan {
    /// Refuses a model that cannot be run on this machine. Call it before making a folder.
    pub fn check_model(&self, job: &Job) -> Result<(), Error> {
        job.check_fits(self.results_of_a_case())
    }

    /// Makes a run of a model, in place of the plan's cases. Workers die with the thread that calls this.
    pub fn run_model(
        &self,
        job: &Job,
        launcher: &Launcher,
        store: Store,
        tell: &mut dyn FnMut(Event),
    ) -> Result<Outcome, Error> {
        let (workshop, model) = (self.workshop(launcher)?, Some(job.info.clone()));
        let run = Run { cases: 1, recorder: false, model, ..self.describe(machine::describe()?.0) };
        let (mut ledger, mut contenders) = Ledger::open(self, &workshop, store, run, tell)?;
        let mut prepare = || {
            let wants_file = contenders.iter().any(Contender::takes_whole_models);
            refuse_invalid(job, wants_file)?;
            let file = wants_file.then(|| job.file_of(&job.graph)).transpose()?;
            let announce = || tell(Event::Stage("computing the reference's outputs"));
            match ledger
                .lacks(&job.id())
                .then(|| Yardstick::new(job, launcher, announce))
                .transpose()
            {
                Err(etalon_onnx::Error::Interrupted) => Ok((file, None)),
                yardstick => Ok::<_, Error>((file, yardstick?)),
            }
        };
        let (file, yardstick) = match prepare() {
            Ok((file, Some(yardstick))) => (file, yardstick),
            Ok((_, None)) => return ledger.finish(&workshop, contenders, tell),
            Err(error) => return Err(ledger.abandon(error)),
        };

        let by = Checker {
            job,
            yardstick: &yardstick,
            exchange: &workshop.exchange,
            stream: Stream(self.seed),
        };
        let timing = self
            .gate
            .as_ref()
            .map_or(self.timing, |_| Timing { max_time_s: SITTING_S, ..self.timing });
        let clock = Clock { timing, pacing: job.request.pacing, stop: &launcher.interrupt };
        let (run, folder) = (ledger.run.clone(), ledger.folder().to_owned());
        let sit = |seated: &mut [&mut Contender], is_first: bool, tell: &mut dyn FnMut(Event)| {
            let mut entrants =
                Vec::from_iter(seated.iter_mut().map(|contender| Entrant::new(contender)));
            let finished = measure(
                &mut entrants,
                &workshop,
                by,
                clock,
                file.as_ref().map(|file| &file.0),
                is_first,
                tell,
            );
            entrants.retain(|entrant| finished.is_ok() || !entrant.attempt.is_live());
            let mut records = Vec::from_iter(
                entrants.iter().map(|entrant| result(&run, job, entrant, &entrants)),
            );
            if is_first {
                save_api_logs(&folder, (0, &job.id(), job.name()), seated, &mut records)?;
            }
            Ok(records)
        };
        if let Some(info) = &self.gate {
            tell(Event::Stage("checking and timing, in pairs of fresh workers"));
            let sit = |sitting: Sitting| sit(sitting.contenders, sitting.is_first, &mut |_| {});
            gate::settle(info, 1, &workshop, &mut ledger, &mut contenders, sit, tell)?;
        } else {
            ledger.append(sit(&mut Vec::from_iter(&mut contenders), true, tell)?, tell)?;
        }
        ledger.finish(&workshop, contenders, tell)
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

/// Only with `is_first` are steps checked and traced.
fn measure(
    entrants: &mut [Entrant],
    workshop: &Workshop,
    by: Checker,
    clock: Clock,
    file: Option<&ModelFile>,
    is_first: bool,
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
    if is_first {
        each(entrants, tell, "checking the steps of", &|entrant| {
            entrant.begin_tracing(workshop, by)
        })?;
    }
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
    record::add_times(&mut record, Statistic::Median, &attempt.blocks, baseline);
    model.latency_ns = stats::latency(&record.samples());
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

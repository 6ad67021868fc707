use std::path::{Path, PathBuf};

use etalon_engine::{
    DecoderJob, Error, Event, ModelJob, ModelSource, ModelSweep, NamedStep, Plan, Request,
    count_steps, write_counted_cases,
};
use etalon_host::Launcher;
use etalon_report::{write_json, write_trace};

use super::stages::{Execution, plan, run_and_report, save, unless_interrupted};
use crate::args::{Common, Decoding, ModelArgs, Tensors};
use crate::exit::Exit;
use crate::progress::Progress;
use crate::terminal;

pub fn model(launcher: &Launcher, args: &ModelArgs) -> anyhow::Result<Exit> {
    let (request, common) = (args.request()?, &args.common);
    let mut source = None;
    let job = Job::new(
        &args.files(),
        &request,
        (&args.tensors, &args.decoding),
        common.seed,
        &mut source,
    )?;
    let document = args.document(job.name())?;
    for file in [&args.trace, &args.export_cases, &document].into_iter().flatten() {
        if job.reads(file) {
            return Err(Error::Input(format!(
                "{} is read by this run, so it is not written over",
                file.display()
            ))
            .into());
        }
    }
    if let Some(file) = &args.export_cases {
        let (cases, about) = (count_steps(job.steps()?), format!("The steps of {}", job.name()));
        save(file, |out| write_counted_cases(file, &about, &cases, out))?;
    }
    let plan = plan(launcher, common, &common.backends.backend, args.baseline.clone());
    let plan = plan.map(|plan| Plan {
        timing: args.timing(plan.timing),
        strict: args.strict,
        roofline: !args.no_roofline,
        ..plan
    });
    let execution = job.run(launcher, common, plan)?;
    if let Execution::Run(outcome, sources) = &execution {
        args.trace
            .iter()
            .try_for_each(|file| save(file, |out| write_trace(&outcome.folder, out)))?;
        document.iter().try_for_each(|file| save(file, |out| write_json(sources, out)))?;
    }
    Ok(execution.exit())
}

/// One ONNX model, several or one at several sizes, or decoders.
pub enum Job<'a> {
    Onnx(Box<ModelJob<'a>>),
    Sweep(ModelSweep, &'a Request),
    Decoders(DecoderJob<'a>),
}

impl<'a> Job<'a> {
    /// An ONNX model is read into `source`.
    pub fn new(
        files: &[PathBuf],
        request: &'a Request,
        (tensors, decoding): (&Tensors, &Decoding),
        seed: u64,
        source: &'a mut Option<ModelSource>,
    ) -> Result<Job<'a>, Error> {
        let located = files.iter().map(|file| DecoderJob::locate(file).ok_or(file));
        let other = match located.collect::<Result<Vec<_>, _>>() {
            Ok(paths) => {
                return DecoderJob::new(&paths, request, &decoding.phases()).map(Job::Decoders);
            }
            Err(other) => other,
        };
        let dimensions = tensors.dimensions();
        let is_sweep = files.len() > 1 || dimensions.iter().any(|own| own.value.len() > 1);
        let refusal = match decoding.given() {
            _ if files.iter().any(|file| DecoderJob::locate(file).is_some()) => {
                "a run has ONNX models or decoders, but not both".to_owned()
            }
            Some(flag) => {
                format!(
                    "{flag} is for decoders in GGUF files or Hugging Face folders; size this one with --dim"
                )
            }
            None if is_sweep => {
                return Ok(Job::Sweep(
                    ModelSweep::new(files, request, &dimensions, seed)?,
                    request,
                ));
            }
            None => {
                let job = ModelJob::new(source.insert(ModelSource::open(other)?), request, seed)?;
                return Ok(Job::Onnx(Box::new(job)));
            }
        };
        // It may be no model at all, which says more.
        ModelSource::open(other)?;
        Err(Error::Input(format!("{}: {refusal}", other.display())))
    }

    fn name(&self) -> &str {
        match self {
            Job::Onnx(job) => job.name(),
            Job::Sweep(sweep, _) => sweep.name(),
            Job::Decoders(job) => job.name(),
        }
    }

    pub fn case_count(&self) -> usize {
        if let Job::Decoders(job) = self { job.case_count() } else { 1 }
    }

    fn reads(&self, file: &Path) -> bool {
        match self {
            Job::Onnx(job) => job.reads(file),
            Job::Sweep(sweep, _) => sweep.reads(file),
            Job::Decoders(job) => job.reads(file),
        }
    }

    fn steps(&self) -> Result<Vec<NamedStep>, Error> {
        let of_job = |job: &ModelJob| {
            let (cases, note) = job.steps()?;
            note.inspect(|note| terminal::say("note", note));
            Ok(cases)
        };
        match self {
            Job::Onnx(job) => of_job(job),
            Job::Sweep(sweep, _) => {
                let all = (0..sweep.case_count()).map(|row| of_job(&sweep.job(row)?));
                Ok(all.collect::<Result<Vec<_>, _>>()?.concat())
            }
            Job::Decoders(job) => Ok(job.steps()),
        }
    }

    /// Makes the run and reports it.
    pub fn run(
        &self,
        launcher: &Launcher,
        args: &Common,
        plan: Result<Plan, Error>,
    ) -> anyhow::Result<Execution> {
        let with_reference = |plan: Plan| {
            let spec = match self {
                Job::Onnx(job) => job.reference(),
                Job::Sweep(_, request) => request.reference.as_ref(),
                Job::Decoders(_) => None,
            };
            let choose =
                |spec| plan.lineup.choose(launcher, spec, args.backends.plugins.folders(launcher));
            Ok(Plan { reference: spec.map(choose).transpose()?, ..plan })
        };
        let Some(plan) = unless_interrupted(launcher, plan.and_then(with_reference))? else {
            return Ok(Execution::Nothing(Exit::Interrupted));
        };
        match self {
            Job::Onnx(job) => plan.check_model(job),
            Job::Sweep(sweep, _) => sweep.check_fits(plan.results_of_a_case()),
            Job::Decoders(job) => job.check_fits(plan.results_of_a_case()),
        }?;
        run_and_report(launcher, &plan, args, |store| {
            let mut progress = Progress::of_stages();
            let tell = &mut |event: Event| progress.show(event);
            match self {
                Job::Onnx(job) => plan.run_model(job, launcher, store, tell),
                Job::Sweep(sweep, _) => plan.run_sweep(sweep, launcher, store, tell),
                Job::Decoders(job) => plan.run_decoders(job, launcher, store, tell),
            }
        })
    }
}

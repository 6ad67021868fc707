use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use etalon_engine::{Error, NEVER_SAMPLED, Plan, with_user_ops};
use etalon_host::Launcher;
use etalon_report::{CompareOptions, Gate, Matrix, Report, Source};
use etalon_results::{FORMAT, GateInfo, Timing};
use serde_json::json;

use super::model::Job;
use super::run::execute;
use super::selection::select;
use super::stages::{Execution, plan};
use crate::args::{AbArgs, CompareArgs, Format, Limits};
use crate::exit::Exit;
use crate::terminal;

pub fn ab(launcher: &Launcher, args: &AbArgs) -> anyhow::Result<Exit> {
    let execution = match &args.model {
        Some(file) => {
            let (request, mut source) = (args.tensors.request(file.clone()), None);
            if args.tensors.dimensions().iter().any(|own| own.value.len() > 1) {
                return Err(Error::Input(
                    "--dim: a gate is of one size; run one for each".to_owned(),
                )
                .into());
            }
            let job = Job::new(
                std::slice::from_ref(file),
                &request,
                (&args.tensors, &args.decoding),
                args.common.seed,
                &mut source,
            )?;
            job.run(
                launcher,
                &args.common,
                gate_plan(launcher, args, |plan| (job.case_count(), plan)),
            )?
        }
        None => {
            let specs = [args.old.clone(), args.new.clone()];
            let chosen = select(launcher, &args.work, &args.common, &specs)?;
            let launcher = &with_user_ops(launcher, &chosen.registry);
            let plan = gate_plan(launcher, args, |plan| {
                let mut plan = chosen.fill(&args.common, plan);
                // The intervals widen with their number, so a gate's sample has a fixed size.
                if plan.workload.as_ref().is_some_and(|own| own.size.is_some()) {
                    plan.cases.truncate(NEVER_SAMPLED);
                }
                (plan.all_cases(), plan)
            });
            execute(launcher, &args.work, &args.common, plan)?
        }
    };
    let (outcome, sources) = match execution {
        Execution::Run(outcome, sources) => (outcome, sources),
        Execution::Nothing(exit) => return Ok(exit),
    };
    let matrix = Matrix::read(sources, None)?;
    let gate = Gate::of(&matrix).expect("a gate");
    summarise(&gate, &matrix, &args.limits);
    Ok(if outcome.interrupted { Exit::Interrupted } else { Exit::of_gate(gate.ending) })
}

/// `fill` gives a plan its cases, and says how many there are.
fn gate_plan(
    launcher: &Launcher,
    args: &AbArgs,
    fill: impl FnOnce(Plan) -> (usize, Plan),
) -> Result<Plan, Error> {
    let specs = [args.old.labelled("old"), args.new.labelled("new")];
    let [old, new] = specs.each_ref().map(|spec| spec.label().expect("a label").to_owned());
    let (cases, plan) = fill(plan(launcher, &args.common, &specs, Some(old.clone()))?);
    let [pairs, others] = specs.each_ref().map(|spec| spec.thread_counts(&plan.threads).len());
    if pairs != others {
        return Err(Error::Input("--threads has several counts, but one backend has its own; give it to both or to neither".to_owned()));
    }
    let (Limits { threshold, strict, .. }, comparisons) = (&args.limits, cases * pairs);
    let timing = Timing {
        roundtrip: args.roundtrip,
        cold: args.cold,
        ..plan.timing_within(args.max_time, (100.0 / comparisons as f64).clamp(2.0, 10.0))
    };
    Ok(Plan {
        timing,
        gate: Some(GateInfo { old, new, threshold: *threshold, strict: *strict, comparisons }),
        ..plan
    })
}

pub fn compare(args: &CompareArgs) -> anyhow::Result<Exit> {
    let read = |path: &PathBuf| {
        let matrix =
            Source::find(&[(None, path.clone())]).and_then(|sources| Matrix::read(sources, None));
        let mut matrix = matrix.map_err(|error| Error::Input(error.to_string()))?;
        matrix.require_shards();
        Ok::<_, Error>(matrix)
    };
    let (old, new, Limits { threshold, strict, .. }) =
        (read(&args.old)?, read(&args.new)?, &args.limits);
    let options = CompareOptions {
        threshold: *threshold,
        strict: *strict,
        drift: args.drift,
        backends: args.backend.clone(),
        force: args.force,
    };
    let gate = Gate::between(&old, &new, &options).map_err(Error::Input)?;
    match args.output.format {
        Format::Table => terminal::print(|out| gate.write_table(&new, terminal::style(), out)),
        Format::Json => terminal::print_json(&match &gate.busy {
            Some(busy) => json!({"format": FORMAT, "busy": busy, "gate": gate}),
            None => json!({"format": FORMAT, "gate": gate}),
        }),
    }?;
    summarise(&gate, &new, &args.limits);
    Ok(Exit::of_gate(gate.ending))
}

/// Appends, since a job's steps share their summary. A failure must not hide the gate's own exit code.
fn summarise(gate: &Gate, new: &Matrix, limits: &Limits) {
    let of_the_job = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|file| !file.is_empty());
    let Some(file) = limits.summary.as_deref().or(of_the_job.as_deref().map(Path::new)) else {
        return;
    };
    let written = File::options().append(true).create(true).open(file).and_then(|mut out| {
        Report::of_gate(gate, new).write_comment(&mut out).and_then(|()| writeln!(out))
    });
    if let Err(error) = written.with_context(|| format!("cannot write {}", file.display())) {
        terminal::warn(format!("{error:#}"));
    }
}

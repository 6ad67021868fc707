use etalon_engine::{
    EdgeCases, Error, Plan, Selected, Selection, Spec, add_large_cases, with_user_ops,
};
use etalon_host::Launcher;
use etalon_ops::Registry;
use etalon_report::write_junit;
use etalon_results::{self as results, Listed, Shard, Timing, read_cases, read_run};

use super::dry_run::dry_run;
use super::stages::{Execution, plan, registry, run_and_report, save, unless_interrupted};
use crate::args::{CheckArgs, Common, RunArgs, Statistic, Work};
use crate::exit::Exit;
use crate::progress::Progress;
use crate::terminal;

pub fn run(launcher: &Launcher, args: &RunArgs) -> anyhow::Result<Exit> {
    let (registry, cases, shard) =
        select(launcher, &args.work, &args.common, &args.common.backends.backend)?;
    let launcher = &with_user_ops(launcher, &registry);
    let plan = plan(launcher, &args.common, &args.common.backends.backend, args.baseline.clone())
        .and_then(|mut plan| plan.sweep_options(launcher, &args.option).map(|()| plan))
        .map(|plan| {
            // A small run can afford to be precise, and a large one should not take all day.
            let results =
                shard.as_ref().map_or(cases.len(), |shard| shard.cases) * plan.results_of_a_case();
            let timing = Timing {
                trials: args.n_trials,
                max_time_s: args.max_time.unwrap_or((10.0 / results as f64).clamp(0.1, 1.0)),
                roundtrip: args.roundtrip,
                cold: args.cold,
                statistic: match args.statistic {
                    Statistic::Median => results::Statistic::Median,
                    Statistic::Min => results::Statistic::Min,
                },
                ..plan.timing
            };
            let (strict, roofline) = (args.strict, !args.no_roofline);
            Plan { registry, cases, shard, timing, strict, roofline, ..plan }
        });
    Ok(execute(launcher, &args.work, &args.common, plan)?.exit())
}

pub fn check(
    launcher: &Launcher,
    CheckArgs { work, common, strict, option, no_shrink, soak, large, max_memory, junit }: &CheckArgs,
) -> anyhow::Result<Exit> {
    let registry = registry(
        launcher,
        &work.cases.op_files,
        &common.backends.backend,
        common.backends.timeout,
    )?;
    let ((registry, cases, shard), drawn) =
        select_or_draw(registry, work, Some(common.seed), *large)?;
    let launcher = &with_user_ops(launcher, &registry);
    let large = large.then(|| max_memory.map_or(u64::MAX, |size| size.as_u64()));
    let plan = plan(launcher, common, &common.backends.backend, None).and_then(|plan| {
        let (shrinks, strict, soak_s) = (!no_shrink, *strict, *soak);
        let mut plan = Plan {
            registry,
            cases,
            shard,
            check_only: true,
            shrinks,
            strict,
            soak_s,
            large,
            ..plan
        };
        plan.sweep_options(launcher, option)?;
        plan.add_substitutes(launcher, &drawn).map(|()| plan)
    });
    let execution = execute(launcher, work, common, plan)?;
    if let (Some(file), Execution::Run(_, sources)) = (junit, &execution) {
        save(file, |out| write_junit(sources, &[], out))?;
    }
    Ok(execution.exit())
}

/// The ops of a run, its cases, and which part of a selection they are.
type Cases = (Registry, Vec<Selected>, Option<Shard>);

pub fn select(
    launcher: &Launcher,
    work: &Work,
    common: &Common,
    specs: &[Spec],
) -> Result<Cases, Error> {
    let registry = registry(launcher, &work.cases.op_files, specs, common.backends.timeout)?;
    Ok(select_or_draw(registry, work, None, false)?.0)
}

/// With a seed, an op's name stands for its edge cases. A stored run has its substitutes already.
fn select_or_draw(
    registry: Registry,
    work: &Work,
    conformance: Option<u64>,
    large: bool,
) -> Result<(Cases, Vec<EdgeCases>), Error> {
    if let Some(folder) = &work.stored {
        let stored = read_cases(folder).and_then(|cases| Ok((cases, read_run(folder)?.shard)));
        let (cases, shard) = stored.map_err(|why| Error::Input(format!("--resume: {why}")))?;
        let selected = |Listed { case, name }| match registry.case(&case) {
            Ok(_) => Ok(Selected { id: case, name }),
            Err(why) => Err(Error::Input(format!("--resume: {case}: {why}"))),
        };
        let cases = cases.into_iter().map(selected).collect::<Result<_, _>>()?;
        return Ok(((registry, cases, shard), Vec::new()));
    }
    let selection = Selection { conformance, ..work.cases.selection() };
    let (mut cases, drawn) = selection.cases_and_draws(&registry, &mut terminal::warn)?;
    if large {
        add_large_cases(&mut cases, &drawn, !selection.patterns.is_empty())?;
    }
    let (cases, shard) = match work.cases.shard {
        Some(part) => part.select(&registry, cases).map(|(cases, shard)| (cases, Some(shard)))?,
        None => (cases, None),
    };
    Ok(((registry, cases, shard), drawn))
}

/// Makes the run and reports it.
pub fn execute(
    launcher: &Launcher,
    work: &Work,
    args: &Common,
    plan: Result<Plan, Error>,
) -> anyhow::Result<Execution> {
    let Some(plan) = unless_interrupted(launcher, plan)? else {
        return Ok(Execution::Nothing(Exit::Interrupted));
    };
    if work.dry_run {
        return dry_run(launcher, &plan, args).map(Execution::Nothing);
    }
    plan.check()?;
    run_and_report(launcher, &plan, args, |store| {
        let mut progress = Progress::new(&plan.cases);
        plan.run(launcher, store, &mut |event| progress.show(event))
    })
}

use std::time::Duration;

use etalon_engine::{Error, Plan, Spec, with_user_ops};
use etalon_host::Launcher;
use etalon_report::write_junit;
use etalon_results::{self as results, Status, Timing};

use super::dry_run::dry_run;
use super::selection::{Chosen, select, select_or_draw};
use super::stages::{Execution, plan, registry, run_and_report, save, unless_interrupted};
use crate::args::{CheckArgs, CommandLine, Common, RunArgs, Statistic, Work};
use crate::exit::Exit;
use crate::progress::Progress;
use crate::terminal;

/// The seconds of a profiled loop, unless the user gives them.
const PROFILE_S: f64 = 3.0;

pub fn run(launcher: &Launcher, args: &RunArgs) -> anyhow::Result<Exit> {
    let chosen = select(launcher, &args.work, &args.common, &args.common.backends.backend)?;
    let launcher = &with_user_ops(launcher, &chosen.registry);
    let plan = run_plan(launcher, args, chosen);
    let profiled =
        args.profile_with.as_ref().filter(|_| !args.work.dry_run).zip(plan.as_ref().ok().cloned());
    profiled.iter().try_for_each(|(_, plan)| plan.check_profiled())?;
    let execution = execute(launcher, &args.work, &args.common, plan)?;
    // Nothing wrong gets a profile either.
    if let (Some((CommandLine(profiler), plan)), Execution::Run(outcome, _)) =
        (profiled, &execution)
        && execution.exit() == Exit::Good
        && !outcome.statuses.contains(&Status::Unsupported)
    {
        let time = Duration::from_secs_f64(args.max_time.unwrap_or(PROFILE_S));
        terminal::say(
            "profile",
            &format!("{} for {time:?}, under {}", plan.cases[0].id, profiler[0]),
        );
        plan.profile(launcher, profiler, time)?;
    }
    Ok(execution.exit())
}

fn run_plan(launcher: &Launcher, args: &RunArgs, chosen: Chosen) -> Result<Plan, Error> {
    let (common, specs, own) =
        (&args.common, &args.common.backends.backend, chosen.programs_library());
    let is_own = |spec: &&Spec| own.as_ref().is_some_and(|own| own.library() == spec.library());
    let baseline = args.baseline.clone().or(specs.iter().find(is_own).map(Spec::to_string));
    let mut plan = chosen.fill(common, plan(launcher, common, specs, baseline)?);
    if let Some(spec) = own.filter(|_| specs.is_empty()) {
        terminal::say("note", &format!("the program's own library joins the run, as -b {spec}"));
        plan.lineup.offer_baseline(
            launcher,
            &spec,
            common.backends.plugins.folders(launcher),
            args.baseline.is_some(),
        );
    }
    plan.sweep_options(launcher, &args.option)?;
    // A small run can afford to be precise, and a large one should not take all day.
    let results = plan.all_cases() * plan.results_of_a_case();
    let timing = Timing {
        trials: args.n_trials,
        roundtrip: args.roundtrip,
        cold: args.cold,
        counters: args.counters,
        statistic: match args.statistic {
            Statistic::Median => results::Statistic::Median,
            Statistic::Min => results::Statistic::Min,
        },
        ..plan.timing_within(args.max_time, (10.0 / results as f64).clamp(0.1, 1.0))
    };
    Ok(Plan { timing, strict: args.strict, roofline: !args.no_roofline, ..plan })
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
    let (Chosen { registry, cases, shard, .. }, drawn) =
        select_or_draw(registry, work, common, Some(*large))?;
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

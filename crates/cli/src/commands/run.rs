use std::sync::atomic::Ordering;

use etalon_engine::{Error, Outcome, Plan, Selection};
use etalon_host::Launcher;
use etalon_report::{Source, write_junit};
use etalon_results::{self as results, Timing};

use super::stages::{conduct, plan, save};
use crate::args::{CheckArgs, Common, RunArgs, Statistic};
use crate::exit::Exit;
use crate::progress::Progress;
use crate::terminal;

pub fn run(launcher: &Launcher, args: &RunArgs) -> anyhow::Result<Exit> {
    let selection = args.cases.selection();
    let plan = plan_of(launcher, &args.common, &selection, args.baseline.clone()).map(|plan| {
        // A small run can afford to be precise, and a large one should not take all day.
        let results = plan.cases.len() * plan.lineup.choices.len() * plan.threads.len();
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
        Plan { timing, roofline: !args.no_roofline, ..plan }
    });
    Ok(carry_out(launcher, &args.common, plan)?
        .map_or(Exit::Interrupted, |(outcome, _)| Exit::of_run(&outcome)))
}

pub fn check(
    launcher: &Launcher,
    CheckArgs { cases, common, junit }: &CheckArgs,
) -> anyhow::Result<Exit> {
    let selection = Selection { conformance: Some(common.seed), ..cases.selection() };
    let plan =
        plan_of(launcher, common, &selection, None).map(|plan| Plan { check_only: true, ..plan });
    let Some((outcome, sources)) = carry_out(launcher, common, plan)? else {
        return Ok(Exit::Interrupted);
    };
    if let Some(file) = junit {
        save(file, |out| write_junit(&sources, &[], out))?;
    }
    Ok(Exit::of_run(&outcome))
}

fn plan_of(
    launcher: &Launcher,
    args: &Common,
    selection: &Selection,
    baseline: Option<String>,
) -> Result<Plan, Error> {
    let cases = selection.cases(&mut terminal::warn)?;
    Ok(Plan { cases, ..plan(launcher, args, baseline)? })
}

/// Makes the run and reports it. None if it was interrupted before it began.
fn carry_out(
    launcher: &Launcher,
    args: &Common,
    plan: Result<Plan, Error>,
) -> anyhow::Result<Option<(Outcome, [Source; 1])>> {
    // An interrupted search for backends finds none, which would read as an error of its own.
    if launcher.interrupt.load(Ordering::Relaxed) {
        return Ok(None);
    }
    let plan = plan?;
    plan.check()?;
    let run = |store| {
        let mut progress = Progress::new(&plan.cases);
        plan.run(launcher, store, &mut |event| progress.show(event))
    };
    conduct(launcher, &plan, args, run).map(Some)
}

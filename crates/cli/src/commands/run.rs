use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::atomic::Ordering;

use anyhow::Context;
use etalon_engine::{Error, Lineup, Outcome, Plan, Selection, Wanted, usable_cpus};
use etalon_host::Launcher;
use etalon_report::{write_json, write_junit, write_table};
use etalon_results::{self as results, Store, Timing};

use crate::args::{CheckArgs, Common, Format, RunArgs, Statistic};
use crate::exit::Exit;
use crate::progress::Progress;
use crate::terminal;

pub fn run(launcher: &Launcher, args: &RunArgs) -> anyhow::Result<Exit> {
    let selection = args.common.cases.selection();
    let plan = plan(launcher, &args.common, &selection, args.baseline.clone()).map(|plan| {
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
        Plan { timing, ..plan }
    });
    Ok(carry_out(launcher, &args.common, plan)?.as_ref().map_or(Exit::Interrupted, Exit::of_run))
}

pub fn check(launcher: &Launcher, CheckArgs { common, junit }: &CheckArgs) -> anyhow::Result<Exit> {
    let selection = Selection { conformance: Some(common.seed), ..common.cases.selection() };
    let plan =
        plan(launcher, common, &selection, None).map(|plan| Plan { check_only: true, ..plan });
    let Some(outcome) = carry_out(launcher, common, plan)? else { return Ok(Exit::Interrupted) };
    if let Some(file) = junit {
        save(file, |out| write_junit(&outcome.folder, &outcome.shortfalls, out))?;
    }
    Ok(Exit::of_run(&outcome))
}

fn plan(
    launcher: &Launcher,
    args: &Common,
    selection: &Selection,
    baseline: Option<String>,
) -> Result<Plan, Error> {
    let cases = selection.cases(&mut terminal::warn)?;
    let wanted = Wanted {
        specs: args.backends.backend.clone(),
        required: args.require.iter().map(|name| name.trim().to_owned()).collect(),
        baseline,
        folders: args.backends.plugins.folders(launcher),
    };
    let mut threads =
        if args.threads.is_empty() { vec![usable_cpus()] } else { args.threads.clone() };
    threads.sort_unstable();
    threads.dedup();
    Ok(Plan {
        command: std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect(),
        plugins: args.backends.plugins.plugins.clone(),
        cases,
        lineup: Lineup::find(launcher, &wanted)?,
        threads,
        seed: args.seed,
        timing: Timing {
            timeout_s: args.backends.timeout,
            api_log: args.api_log,
            ..Timing::default()
        },
        check_only: false,
    })
}

/// Makes the run and reports it. None if it was interrupted before it began.
fn carry_out(
    launcher: &Launcher,
    args: &Common,
    plan: Result<Plan, Error>,
) -> anyhow::Result<Option<Outcome>> {
    // An interrupted search for backends finds none, which would read as an error of its own.
    if launcher.interrupt.load(Ordering::Relaxed) {
        return Ok(None);
    }
    let plan = plan?;
    plan.check()?;
    for (what, reason) in &plan.lineup.skipped {
        terminal::say("skipped", &format!("{what}: {reason}"));
    }
    let store = match &args.out {
        Some(folder) => Store::create(folder),
        None => Store::create_numbered(
            &Path::new("etalon-runs")
                .join(jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string()),
        ),
    };
    let store = store.map_err(|error| Error::Input(error.to_string()))?;
    let outcome = {
        let mut progress = Progress::new(&plan.cases);
        plan.run(launcher, store, &mut |event| progress.show(event))?
    };

    let folder = &outcome.folder;
    save(&folder.join(Store::TEXT_REPORT), |out| write_table(folder, terminal::PLAIN, out))?;
    terminal::print(|out| match args.output.format {
        Format::Table => write_table(folder, terminal::look(), out),
        Format::Json => write_json(folder, out),
    })?;
    for shortfall in outcome.shortfalls.iter().filter(|_| !outcome.interrupted) {
        terminal::say("error", shortfall);
    }
    terminal::say("results", &folder.display().to_string());
    Ok(Some(outcome))
}

fn save(
    file: &Path,
    write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> anyhow::Result<()> {
    let written = File::create(file)
        .map(BufWriter::new)
        .and_then(|mut out| write(&mut out).and_then(|()| out.flush()));
    written.with_context(|| format!("cannot write {}", file.display()))
}

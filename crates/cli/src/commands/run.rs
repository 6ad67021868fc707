use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::atomic::Ordering;

use anyhow::Context;
use etalon_engine::{Error, Lineup, Plan, Wanted, usable_cpus};
use etalon_host::Launcher;
use etalon_report::{write_json, write_table};
use etalon_results::{Store, Timing};

use crate::args::{Format, RunArgs};
use crate::exit::Exit;
use crate::progress::Progress;
use crate::terminal;

pub fn run(launcher: &Launcher, args: RunArgs) -> anyhow::Result<Exit> {
    let plan = plan(launcher, &args);
    // An interrupted search for backends finds none, which would read as an error of its own.
    if launcher.interrupt.load(Ordering::Relaxed) {
        return Ok(Exit::Interrupted);
    }
    let plan = plan?;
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

    let (folder, report) = (&outcome.folder, outcome.folder.join(Store::TEXT_REPORT));
    File::create(&report)
        .map(BufWriter::new)
        .and_then(|mut file| {
            write_table(folder, terminal::PLAIN, &mut file).and_then(|()| file.flush())
        })
        .with_context(|| format!("cannot write {}", report.display()))?;
    terminal::print(|out| match args.output.format {
        Format::Table => write_table(folder, terminal::look(), out),
        Format::Json => write_json(folder, out),
    })?;
    for shortfall in outcome.shortfalls.iter().filter(|_| !outcome.interrupted) {
        terminal::say("error", shortfall);
    }
    terminal::say("results", &folder.display().to_string());
    Ok(Exit::of_run(&outcome))
}

fn plan(launcher: &Launcher, args: &RunArgs) -> Result<Plan, Error> {
    let cases = args.cases.selection().cases(&mut terminal::warn)?;
    let wanted = Wanted {
        specs: args.backends.backend.clone(),
        required: args.require.iter().map(|name| name.trim().to_owned()).collect(),
        baseline: args.baseline.clone(),
        folders: args.backends.plugins.folders(launcher),
    };
    let mut threads =
        if args.threads.is_empty() { vec![usable_cpus()] } else { args.threads.clone() };
    threads.sort_unstable();
    threads.dedup();
    let lineup = Lineup::find(launcher, &wanted)?;
    // A small run can afford to be precise, and a large one should not take all day.
    let results = cases.len() * lineup.choices.len() * threads.len();
    let max_time_s = args.max_time.unwrap_or((10.0 / results as f64).clamp(0.1, 1.0));
    let plan = Plan {
        command: std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect(),
        plugins: args.backends.plugins.plugins.clone(),
        cases,
        lineup,
        threads,
        seed: args.seed,
        timing: Timing {
            trials: args.n_trials,
            max_time_s,
            timeout_s: args.timeout,
            roundtrip: args.roundtrip,
            cold: args.cold,
            api_log: args.api_log,
        },
    };
    plan.check()?;
    for (what, reason) in
        plan.lineup.skipped.iter().filter(|_| !launcher.interrupt.load(Ordering::Relaxed))
    {
        terminal::say("skipped", &format!("{what}: {reason}"));
    }
    Ok(plan)
}

//! What every command that makes a run does before it and after it.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use etalon_engine::{BackendRequest, BackendSet, Error, OpFile, Outcome, Plan, Spec, usable_cpus};
use etalon_host::Launcher;
use etalon_ops::Registry;
use etalon_report::{Source, write_json, write_summary, write_table};
use etalon_results::{Store, Timing};

use crate::args::{Common, Format};
use crate::exit::Exit;
use crate::terminal;

/// What came of a plan.
pub enum Execution {
    Run(Outcome, Vec<Source>),
    /// It was only listed, or was interrupted before it began.
    Nothing(Exit),
}

impl Execution {
    pub fn exit(&self) -> Exit {
        match self {
            Execution::Run(outcome, _) => Exit::of_run(outcome),
            Execution::Nothing(exit) => *exit,
        }
    }
}

/// The built-in ops and those of `--op`, which may share the interpreter of one of `specs`.
pub fn registry(
    launcher: &Launcher,
    files: &[OpFile],
    specs: &[Spec],
    timeout_s: f64,
) -> Result<Registry, Error> {
    let (mut registry, timeout) = (Registry::builtin(), Duration::from_secs_f64(timeout_s));
    files.iter().try_for_each(|file| file.add_to(&mut registry, launcher, specs, timeout))?;
    Ok(registry)
}

/// Finds the backends. It has no cases yet.
pub fn plan(
    launcher: &Launcher,
    args: &Common,
    specs: &[Spec],
    baseline: Option<String>,
) -> Result<Plan, Error> {
    let wanted = BackendRequest {
        specs: specs.to_vec(),
        required: args.require.iter().map(|name| name.trim().to_owned()).collect(),
        baseline,
        folders: args.backends.plugins.folders(launcher),
    };
    let mut threads =
        if args.threads.is_empty() { vec![usable_cpus()] } else { args.threads.clone() };
    threads.sort_unstable();
    threads.dedup();
    Ok(Plan {
        command: args.command.clone().unwrap_or_else(|| {
            std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect()
        }),
        plugins: args.backends.plugins.plugins.clone(),
        registry: Registry::builtin(),
        cases: Vec::new(),
        shard: None,
        workload: None,
        gate: None,
        lineup: BackendSet::find(launcher, &wanted)?,
        reference: None,
        threads,
        seed: args.seed,
        timing: Timing {
            timeout_s: args.backends.timeout,
            api_log: args.api_log,
            ..Timing::default()
        },
        check_only: false,
        shrinks: true,
        strict: false,
        soak_s: None,
        large: None,
        roofline: false,
    })
}

/// An interrupted search for backends finds none, which would read as an error of its own.
pub fn unless_interrupted(
    launcher: &Launcher,
    plan: Result<Plan, Error>,
) -> Result<Option<Plan>, Error> {
    (!launcher.interrupt.load(Ordering::Relaxed)).then_some(plan).transpose()
}

/// Says what is left out, and claims the run's folder.
fn begin(plan: &Plan, args: &Common) -> Result<Store, Error> {
    for (what, reason) in &plan.lineup.skipped {
        terminal::say("skipped", &format!("{what}: {reason}"));
    }
    plan.lineup.hint.inspect(|hint| terminal::say("note", hint));
    let store = match (&args.resume, &args.out) {
        (Some(resumed), Some(out))
            if std::path::absolute(resumed)? != std::path::absolute(out)? =>
        {
            return Err(Error::Input(
                "--resume goes on in the run's own folder, so --out cannot name another".to_owned(),
            ));
        }
        (Some(folder), _) => Store::resume(folder),
        (None, Some(folder)) => Store::create(folder),
        (None, None) => {
            Store::create_numbered(&Path::new("etalon-runs").join(folder_name(SystemTime::now())))
        }
    };
    store.map_err(|error| Error::Input(error.to_string()))
}

/// Makes a run in a folder of its own, and reports it however it ends.
pub fn run_and_report(
    launcher: &Launcher,
    plan: &Plan,
    args: &Common,
    run: impl FnOnce(Store) -> Result<Outcome, Error>,
) -> anyhow::Result<Execution> {
    let store = begin(plan, args)?;
    let folder = store.folder().to_owned();
    let outcome = run(store);
    if let Err(refusal @ Error::Input(_)) = outcome {
        return Err(refusal.into());
    }
    if outcome.as_ref().map_or(folder.exists(), |outcome| outcome.interrupted) {
        terminal::say(
            "note",
            &format!("to go on with this run, give --resume {}", folder.display()),
        );
    }
    // First, since printing may wait for a pager, or be ended by one.
    let source = Source::open(&folder);
    let page = source.is_ok().then(|| write_reports(launcher, &folder)).flatten();
    let (outcome, sources) = (outcome?, vec![source?]);
    save(&folder.join(Store::TEXT_REPORT), |out| write_table(&folder, terminal::PLAIN, out))?;
    // Before the results, so that the answer comes last.
    for shortfall in &outcome.shortfalls {
        terminal::say("error", shortfall);
    }
    let is_summary = args.output.format == Format::Table && !args.verbose && plan.gate.is_none();
    terminal::print(|out| match args.output.format {
        Format::Table if is_summary => {
            write_summary(&folder, page.as_deref(), terminal::style(), out)
        }
        Format::Table => write_table(&folder, terminal::style(), out),
        Format::Json => write_json(&sources, out),
    })?;
    // A summary ends with this.
    page.filter(|_| !is_summary)
        .inspect(|page| terminal::say("report", &page.display().to_string()));
    terminal::say("results", &folder.display().to_string());
    Ok(Execution::Run(outcome, sources))
}

/// Gives the page. A process of its own holds all results, so that this one's memory stays flat, and
/// a group of its own keeps Ctrl-C from it.
fn write_reports(launcher: &Launcher, folder: &Path) -> Option<PathBuf> {
    let mut command = launcher.command();
    command.args(["report", "--partial", "--"]).arg(folder).process_group(0);
    let why = match command.output() {
        Ok(output) if output.status.success() => return Some(folder.join(Store::HTML_REPORT)),
        Ok(output) => format!("{} {}", output.status, String::from_utf8_lossy(&output.stderr)),
        Err(error) => error.to_string(),
    };
    terminal::warn(format!("the results are stored, but `etalon report` failed on them: {why}"));
    None
}

pub fn save(
    file: &Path,
    write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> anyhow::Result<()> {
    let written = File::create(file)
        .map(BufWriter::new)
        .and_then(|mut out| write(&mut out).and_then(|()| out.flush()));
    written.with_context(|| format!("cannot write {}", file.display()))
}

/// The time in UTC, such as `20260131-235959`.
fn folder_name(time: SystemTime) -> String {
    let rfc_3339 = humantime::format_rfc3339_seconds(time).to_string();
    rfc_3339.replace(['-', ':', 'Z'], "").replace('T', "-")
}

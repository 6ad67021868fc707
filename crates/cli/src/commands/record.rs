//! `etalon record`: runs a program, or reads logs, and writes the table of its calls.

use std::fs::File;
use std::io::{self, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::thread;
use std::time::Instant;

use etalon_engine::{Error, MAX_CASES, is_suite, write_recording};
use etalon_host::{Launcher, pass_signal};
use etalon_record::{LOG_SETTINGS, Recorder, Recording, read_log};
use etalon_report::other_calls;
use etalon_results::{Weight, WorkloadInfo};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::stages::save;
use crate::args::RecordArgs;
use crate::exit::Exit;
use crate::terminal;

/// How many routines with no op are named on the terminal. The table has them all.
const NAMED: usize = 10;

/// Gives the program's own exit code, as a shell would.
pub fn record(
    launcher: &Launcher,
    RecordArgs { out, from, program }: &RecordArgs,
) -> anyhow::Result<Exit> {
    if is_suite(out) {
        return Err(Error::Input("--out: a recording is a table; name it .csv".to_owned()).into());
    }
    if !from.is_empty() {
        let mut recording = Recording::default();
        from.iter().try_for_each(|log| read(log, out, &mut recording))?;
        if recording.is_empty() {
            let why = format!(
                "--from: no line is a call in a library's log; run the program with {LOG_SETTINGS}"
            );
            return Err(Error::Input(why).into());
        }
        return write(recording, out).map(|()| Exit::Good);
    }
    // Now, and not after hours. What is there stays until there is something to put in its place.
    let is_new = !out.exists();
    File::options()
        .append(true)
        .create(true)
        .open(out)
        .map_err(|why| Error::Input(format!("--out {}: {why}", out.display())))?;
    is_new.then(|| std::fs::remove_file(out)).transpose()?;
    let (recorder, mut command) = (Recorder::new(&launcher.program)?, Command::new(&program[0]));
    recorder.attach(command.args(&program[1..]));
    let started = Instant::now();
    let status = run(command)?;
    let words = Vec::from_iter(program.iter().map(|word| word.to_string_lossy()));
    let recording =
        recorder.finish(shlex::try_join(words.iter().map(|word| &**word))?, started.elapsed());
    if recording.is_empty() {
        terminal::warn(format!(
            "no call of BLAS was seen, so {} is not written. A BLAS that is linked statically cannot be seen, nor one in a \
             process that loses LD_AUDIT from its environment. Have the library log its calls, with {LOG_SETTINGS}, and \
             give that log to `etalon record --from LOG`",
            out.display()
        ));
    } else {
        write(recording, out)?;
    }
    Ok(Exit::OfProgram(
        status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or_default() as u8,
    ))
}

/// Waits for the program, whatever signal is meant to end it.
fn run(mut command: Command) -> anyhow::Result<ExitStatus> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let mut child = command.spawn().map_err(|why| {
        Error::Input(format!("{} cannot be started: {why}", command.get_program().display()))
    })?;
    let process = child.id();
    thread::spawn(move || signals.forever().for_each(|signal| pass_signal(process, signal)));
    Ok(child.wait()?)
}

fn read(log: &Path, out: &Path, recording: &mut Recording) -> Result<(), Error> {
    if log.canonicalize().is_ok_and(|log| out.canonicalize().is_ok_and(|out| log == out)) {
        return Err(Error::Input(format!(
            "--out: {} is the log, so it is not written over",
            out.display()
        )));
    }
    let read = match log == Path::new("-") {
        true => read_log(io::stdin().lock(), recording),
        false => File::open(log).and_then(|file| read_log(BufReader::new(file), recording)),
    };
    read.map_err(|why| Error::Input(format!("--from {}: {why}", log.display())))
}

fn write(mut recording: Recording, out: &Path) -> anyhow::Result<()> {
    let program = recording.program.take();
    let (cases, others) = recording.into_calls(MAX_CASES);
    let is_timed = cases.iter().any(|(_, tally)| tally.ns > 0.0);
    let calls: u64 = cases.iter().map(|(_, tally)| tally.count).sum();
    let cases = Vec::from_iter(cases.into_iter().map(|(id, tally)| {
        (id, Weight { recorded_ns: is_timed.then_some(tally.ns as u64), ..tally.count.into() })
    }));
    let workload = WorkloadInfo { program, other_calls: others, ..WorkloadInfo::default() };
    save(out, |file| write_recording(&cases, &workload, file))?;
    terminal::say(
        "recorded",
        &format!("{calls} calls, {} of them distinct, in {}", cases.len(), out.display()),
    );
    if !workload.other_calls.is_empty() {
        terminal::say(
            "note",
            &format!("Etalon has no op for {}", other_calls(&workload.other_calls, NAMED)),
        );
    }
    if let Some(library) = workload.program.and_then(|program| program.library) {
        terminal::say("library", &library);
    }
    if !cases.is_empty() {
        terminal::say(
            "next",
            &format!("etalon run --cases {}", shlex::try_quote(&out.to_string_lossy())?),
        );
    }
    Ok(())
}

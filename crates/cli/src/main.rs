//! The `etalon` command: arguments, progress and exit codes.
#![forbid(unsafe_code)]

mod args;
mod commands;
mod exit;
mod progress;
mod terminal;

use std::env;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use etalon_host::{Launcher, WORKER_ARGUMENT};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::args::Command;
use crate::exit::Exit;

fn main() -> ExitCode {
    let done = match env::args_os().nth(1) {
        Some(first) if first == WORKER_ARGUMENT => {
            etalon_host::serve(env::args().skip(2), etalon_cpu::etalon_query)
                .map(|()| Exit::Good)
                .map_err(Into::into)
        }
        _ => dispatch(),
    };
    let exit = done.unwrap_or_else(|error| {
        terminal::say("error", &format!("{error:#}"));
        Exit::of_error(&error)
    });
    ExitCode::from(exit.code())
}

fn dispatch() -> anyhow::Result<Exit> {
    let launcher = Launcher {
        program: env::current_exe()?,
        interrupt: Arc::default(),
        user_ops: String::new(),
    };
    let exit = match args::command()? {
        Command::Backends(args) => commands::backends(&launcher, &args),
        Command::Ops(args) => commands::ops(&launcher, &args),
        Command::List(args) => commands::list(&launcher, &args),
        Command::NewPlugin(args) => commands::new_plugin(&args),
        Command::Completions(args) => commands::completions(&args),
        Command::Man(args) => commands::man(&args),
        Command::Record(args) => return commands::record(&launcher, &args),
        Command::Report(args) => return commands::report(&args),
        Command::Compare(args) => return commands::compare(&args),
        Command::Ab(args) => return interruptible(&launcher, || commands::ab(&launcher, &args)),
        Command::Run(args) => return interruptible(&launcher, || commands::run(&launcher, &args)),
        Command::Model(args) => {
            return interruptible(&launcher, || commands::model(&launcher, &args));
        }
        Command::Check(args) => {
            return interruptible(&launcher, || commands::check(&launcher, &args));
        }
    };
    exit.map(|()| Exit::Good)
}

/// The first signal lets the run store what it has; a second ends it at once.
fn interruptible(
    launcher: &Launcher,
    command: impl FnOnce() -> anyhow::Result<Exit>,
) -> anyhow::Result<Exit> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(
            signal,
            Exit::Interrupted.code().into(),
            Arc::clone(&launcher.interrupt),
        )?;
        signal_hook::flag::register(signal, Arc::clone(&launcher.interrupt))?;
    }
    // The file of an op that is interrupted while it loads gives no answer, which would read as bad input.
    command().or_else(|error| {
        let is_interrupted = launcher.interrupt.load(Ordering::Relaxed);
        match is_interrupted && Exit::of_error(&error) == Exit::BadInput {
            true => Ok(Exit::Interrupted),
            false => Err(error),
        }
    })
}

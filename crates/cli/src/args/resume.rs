//! `etalon run --resume RUN` with nothing else stands for the command that began that run.

use std::env;
use std::path::PathBuf;

use clap::Parser;
use etalon_engine::Error;
use etalon_results::read_run;

use super::{Cli, Command, Output};

#[derive(Parser)]
struct Bare {
    #[arg(value_parser = ["run", "check", "model", "ab"])]
    verb: String,
    #[arg(long)]
    resume: PathBuf,
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

/// The command to carry out. For a run that is resumed, this also goes to the folder that its paths are from.
pub fn command() -> Result<Command, Error> {
    let Ok(Bare { resume, dry_run, output, .. }) = Bare::try_parse() else {
        return Ok(Cli::parse().command);
    };
    let refused = |why: &dyn std::fmt::Display| Error::Input(format!("--resume: {why}"));
    let run = read_run(&resume).map_err(|why| {
        refused(&format!("{why}; to begin a run there, give its whole command along with --resume"))
    })?;
    let folder = std::path::absolute(resume)?;
    // A checkout that has moved may still hold the same paths.
    if PathBuf::from(&run.directory).is_dir() {
        env::set_current_dir(&run.directory)?;
    }
    let stale = |why: clap::Error| {
        refused(&format!(
            "the run's command no longer works: {}",
            why.to_string().trim_start_matches("error: ")
        ))
    };
    let mut command = Cli::try_parse_from(&run.command).map_err(stale)?.command;
    let (common, work) = match &mut command {
        Command::Run(args) => (&mut args.common, Some(&mut args.work)),
        Command::Check(args) => (&mut args.common, Some(&mut args.work)),
        Command::Ab(args) => (&mut args.common, args.model.is_none().then_some(&mut args.work)),
        Command::Model(args) => (&mut args.common, None),
        _ => return Err(refused(&"the run's command makes no run")),
    };
    match work {
        Some(work) => (work.dry_run, work.stored) = (dry_run, Some(folder.clone())),
        None if dry_run => {
            return Err(refused(&"--dry-run lists cases, and this run is of a model"));
        }
        None => {}
    }
    (common.out, common.resume, common.output) = (None, Some(folder), output);
    common.command = Some(run.command);
    Ok(command)
}

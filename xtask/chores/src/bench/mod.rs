//! Benchmarks of Etalon itself. Run them on an idle machine.

mod audits;
mod bare;
mod checks;
mod compare;
mod gate;
mod harness;
mod peers;
mod recording;

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode};

use anyhow::{Context, ensure};
use serde_json::Value;
use tempfile::TempDir;
use xshell::{Shell, cmd};

pub use self::audits::{Options as AuditsOptions, audits};
pub use self::checks::{Options as ChecksOptions, checks};
pub use self::gate::{Options as GateOptions, gate};
pub use self::harness::harness;
pub use self::peers::{Options as PeersOptions, peers};

pub struct Bench<'a> {
    shell: &'a Shell,
    etalon: PathBuf,
    scratch: TempDir,
}

/// Prints each figure beside its target, and fails if one is missed.
#[derive(Default)]
struct Targets {
    any_missed: bool,
}

impl Targets {
    fn show(&mut self, is_met: bool, figure: String) {
        self.any_missed |= !is_met;
        println!("{}  {figure}", if is_met { "met   " } else { "MISSED" });
    }

    fn exit(self) -> ExitCode {
        if self.any_missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}

/// A process that takes a CPU until it is dropped.
struct Neighbour(Child);

impl Neighbour {
    fn start() -> io::Result<Neighbour> {
        Command::new("sh").args(["-c", "while :; do :; done"]).spawn().map(Neighbour)
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        // These fail only if it has ended.
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn number(value: &Value) -> anyhow::Result<f64> {
    value.as_f64().context("a run gave no time")
}

impl<'a> Bench<'a> {
    pub fn new(shell: &'a Shell, etalon: PathBuf) -> anyhow::Result<Bench<'a>> {
        Ok(Bench { shell, etalon, scratch: tempfile::tempdir()? })
    }

    fn new_folder(&self) -> anyhow::Result<PathBuf> {
        Ok(tempfile::tempdir_in(&self.scratch)?.keep())
    }

    /// Builds a C file of this folder, in a place of its own.
    fn compile(&self, name: &str, flags: &[&str]) -> anyhow::Result<PathBuf> {
        let built = self.new_folder()?.join(name);
        cmd!(self.shell, "cc -O2 xtask/chores/src/bench/{name}.c -o {built} {flags...}")
            .quiet()
            .run()?;
        Ok(built)
    }

    /// Writes `NAME.onnx` for each of some networks of `tests/models/networks.py`.
    fn make_networks(&self, folder: &Path, names: &[&str]) -> anyhow::Result<()> {
        cmd!(self.shell, "python3 tests/models/networks.py {folder} {names...}")
            .env("PYTHONPATH", crate::setup::vendor_folder()?.join("wheels"))
            .quiet()
            .run()
            .context("the networks need the package onnx, which `cargo xtask setup` installs")
    }

    /// A command that makes a run in `out`, and prints it as JSON.
    fn making(&self, verb: &str, out: &Path, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.etalon);
        command.args([verb, "--format", "json", "--out"]).arg(out).args(arguments);
        command.env_remove("GITHUB_STEP_SUMMARY");
        command
    }

    /// A run on one thread.
    fn command(&self, arguments: &[&str]) -> anyhow::Result<Command> {
        Ok(self.making(
            "run",
            &self.new_folder()?,
            &[&["--threads", "1", "--no-roofline"], arguments].concat(),
        ))
    }

    fn run(&self, arguments: &[&str]) -> anyhow::Result<Value> {
        document(&mut self.command(arguments)?)
    }
}

/// A line for each result of a JSON document that has failed.
fn failures(document: &[u8]) -> String {
    let document: Value = serde_json::from_slice(document).unwrap_or_default();
    let results = document["results"].as_array().into_iter().flatten();
    let failed = results.filter(|own| own["status"] != "ok" && own["status"] != "unsupported");
    failed
        .map(|own| format!("{} on {}: {}\n", own["case"], own["backend"], own["reason"]))
        .collect()
}

/// What a command prints, unless it fails for more than a slowdown.
fn document(command: &mut Command) -> anyhow::Result<Value> {
    let output = command.output()?;
    ensure!(
        matches!(output.status.code(), Some(0 | 1)),
        "etalon ended with {}:\n{}{}",
        output.status,
        String::from_utf8_lossy(&output.stderr),
        failures(&output.stdout)
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}

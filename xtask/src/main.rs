//! The project's chores, run as `cargo xtask NAME`.
#![forbid(unsafe_code)]

mod bench;
mod build;
mod header;
mod setup;

use std::path::Path;
use std::process::{Command, ExitCode};

use clap::Parser;
use xshell::{Shell, cmd};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Build target/release/etalon and target/release/plugins/*.so
    Build,
    /// Build, then check and time every backend that is found; arguments go to `etalon run`
    #[command(disable_help_flag = true)]
    BenchAll {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<String>,
    },
    /// Measure the harness itself: its overhead, its agreement with a bare C loop, its memory
    BenchHarness,
    /// Run all tests; arguments go to `cargo test`
    Test {
        /// Fail a test whose optional library is absent, in place of skipping it
        #[arg(long)]
        no_skips: bool,
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<String>,
    },
    /// Install the optional libraries; the only chore that needs root
    Setup,
    /// Write crates/core/include/etalon.h from the Rust tables
    Header,
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

fn main() -> anyhow::Result<ExitCode> {
    let shell = Shell::new()?;
    shell.change_dir(root());
    match Chore::parse() {
        Chore::Build => println!("{}", build::release(&shell)?.display()),
        Chore::BenchAll { arguments } => {
            let mut etalon = Command::new(build::release(&shell)?);
            etalon.arg("run").args(arguments).arg("--plugins").arg(root().join("plugins"));
            // In place of this process, so that Ctrl-C and the exit code are etalon's own.
            return Err(std::os::unix::process::CommandExt::exec(&mut etalon).into());
        }
        Chore::BenchHarness => return bench::harness(&shell, &build::release(&shell)?),
        Chore::Test { no_skips, arguments } => {
            let strict = no_skips.then_some(("ETALON_NO_SKIPS", "1"));
            cmd!(shell, "cargo test --workspace {arguments...}").envs(strict).run()?;
        }
        Chore::Setup => setup::install(&shell)?,
        Chore::Header => drop(header::refresh()?),
    }
    Ok(ExitCode::SUCCESS)
}

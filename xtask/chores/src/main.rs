//! The project's chores, run as `cargo xtask NAME`.
#![forbid(unsafe_code)]

mod aarch64;
mod bench;
mod install;
mod kit;
mod lint;
mod setup;
mod test;
mod test_install;
mod wheel;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use etalon_xtask::{bench_all, build, build_all, plugins, root, run_package};
use xshell::Shell;

use crate::bench::Bench;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Build target/release/etalon and target/release/plugins/*.so
    Build,
    /// Build, then install the binary, plugins, header, completions, manual pages and docs
    Install {
        /// The folder that gets bin/, lib/, include/ and share/, such as ~/.local
        #[arg(long, value_name = "DIR")]
        prefix: PathBuf,
    },
    /// Make an archive of the same, which works wherever it is unpacked
    Dist,
    /// Make a wheel with the binary, the plugins and the Python package
    Wheel {
        /// Only lay out the plugins, for pip's own call of maturin
        #[arg(long)]
        data_only: bool,
        /// Also install the wheel in a new environment, and use it there
        #[arg(long, conflicts_with = "data_only")]
        test: bool,
    },
    /// Build, then check and time every backend that is found; arguments go to `etalon run`
    #[command(disable_help_flag = true)]
    BenchAll {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<OsString>,
    },
    /// Measure the audits: what a cache still gains, and whether sound backends are accused
    BenchAudits(bench::AuditsOptions),
    /// Measure `etalon check` by mutation: how many mistakes in plain kernels it catches on each seed
    BenchChecks(bench::ChecksOptions),
    /// Measure the harness itself: its overhead, its agreement with a bare C loop, its memory
    BenchHarness,
    /// Measure `cpu` beside oneDNN, OpenBLAS, ggml, PyTorch, ONNX Runtime and llama-bench, against its targets
    BenchPeers(bench::PeersOptions),
    /// Measure how often `etalon ab` and `etalon compare` are right, on an idle machine and beside a busy process
    BenchGate(bench::GateOptions),
    /// Run all tests; arguments after `--` go to the test programs
    Test(test::Options),
    /// Cross-compile for aarch64, and run the product under qemu-user; it installs what it needs
    TestAarch64(aarch64::Options),
    /// Install the last commit in every way, and use each installation with its source gone
    TestInstall,
    /// Install the optional libraries; Debian's need root
    Setup {
        /// Install only what this plugin's tests need; it may be repeated
        #[arg(long, value_name = "NAME")]
        backend: Vec<String>,
        /// Install only what the tests of no plugin need
        #[arg(long, conflicts_with = "backend")]
        tools: bool,
    },
    /// Check the workflows, scripts and Python with actionlint, ShellCheck, ruff and mypy, which `setup` installs
    Lint,
    /// Make a folder that checks and benchmarks CUDA on a machine with a GPU and no Rust
    GpuKit,
    /// Write crates/core/include/etalon.h, docs/ops.md and docs/schema/ from the code
    Generate,
}

/// Refuses a name that is no plugin's.
fn check_names(names: &[String]) -> anyhow::Result<()> {
    let known = plugins()?;
    match names.iter().find(|name| !known.contains(name)) {
        Some(unknown) => {
            anyhow::bail!("there is no plugin `{unknown}`; give one of {}", known.join(", "))
        }
        None => Ok(()),
    }
}

fn main() -> anyhow::Result<ExitCode> {
    let shell = Shell::new()?;
    shell.change_dir(root());
    match Chore::parse() {
        Chore::Build => println!("{}", build_all()?.display()),
        Chore::Install { prefix } => {
            println!("{}", install::install(&shell, &std::path::absolute(prefix)?)?.display())
        }
        Chore::Dist => println!("{}", install::dist(&shell)?.display()),
        Chore::Wheel { data_only: true, .. } => drop(wheel::stage_data(&shell)?),
        Chore::Wheel { test, .. } => {
            let file = wheel::wheel(&shell)?;
            test.then(|| wheel::test_with_pip(&file)).transpose()?;
            println!("{}", file.display());
        }
        Chore::TestAarch64(options) => aarch64::test(&shell, &options)?,
        Chore::TestInstall => test_install::test_install(&shell)?,
        Chore::BenchAll { arguments } => match bench_all(&arguments)? {},
        Chore::BenchAudits(options) => {
            let etalon = options.etalon.as_ref().map_or_else(build_all, std::path::absolute)?;
            return bench::audits(&Bench::new(&shell, etalon)?, &options);
        }
        Chore::BenchChecks(options) => {
            let etalon = options.etalon.as_ref().map_or_else(|| build(&[]), std::path::absolute)?;
            return bench::checks(&Bench::new(&shell, etalon)?, &options);
        }
        Chore::BenchHarness => return bench::harness(&Bench::new(&shell, build_all()?)?),
        Chore::BenchPeers(options) => {
            return bench::peers(&Bench::new(&shell, build_all()?)?, &options);
        }
        Chore::BenchGate(options) => {
            return bench::gate(&Bench::new(&shell, build_all()?)?, &options);
        }
        Chore::Test(options) => {
            check_names(&options.backend)?;
            test::test(&shell, &options)?;
        }
        Chore::Setup { tools: true, .. } => setup::install(&shell, &[setup::NO_PLUGIN.to_owned()])?,
        Chore::Setup { backend, .. } => {
            check_names(&backend)?;
            setup::install(&shell, &backend)?;
        }
        Chore::Lint => lint::lint(&shell)?,
        Chore::GpuKit => println!("{}", kit::make(&shell)?.display()),
        Chore::Generate => match run_package("etalon-xtask-generate", &[])? {},
    }
    Ok(ExitCode::SUCCESS)
}

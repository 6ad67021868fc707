//! The project's chores, run as `cargo xtask NAME`.
#![forbid(unsafe_code)]

mod bench;
mod build;
mod generated;
mod install;
mod kit;
mod setup;
mod test;
mod test_install;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::Parser;
use xshell::{Shell, cmd};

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
    /// Build, then check and time every backend that is found; arguments go to `etalon run`
    #[command(disable_help_flag = true)]
    BenchAll {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<String>,
    },
    /// Measure the harness itself: its overhead, its agreement with a bare C loop, its memory
    BenchHarness,
    /// Measure `cpu` beside oneDNN, OpenBLAS and ONNX Runtime, against its targets
    BenchPeers(bench::PeersOptions),
    /// Measure how often `etalon ab` is right, on an idle machine and beside a busy process
    BenchGate {
        /// The gates of each kind
        #[arg(long, default_value_t = 20, value_parser = 1..=1000)]
        tries: i64,
    },
    /// Run all tests; arguments after `--` go to the test programs
    Test {
        /// Fail a test whose optional library is absent, in place of skipping it
        #[arg(long)]
        no_skips: bool,
        /// Build and prove only this plugin, with no skip allowed; it may be repeated
        #[arg(long, value_name = "NAME")]
        backend: Vec<String>,
        #[arg(last = true)]
        arguments: Vec<String>,
    },
    /// Install the last commit in every way, and use each installation with its source gone
    TestInstall,
    /// Install the optional libraries; the only chore that needs root
    Setup {
        /// Install only what this plugin's tests need; it may be repeated
        #[arg(long, value_name = "NAME")]
        backend: Vec<String>,
        /// Install only what the tests of no plugin need
        #[arg(long, conflicts_with = "backend")]
        tools: bool,
    },
    /// Check the workflows with actionlint and the scripts with ShellCheck, which `setup` installs
    Lint,
    /// Make a folder that checks and benchmarks CUDA on a machine with a GPU and no Rust
    GpuKit,
    /// Write crates/core/include/etalon.h, docs/ops.md and docs/schema/ from the code
    Generate,
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

fn main() -> anyhow::Result<ExitCode> {
    let shell = Shell::new()?;
    shell.change_dir(root());
    let build_all = || build::release(&shell, &build::plugins(&shell)?);
    match Chore::parse() {
        Chore::Build => println!("{}", build_all()?.display()),
        Chore::Install { prefix } => {
            println!("{}", install::install(&shell, &std::path::absolute(prefix)?)?.display())
        }
        Chore::Dist => println!("{}", install::dist(&shell)?.display()),
        Chore::TestInstall => test_install::test_install(&shell)?,
        Chore::BenchAll { arguments } => {
            let mut etalon = Command::new(build_all()?);
            etalon.arg("run").args(arguments).arg("--plugins").arg(root().join("plugins"));
            // In place of this process, so that Ctrl-C and the exit code are etalon's own.
            return Err(std::os::unix::process::CommandExt::exec(&mut etalon).into());
        }
        Chore::BenchHarness => return bench::harness(&Bench::new(&shell, build_all()?)?),
        Chore::BenchPeers(options) => {
            return bench::peers(&Bench::new(&shell, build_all()?)?, &options);
        }
        Chore::BenchGate { tries } => {
            return bench::gate(&Bench::new(&shell, build_all()?)?, tries as usize);
        }
        Chore::Test { backend, arguments, .. } if !backend.is_empty() => {
            test::legs(&shell, &backend, &arguments)?
        }
        Chore::Test { no_skips, arguments, .. } => {
            let strict = no_skips.then_some(("ETALON_NO_SKIPS", "1"));
            cmd!(shell, "cargo test --workspace -- {arguments...}").envs(strict).run()?;
        }
        Chore::Setup { tools: true, .. } => setup::install(&shell, &[setup::NO_PLUGIN.to_owned()])?,
        Chore::Setup { backend, .. } => {
            build::check_names(&shell, &backend)?;
            setup::install(&shell, &backend)?;
        }
        Chore::Lint => {
            let tools = setup::vendor_folder()?.join("bin");
            let workflows = shell.read_dir(".github/workflows")?;
            cmd!(shell, "{tools}/actionlint -config-file .github/actionlint.yaml -shellcheck {tools}/shellcheck {workflows...} crates/cli/templates/workflow.yml").run()?;
            cmd!(shell, "{tools}/shellcheck .ci/run xtask/kit/run docs/recipes/shards.sbatch")
                .run()?;
        }
        Chore::GpuKit => println!("{}", kit::make(&shell)?.display()),
        Chore::Generate => drop(generated::refresh()?),
    }
    Ok(ExitCode::SUCCESS)
}

//! A folder that checks and benchmarks the CUDA plugin on a machine with a GPU and no Rust.

use std::fs;
use std::path::PathBuf;

use xshell::Shell;

use crate::{build, test};

const MOST_BYTES: u64 = 50_000_000;

/// Returns the folder.
pub fn make(shell: &Shell) -> anyhow::Result<PathBuf> {
    let binary = build::release(shell, &build::plugins(shell)?)?;
    let kit = binary.with_file_name("gpu-kit");
    shell.remove_path(&kit)?;
    let plugins = shell.create_dir(kit.join("plugins"))?;
    shell.copy_file(binary.with_file_name("plugins/libetalon_cuda.so"), &plugins)?;
    for file in [binary, "xtask/kit/run".into(), "xtask/kit/benchmark.toml".into()] {
        shell.copy_file(file, &kit)?;
    }
    shell.write_file(kit.join("check.toml"), test::conformance_cases(shell)?)?;
    shell.copy_file("tests/cases/kernels.toml", kit.join("sanitize.toml"))?;

    let files = [shell.read_dir(&kit)?, shell.read_dir(&plugins)?].concat();
    let bytes =
        files.iter().map(|file| Ok(fs::metadata(file)?.len())).sum::<anyhow::Result<u64>>()?;
    anyhow::ensure!(
        bytes < MOST_BYTES,
        "the kit has {bytes} bytes, but must stay under {MOST_BYTES}"
    );
    Ok(kit)
}

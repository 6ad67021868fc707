//! Builds a wheel with maturin: the binary, the plugins and the package in `python/`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Context;
use etalon_xtask::{build_all, root};
use xshell::{Shell, cmd};

use crate::install::copy_plugins;
use crate::setup::vendor_folder;

/// `tool.maturin.data` in pyproject.toml. pip puts what is in its `data` under the environment's prefix.
const DATA: &str = "target/wheel";

/// Lays out what maturin does not build, and returns the binary.
pub fn stage_data(shell: &Shell) -> anyhow::Result<PathBuf> {
    let binary = build_all()?;
    shell.remove_path(DATA)?;
    copy_plugins(shell, &binary, &shell.current_dir().join(DATA).join("data"))?;
    Ok(binary)
}

/// Returns the wheel.
pub fn wheel(shell: &Shell) -> anyhow::Result<PathBuf> {
    let folder = stage_data(shell)?.with_file_name("wheels");
    shell.remove_path(&folder)?;
    let installed = vendor_folder()?.join("bin/maturin");
    let maturin = if installed.exists() { &installed } else { Path::new("maturin") };
    cmd!(shell, "{maturin} build --release --out {folder}")
        .run()
        .context("the wheel needs maturin, which `cargo xtask setup --tools` or pip installs")?;
    shell.read_dir(&folder)?.pop().context("maturin made no wheel")
}

/// Installs a wheel or a URL in a new virtual environment, and uses it there. Debian's Python lends that pandas.
pub fn test_with_pip(requirement: impl AsRef<OsStr>) -> anyhow::Result<()> {
    let (shell, scratch, root) = (Shell::new()?, tempfile::tempdir()?, root());
    shell.change_dir(scratch.path());
    shell.set_var("XDG_CACHE_HOME", scratch.path().join("cache"));
    cmd!(shell, "/usr/bin/python3 -m venv --system-site-packages env").run()?;
    let bin = scratch.path().join("env/bin");
    cmd!(shell, "{bin}/pip install --quiet {requirement}").run()?;
    cmd!(shell, "{bin}/etalon check -b cpu -b numpy -r sgemm/size=5").run()?;
    Ok(cmd!(shell, "{bin}/python {root}/tests/package/use_installed.py {root}/docs/python.md")
        .run()?)
}

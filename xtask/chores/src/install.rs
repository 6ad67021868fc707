//! Lays Etalon out under a prefix, and packs that. Nothing in it knows where it is.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use etalon_xtask::{build_all, plugin_file, plugins, python_files, replace};
use xshell::{Shell, cmd};

/// Each shell, and where it looks for completions.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/etalon"),
    ("zsh", "share/zsh/site-functions/_etalon"),
    ("fish", "share/fish/vendor_completions.d/etalon.fish"),
];

/// Copies the plugins and the recorder's library from beside a binary that has been built, to where one that is installed under the prefix looks.
pub fn copy_plugins(shell: &Shell, binary: &Path, prefix: &Path) -> anyhow::Result<()> {
    let folder = shell.create_dir(prefix.join("lib/etalon/plugins"))?;
    let auditor = "libetalon_record.so";
    replace(&binary.with_file_name(auditor), &folder.with_file_name(auditor))?;
    for name in plugins()? {
        for file in python_files(&name)?.into_iter().chain([plugin_file(binary, &name)]) {
            replace(&file, &folder.join(file.file_name().context("a file name")?))?;
        }
    }
    Ok(())
}

/// Builds and installs everything, and returns the installed binary.
pub fn install(shell: &Shell, prefix: &Path) -> anyhow::Result<PathBuf> {
    // Before the build, which takes minutes.
    let bin = shell.create_dir(prefix.join("bin"))?;
    let (binary, installed) = (build_all()?, bin.join("etalon"));
    replace(&binary, &installed)?;
    copy_plugins(shell, &binary, prefix)?;
    shell.copy_file("crates/core/include/etalon.h", shell.create_dir(prefix.join("include"))?)?;
    for (name, file) in COMPLETIONS {
        shell.write_file(
            prefix.join(file),
            cmd!(shell, "{binary} completions {name}").output()?.stdout,
        )?;
    }
    cmd!(shell, "{binary} man {prefix}/share/man/man1").quiet().run()?;
    let manual = shell.create_dir(prefix.join("share/doc/etalon"))?;
    cmd!(shell, "cp -R README.md LICENSE-APACHE LICENSE-MIT docs {manual}").quiet().run()?;
    Ok(installed)
}

/// Returns the archive, which holds one folder.
pub fn dist(shell: &Shell) -> anyhow::Result<PathBuf> {
    let name = format!("etalon-{}-{}-linux", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let staging = tempfile::tempdir()?;
    let (staging, binary) = (staging.path(), build_all()?);
    install(shell, &staging.join(&name))?;
    let archive = binary.with_file_name(format!("{name}.tar.gz"));
    cmd!(
        shell,
        "tar --create --gzip --owner=0 --group=0 --file {archive} --directory {staging} {name}"
    )
    .quiet()
    .run()?;
    Ok(fs::canonicalize(archive)?)
}

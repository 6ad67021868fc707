//! Installs the last commit in every way, takes its source away, and uses each installation.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

pub fn test_install(shell: &Shell) -> anyhow::Result<()> {
    let scratch = tempfile::tempdir()?;
    let (top, source) = (scratch.path(), scratch.path().join("source"));
    cmd!(shell, "git clone --quiet . {source}").run()?;
    let installations = install_all(&source, top)?;
    crate::wheel::test_with_pip(format!("git+file://{}", source.display()))?;
    fs::remove_dir_all(&source)?;

    let shell = Shell::new()?;
    shell.change_dir(shell.create_dir(top.join("work"))?);
    // So that no plugin or library of the user's is found.
    shell.set_var("XDG_DATA_HOME", top.join("data"));
    for (etalon, has_plugins) in &installations {
        let ran = cmd!(shell, "{etalon} run --format json").output()?;
        let (passed, notes) = (backends_that_passed(&ran.stdout)?, String::from_utf8(ran.stderr)?);
        ensure!(passed.contains("cpu") && passed.contains("ndarray"), "only {passed:?} ran");
        ensure!(
            notes.contains("skipped: cblas") == *has_plugins
                && notes.contains("cargo xtask install") != *has_plugins,
            "{notes}"
        );
        println!("{} ran the default suite on {passed:?}", etalon.display());
    }

    let (etalon, _) = &installations[installations.len() - 1];
    let projects =
        [("rust", &["cargo", "build", "--release"][..], "target/release"), ("c", &["make"], ".")];
    for (language, build, built) in projects {
        let name = format!("in-{language}");
        cmd!(shell, "{etalon} new-plugin {name} --lang {language}").run()?;
        let _inside = shell.push_dir(&name);
        cmd!(shell, "env -u CARGO_TARGET_DIR {build...}").run()?;
        let ran = cmd!(shell, "{etalon} run --plugins {built} --format json").output()?;
        ensure!(backends_that_passed(&ran.stdout)?.contains(&name), "{name} has no row");
        println!("the project in {language} has a row in the default suite");
    }
    Ok(())
}

/// Each binary, and whether it comes with plugins. All are built inside the source, and go with it.
fn install_all(source: &Path, top: &Path) -> anyhow::Result<Vec<(PathBuf, bool)>> {
    let shell = Shell::new()?;
    shell.change_dir(source);
    shell.set_var("CARGO_TARGET_DIR", source.join("target"));
    let [installed, unpacked, from_path, from_git] =
        ["installed", "unpacked", "from-path", "from-git"].map(|name| top.join(name));
    cmd!(shell, "cargo xtask install --prefix {top}/first").run()?;
    fs::rename(top.join("first"), &installed)?;
    let archive = cmd!(shell, "cargo xtask dist").read()?;
    shell.create_dir(&unpacked)?;
    cmd!(shell, "tar --extract --strip-components=1 --file {archive} --directory {unpacked}")
        .run()?;
    cmd!(shell, "diff --recursive {installed} {unpacked}").run()?;
    cmd!(shell, "cargo package --package etalon-core").run()?;
    cmd!(shell, "cargo install --path crates/cli --root {from_path}").run()?;
    cmd!(shell, "cargo install --git file://{source} etalon --root {from_git}").run()?;
    let all = [(installed, true), (unpacked, true), (from_path, false), (from_git, false)];
    Ok(all.map(|(prefix, has_plugins)| (prefix.join("bin/etalon"), has_plugins)).into())
}

fn backends_that_passed(document: &[u8]) -> anyhow::Result<BTreeSet<String>> {
    let document: Value = serde_json::from_slice(document)?;
    let results = document["results"].as_array().context("no results")?.iter();
    let passed = results.filter(|result| result["status"] == "ok" && result["timed"] == "compute");
    Ok(passed.filter_map(|result| Some(result["backend"].as_str()?.to_owned())).collect())
}

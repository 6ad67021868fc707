//! Builds the binary and the plugins, and puts the plugins where the binary looks for them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::Value;
use xshell::{Shell, cmd};

/// The names of the plugins. They are found by their folders, so that a new one needs no line here.
pub fn plugins(shell: &Shell) -> anyhow::Result<Vec<String>> {
    let folders =
        shell.read_dir("plugins")?.into_iter().filter(|folder| folder.join("Cargo.toml").exists());
    Ok(folders.filter_map(|folder| Some(folder.file_name()?.display().to_string())).collect())
}

/// Refuses a name that is no plugin's.
pub fn check_names(shell: &Shell, names: &[String]) -> anyhow::Result<()> {
    let known = plugins(shell)?;
    match names.iter().find(|name| !known.contains(name)) {
        Some(unknown) => {
            anyhow::bail!("there is no plugin `{unknown}`; give one of {}", known.join(", "))
        }
        None => Ok(()),
    }
}

/// Builds the binary and these plugins, and returns the binary's path.
pub fn release(shell: &Shell, plugins: &[String]) -> anyhow::Result<PathBuf> {
    let packages: Vec<String> =
        plugins.iter().map(|name| format!("--package=etalon-{name}")).collect();
    let build = cmd!(
        shell,
        "cargo build --release --message-format=json-render-diagnostics --package=etalon {packages...}"
    );
    let messages: Vec<Value> =
        build.read()?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;

    let binary = messages
        .iter()
        .find_map(|message| message["executable"].as_str())
        .context("cargo built no binary")?;
    let folder = shell.create_dir(PathBuf::from(binary).with_file_name("plugins"))?;
    let is_plugin = |message: &&Value| {
        message["target"]["kind"].as_array().is_some_and(|kinds| kinds.contains(&"cdylib".into()))
    };
    let files = messages
        .iter()
        .filter(is_plugin)
        .filter_map(|message| message["filenames"].as_array())
        .flatten();
    for library in
        files.filter_map(Value::as_str).filter(|file| file.ends_with(".so")).map(PathBuf::from)
    {
        replace(&library, &folder.join(library.file_name().context("a file name")?))?;
    }
    Ok(binary.into())
}

/// Where [`release`] leaves a plugin.
pub fn plugin_file(binary: &Path, name: &str) -> PathBuf {
    binary.with_file_name(format!("plugins/libetalon_{}.so", name.replace('-', "_")))
}

/// Copies by renaming into place: writing over a program or a library would crash a run that has it loaded.
pub fn replace(from: &Path, to: &Path) -> anyhow::Result<()> {
    let copy = || -> std::io::Result<()> {
        // In a folder of its own, where no search for plugins finds it half written.
        let staging = tempfile::tempdir_in(to.parent().unwrap_or(Path::new(".")))?;
        let partial = staging.path().join("partial");
        fs::copy(from, &partial).and_then(|_| fs::rename(&partial, to))
    };
    copy().with_context(|| format!("cannot write {}", to.display()))
}

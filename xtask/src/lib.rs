//! Builds the binary and the plugins, and puts the plugins where the binary looks for them.
#![forbid(unsafe_code)]

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{Error, Result};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs};

/// The workspace's folder.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// The names of the plugins. They are found by their folders, so that a new one needs no line here.
pub fn plugins() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(root().join("plugins"))? {
        let entry = entry?;
        if entry.path().join("Cargo.toml").exists() {
            names.push(entry.file_name().display().to_string());
        }
    }
    names.sort();
    Ok(names)
}

/// The backends in a plugin's folder that are Python files. They are installed beside its library.
pub fn python_files(plugin: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(root().join("plugins").join(plugin))?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|end| end == "py"));
    Ok(files)
}

/// Builds the binary and these plugins, and returns the binary's path.
pub fn build(plugins: &[String]) -> Result<PathBuf> {
    let mut cargo = Command::new("cargo");
    cargo.current_dir(root()).args([
        "build",
        "--release",
        "--package=etalon",
        "--package=etalon-record",
    ]);
    // Huge pages spare rustc's allocator most of its page faults.
    if env::var_os("MALLOC_CONF").is_none() {
        cargo.env("MALLOC_CONF", "thp:always,metadata_thp:always");
    }
    let status =
        cargo.args(plugins.iter().map(|name| format!("--package=etalon-{name}"))).status()?;
    if !status.success() {
        return Err(Error::other(format!("`cargo build` failed with {status}")));
    }
    // Cargo has put this program in `debug`, beside `release`, wherever its target folder is.
    let program = env::current_exe()?;
    let own_folder = program.parent().expect("a program is in a folder");
    let binary = own_folder.with_file_name("release").join("etalon");
    fs::create_dir_all(binary.with_file_name("plugins"))?;
    for name in plugins {
        replace(&binary.with_file_name(library_name(name)), &plugin_file(&binary, name))?;
        for file in python_files(name)? {
            let name = file.file_name().expect("a file has a name");
            replace(&file, &binary.with_file_name("plugins").join(name))?;
        }
    }
    Ok(binary)
}

/// Builds the binary and every plugin, and returns the binary's path.
pub fn build_all() -> Result<PathBuf> {
    build(&plugins()?)
}

/// Builds everything, and runs `etalon run` with these arguments.
pub fn bench_all(arguments: &[OsString]) -> Result<Infallible> {
    let mut etalon = Command::new(build_all()?);
    etalon.arg("run").args(arguments).arg("--plugins").arg(root().join("plugins"));
    // In place of this process, so that Ctrl-C and the exit code are etalon's own.
    Err(etalon.exec())
}

/// Compiles another package of the workspace, and runs it in place of this process.
pub fn run_package(package: &str, arguments: &[OsString]) -> Result<Infallible> {
    let mut cargo = Command::new("cargo");
    cargo.args(["run", "--quiet", "--manifest-path"]).arg(root().join("Cargo.toml"));
    Err(cargo.args(["--package", package, "--"]).args(arguments).exec())
}

fn library_name(plugin: &str) -> String {
    format!("libetalon_{}.so", plugin.replace('-', "_"))
}

/// Where [`build`] leaves a plugin.
pub fn plugin_file(binary: &Path, name: &str) -> PathBuf {
    binary.with_file_name("plugins").join(library_name(name))
}

/// Copies by renaming into place: writing over a program or a library would crash a run that has it loaded.
pub fn replace(from: &Path, to: &Path) -> Result<()> {
    // In a folder of its own, where no search for plugins finds it half written.
    let staging = to.with_file_name(format!(".staging-{}", process::id()));
    let partial = staging.join("partial");
    let copied = fs::create_dir_all(&staging)
        .and_then(|()| fs::copy(from, &partial))
        .and_then(|_| fs::rename(&partial, to));
    copied.and(fs::remove_dir_all(&staging)).map_err(|error| {
        Error::other(format!("cannot copy {} to {}: {error}", from.display(), to.display()))
    })
}

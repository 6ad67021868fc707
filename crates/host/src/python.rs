//! Backends that are Python files. The user's own interpreter is their worker: it loads the bridge, a library with
//! this crate's [`serve_python`](crate::serve_python) in it.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use etalon_core::Status;

use crate::Description;

/// What the bridge answers if a function has returned something that cannot be its output.
pub const MALFORMED_OUTPUT: Status = Status(1 << 16);
/// The name of the bridge's one backend, which stands for the file.
pub const BRIDGED_BACKEND: &str = "python";
/// Where the bridge finds a [`Launcher`](crate::Launcher)'s `user_ops`.
pub const USER_OPS_VARIABLE: &str = "ETALON_USER_OPS";
/// It lies among the plugins, and is none.
pub(crate) const BRIDGE: &str = "libetalon_python.so";
/// Lets a backend have the name of a library without hiding that from `import`.
const PREFIX: &str = "etalon_";

/// `-c` puts the current folder on the path, where any file could hide a module.
pub(crate) const CLEAN_PATH: &str = "import sys; sys.path = [p for p in sys.path if p]";
const BOOT: &str = "import ctypes; \
    bridge = ctypes.PyDLL(sys.argv[1]); bridge.etalon_python_boot.restype = ctypes.c_char_p; \
    exec(bridge.etalon_python_boot())";

/// Whether a backend's file is Python, and not a shared library.
pub fn is_python(file: &Path) -> bool {
    file.extension().is_some_and(|end| end.eq_ignore_ascii_case("py"))
}

/// Without running the file, since its imports may take seconds.
pub(crate) fn describe(file: &Path) -> Result<Description, String> {
    let source = fs::read(file).map_err(|error| {
        format!("the file cannot be read: {error}; check the file and its permissions")
    })?;
    let source = String::from_utf8_lossy(&source);
    let summary = source.strip_prefix(r#"""""#).and_then(|rest| rest.lines().next());
    let about = summary.map(|line| line.trim().trim_end_matches(['"', '.']));
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    Ok(Description {
        name: stem.strip_prefix(PREFIX).unwrap_or(&stem).to_owned(),
        version: String::new(),
        about: about.filter(|line| !line.is_empty()).unwrap_or("a Python file").to_owned(),
    })
}

/// The worker of a file, which takes its descriptors as further arguments.
pub(crate) fn command(
    program: &Path,
    folders: &[PathBuf],
    file: &Path,
    interpreter: Option<&OsStr>,
) -> Result<Command, String> {
    let bridge = folders.iter().map(|folder| folder.join(BRIDGE)).find(|bridge| bridge.exists());
    let bridge = bridge.ok_or_else(|| {
        format!("a Python backend needs {BRIDGE} in a plugin folder; `cargo xtask install` puts it there")
    })?;
    let mut command =
        Command::new(interpreter.map_or_else(|| usual_interpreter(program), PathBuf::from));
    command.args(["-u", "-c", &format!("{CLEAN_PATH}; {BOOT}")]).arg(bridge).arg(file);
    Ok(command)
}

/// That of the virtual or conda environment that Etalon was installed into, if it was.
pub(crate) fn usual_interpreter(program: &Path) -> PathBuf {
    let is_environment =
        |prefix: &&Path| ["pyvenv.cfg", "conda-meta"].iter().any(|mark| prefix.join(mark).exists());
    let own =
        program.ancestors().nth(2).filter(is_environment).map(|prefix| prefix.join("bin/python3"));
    own.filter(|python| python.exists()).unwrap_or_else(|| "python3".into())
}

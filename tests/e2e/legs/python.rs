//! Backends that are Python files, in the environment of `cargo xtask setup`.

mod cheats;
mod decoders;
mod functions;
mod libraries;
mod loading;
mod models;
mod user_ops;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use crate::harness::{Ran, Sandbox, root, skip, vendor_folder};

fn interpreter() -> PathBuf {
    vendor_folder().join("python/bin/python3")
}

/// An installation inside a Python environment that has NumPy, PyTorch and JAX.
fn installation() -> Option<Sandbox> {
    Some(Sandbox::new()).filter(install)
}

/// Adds the bridge and the shipped files, and makes the sandbox the environment that Etalon was installed into.
pub fn install(sandbox: &Sandbox) -> bool {
    if !interpreter().exists() {
        skip("a Python with NumPy, PyTorch and JAX");
        return false;
    }
    sandbox.install("python");
    for library in ["numpy", "torch", "jax"] {
        let file = format!("etalon_{library}.py");
        fs::copy(root().join("plugins/python").join(&file), sandbox.path("bin/plugins").join(file))
            .unwrap();
    }
    fs::create_dir(sandbox.path("conda-meta")).unwrap();
    symlink(interpreter(), sandbox.path("bin/python3")).unwrap();
    true
}

/// With `mine.py`, which imports NumPy and then has this source.
fn with_file(source: &str) -> Option<Sandbox> {
    let sandbox = installation()?;
    sandbox.write("work/mine.py", format!("import numpy as np\n{source}\n"));
    Some(sandbox)
}

/// With a file of `tests/plugins/python`.
fn with_plugin(name: &str) -> Option<Sandbox> {
    let sandbox = installation()?;
    sandbox.write(
        &format!("work/{name}"),
        fs::read(root().join("tests/plugins/python").join(name)).unwrap(),
    );
    Some(sandbox)
}

fn reason(ran: &Ran) -> String {
    ran.column("reason").remove(0)
}

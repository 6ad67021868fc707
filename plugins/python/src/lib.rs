//! The bridge to backends that are Python files: a library that the user's interpreter loads through `ctypes`.
//!
//! It makes that interpreter a worker. The clock and the audits are the host's, as for any plugin, and the package
//! in `etalon_worker/` calls the user's functions. Nothing here links to Python.

mod backend;
mod interpreter;
mod step;
mod user_ops;

use std::ffi::{CStr, CString, c_char};
use std::sync::LazyLock;

use serde_json::json;

use crate::interpreter::{Ask, Run};

etalon_core::export_backend!(backend::Python);

macro_rules! modules {
    ($($name:literal),+) => {
        [$(($name, include_str!(concat!("../etalon_worker/", $name, ".py")))),+]
    };
}

/// Python source that sets up the package and serves, with this library as `bridge`.
#[unsafe(no_mangle)]
pub extern "C" fn etalon_python_boot() -> *const c_char {
    static SOURCE: LazyLock<CString> = LazyLock::new(|| {
        // Each imports only those before it.
        let modules = modules![
            "protocol",
            "memory",
            "libraries",
            "outputs",
            "kernelbench",
            "backend_file",
            "call",
            "session"
        ];
        let boot = include_str!("../etalon_worker/boot.py");
        // JSON's arrays and strings are Python's too.
        CString::new(format!("{boot}\nboot(bridge, {})", json!(modules)))
            .expect("sources have no NUL")
    });
    SOURCE.as_ptr()
}

/// Answers the parent's requests until it has no more. `descriptors` are those that it passed, between spaces.
///
/// # Safety
/// `descriptors` ends in NUL, and the callbacks stay valid for the life of the process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn etalon_python_serve(descriptors: *const c_char, ask: Ask, run: Run) {
    // SAFETY: the caller passes a string that ends in NUL.
    let descriptors = unsafe { CStr::from_ptr(descriptors) }.to_string_lossy();
    let descriptors = Vec::from_iter(descriptors.split(' ').map(str::to_owned));
    interpreter::connect(ask, run);
    if let Err(error) = etalon_host::serve_python(&descriptors, etalon_query, backend::collect) {
        eprintln!("error: {error}");
    }
}

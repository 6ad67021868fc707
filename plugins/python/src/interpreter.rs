//! Calls into the package in `etalon_worker/`, through two callbacks.

use std::ffi::{CStr, CString, c_char};
use std::sync::OnceLock;

use etalon_core::{Error, Result, Status};
use etalon_host::MALFORMED_OUTPUT;
use serde_json::{Value, json};

/// Takes a method of `Session` and its arguments in JSON. The reply, also in JSON, lasts until the next call.
pub type Ask = unsafe extern "C" fn(*const c_char) -> *const c_char;
/// Runs a prepared list so many times, and waits for it. It is apart because it is inside the clock.
pub type Run = unsafe extern "C" fn(list: u64, count: u64);

static CALLBACKS: OnceLock<(Ask, Run)> = OnceLock::new();

pub fn connect(ask: Ask, run: Run) {
    CALLBACKS.get_or_init(|| (ask, run));
}

fn callbacks() -> Result<(Ask, Run)> {
    let why = "this library only serves Python files; give -b one of those";
    CALLBACKS.get().copied().ok_or_else(|| Error::unavailable(why))
}

pub fn ask(method: &str, arguments: Value) -> Result<Value> {
    let request = CString::new(json!([method, arguments]).to_string()).expect("JSON has no NUL");
    // SAFETY: the callback takes a string, and returns one that lasts, or null if it has itself failed.
    let reply =
        unsafe { callbacks()?.0(request.as_ptr()).as_ref().map(|first| CStr::from_ptr(first)) };
    let reply =
        reply.ok_or_else(|| Error::failed(format!("Python gave no answer to `{method}`")))?;
    let (kind, value): (String, Value) =
        serde_json::from_slice(reply.to_bytes()).map_err(Error::failed)?;
    let status = match kind.as_str() {
        "ok" => return Ok(value),
        "Unsupported" => Status::UNSUPPORTED,
        "Unavailable" => Status::UNAVAILABLE,
        "BadOption" => Status::BAD_OPTION,
        "MalformedOutput" => MALFORMED_OUTPUT,
        _ => Status::ERROR,
    };
    Err(Error::new(status, value.as_str().unwrap_or_default()))
}

/// A failure is kept for the next `collect`.
pub fn run(list: u64, count: u64) -> Result<()> {
    // SAFETY: the callback takes two numbers.
    unsafe { callbacks()?.1(list, count) };
    Ok(())
}

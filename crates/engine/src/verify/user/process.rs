//! The process that runs an op's file: requests to the `Session` of `etalon_op/session.py`.

use std::ffi::OsString;
use std::time::Duration;

use etalon_host::{Launcher, Script, ScriptFailure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

macro_rules! modules {
    ($($name:literal),+) => {
        [$(($name, include_str!(concat!("../../../etalon_op/", $name, ".py")))),+]
    };
}

const BOOT: &str = concat!(include_str!("../../../etalon_op/boot.py"), "\nboot()");
/// Each imports only those before it.
const MODULES: [(&str, &str); 8] =
    modules!["formats", "narrow", "op_file", "kernelbench", "case", "bound", "weakness", "session"];
/// To start Python and import a library may take longer than a call is allowed.
const LEAST_TIMEOUT_TO_LOAD: Duration = Duration::from_secs(60);

/// Why a request has no answer.
#[derive(Clone, Debug)]
pub(super) enum Unanswered {
    /// The process lives on.
    Refused(String),
    /// It has hung or died.
    Lost(String),
    Interrupted,
}

#[derive(Debug)]
pub(super) struct Process {
    pub(super) launcher: Launcher,
    pub(super) interpreter: Option<OsString>,
    /// For each call into the file.
    pub(super) timeout: Duration,
    /// The bytes that are available.
    pub(super) memory: u64,
    pub(super) file: String,
    /// As it was hashed, whatever becomes of the file.
    pub(super) source: Vec<u8>,
    /// None until it is needed.
    pub(super) script: Option<Script>,
}

impl Process {
    /// Starts it and runs the file.
    pub(super) fn start<T: DeserializeOwned>(&mut self) -> Result<T, Unanswered> {
        let timeout = self.timeout.max(LEAST_TIMEOUT_TO_LOAD);
        let script = self.launcher.script(BOOT, self.interpreter.as_deref(), timeout);
        let mut script = script.map_err(|why| {
            Unanswered::Lost(format!(
                "{why}; install Python 3.9 or later, or give --op FILE.py:python=PATH"
            ))
        })?;
        let sent = script.send(json!(MODULES).to_string().as_bytes());
        sent.map_err(|failure| lost(failure, "Python", timeout))?;
        let (loaded, _) = exchange(
            &mut script,
            json!(["load", [self.file, self.memory]]),
            &self.source,
            timeout,
        )?;
        script.set_timeout(self.timeout);
        self.script = Some(script);
        Ok(loaded)
    }

    /// Calls a method with some values, and gives its answer and the values of its reply.
    pub(super) fn ask<T: DeserializeOwned>(
        &mut self,
        method: &str,
        arguments: Value,
        values: &[f64],
    ) -> Result<(T, Vec<f64>), Unanswered> {
        if self.script.is_none() {
            self.start::<Value>()?;
        }
        let script = self.script.as_mut().expect("it has been started");
        let answer = exchange(
            script,
            json!([method, arguments]),
            bytemuck::cast_slice(values),
            self.timeout,
        );
        if matches!(answer, Err(Unanswered::Lost(_) | Unanswered::Interrupted)) {
            self.script = None;
        }
        answer
    }
}

fn exchange<T: DeserializeOwned>(
    script: &mut Script,
    request: Value,
    bytes: &[u8],
    timeout: Duration,
) -> Result<(T, Vec<f64>), Unanswered> {
    let mut running = "Python".to_owned();
    let sent = script.send(request.to_string().as_bytes()).and_then(|()| script.send(bytes));
    sent.map_err(|failure| lost(failure, &running, timeout))?;
    let garbled = |why| Unanswered::Lost(format!("its process sent what cannot be read: {why}"));
    loop {
        let frames = script.receive().and_then(|header| Ok((header, script.receive()?)));
        let (header, bytes) = frames.map_err(|failure| lost(failure, &running, timeout))?;
        let (kind, value): (String, Value) = serde_json::from_slice(&header).map_err(garbled)?;
        let text = value.as_str().unwrap_or_default().to_owned();
        if kind == "calling" {
            running = if text.contains(' ') { text } else { format!("`{text}`") };
            continue;
        }
        script.stop();
        if kind != "ok" {
            return Err(Unanswered::Refused(text));
        }
        let values = bytes.as_chunks().0.iter().map(|&one| f64::from_ne_bytes(one)).collect();
        return Ok((serde_json::from_value(value).map_err(garbled)?, values));
    }
}

fn lost(failure: ScriptFailure, running: &str, timeout: Duration) -> Unanswered {
    Unanswered::Lost(match failure {
        ScriptFailure::Interrupted => return Unanswered::Interrupted,
        ScriptFailure::Hung => format!(
            "{running} did not return within {} s; if it needs longer, raise --timeout",
            timeout.as_secs_f64()
        ),
        ScriptFailure::Ended(how) => format!("its process ended in {running}, with {how}"),
    })
}

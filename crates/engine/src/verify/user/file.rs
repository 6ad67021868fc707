//! From `--op FILE.py` to an op of the registry.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use etalon_host::{Launcher, is_python};
use etalon_ops::{Fallback, Kind, Op, Param, Registry};
use etalon_results::UserOpInfo;
use serde::Deserialize;
use serde_json::{Value, json};

use super::op::UserOp;
use super::process::{Process, Unanswered};
use crate::Error;
use crate::config::machine;
use crate::config::spec::Spec;

const INTERPRETER: &str = ":python=";

/// The file of a user's op, with the interpreter to run it in if that is not the usual one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpFile {
    path: PathBuf,
    interpreter: Option<OsString>,
}

/// What `Session.load` answers.
#[derive(Deserialize)]
struct Loaded {
    about: String,
    /// The name, kind and default of each.
    params: Vec<(String, String, String)>,
    tuples: Value,
    model: Value,
}

impl FromStr for OpFile {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<OpFile, Infallible> {
        let (path, interpreter) = text.split_once(INTERPRETER).unzip();
        Ok(OpFile { path: path.unwrap_or(text).into(), interpreter: interpreter.map(Into::into) })
    }
}

impl fmt::Display for OpFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.interpreter.iter().try_for_each(|path| write!(f, "{INTERPRETER}{}", path.display()))
    }
}

impl OpFile {
    /// Runs the file in a process of its own, and adds its op. Unless it names an interpreter, it takes the first
    /// that one of `backends` does. `timeout` is for each call into the file. The process ends with the calling
    /// thread.
    pub fn add_to(
        &self,
        registry: &mut Registry,
        launcher: &Launcher,
        backends: &[Spec],
        timeout: Duration,
    ) -> Result<(), Error> {
        let shared = || backends.iter().find_map(Spec::interpreter).map(ToOwned::to_owned);
        let file = OpFile { interpreter: self.interpreter.clone().or_else(shared), ..self.clone() };
        let place = format!("--op {}", self.path.display());
        let op = file.load(launcher, timeout).map_err(|why| Error::at(&place, why))?;
        registry.add(op).map_err(|why| Error::at(&place, format!("{why}; rename the file")))
    }

    fn load(&self, launcher: &Launcher, timeout: Duration) -> Result<&'static Op, String> {
        if !is_python(&self.path) {
            return Err(
                "an op is a Python file, whose name ends in .py; -r selects built-in ops".into()
            );
        }
        let unreadable = |why| format!("the file cannot be read: {why}");
        let source = std::fs::read(&self.path).map_err(unreadable)?;
        let (name, hash) = (name_of(&self.path), blake3::hash(&source).to_string());
        let mut process = Process {
            launcher: launcher.clone(),
            interpreter: self.interpreter.clone(),
            timeout,
            file: std::path::absolute(&self.path).map_err(unreadable)?.display().to_string(),
            memory: machine::describe().map_err(|why| why.to_string())?.1,
            source,
            script: None,
        };
        let Loaded { about, params, tuples, model } = process.start().map_err(|why| match why {
            Unanswered::Refused(why) | Unanswered::Lost(why) => why,
            Unanswered::Interrupted => "interrupted".to_owned(),
        })?;
        let info = UserOpInfo { name: name.clone(), spec: self.to_string(), hash };
        let for_workers = json!({"tuples": tuples, "model": model});
        let own = Box::leak(Box::new(UserOp::new(info, for_workers, process)));
        let about = if about.is_empty() { "a user's op" } else { about.leak() };
        let params = params.into_iter().map(param).collect();
        Op::user(name.leak(), about, params, own).map_err(|why| why.to_string())
    }
}

/// The file's stem as an identifier, so that KernelBench's `19_ReLU.py` is `op_19_relu`.
fn name_of(file: &Path) -> String {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let name = stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_lowercase()) { name } else { format!("op_{name}") }
}

fn param((name, kind, default): (String, String, String)) -> Param {
    let kind = match &*kind {
        "flag" => Kind::Flag,
        "size" => Kind::Size,
        "integer" => Kind::Increment,
        "shape" => Kind::Shape,
        "axes" => Kind::Axes,
        "small" => Kind::Small,
        _ => Kind::Scalar,
    };
    Param { name: name.leak(), kind, fallback: Fallback::Is(default.leak()), about: "" }
}

/// The launcher whose Python workers know the user's ops of this registry, as `plugins/python` reads them.
pub fn with_user_ops(launcher: &Launcher, registry: &Registry) -> Launcher {
    let described = registry.iter().filter_map(|op| {
        let mut described = UserOp::of(op)?.for_workers.clone();
        let usual = op.examples().flat_map(|case| case.signature().attributes.clone());
        described["usual"] = json!(Vec::from_iter(usual));
        Some((op.name.to_owned(), described))
    });
    Launcher { user_ops: Value::Object(described.collect()).to_string(), ..launcher.clone() }
}

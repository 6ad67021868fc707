//! What the user asks of a model.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::str::FromStr;

use etalon_onnx::Model;
use etalon_results::{Pacing, Show};

use super::Feeds;
use crate::Error;

/// `NAME=VALUE`. The name may be left out where only one is possible.
#[derive(Clone, Debug)]
pub struct Named<T> {
    /// What is before the first `=`.
    pub name: Option<String>,
    /// The rest.
    pub value: T,
}

impl<T: FromStr<Err: Display>> FromStr for Named<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) =
            text.split_once('=').map_or((None, text), |(name, value)| (Some(name), value));
        let value = value.trim().parse().map_err(|why| format!("`{value}`: {why}"))?;
        Ok(Named { name: name.map(|name| name.trim().to_owned()), value })
    }
}

impl<T> Named<T> {
    /// Which of some tensors it names.
    pub(super) fn tensor(
        &self,
        flag: &str,
        model: &Model,
        among: &[String],
    ) -> Result<String, Error> {
        let name = match (&self.name, among) {
            (Some(name), _) => model.tensor(name).ok().filter(|name| among.contains(name)),
            (None, [only]) => Some(only.clone()),
            (None, _) => None,
        };
        name.ok_or_else(|| {
            let not = self.name.as_ref().map(|name| format!(", not `{name}`")).unwrap_or_default();
            Error::at(
                flag,
                format!(
                    "write it as NAME=FILE, with one of these names{not}: {}",
                    among.join(", ")
                ),
            )
        })
    }

    fn word(&self, value: impl Display) -> impl Display {
        fmt::from_fn(move |f| {
            self.name.iter().try_for_each(|name| write!(f, "{name}="))?;
            write!(f, "{value}")
        })
    }
}

/// A model, and what to do with it.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Its file.
    pub file: PathBuf,
    /// What results call it, in place of the file's name.
    pub name: Option<String>,
    /// Its inputs.
    pub feeds: Feeds,
    /// The tensors to fetch. With no targets either, its own outputs.
    pub outputs: Vec<String>,
    /// The tensors to compute and not fetch.
    pub targets: Vec<String>,
    /// Files that hold the right outputs.
    pub expected: Vec<Named<PathBuf>>,
    /// Whether backends are offered fused steps.
    pub fuse: bool,
    /// How runs follow each other.
    pub pacing: Pacing,
    /// What the table shows.
    pub show: Show,
}

impl Request {
    /// The arguments that ask for the same computation.
    pub(super) fn words(&self) -> Vec<String> {
        let mut words = vec![self.file.display().to_string()];
        let mut add = |flag: &str, value: &dyn Display| words.push(format!("--{flag}={value}"));
        let Feeds { dimensions, files, layers, shapes, types, values } = &self.feeds;
        dimensions.iter().for_each(|one| add("dim", &one.word(one.value)));
        for (flag, files) in [("input", files), ("expect", &self.expected)] {
            files.iter().for_each(|one| add(flag, &one.word(one.value.display())));
        }
        for (flag, names) in
            [("input-layer", layers), ("output", &self.outputs), ("target", &self.targets)]
        {
            names.iter().for_each(|name| add(flag, name));
        }
        for (flag, text) in
            [("input-shape", shapes), ("input-type", types), ("input-values", values)]
        {
            text.iter().for_each(|text| add(flag, text));
        }
        words.extend((!self.fuse).then(|| "--no-fuse".to_owned()));
        words
    }
}

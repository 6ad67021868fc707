//! What the user asks of a model.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use etalon_core::Dtype;
use etalon_results::{Pacing, Show};

use super::spec::Spec;
use crate::Error;

/// `NAME=VALUE`. The name may be left out where only one is possible.
#[derive(Clone, Debug)]
pub struct Named<T> {
    /// What is before the first `=` that a value follows.
    pub name: Option<String>,
    /// The rest.
    pub value: T,
}

/// Each way to read some text as a name and a value, from the shortest name to none at all.
fn readings(text: &str) -> impl Iterator<Item = (Option<&str>, &str)> {
    let splits = text.match_indices('=').map(|(at, _)| (Some(&text[..at]), &text[at + 1..]));
    splits.chain([(None, text)])
}

impl<T: FromStr<Err: Display>> FromStr for Named<T> {
    type Err = String;

    /// Spaces around the `=` stay where the value can hold them, since it may be part of a file's name.
    fn from_str(text: &str) -> Result<Self, String> {
        let read = |(name, value): (Option<&str>, &str)| {
            let parsed = value.parse().or_else(|_| value.trim().parse());
            let value = parsed.map_err(|why| format!("`{}`: {why}", value.trim()))?;
            Ok(Named { name: name.map(str::to_owned), value })
        };
        let mut all = readings(text).map(read);
        let first = all.next().expect("the whole text is a reading");
        first.or_else(|why| all.find(Result::is_ok).unwrap_or(Err(why)))
    }
}

impl Named<PathBuf> {
    /// As it was typed.
    pub(crate) fn text(&self) -> String {
        self.word(self.value.display()).to_string()
    }

    /// Which of some tensors it is for, and its file. Both may hold an `=`, so the name ends at the
    /// first that follows a name for which `find` has a tensor.
    pub(crate) fn resolve(
        &self,
        flag: &str,
        find: impl Fn(&str) -> Option<String>,
        among: &[String],
    ) -> Result<(String, PathBuf), Error> {
        let text = self.text();
        let is_bare = self.name.is_none() || Path::new(text.trim()).exists();
        let tensor = |name: Option<&str>| match (name, among) {
            (Some(name), _) => find(name.trim()).filter(|name| among.contains(name)),
            (None, [only]) if is_bare => Some(only.clone()),
            (None, _) => None,
        };
        let found =
            readings(&text).find_map(|(name, file)| Some((tensor(name)?, file.trim().into())));
        found.ok_or_else(|| {
            let name = self.name.as_ref().filter(|_| !is_bare);
            let not = name.map(|name| format!(", not `{}`", name.trim())).unwrap_or_default();
            let names = among.join(", ");
            Error::at(flag, format!("write it as NAME=FILE, with one of these names{not}: {names}"))
        })
    }
}

impl<T> Named<T> {
    fn word(&self, value: impl Display) -> impl Display {
        fmt::from_fn(move |f| {
            self.name.iter().try_for_each(|name| write!(f, "{name}="))?;
            write!(f, "{value}")
        })
    }
}

/// What the user says of a model's inputs.
#[derive(Clone, Debug, Default)]
pub struct Feeds {
    /// The sizes of named dimensions.
    pub dimensions: Vec<Named<usize>>,
    /// Files that hold inputs.
    pub files: Vec<Named<PathBuf>>,
    /// The tensors that the next three are about. If empty, the model's inputs in order.
    pub layers: Vec<String>,
    /// A shape for each, with colons between: `1,3,8,8:1,10`.
    pub shapes: Option<String>,
    /// A type for each, with commas between.
    pub types: Option<String>,
    /// The first values of each, as the shapes are written. The rest are 0.
    pub values: Option<String>,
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
    /// The backend that gives the other outputs, in place of the reference.
    pub reference: Option<Spec>,
    /// Whether backends are offered fused steps.
    pub fuse: bool,
    /// How runs follow each other.
    pub pacing: Pacing,
    /// What the table shows.
    pub show: Show,
}

impl Request {
    /// One of its flags that only ONNX models take, if it has any.
    pub(crate) fn onnx_flag(&self) -> Option<&'static str> {
        let Feeds { dimensions, layers, shapes, types, values, .. } = &self.feeds;
        let all = [
            ("--dim", !dimensions.is_empty()),
            ("--input-layer", !layers.is_empty()),
            ("--input-shape", shapes.is_some()),
            ("--input-type", types.is_some()),
            ("--input-values", values.is_some()),
            ("--reference", self.reference.is_some()),
            ("--output", !self.outputs.is_empty()),
            ("--target", !self.targets.is_empty()),
        ];
        all.into_iter().find(|(_, is_given)| *is_given).map(|(flag, _)| flag)
    }

    /// The arguments that ask for the same computation.
    pub(crate) fn words(&self) -> Vec<String> {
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
        self.reference.iter().for_each(|spec| add("reference", spec));
        words.extend((!self.fuse).then(|| "--no-fuse".to_owned()));
        words
    }
}

/// What to do with decoders, beyond what a [`Request`] says of each.
#[derive(Clone, Debug, Default)]
pub struct Phases {
    /// The tokens of each prefill, where 0 is none. If empty, those of `--input` or else 512.
    pub prompt: Vec<usize>,
    /// The same for decoding. If empty, 128.
    pub generate: Vec<usize>,
    /// The tokens that are in the cache before each. If empty, 0.
    pub depth: Vec<usize>,
    /// The dtype of the cache, in place of each model's usual one.
    pub cache_type: Option<Dtype>,
}

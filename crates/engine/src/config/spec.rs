//! What follows `-b`: `cpu`, `cpu:threads=1,label=one`, `./my.so`, `./mine.py`.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use etalon_host::is_python;
use etalon_reference::Math;

/// A backend or a plugin file, with options.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    /// A backend's name or a plugin's path.
    pub(crate) target: String,
    /// Picks one backend of a file.
    pub(crate) backend: Option<String>,
    pub(crate) label: Option<String>,
    pub(crate) threads: Option<usize>,
    /// What the option `math` allows the checks to accept.
    pub(crate) math: Math,
    /// `math` and all other options, which go to the backend.
    pub(crate) options: Vec<(String, String)>,
}

impl Spec {
    /// The most threads that may be asked for.
    pub const MAX_THREADS: usize = 1024;

    pub(crate) fn named(name: &str) -> Spec {
        Spec {
            target: name.to_owned(),
            backend: None,
            label: None,
            threads: None,
            math: Math::Strict,
            options: Vec::new(),
        }
    }

    /// The backend for any BLAS library, on this one.
    pub fn of_blas(library: &str) -> Spec {
        Spec { options: vec![("lib".to_owned(), library.to_owned())], ..Spec::named("cblas") }
    }

    /// The file of its option `lib`, with links resolved.
    pub fn library(&self) -> Option<PathBuf> {
        Path::new(&self.options.iter().find(|(key, _)| key == "lib")?.1).canonicalize().ok()
    }

    /// The same with a label, unless it has one.
    pub fn labelled(&self, label: &str) -> Spec {
        Spec { label: self.label.clone().or(Some(label.to_owned())), ..self.clone() }
    }

    /// Its label, if it has one.
    pub fn label(&self) -> Option<&str> {
        self.label.as_deref()
    }

    /// The thread counts that it runs on: its own, or else those of the run.
    pub fn thread_counts<'a>(&'a self, of_the_run: &'a [usize]) -> &'a [usize] {
        self.threads.as_ref().map_or(of_the_run, std::slice::from_ref)
    }

    pub(crate) fn is_path(&self) -> bool {
        self.target.contains('/')
            || self.target.ends_with(".so")
            || is_python(Path::new(&self.target))
    }

    /// The option `rest`, which no backend gets.
    pub(crate) fn rest(&self) -> Option<&str> {
        self.options.iter().find(|(key, _)| key == "rest").map(|(_, name)| name.as_str())
    }

    /// The option `python`. The backend gets it too, and so refuses it unless it is a Python file.
    pub(crate) fn interpreter(&self) -> Option<&OsStr> {
        self.options.iter().find(|(key, _)| key == "python").map(|(_, path)| OsStr::new(path))
    }
}

/// Cuts at each of `separators` that a `key=` follows, so that a path may hold commas and colons.
fn cut<'a>(text: &'a str, separators: &[char]) -> (&'a str, Option<&'a str>) {
    let starts_option = |rest: &str| {
        let key = rest.split_once('=').map_or("", |(key, _)| key.trim());
        !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    match text.match_indices(separators).find(|(at, _)| starts_option(&text[at + 1..])) {
        Some((at, _)) => (&text[..at], Some(&text[at + 1..])),
        None => (text, None),
    }
}

impl FromStr for Spec {
    type Err = String;

    fn from_str(text: &str) -> Result<Spec, String> {
        let (target, mut rest) = cut(text.trim(), &[':']);
        let mut spec = Spec::named(target);
        if target.is_empty() || (!spec.is_path() && target.contains([':', '=', ','])) {
            return Err(
                "write one backend as NAME, NAME:key=value,key=value, ./FILE.so or ./FILE.py"
                    .to_owned(),
            );
        }
        let mut keys = Vec::new();
        while let Some(options) = rest {
            let option;
            (option, rest) = cut(options, &[',', ':']);
            let (key, value) = option.split_once('=').expect("cut before a key");
            let (key, value) = (key.trim(), value.trim().to_owned());
            if keys.contains(&key) || value.is_empty() {
                return Err(format!("`{key}` needs exactly one value"));
            }
            keys.push(key);
            match key {
                "label" => spec.label = Some(value),
                "backend" if spec.is_path() => spec.backend = Some(value),
                "threads" => match value.parse() {
                    Ok(threads @ 1..=Spec::MAX_THREADS) => spec.threads = Some(threads),
                    _ => {
                        return Err(format!(
                            "threads is `{value}`, but must be from 1 to {}",
                            Spec::MAX_THREADS
                        ));
                    }
                },
                // The backend gets it too, and so refuses it unless it has such a mode.
                "math" => {
                    let known = Math::MODES
                        .iter()
                        .copied()
                        .find(|math| math.word().eq_ignore_ascii_case(&value));
                    spec.math = known.ok_or(format!(
                        "math is `{value}`, but must be strict, tf32, bf16 or f16"
                    ))?;
                    spec.options.push((key.to_owned(), spec.math.word().to_owned()));
                }
                _ => spec.options.push((key.to_owned(), value)),
            }
        }
        Ok(spec)
    }
}

impl fmt::Display for Spec {
    /// Text that reads back as this spec, but for the label.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let backend = self.backend.iter().map(|name| format!("backend={name}"));
        let options = self.options.iter().map(|(key, value)| format!("{key}={value}"));
        let threads = self.threads.map(|threads| format!("threads={threads}"));
        let all: Vec<_> = backend.chain(options).chain(threads).collect();
        write!(f, "{}{}{}", self.target, if all.is_empty() { "" } else { ":" }, all.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_may_hold_commas_and_colons() {
        let spec: Spec = "cblas:lib=/opt/a,b:c/blas.so,label=My BLAS:threads=2".parse().unwrap();
        assert_eq!(spec.options, [("lib".to_owned(), "/opt/a,b:c/blas.so".to_owned())]);
        assert_eq!((spec.label.as_deref(), spec.threads), (Some("My BLAS"), Some(2)));
        assert_eq!(spec.to_string(), "cblas:lib=/opt/a,b:c/blas.so,threads=2");
        assert_eq!("./12:30/my.so:backend=b".parse::<Spec>().unwrap().target, "./12:30/my.so");
    }

    #[test]
    fn a_malformed_spec_is_refused() {
        for text in [
            "",
            "cpu:fast",
            "cpu,ndarray",
            "cpu:threads=0",
            "cpu:a=1,a=2",
            "cblas:lib=",
            "cpu:math=fast",
        ] {
            assert!(text.parse::<Spec>().is_err(), "{text}");
        }
    }
}

//! Suites in TOML: the built-in ones, and users' own.

use std::collections::HashSet;

use etalon_ops::{Draft, Registry, excerpt, suggestion};
use etalon_results::Weight;
use toml::{Table, Value};

use super::axis::{self, Axis};
use super::entry::Entry;
use super::limits::{self, MAX_CASES, check_length, too_many};
use super::rows::line_breaks;
use crate::Error;

/// A built-in list of cases.
#[derive(Debug)]
pub struct Suite {
    /// What `--suite` calls it.
    pub name: &'static str,
    text: &'static str,
}

impl Suite {
    /// Every built-in suite.
    pub const ALL: &[Suite] = &[
        Suite { name: "quick", text: include_str!("../../../suites/quick.toml") },
        Suite { name: "nd4j", text: include_str!("../../../suites/nd4j.toml") },
        Suite { name: "ops", text: include_str!("../../../suites/ops.toml") },
        Suite { name: "layers", text: include_str!("../../../suites/layers.toml") },
        Suite { name: "blas", text: include_str!("../../../suites/blas.toml") },
        Suite { name: "blas-large", text: include_str!("../../../suites/blas-large.toml") },
        Suite { name: "precision", text: include_str!("../../../suites/precision.toml") },
        Suite { name: "transformer", text: include_str!("../../../suites/transformer.toml") },
    ];

    /// One line about it.
    pub fn about(&self) -> String {
        let table: Table = self.text.parse().expect("a valid built-in suite");
        table["about"].as_str().unwrap_or_default().to_owned()
    }

    pub(super) fn named(name: &str) -> Result<&'static Suite, Error> {
        Suite::ALL.iter().find(|suite| suite.name.eq_ignore_ascii_case(name.trim())).ok_or_else(
            || {
                let known: Vec<_> = Suite::ALL.iter().map(|suite| suite.name).collect();
                Error::input(format!(
                    "there is no suite `{}`; there are {}, and --cases takes a file",
                    excerpt(name),
                    known.join(", ")
                ))
            },
        )
    }

    pub(super) fn entries(&self, registry: &Registry) -> Vec<Entry> {
        let mut reader = Reader::new(registry);
        reader.include(self);
        reader.entries
    }
}

pub(super) fn parse(registry: &Registry, text: &str, file: &str) -> Result<Vec<Entry>, Error> {
    let mut reader = Reader::new(registry);
    reader.read(text, file)?;
    Ok(reader.entries)
}

/// Gathers the entries of a suite and of those that it includes.
struct Reader<'a> {
    registry: &'a Registry,
    included: HashSet<&'static str>,
    entries: Vec<Entry>,
}

impl Reader<'_> {
    fn new(registry: &Registry) -> Reader<'_> {
        Reader { registry, included: HashSet::new(), entries: Vec::new() }
    }

    /// Reads it only once, however often and through whichever others it is included.
    fn include(&mut self, suite: &Suite) {
        if self.included.insert(suite.name) {
            let first = self.entries.len();
            self.read(suite.text, &format!("suite {}", suite.name))
                .expect("a valid built-in suite");
            self.entries[first..].iter_mut().for_each(|entry| entry.is_builtin = true);
        }
    }

    fn read(&mut self, text: &str, file: &str) -> Result<(), Error> {
        let table: Table = text.parse().map_err(|error| syntax_error(text, file, &error))?;
        let mut cases = Vec::new();
        for (key, value) in table {
            match key.to_lowercase().as_str() {
                "about" | "name" => {}
                "include" => {
                    for name in items(value) {
                        self.include(Suite::named(&plain(&name)).map_err(|e| Error::at(file, e))?);
                    }
                }
                "case" | "cases" => cases.extend(items(value)),
                _ => {
                    let (hint, key) =
                        (suggestion(&key, ["about", "include", "case"]), excerpt(&key));
                    return Err(Error::at(
                        file,
                        format!("a suite has `about`, `include` and `[[case]]`, not `{key}`{hint}"),
                    ));
                }
            }
        }
        for (index, case) in cases.into_iter().enumerate() {
            let place = format!("{file}, case {}", index + 1);
            let case = Written::read(case).map_err(|why| Error::at(&place, why))?;
            case.ops.iter().try_for_each(|op| self.add(&case, op, &place))?;
        }
        Ok(())
    }

    /// Adds what a case's sweep makes of one of its ops.
    fn add(&mut self, case: &Written, op: &str, place: &str) -> Result<(), Error> {
        let draft = self.registry.draft(op).map_err(|error| Error::at(place, error))?;
        let axes = case.axes(&draft).map_err(|why| Error::at(place, why))?;
        let weight = case.weight(&draft).map_err(|why| Error::at(place, why))?;
        let count = axis::count(&axes, draft.op());
        if self.entries.len() as f64 + count > MAX_CASES as f64 {
            return Err(too_many(place, self.entries.len() as f64 + count));
        }
        let passes =
            axes.iter().find(|axis| axis.key == "pass" && count > 1.0).map(|axis| &axis.values);
        if case.name.is_some() && count > passes.map_or(1, Vec::len) as f64 {
            return Err(Error::at(
                place,
                "a name stands for one case, so it cannot go with a list of values other than passes",
            ));
        }
        for (index, draft) in axis::sweep(&axes, draft).enumerate() {
            let name = case.name.as_ref().map(|name| match passes {
                Some(passes) => format!("{name}.{}", passes[index].to_lowercase()),
                None => name.clone(),
            });
            let draft = draft.map_err(|error| Error::at(place, error))?;
            let mut entry = Entry::new(name, &draft, place);
            entry.weight = weight;
            self.entries.push(entry);
        }
        Ok(())
    }
}

/// The parser's own message draws the whole line, so a long one is only numbered.
fn syntax_error(text: &str, file: &str, error: &toml::de::Error) -> Error {
    let drawn = error.to_string();
    if check_length("", &drawn).is_ok() {
        return Error::at(file, drawn);
    }
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    Error::at(&format!("{file}, line {}", 1 + line_breaks(before)), excerpt(error.message()))
}

fn items(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        one => vec![one],
    }
}

/// One `[[case]]`.
struct Written {
    name: Option<String>,
    /// Each op's name, or the id.
    ops: Vec<String>,
    /// Its other keys.
    params: Vec<(String, Value)>,
}

impl Written {
    fn read(case: Value) -> Result<Written, String> {
        let mut params: Vec<(String, Value)> = match case {
            Value::Table(table) => {
                table.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect()
            }
            id => vec![("id".to_owned(), id)],
        };
        let mut take = |key: &str| params.extract_if(.., |pair| pair.0 == key).last();
        let name = take("name").map(|(key, name)| bounded(&key, &name)).transpose()?;
        let (key, ops) = match (take("id"), take("op")) {
            (Some((key, ops)), None) | (None, Some((key, ops))) => (key, items(ops)),
            _ => return Err("a case needs either `op` or `id`".to_owned()),
        };
        if ops.is_empty() {
            return Err(format!("{key} has no values"));
        }
        let ops = ops.iter().map(|op| bounded(&key, op)).collect::<Result<_, _>>()?;
        Ok(Written { name: name.filter(|name| !name.is_empty()), ops, params })
    }

    /// From its key `count`, unless that is a parameter of the op.
    fn weight(&self, draft: &Draft) -> Result<Option<Weight>, String> {
        let count = self.params.iter().find(|(key, _)| is_count(key, draft));
        count.map(|(key, value)| Ok(limits::count(&bounded(key, value)?)?.into())).transpose()
    }

    /// Its other keys, as a sweep of this draft.
    fn axes(&self, draft: &Draft) -> Result<Vec<Axis>, String> {
        let mut axes = Vec::new();
        for (key, value) in self.params.iter().filter(|(key, _)| !is_count(key, draft)) {
            let is_list = draft.op().params.iter().any(|own| own.name == key && own.kind.is_list());
            let values = match value {
                // `shape = [1000, 64]` is one shape; any other list is a sweep.
                Value::Array(items) if !(is_list && items.iter().all(Value::is_integer)) => {
                    items.iter().map(|item| bounded(key, item)).collect::<Result<_, _>>()?
                }
                one => vec![bounded(key, one)?],
            };
            let first = values.first().ok_or_else(|| format!("{} has no values", excerpt(key)))?;
            // A sweep passes over a key that the op lacks, but here that is a mistake.
            draft
                .clone()
                .set([(key.as_str(), first.as_str())])
                .map_err(|error| error.to_string())?;
            axes.push(Axis { key: key.clone(), values });
        }
        Ok(axes)
    }
}

fn is_count(key: &str, draft: &Draft) -> bool {
    key == "count" && !draft.op().takes(key)
}

fn bounded(key: &str, value: &Value) -> Result<String, String> {
    let text = plain(value);
    check_length(key, &text).map(|()| text)
}

/// A value as a case id writes it.
fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join("x"),
        // In this form a float cannot be taken for digits in groups.
        Value::Float(number) => format!("{number:e}"),
        other => other.to_string(),
    }
}

//! Reads a file of cases, which is a table or a suite.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use etalon_ops::{Registry, excerpt};
use etalon_results::WorkloadInfo;

use super::entry::Entry;
use super::limits::MAX_FILE_BYTES;
use super::{notes, rows, suite, table};
use crate::Error;

/// Whether a file of cases is a suite. Any other is a table.
pub fn is_suite(file: &Path) -> bool {
    file.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"))
}

/// Gives the entries, and what the file says of their workload beside them.
pub(super) fn read(
    registry: &Registry,
    path: &Path,
    warn: &mut dyn FnMut(String),
) -> Result<(Vec<Entry>, WorkloadInfo), Error> {
    let place = path.display().to_string();
    let mut bytes = Vec::new();
    (File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)))
        .map_err(|error| Error::at(&place, error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::at(
            &place,
            format!("a file of cases may have at most {} MiB", MAX_FILE_BYTES >> 20),
        ));
    }
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        warn(format!(
            "{place}, line {}: some bytes are not {}, and are read as `\u{fffd}`; save the file as UTF-8",
            1 + rows::line_breaks(before),
            encoding.name()
        ));
    }
    let (entries, comments) = if is_suite(path) {
        suite::parse(registry, &text, &place).map(|entries| (entries, Vec::new()))
    } else {
        table::parse(registry, &text, &place, warn)
    }?;
    let notes = notes::read(&comments).map_err(|why| Error::at(&place, why))?;
    if entries.is_empty() {
        let others = notes.other_calls.first().map(|own| {
            format!(", but only calls that have no op, such as {}", excerpt(&own.routine))
        });
        return Err(Error::at(&place, format!("it lists no case{}", others.unwrap_or_default())));
    }
    let mut names = HashMap::new();
    let mut is_taken = |entry: &Entry, name: &String| {
        let case = entry.draft().to_string();
        *names.entry(name.to_lowercase()).or_insert_with(|| case.clone()) != case
    };
    match entries.iter().find(|entry| entry.name.as_ref().is_some_and(|name| is_taken(entry, name)))
    {
        Some(Entry { name: Some(name), place, .. }) => {
            Err(Error::at(place, format!("another case is already named `{}`", excerpt(name))))
        }
        _ => Ok((entries, notes)),
    }
}

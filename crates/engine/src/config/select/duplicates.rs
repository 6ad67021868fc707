//! Tells the user of entries in a file that are the same case, and so run once and count as often as they are listed.

use std::collections::HashMap;

use etalon_ops::{excerpt, join};

use super::entry::Entry;
use super::limits::MAX_WARNINGS;

/// Says whether the file repeats any of its own.
pub(super) fn report(entries: &[Entry], warn: &mut dyn FnMut(String)) -> bool {
    let (mut firsts, mut count) = (HashMap::new(), 0);
    let mut repeats_its_own = false;
    for (index, entry) in entries.iter().enumerate() {
        // One that a sweep must complete has no id yet.
        let id = entry.id().unwrap_or_else(|| entry.draft().to_string());
        let first = *firsts.entry(id.clone()).or_insert(index);
        if first == index || entry.is_builtin {
            continue;
        }
        count += 1;
        repeats_its_own |= !entries[first].is_builtin;
        if count <= MAX_WARNINGS {
            warn(message(&entries[first], entry, &id));
        }
    }
    if count > MAX_WARNINGS {
        warn(format!("{count} cases in all repeat an earlier one, and each runs once"));
    }
    repeats_its_own
}

fn message(first: &Entry, again: &Entry, id: &str) -> String {
    let earlier = match (first.place.rsplit_once(", "), again.place.rsplit_once(", ")) {
        (Some((file, within)), Some((same, _))) if file == same => within,
        _ => &first.place,
    };
    let mut differences = Vec::new();
    if first.name != again.name {
        let name = |entry: &Entry| {
            entry.name.as_ref().map_or("none".to_owned(), |name| format!("`{}`", excerpt(name)))
        };
        differences.push(format!("their names, {} and {}", name(first), name(again)));
    }
    let both = first.ignored.iter().chain(&again.ignored);
    let mut unshared =
        both.filter(|cell| !(first.ignored.contains(cell) && again.ignored.contains(cell)));
    differences.extend(unshared.next().map(|cell| format!("the ignored column `{}`", cell.0)));
    let how = match differences.is_empty() {
        true => String::new(),
        false => format!("; they differ in {}", join(differences, ", and in ")),
    };
    format!("{}: {id} is the same case as {earlier}, and runs once{how}", again.place)
}

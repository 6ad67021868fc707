//! The limits that keep a selection's time and memory linear in what the user wrote.

use std::fmt::Display;

use etalon_ops::{excerpt, whole};

use crate::Error;

/// The most cases in a file, in a sweep, or in a run.
pub const MAX_CASES: usize = 100_000;
pub(super) const MAX_FILE_BYTES: u64 = 16 << 20;
/// The most columns of a table, not counting empty ones at its right.
pub(super) const MAX_COLUMNS: usize = 1000;
/// The most bytes of a name, an id or a value, each of which a sweep may copy for every case.
pub(super) const MAX_TEXT_BYTES: usize = 1000;
/// The most pairs of a case and an item of `-r` that has to look at each: a glob, or an op's name.
pub(super) const MAX_COMPARISONS: usize = 2_000_000;
/// The most warnings of one kind, after which the rest are only counted.
pub(super) const MAX_WARNINGS: usize = 5;

pub(super) fn too_many(place: &str, count: impl Display) -> Error {
    Error::at(place, format!("{count} cases, but the limit is {MAX_CASES}"))
}

/// Refuses a name, an id or a value that is too long.
pub(super) fn check_length(what: &str, text: &str) -> Result<(), String> {
    if text.len() <= MAX_TEXT_BYTES {
        return Ok(());
    }
    let (what, text) = (excerpt(what), excerpt(text));
    Err(format!("{what} is `{text}`, but may have at most {MAX_TEXT_BYTES} bytes"))
}

/// The most calls of one case, which keeps every sum exact.
const MAX_COUNT: u64 = 10u64.pow(15);

/// Reads a case's `count`.
pub(super) fn count(text: &str) -> Result<u64, String> {
    let bounded = |count| {
        if count <= MAX_COUNT {
            Ok(count)
        } else {
            Err(format!("but may be at most {MAX_COUNT:e}"))
        }
    };
    whole(text).and_then(bounded).map_err(|why| format!("count is `{}`, {why}", excerpt(text)))
}

//! Tables of cases, as spreadsheets and scripts save them: a header of parameter names, then a
//! case a row.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

use etalon_ops::{Draft, Registry, excerpt, whole};
use etalon_results::Weight;

use super::columns::{Column, Header, Headings};
use super::entry::Entry;
use super::limits::{self, MAX_CASES, MAX_COLUMNS, MAX_WARNINGS, check_length, too_many};
use super::rows::{self, Row};
use crate::Error;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may be, below titles and notes.
const HEADER_WITHIN: usize = 100;

/// Gives the entries, and the first cell of each comment.
pub(super) fn parse(
    registry: &Registry,
    text: &str,
    file: &str,
    warn: &mut dyn FnMut(String),
) -> Result<(Vec<Entry>, Vec<String>), Error> {
    let known = Headings::new(registry);
    let (separator, top) = find_header(&known, text).ok_or_else(|| {
        Error::at(
            file,
            "no row is a header such as `op,m,n,k`; save the cases as CSV, or as a .toml suite",
        )
    })?;
    let place = |row: &Row| format!("{file}, row {}", row.line);
    check_row(&top).map_err(|why| Error::at(&place(&top), why))?;
    // Tables that were joined end to end repeat their header.
    let body =
        || rows::read(text, separator).filter(|row| row.line > top.line && row.cells != top.cells);

    let uncommented = body().filter(|row| !starts_comment(&row.cells[0]));
    let sample = Vec::from_iter(uncommented.take(HEADER_WITHIN));
    let columns = known.columns(&top.cells, sample.first().map_or(&[], |row| &row.cells));
    let op_column = columns.iter().position(|column| *column == Column::Op);
    let draft = |row: &Row| {
        Some(registry.draft(row.cells.get(op_column?).filter(|cell| !cell.is_empty())?))
    };
    // In a table for an op that we lack, its strange columns are not the cause.
    if let Some(Err(error)) = sample.first().and_then(draft) {
        return Err(Error::at(&place(&sample[0]), error));
    }
    let ops = sample.iter().filter_map(|row| Some(draft(row)?.ok()?.op()));
    let header =
        known.check(&top.cells, columns, ops).map_err(|why| Error::at(&place(&top), why))?;
    let headings = Vec::from_iter(top.cells.iter().map(|heading| Rc::from(excerpt(heading))));
    report_foreign(&header, &headings, &mut |warning| warn(format!("{file}: {warning}")));

    // A name or a row number may start with `#` too, so in those columns it must stand alone.
    let is_comment = |row: &Row| {
        starts_comment(&row.cells[0])
            && (matches!(header.columns[0], Column::Op | Column::Param(_)) || row.cells.len() == 1)
    };
    let (mut entries, mut comments) = (Vec::new(), Vec::new());
    for mut row in body() {
        if !row.is_unclosed && is_comment(&row) {
            comments.push(row.cells.swap_remove(0));
            continue;
        }
        if entries.len() == MAX_CASES {
            return Err(too_many(file, format!("over {MAX_CASES}")));
        }
        let place = place(&row);
        let entry = read_row(registry, &header, &headings, &row, &place);
        entries.push(entry.map_err(|why| Error::at(&place, why))?);
    }
    Ok((entries, comments))
}

/// A spreadsheet's error, such as `#DIV/0!`, starts with `#` too, and its row must not vanish.
fn starts_comment(cell: &str) -> bool {
    let is_error = cell == "#N/A"
        || cell.ends_with(['!', '?']) && !cell.contains(|c: char| c == ' ' || c.is_lowercase());
    cell.starts_with('#') && !is_error
}

/// The row, under any separator, in which most cells name a column; the earliest of equals.
fn find_header(known: &Headings, text: &str) -> Option<(u8, Row)> {
    let score = |row: &Row| {
        let columns = row.cells.iter().filter_map(|cell| Some(known.find(cell)?.0));
        // Each counts once, since `n` is a value as well as a name.
        BTreeSet::from_iter(
            columns.filter(|c| matches!(c, Column::Op | Column::Param(_) | Column::Count)),
        )
        .len()
    };
    let candidates = SEPARATORS.into_iter().flat_map(|separator| {
        rows::read(text, separator).take(HEADER_WITHIN).map(move |row| (separator, row))
    });
    let scored = candidates.map(|(separator, row)| (score(&row), separator, row));
    let headers = scored.filter(|(score, _, row)| *score >= row.cells.len().min(2));
    let best = headers.min_by_key(|(score, _, row)| (Reverse(*score), row.line));
    best.map(|(_, separator, row)| (separator, row))
}

fn report_foreign(header: &Header, headings: &[Rc<str>], warn: &mut dyn FnMut(String)) {
    let all = headings.iter().zip(&header.columns);
    let foreign = Vec::from_iter(all.filter(|(_, column)| **column == Column::Foreign));
    for (heading, _) in foreign.iter().take(MAX_WARNINGS) {
        warn(format!("the column `{heading}` is no parameter, and is ignored"));
    }
    if foreign.len() > MAX_WARNINGS {
        let rest = foreign[MAX_WARNINGS..].iter().map(|(heading, _)| format!("`{heading}`"));
        warn(format!("so are {}", etalon_ops::join(rest, ", ")));
    }
}

fn check_row(row: &Row) -> Result<(), String> {
    if row.is_unclosed {
        return Err("a quote is never closed, so it takes in all later rows".to_owned());
    }
    if row.cells.len() > MAX_COLUMNS {
        return Err(format!("a table may have at most {MAX_COLUMNS} columns"));
    }
    Ok(())
}

fn read_row(
    registry: &Registry,
    header: &Header,
    headings: &[Rc<str>],
    row: &Row,
    place: &str,
) -> Result<Entry, String> {
    check_row(row)?;
    let (mut name, mut draft) = (None, header.only_op.map(Draft::new));
    let (mut pairs, mut ignored) = (Vec::new(), Vec::new());
    let (mut count, mut recorded_ns) = (header.columns.contains(&Column::Count).then_some(1), None);
    for (index, cell) in row.cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
        let column = header.columns.get(index).unwrap_or(&Column::Unnamed);
        if column.is_read() {
            check_length(&headings[index], cell)?;
        }
        match column {
            Column::Op => draft = Some(registry.draft(cell).map_err(|error| error.to_string())?),
            Column::Name => name = Some(cell.clone()),
            Column::Param(key) => pairs.push((*key, cell.as_str())),
            Column::Count => count = Some(limits::count(cell)?),
            Column::Recorded => {
                recorded_ns = Some(
                    whole(cell)
                        .map_err(|why| format!("recorded_ns is `{}`, {why}", excerpt(cell)))?,
                );
            }
            Column::Remark | Column::Foreign => {
                let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(cell);
                ignored.push((headings[index].clone(), hash));
            }
            Column::RowNumber => {}
            Column::Unnamed => {
                let cell = excerpt(cell);
                return Err(format!("`{cell}` is in column {}, which has no heading", index + 1));
            }
        }
    }
    let draft = draft.ok_or("the op is missing")?.set(pairs).map_err(|error| error.to_string())?;
    let mut entry = Entry::new(name, &draft, place);
    (entry.ignored, entry.weight) =
        (ignored, count.map(|count| Weight { recorded_ns, ..count.into() }));
    Ok(entry)
}

//! Writes cases as a file that `--cases` reads.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::path::Path;

use etalon_results::{Weight, WorkloadInfo};
use toml::{Table, Value};

use super::limits::MAX_TEXT_BYTES;
use super::{Selected, notes};

/// As a suite if `file` is named as one, and otherwise as a table.
pub fn write_cases(
    file: &Path,
    about: &str,
    ids: &[String],
    out: &mut impl Write,
) -> io::Result<()> {
    let cases =
        Vec::from_iter(ids.iter().map(|id| Selected { name: None, id: id.clone(), weight: None }));
    write_counted_cases(file, about, &cases, out)
}

/// The id of a step's case, and the name of its node.
pub type NamedStep = (String, String);

/// The distinct cases of some steps, each with its count, and named after its first node.
pub fn count_steps(steps: Vec<NamedStep>) -> Vec<Selected> {
    let (mut cases, mut places, mut names) =
        (Vec::<Selected>::new(), HashMap::new(), HashSet::new());
    for (id, node) in steps {
        let place = *places.entry(id.clone()).or_insert_with(|| {
            // A spreadsheet would run a name that starts as a formula does.
            let node = node.replace(char::is_control, " ");
            let node = node
                .trim_start_matches(|c: char| c.is_whitespace() || "=+-@".contains(c))
                .trim_end();
            let node = &node[..node.floor_char_boundary(MAX_TEXT_BYTES / 2)];
            // One node may have several cases.
            let numbered =
                (1..).map(|at| if at == 1 { node.to_owned() } else { format!("{node}.{at}") });
            let name = numbered
                .take_while(|_| !node.is_empty())
                .find(|name| names.insert(name.to_lowercase()));
            cases.push(Selected { name, id, weight: Some(0.into()) });
            cases.len() - 1
        });
        cases[place].weight.iter_mut().for_each(|weight| weight.count += 1);
    }
    cases
}

/// As [`write_cases`], with the counts and names that they have.
pub fn write_counted_cases(
    file: &Path,
    about: &str,
    cases: &[Selected],
    out: &mut impl Write,
) -> io::Result<()> {
    let fields = |case: &Selected| {
        let count = case.weight.map(|weight| ("count", Value::Integer(weight.count.cast_signed())));
        let name = case.name.clone().map(|name| ("name", name.into()));
        [("id", case.id.as_str().into())].into_iter().chain(count).chain(name)
    };
    if super::file::is_suite(file) {
        let case =
            |case| Value::Table(fields(case).map(|(key, value)| (key.to_owned(), value)).collect());
        let cases = Value::Array(cases.iter().map(case).collect());
        return write!(
            out,
            "{}",
            Table::from_iter([("about".to_owned(), about.into()), ("case".to_owned(), cases)])
        );
    }
    let text = |(key, value): (_, Value)| {
        (key, value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    };
    write_table(
        &["id"],
        &Vec::from_iter(cases.iter().map(|case| fields(case).map(text).collect())),
        &[],
        out,
    )
}

/// A table with a column for each parameter, and the comments of a recording.
pub fn write_recording(
    cases: &[(String, Weight)],
    workload: &WorkloadInfo,
    out: &mut impl Write,
) -> io::Result<()> {
    let rows = cases.iter().map(|(id, Weight { count, recorded_ns, .. })| {
        let params = id.split('/').map(|part| part.split_once('=').unwrap_or(("op", part)));
        let mut row = vec![("count", count.to_string())];
        row.extend(recorded_ns.map(|ns| ("recorded_ns", ns.to_string())));
        row.extend(params.map(|(key, value)| (key, value.to_owned())));
        row
    });
    write_table(&["op", "count"], &Vec::from_iter(rows), &notes::write(workload), out)
}

/// The columns are the `first`, and then the rows' other keys as they appear.
fn write_table(
    first: &[&str],
    rows: &[Vec<(&str, String)>],
    comments: &[String],
    out: &mut impl Write,
) -> io::Result<()> {
    let (mut seen, keys) = (HashSet::new(), rows.iter().flatten().map(|(key, _)| *key));
    let header = Vec::from_iter(first.iter().copied().chain(keys).filter(|key| seen.insert(*key)));
    let mut table = csv::WriterBuilder::new().flexible(true).from_writer(out);
    table.write_record(&header)?;
    for row in rows {
        let cell = |column: &&str| {
            row.iter().find(|(key, _)| key == column).map_or("", |(_, value)| value)
        };
        table.write_record(header.iter().map(cell))?;
    }
    comments.iter().try_for_each(|comment| table.write_record([comment]))?;
    table.flush()
}

//! What each heading of a table stands for.

use std::collections::{BTreeSet, HashMap};

use etalon_ops::{Op, Registry, excerpt, suggestion};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Column {
    /// An op's name, or a case id.
    Op,
    Name,
    Param(&'static str),
    /// How often a workload makes the call.
    Count,
    /// The nanoseconds that a program spent in all of those.
    Recorded,
    /// Notes, which are ignored.
    Remark,
    /// Ignored too, but with a warning.
    Foreign,
    RowNumber,
    Unnamed,
}

impl Column {
    pub(super) fn is_read(self) -> bool {
        matches!(
            self,
            Column::Op | Column::Name | Column::Param(_) | Column::Count | Column::Recorded
        )
    }
}

/// Headings as [`letters`] gives them. These are Etalon's own, besides the parameters.
const OWN: [(Column, &[&str]); 3] =
    [(Column::Op, &["op"]), (Column::Name, &["name"]), (Column::Unnamed, &[""])];

/// These give way to a parameter of a user's op.
const WEIGHTS: [(&str, Column); 2] = [("count", Column::Count), ("recorded_ns", Column::Recorded)];

/// What other tools' tables have. Each gives way to a column of our own name for the same thing.
const ALIASES: [(Column, &[&str]); 13] = [
    (Column::Count, &["counts", "calls", "ncalls", "callcount"]),
    (Column::Op, &["case", "id", "caseid", "opname", "operation", "operator", "routine"]),
    (
        Column::Remark,
        &["note", "notes", "comment", "comments", "remark", "remarks", "description", "desc"],
    ),
    // The last is what pandas calls a saved index once it has read it back.
    (
        Column::RowNumber,
        &["no", "nr", "sno", "idx", "row", "rowno", "rownumber", "rowid", "unnamed:0"],
    ),
    (Column::Param("dtype"), &["precision", "datatype"]),
    (Column::Param("trans_a"), &["at", "ta", "atrans", "atranspose", "atransposed", "transposea"]),
    (Column::Param("trans_b"), &["bt", "tb", "btrans", "btranspose", "btransposed", "transposeb"]),
    (Column::Param("batch"), &["batchsize"]),
    (Column::Param("channels"), &["inchannels"]),
    (Column::Param("filters"), &["outchannels"]),
    (Column::Param("kernel"), &["kernelsize"]),
    (Column::Param("pad"), &["padding"]),
    (Column::Param("stride"), &["strides"]),
];

fn letters(heading: &str) -> String {
    let is_spacing = |c: char| c.is_whitespace() || matches!(c, '_' | '-' | '#' | '.');
    heading.to_lowercase().replace(is_spacing, "")
}

/// The headings that are known for a registry's ops.
pub(super) struct Headings<'a> {
    registry: &'a Registry,
    own: HashMap<String, Column>,
}

/// The columns of one table.
pub(super) struct Header {
    pub(super) columns: Vec<Column>,
    /// The op of every row, if no column gives it.
    pub(super) only_op: Option<&'static Op>,
}

impl Headings<'_> {
    pub(super) fn new(registry: &Registry) -> Headings<'_> {
        let params = registry.iter().flat_map(Op::keys).map(|key| (key, Column::Param(key)));
        let fixed = OWN.iter().flat_map(|(column, all)| all.iter().map(|one| (*one, *column)));
        let own = WEIGHTS
            .into_iter()
            .chain(params)
            .chain(fixed)
            .map(|(name, column)| (letters(name), column))
            .collect();
        Headings { registry, own }
    }

    /// The column that a heading names, and whether it does so by an alias.
    pub(super) fn find(&self, heading: &str) -> Option<(Column, bool)> {
        let letters = letters(heading);
        let alias = || ALIASES.iter().find(|(_, all)| all.contains(&letters.as_str()));
        let own = self.own.get(&letters).map(|column| (*column, false));
        own.or_else(|| alias().map(|(column, _)| (*column, true)))
    }

    /// What each heading stands for by its name and by the first row's cell below it.
    pub(super) fn columns(&self, headings: &[String], first: &[String]) -> Vec<Column> {
        // An op's hash is a number too, but far longer.
        let is_row_number = |index: usize| {
            first.get(index).is_some_and(|cell| cell.trim_start_matches('#').parse::<u32>().is_ok())
        };
        let found = Vec::from_iter(headings.iter().map(|heading| self.find(heading)));
        let column = |(index, own): (usize, &Option<(Column, bool)>)| match *own {
            Some((Column::Op, true)) if is_row_number(index) => Column::RowNumber,
            Some((Column::Unnamed, _)) if index == 0 || headings[index] == "#" => Column::RowNumber,
            Some((column, true)) if found.contains(&Some((column, false))) => Column::Foreign,
            Some((column, _)) => column,
            None => Column::Foreign,
        };
        let mut columns = Vec::from_iter(found.iter().enumerate().map(column));
        // `index` is a parameter of a few ops. Beside any other, it numbers the rows.
        let op = columns.iter().position(|column| *column == Column::Op);
        let draft = op.and_then(|at| self.registry.draft(first.get(at)?).ok());
        if let Some(at) = columns.iter().position(|column| *column == Column::Param("index"))
            && is_row_number(at)
            && !draft.is_some_and(|draft| draft.op().takes("index"))
        {
            columns[at] = Column::RowNumber;
        }
        columns
    }

    /// Refuses a repeated column, and an unknown one that resembles a parameter of `ops` or of gemm.
    pub(super) fn check(
        &self,
        headings: &[String],
        columns: Vec<Column>,
        ops: impl Iterator<Item = &'static Op>,
    ) -> Result<Header, String> {
        let gemm = self.registry.find("gemm").ok();
        let keys = BTreeSet::from_iter(ops.chain(gemm).flat_map(Op::keys));
        let mut seen = BTreeSet::new();
        for (heading, column) in headings.iter().zip(&columns) {
            if self.find(heading).is_none() {
                let hint = suggestion(heading, keys.iter().copied());
                if !hint.is_empty() {
                    return Err(format!("no op has a parameter `{}`{hint}", excerpt(heading)));
                }
            }
            if column.is_read() && !seen.insert(column) {
                return Err(format!("the column `{}` repeats an earlier one", excerpt(heading)));
            }
        }
        if columns.contains(&Column::Op) {
            return Ok(Header { columns, only_op: None });
        }
        // Only m, n and k are unmistakable, now and as ops are added.
        let is_gemm = ["m", "n", "k"].iter().all(|key| columns.contains(&Column::Param(key)));
        let only_op = gemm.filter(|_| is_gemm).ok_or("the header needs a column `op`")?;
        Ok(Header { columns, only_op: Some(only_op) })
    }
}

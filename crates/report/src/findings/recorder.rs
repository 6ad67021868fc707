//! Each backend against the baseline, family by family and routine by routine.

use std::collections::BTreeMap;

use super::cases::speedup;
use super::parts::{Block, Grid, Item, explained};
use crate::Matrix;
use crate::matrix::{Setting, place};
use crate::recorder::{self, Routine, families};
use crate::text::counted;

pub(super) fn blocks(matrix: &Matrix) -> Vec<Block> {
    let Some(baseline) = &matrix.baseline else { return Vec::new() };
    let blocks = matrix.settings.iter().flat_map(|setting| in_setting(matrix, setting, baseline));
    let legend = format!(
        "Speed-ups over {baseline}, by geometric mean over the cases that both passed. Each routine \
         counts once in its family."
    );
    explained(legend, blocks.collect())
}

fn in_setting(matrix: &Matrix, setting: &Setting, baseline: &str) -> Vec<Block> {
    let (mut backends, mut is_paired) = (BTreeMap::<usize, Vec<Routine>>::new(), true);
    let mut names = Vec::new();
    for row in matrix.rows_in(setting).filter(|row| matrix.case(row).computes()) {
        let base = matrix.baseline_in(row);
        for entry in
            matrix.cells(row).filter(|entry| base.is_none_or(|base| base.column != entry.column))
        {
            recorder::note(
                backends.entry(entry.column).or_default(),
                &entry.record,
                base.map(|base| &base.record),
            );
            is_paired &= entry.is_paired || entry.record.speedup.is_none();
            entry.record.speedup.map(|_| place(&mut names, &entry.record.family));
        }
    }
    backends.retain(|_, routines| !families(routines).is_empty());
    if backends.is_empty() {
        return Vec::new();
    }

    let cell = |family: &str, routines: &[Routine]| {
        let mean = *families(routines).get(family)?;
        let cases = routines
            .iter()
            .filter(|routine| routine.family == family)
            .map(|routine| routine.speedup.count);
        let over = format!("{}, {}", counted(mean.count, "routine"), counted(cases.sum(), "case"));
        Some(speedup(mean.value()?, is_paired).note(over))
    };
    let row = |family: &String| {
        let cells = backends.values().map(|routines| cell(family, routines).unwrap_or_default());
        [Item::new(family)].into_iter().chain(cells).collect()
    };
    let header =
        ["family"].into_iter().chain(backends.keys().map(|&column| &*matrix.titles[column]));
    let mut blocks = Vec::from_iter(
        (matrix.settings.len() > 1).then(|| Block::heading(matrix.describe(setting))),
    );
    blocks.push(Block::Grid(Grid::new(header, names.into_iter().map(row))));
    blocks.extend(backends.iter().map(|(&column, routines)| {
        let title = &matrix.titles[column];
        let grid = Grid::of_rows(
            "routine",
            &[baseline, title, "speed-up", "over"],
            recorder::rows(routines),
        );
        Block::folded(format!("{title}, routine by routine"), vec![Block::Grid(grid)])
    }));
    blocks
}

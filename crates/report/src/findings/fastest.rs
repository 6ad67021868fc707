//! Who is fastest at each family of ops. Two backends are compared only on the cases that both passed.

use std::collections::BTreeMap;

use etalon_results::stats::GeometricMean;

use super::parts::{Block, Grid, Item, Tone};
use crate::Matrix;
use crate::cell::{rate, ratio};
use crate::matrix::{Entry, Row, place};
use crate::text::{counted, duration};

/// A lead that memory layout alone could give.
const LEVEL: f64 = 1.03;

pub(super) fn blocks(matrix: &Matrix) -> Vec<Block> {
    let mut blocks = Vec::new();
    for setting in &matrix.settings {
        let (mut names, mut families) = (Vec::new(), BTreeMap::<usize, Vec<&Row>>::new());
        for row in matrix.rows_in(setting).filter(|row| matrix.case(row).computes()) {
            // A model is a family of its own.
            let case = matrix.case(row);
            let name = case.name.as_ref().filter(|_| case.model.is_some()).unwrap_or(&case.family);
            families.entry(place(&mut names, name)).or_default().push(row);
        }
        let rows = families.iter().filter_map(|(&name, rows)| family(matrix, names[name], rows));
        let grid = Grid::new(["at", "fastest", "lead"], rows);
        if !grid.rows.is_empty() {
            blocks.extend(
                (matrix.settings.len() > 1).then(|| Block::heading(matrix.describe(setting))),
            );
            blocks.push(Block::Grid(grid));
        }
    }
    blocks
}

fn ranked<'a>(matrix: &'a Matrix, row: &'a Row) -> impl Iterator<Item = (&'a Entry, f64)> + Clone {
    matrix.cells(row).filter_map(|entry| Some((entry, entry.checked_time()?)))
}

/// By backend, its speed-up over each that it shares a case with.
fn leads(matrix: &Matrix, rows: &[&Row]) -> BTreeMap<usize, BTreeMap<usize, GeometricMean>> {
    let mut leads: BTreeMap<usize, BTreeMap<usize, GeometricMean>> = BTreeMap::new();
    for row in rows {
        for (own, time) in ranked(matrix, row) {
            let over = leads.entry(own.column).or_default();
            for (other, theirs) in
                ranked(matrix, row).filter(|(other, _)| other.column != own.column)
            {
                let paired =
                    own.record.speedup.zip(other.record.speedup).map(|(own, theirs)| own / theirs);
                over.entry(other.column).or_default().add(paired.unwrap_or(theirs / time));
            }
        }
    }
    leads
}

fn family(matrix: &Matrix, name: &str, rows: &[&Row]) -> Option<Vec<Item>> {
    let narrowest = |over: &BTreeMap<usize, GeometricMean>| {
        let all = over.iter().filter_map(|(&rival, mean)| Some((rival, mean.value()?, mean.count)));
        all.min_by(|a, b| a.1.total_cmp(&b.1))
    };
    let leads = leads(matrix, rows);
    // Its worst showing against any other is the best. One that met no other comes last.
    let contests = leads.iter().map(|(&column, over)| (column, narrowest(over)));
    let worst = |(_, narrowest): &(usize, Option<(usize, f64, usize)>)| {
        narrowest.map_or(0.0, |lead| lead.1)
    };
    let (winner, narrowest) = contests.max_by(|a, b| worst(a).total_cmp(&worst(b)))?;

    let own = Vec::from_iter(
        rows.iter().flat_map(|row| ranked(matrix, row)).filter(|(entry, _)| entry.column == winner),
    );
    let unit = own[0].0.record.rate;
    let rates =
        own.iter().filter_map(|(entry, _)| entry.rate()).filter(|(_, own)| Some(*own) == unit);
    let figure = match rates.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((value, unit)) if own.len() > 1 => format!("up to {}", rate(value, unit)),
        _ => duration(own[0].1),
    };
    let lead = match narrowest {
        Some((rival, lead, count)) => {
            let rival = &matrix.titles[rival];
            let text = match lead {
                LEVEL.. => format!("{} over {rival}", ratio(lead)),
                _ => format!("level with {rival}, at {}", ratio(lead)),
            };
            Item::new(text).note(format!("on {}", counted(count, "case")))
        }
        None => Item::new("no other passed its cases").tone(Tone::Faint),
    };
    let mut ops = Vec::new();
    rows.iter().filter(|row| matrix.case(row).model.is_none()).for_each(|row| {
        place(&mut ops, matrix.case(row).op.as_str());
    });
    let ops = ops[..ops.len().min(2)].join(", ") + if ops.len() > 2 { ", …" } else { "" };
    Some(vec![
        Item::new(name).note(ops),
        Item::new(&matrix.titles[winner]).tone(Tone::Strong).note(figure),
        lead,
    ])
}

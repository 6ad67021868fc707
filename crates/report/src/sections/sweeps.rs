//! Rate against size. A sweep is any set of cases that differ in one size, or in several that are equal,
//! so those of a suite, a table or several shards are found as those of `--axis` are.

use std::collections::{BTreeMap, BTreeSet};

use etalon_results::{Rate, Record};

use super::blocks::{Block, Plot, explained};
use crate::Matrix;
use crate::heat_map::size;
use crate::matrix::{Entry, Row};
use crate::plot::{self, Axis, Point, Size, points};
use crate::text::plain;

struct Sweep<'a> {
    keys: Vec<&'a str>,
    /// By size.
    rows: Vec<(f64, &'a Row)>,
}

/// The sets of parameters that a case could be a point of a sweep along.
fn candidates(case: &Record) -> impl Iterator<Item = Vec<&str>> {
    let mut by_value: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (key, value) in case.params.iter().filter(|(_, value)| size(value).is_some()) {
        if case.case.contains(&format!("/{key}=")) {
            by_value.entry(value).or_default().push(key);
        }
    }
    by_value.into_values().flat_map(|keys| {
        let alone = Vec::from_iter(keys.iter().map(|&key| vec![key]));
        alone.into_iter().chain([keys])
    })
}

fn find(matrix: &Matrix) -> Vec<Sweep<'_>> {
    let rows = Vec::from_iter(matrix.timed_rows().map(|row| (row, matrix.case(row))));
    // From all cases of an op, since at one point a size may happen to equal another parameter.
    let mut along: BTreeMap<&str, BTreeSet<Vec<&str>>> = BTreeMap::new();
    rows.iter().for_each(|(_, case)| along.entry(&case.op).or_default().extend(candidates(case)));

    let mut groups = BTreeMap::new();
    for (order, &(row, case)) in rows.iter().enumerate() {
        for keys in &along[&*case.op] {
            let value = case.params.get(keys[0]);
            let is_shared = keys.iter().all(|&key| case.params.get(key) == value);
            let Some(size) = value.filter(|_| is_shared).and_then(|value| size(value)) else {
                continue;
            };
            let others =
                Vec::from_iter(case.params.iter().filter(|(key, _)| !keys.contains(&key.as_str())));
            let group = groups.entry((&row.setting, &case.op, keys, others));
            group.or_insert_with(|| (order, Vec::new())).1.push((size, row));
        }
    }
    let mut all = Vec::new();
    for ((_, _, keys, _), (order, mut rows)) in groups {
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        // Shapes of one size are no sweep.
        if rows.len() > 1 && rows.windows(2).all(|pair| pair[0].0 < pair[1].0) {
            all.push((order, Sweep { keys: keys.clone(), rows }));
        }
    }
    // In a large suite, some pairs of cases are alike by chance.
    let in_pairs = 2 * all.len() >= rows.len();
    if !in_pairs || all.iter().any(|(_, sweep)| sweep.rows.len() > 2) {
        all.retain(|(_, sweep)| sweep.rows.len() > 2);
    }
    all.sort_by_key(|(order, sweep)| (std::cmp::Reverse(sweep.rows.len()), *order));
    all.into_iter().map(|(_, sweep)| sweep).collect()
}

fn draw(matrix: &Matrix, Sweep { keys, rows }: &Sweep, plot_size: Size) -> Plot {
    let (_, last) = rows[rows.len() - 1];
    let (case, unit) = (matrix.case(last), matrix.cells(last).find_map(|entry| entry.record.rate));
    let point = |size: f64, entry: &Entry| {
        let (time, record) = (entry.checked_time()?, &entry.record);
        let rate = |unit| if unit == Rate::Gflops { record.gflops } else { record.gbps };
        let y = unit.map_or(Some(time), rate)?;
        // The interval is the median's.
        let ends = record
            .median_interval_ns
            .filter(|_| record.time_ns.is_some_and(|all| all.median == time));
        let interval =
            ends.map(|ends| ends.map(|end| if unit.is_some() { y * time / end } else { end }));
        Some(Point { x: size, y, interval, is_hollow: false })
    };
    let all = rows.iter().flat_map(|&(size, row)| {
        matrix.cells(row).filter_map(move |entry| Some((entry, point(size, entry)?)))
    });
    let series = super::series(matrix, all);
    let heights = points(&series).map(|point| point.y);
    let y = match unit {
        Some(Rate::Gflops) => Axis::linear("GFLOP/s", heights, plain),
        Some(Rate::Gbps) => Axis::linear("GB/s", heights, plain),
        None => Axis::of_times(heights),
    };
    let tick = |&(size, row): &(f64, &Row)| (size, matrix.case(row).params[keys[0]].clone());
    let swept = Vec::from_iter(
        case.case
            .split('/')
            .filter_map(|part| keys.iter().find(|&&key| part.split('=').next() == Some(key)))
            .copied(),
    );
    let name = if swept.is_empty() { keys.join(" = ") } else { swept.join(" = ") };
    let x = Axis::at(&name, rows.iter().map(tick).collect(), true);

    let fixed = case.case.split('/').skip(1).filter(|part| {
        part.split_once('=').is_some_and(|(key, _)| key != "dtype" && !keys.contains(&key))
    });
    let setting = matrix.describe(&last.setting);
    let note = Vec::from_iter(fixed.chain([setting.as_str()])).join(", ");
    Plot::new(
        &format!("{} by {name}", case.routine),
        &note,
        plot_size,
        plot::lines(plot_size, [x, y], &series),
    )
}

pub(super) fn blocks(matrix: &Matrix) -> Vec<Block> {
    let plots = Block::plots(&find(matrix), |sweep, size| draw(matrix, sweep, size));
    explained(
        "Only results that passed are drawn. A whisker is the 95% interval of the median.",
        plots,
    )
}

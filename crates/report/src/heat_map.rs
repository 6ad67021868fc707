//! Speed-ups over the plane of a sweep along two sizes, and the region where they are lowest.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use etalon_results::Record;
use etalon_results::stats::{GeometricMean, median};

use crate::text::{counted, ratio};

/// Gathers the speed-ups of each op, by its backend and setting.
#[derive(Default)]
pub(crate) struct Speedups(BTreeMap<[String; 3], Vec<(String, f64)>>);

/// Some sizes that change together.
#[derive(Clone, Debug)]
pub(crate) struct Side {
    pub(crate) name: String,
    /// From the smallest.
    pub(crate) values: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct HeatMap {
    pub(crate) op: String,
    pub(crate) backend: String,
    /// What tells it from others of its op and backend.
    pub(crate) fixed: Vec<String>,
    pub(crate) sides: [Side; 2],
    /// By place along each side.
    pub(crate) cells: BTreeMap<[usize; 2], f64>,
}

/// A number, or the elements of a shape.
pub(crate) fn size(value: &str) -> Option<f64> {
    let size = value.split('x').map(|part| part.parse::<f64>().ok()).product();
    Option::filter(size, |size: &f64| size.is_finite())
}

impl Speedups {
    /// For a result that is not the baseline's.
    pub(crate) fn add(&mut self, record: &Record, backend: &str, setting: &str) {
        let Some(speedup) = record.speedup.filter(|own| own.is_normal() && *own > 0.0) else {
            return;
        };
        let params =
            String::from_iter(record.params.iter().map(|(key, value)| format!("{key}={value}/")));
        self.0
            .entry([&record.op, backend, setting].map(str::to_owned))
            .or_default()
            .push((params, speedup));
    }

    /// One for each value of any third parameter. The two sides are the sizes with the most values.
    pub(crate) fn maps(&self) -> Vec<HeatMap> {
        let mut all = Vec::new();
        for ([op, backend, setting], results) in &self.0 {
            let mut columns: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
            for (at, (params, _)) in results.iter().enumerate() {
                for (key, value) in params.split('/').filter_map(|pair| pair.split_once('=')) {
                    columns.entry(key).or_insert_with(|| vec![""; results.len()])[at] = value;
                }
            }
            let mut varied: BTreeMap<Vec<&str>, Vec<&str>> = BTreeMap::new();
            for (key, values) in
                columns.into_iter().filter(|(_, values)| values.iter().any(|own| *own != values[0]))
            {
                varied.entry(values).or_default().push(key);
            }
            let mut varied =
                Vec::from_iter(varied.into_iter().map(|(values, keys)| (keys.join("="), values)));
            let sizes = |values: &[&str]| {
                if values.iter().all(|own| size(own).is_some()) {
                    BTreeSet::from_iter(values).len()
                } else {
                    0
                }
            };
            varied.sort_by_cached_key(|(name, values)| {
                (std::cmp::Reverse(sizes(values)), name.clone())
            });
            let Some((sides, others)) =
                varied.split_first_chunk::<2>().filter(|(sides, _)| sizes(&sides[1].1) > 0)
            else {
                continue;
            };
            let mut slices: BTreeMap<Vec<String>, Vec<usize>> = BTreeMap::new();
            for at in 0..results.len() {
                let fixed = others
                    .iter()
                    .filter(|own| !own.1[at].is_empty())
                    .map(|(name, values)| format!("{name}={}", values[at]));
                slices
                    .entry(
                        fixed.chain(Some(setting.clone()).filter(|own| !own.is_empty())).collect(),
                    )
                    .or_default()
                    .push(at);
            }
            for (fixed, own) in slices {
                let [down, across] = sides
                    .each_ref()
                    .map(|(name, values)| Side::of(name, own.iter().map(|&at| values[at])));
                let places = [&down, &across].map(|side| {
                    HashMap::<_, _>::from_iter(side.values.iter().map(String::as_str).zip(0..))
                });
                let cells = BTreeMap::from_iter(own.iter().map(|&at| {
                    ([0, 1].map(|side| places[side][sides[side].1[at]]), results[at].1)
                }));
                // In a suite, some cases form a part of a grid by chance.
                let (rows, columns) = (down.values.len(), across.values.len());
                if rows.min(columns) >= 2 && 4 * cells.len() > 3 * rows * columns {
                    all.push(HeatMap {
                        op: op.clone(),
                        backend: backend.clone(),
                        fixed,
                        sides: [down, across],
                        cells,
                    });
                }
            }
        }
        all.sort_by(|a, b| a.lowest().1.total_cmp(&b.lowest().1));
        all
    }
}

impl Side {
    fn of<'a>(name: &str, values: impl Iterator<Item = &'a str>) -> Side {
        let mut values = Vec::from_iter(BTreeSet::from_iter(values).into_iter().map(str::to_owned));
        values.sort_by(|a, b| size(a).partial_cmp(&size(b)).expect("finite sizes"));
        Side { name: name.to_owned(), values }
    }
}

impl HeatMap {
    fn lowest(&self) -> ([usize; 2], f64) {
        self.cells
            .iter()
            .map(|(&place, &own)| (place, own))
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .expect("a cell")
    }

    /// The first and the last place along each side, of the cells that adjoin the lowest and are nearer to it than to the median.
    pub(crate) fn worst_region(&self) -> [[usize; 2]; 2] {
        let (start, lowest) = self.lowest();
        let limit = (lowest * median(&Vec::from_iter(self.cells.values().copied()))).sqrt();
        let (mut region, mut waiting) = (BTreeSet::from([start]), vec![start]);
        while let Some([row, column]) = waiting.pop() {
            let around = [
                [row + 1, column],
                [row, column + 1],
                [row.wrapping_sub(1), column],
                [row, column.wrapping_sub(1)],
            ];
            waiting.extend(around.into_iter().filter(|place| {
                self.cells.get(place).is_some_and(|&own| own < limit) && region.insert(*place)
            }));
        }
        [0, 1].map(|side| {
            region.iter().fold([start[side]; 2], |[low, high], place| {
                [low.min(place[side]), high.max(place[side])]
            })
        })
    }

    /// `the worst region of gemm on cpu is m=1..4, n=4096: 0.62x over openblas in 3 cases, and 1.10x in all`.
    pub(crate) fn in_words(&self, baseline: &str) -> String {
        let (region, mut means) = (self.worst_region(), [GeometricMean::default(); 2]);
        for (place, &speedup) in &self.cells {
            let is_inside =
                (0..2).all(|side| (region[side][0]..=region[side][1]).contains(&place[side]));
            means[..1 + usize::from(is_inside)].iter_mut().for_each(|mean| mean.add(speedup));
        }
        let span = |(Side { name, values }, [low, high]): (&Side, [usize; 2])| match low == high {
            true => format!("{name}={}", values[low]),
            false => format!("{name}={}..{}", values[low], values[high]),
        };
        let place = Vec::from_iter(
            self.sides.iter().zip(region).map(span).chain(self.fixed.iter().cloned()),
        )
        .join(", ");
        let ([all, inside], cases) =
            (means.map(|mean| ratio(mean.value().unwrap_or(1.0))), counted(means[1].count, "case"));
        format!(
            "the worst region of {} on {} is {place}: {inside} over {baseline} in {cases}, and {all} in the whole sweep",
            self.op, self.backend
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn maps(sizes: impl Iterator<Item = [usize; 2]>) -> Vec<HeatMap> {
        let mut speedups = Speedups::default();
        for [m, k] in sizes {
            let params = [("m", m), ("n", m), ("k", k)]
                .map(|(key, size)| (key.to_owned(), size.to_string()))
                .into();
            let speedup = Some(if m <= 8 && k == 100 {
                0.5
            } else if m == 64 && k == 1 {
                0.6
            } else {
                1.0
            });
            speedups.add(
                &Record { op: "gemm".to_owned(), params, speedup, ..Record::default() },
                "mine",
                "",
            );
        }
        speedups.maps()
    }

    #[test]
    fn the_worst_region_is_the_cells_around_the_lowest() {
        let grid = maps([64, 2, 16, 8].into_iter().flat_map(|m| [1, 100, 20].map(|k| [m, k])));
        let words = "the worst region of gemm on mine is m=n=2..8, k=100: 0.50x over cpu in 2 cases, and 0.85x in the whole sweep";
        assert_eq!(Vec::from_iter(grid.iter().map(|map| map.in_words("cpu"))), [words]);
        assert!(maps((1..9).map(|size| [size, 10 * size + size % 3])).is_empty());
        assert!(maps((1..9).map(|size| [size, 4])).is_empty());
    }
}

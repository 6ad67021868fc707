//! Roughly how long cases take, from their costs alone: for progress, `--dry-run` and `--shard`.

use std::collections::BTreeSet;
use std::str::FromStr;

use etalon_results::{Shard, Timing};

use crate::gate::SITTING_S;
use crate::{Error, Plan, Selected};

/// The pairs of workers that settle a usual case of a gate.
const USUAL_PAIRS: f64 = 10.0;

/// The seconds that a case takes on one backend. Without a `timing`, it is only checked.
fn seconds(selected: &Selected, timing: Option<Timing>) -> f64 {
    let cost = selected.case().signature().cost;
    let call = cost.flops / 5e10 + cost.bytes / 1e10 + 1e-4;
    let timed = timing.map_or(0.0, |timing| match timing.trials {
        Some(trials) => 2.0 * trials as f64 * call,
        None => f64::max(10.0 * call, timing.max_time_s.min(2000.0 * call)),
    });
    timed + 7.0 * call + cost.bytes / 2e8
}

impl Plan {
    /// Roughly the seconds that a case takes on all backends, if all support it.
    pub fn seconds(&self, selected: &Selected) -> f64 {
        let each = match self.gate {
            Some(_) => {
                USUAL_PAIRS
                    * seconds(selected, Some(Timing { max_time_s: SITTING_S, ..self.timing }))
            }
            None => seconds(selected, (!self.check_only).then_some(self.timing)),
        };
        each * self.results_of_a_case() as f64
    }
}

/// What follows `--shard`: `2/8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    index: usize,
    count: usize,
}

impl FromStr for Part {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Part, Self::Err> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        let part = numbers.map(|(index, count)| Part { index, count });
        part.filter(|part| (1..=part.count).contains(&part.index))
            .ok_or("write I/N, with I from 1 to N")
    }
}

impl Part {
    /// Its cases, in their order. The costliest goes first to the part that has least so far. That
    /// depends on nothing but the set of ids, so every machine splits them alike.
    pub fn of(self, cases: Vec<Selected>) -> Result<(Vec<Selected>, Shard), Error> {
        let Part { index, count } = self;
        if count > cases.len() {
            return Err(Error::at(
                "--shard",
                format!("{count} shards are more than the {} cases", cases.len()),
            ));
        }
        let usual = Timing { max_time_s: 0.1, ..Timing::default() };
        let weigh =
            |(at, case): (usize, &Selected)| ((seconds(case, Some(usual)) * 1e6) as u64, at);
        let mut weights = Vec::from_iter(cases.iter().enumerate().map(weigh));
        weights.sort_by(|a, b| (b.0, &cases[a.1].id).cmp(&(a.0, &cases[b.1].id)));

        let mut loads = BTreeSet::from_iter((1..=count).map(|part| (0u64, part)));
        let mut is_own = vec![false; cases.len()];
        for (weight, at) in weights {
            let (load, part) = loads.pop_first().expect("a part");
            loads.insert((load.saturating_add(weight), part));
            is_own[at] = part == index;
        }
        let ids = Vec::from_iter(BTreeSet::from_iter(cases.iter().map(|case| case.id.as_str())));
        let selection = format!("blake3:{}", blake3::hash(ids.join("\n").as_bytes()));
        let shard = Shard { index, count, cases: cases.len(), selection };
        Ok((
            cases
                .into_iter()
                .zip(is_own)
                .filter_map(|(case, is_own)| is_own.then_some(case))
                .collect(),
            shard,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_have_each_case_once_and_like_costs_in_whatever_order_cases_come() {
        let case = |size| Selected {
            name: None,
            id: format!("gemm/dtype=f32/m={size}/n={size}/k={size}"),
        };
        let cases = Vec::from_iter((1..=60).map(|step| case(40 * step)));
        let (mut all, mut loads) = (Vec::new(), Vec::new());
        for index in 1..=4 {
            let (own, shard) = Part { index, count: 4 }.of(cases.clone()).unwrap();
            let (mut reversed, same) =
                Part { index, count: 4 }.of(cases.iter().rev().cloned().collect()).unwrap();
            reversed.reverse();
            assert_eq!((&own, shard), (&reversed, same));
            loads.push(own.iter().map(|case| case.case().signature().cost.flops).sum::<f64>());
            all.extend(own);
        }
        assert!(all.len() == cases.len() && cases.iter().all(|case| all.contains(case)));
        assert!(loads.iter().all(|load| (load / loads[0] - 1.0).abs() < 0.05), "{loads:?}");
    }
}

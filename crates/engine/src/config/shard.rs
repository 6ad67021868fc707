//! Splits a selection into shards of like cost.

use std::collections::BTreeSet;
use std::str::FromStr;

use etalon_ops::{Case, Registry};
use etalon_results::Shard;

use super::select::Selected;
use crate::Error;

/// Roughly the microseconds that a case takes. It depends on the case alone and never changes, so that
/// every machine and release splits a selection alike.
fn weight(case: &Case) -> u64 {
    let cost = case.signature().cost;
    let call = cost.flops / 5e10 + cost.bytes / 1e10 + 1e-4;
    let timed = f64::max(10.0 * call, f64::min(0.1, 2000.0 * call));
    ((timed + 7.0 * call + cost.bytes / 2e8) * 1e6) as u64
}

/// What follows `--shard`: `2/8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShardSpec {
    index: usize,
    count: usize,
}

impl FromStr for ShardSpec {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<ShardSpec, Self::Err> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        let part = numbers.map(|(index, count)| ShardSpec { index, count });
        part.filter(|part| (1..=part.count).contains(&part.index))
            .ok_or("write I/N, with I from 1 to N")
    }
}

impl ShardSpec {
    /// As [`select`](ShardSpec::select), among the built-in ops.
    #[deprecated(note = "use `select`")]
    pub fn of(self, cases: Vec<Selected>) -> Result<(Vec<Selected>, Shard), Error> {
        self.select(&Registry::builtin(), cases)
    }

    /// Its cases, in their order. The costliest goes first to the part that has least so far. That
    /// depends on nothing but the set of ids, so every machine splits them alike.
    pub fn select(
        self,
        registry: &Registry,
        cases: Vec<Selected>,
    ) -> Result<(Vec<Selected>, Shard), Error> {
        let ShardSpec { index, count } = self;
        if count > cases.len() {
            return Err(Error::at(
                "--shard",
                format!("{count} shards are more than the {} cases", cases.len()),
            ));
        }
        let mut weights = Vec::from_iter(
            cases.iter().map(|case| weight(&case.case_in(registry))).zip(0..cases.len()),
        );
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
            weight: None,
            id: format!("gemm/dtype=f32/m={size}/n={size}/k={size}"),
        };
        let cases = Vec::from_iter((1..=60).map(|step| case(40 * step)));
        let (registry, mut all, mut loads) = (Registry::builtin(), Vec::new(), Vec::new());
        for index in 1..=4 {
            let (own, shard) =
                ShardSpec { index, count: 4 }.select(&registry, cases.clone()).unwrap();
            let (mut reversed, same) = ShardSpec { index, count: 4 }
                .select(&registry, cases.iter().rev().cloned().collect())
                .unwrap();
            reversed.reverse();
            assert_eq!((&own, shard), (&reversed, same));
            loads.push(
                own.iter().map(|case| case.case_in(&registry).signature().cost.flops).sum::<f64>(),
            );
            all.extend(own);
        }
        assert!(all.len() == cases.len() && cases.iter().all(|case| all.contains(case)));
        assert!(loads.iter().all(|load| (load / loads[0] - 1.0).abs() < 0.05), "{loads:?}");
    }
}

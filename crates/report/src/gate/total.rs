//! A gate's verdict on a workload's weighted total.

use etalon_results::{Comparison, Verdict, WorkloadInfo};

use super::GateRow;
use crate::text::counted;

/// A row for each thread count, over the cases that have a count and a ratio.
pub(super) fn rows(cases: &[GateRow], workload: &WorkloadInfo, threshold: f64) -> Vec<GateRow> {
    let mut weighted = Vec::from_iter(
        cases.iter().filter(|own| own.weight.is_some() && own.comparison.ratio.is_some()),
    );
    weighted.sort_by_key(|own| (own.threads, &own.backend));
    let groups = Vec::from_iter(
        weighted.chunk_by(|a, b| (a.threads, &a.backend) == (b.threads, &b.backend)),
    );
    let row = |group: &&[&GateRow]| {
        // A case of a sample stands for others too, by the inverse of its chance (Horvitz and Thompson).
        let least = group
            .iter()
            .filter_map(|own| Some(own.sampling?.priority))
            .min()
            .filter(|_| group.len() < workload.cases);
        let factor = |own: &GateRow| {
            own.sampling
                .zip(least)
                .map_or(1.0, |(own, least)| (least as f64 / own.size as f64).max(1.0))
        };
        let parts = Vec::from_iter(
            group.iter().filter_map(|own| Some((own.weight? * factor(own), &own.comparison))),
        );
        let comparison = Comparison::of_total(&parts, threshold)?;
        let which = format!(" ({}, {})", group[0].backend, counted(group[0].threads, "thread"));
        Some(GateRow {
            case: "workload".to_owned(),
            name: None,
            backend: group[0].backend.clone(),
            threads: group[0].threads,
            new_ns: comparison.old_ns.zip(comparison.ratio).map(|(old, ratio)| old * ratio),
            comparison,
            reason: None,
            title: format!(
                "weighted total{}{}",
                if least.is_some() { " of a sample" } else { "" },
                if groups.len() > 1 { &which } else { "" }
            ),
            weight: None,
            sampling: None,
        })
    };
    groups.iter().filter_map(row).collect()
}

/// `; the weighted total is slower`, by the worst of them.
pub(super) fn in_words(totals: &[GateRow]) -> String {
    match totals.iter().map(|own| own.comparison.verdict).min() {
        Some(Verdict::Same) => "; the weighted total is the same".to_owned(),
        Some(verdict) => format!("; the weighted total is {}", verdict.word()),
        None => String::new(),
    }
}

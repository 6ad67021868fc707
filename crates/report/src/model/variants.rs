//! The one table of some ONNX files and sizes: a row for each file at each size on each backend.

use etalon_results::{ModelInfo, Record, Run, Similarity};

use super::Column;
use super::overview::{self, Text};
use crate::table::Row;
use crate::text::{bytes, duration, printable, three_digits};

/// `batch=8 length=128`, of the sizes that its row was given.
pub(crate) fn sizes(record: &Record) -> String {
    some_sizes(record, |_| true)
}

fn some_sizes(record: &Record, is_shown: impl Fn(&str) -> bool) -> String {
    let sizes = record.params.iter().filter(|(name, _)| *name != "model" && is_shown(name));
    printable(&Vec::from_iter(sizes.map(|(name, size)| format!("{name}={size}"))).join(" "))
}

pub(super) fn similarity(
    Similarity { relative_error, cosine, top1_agreement, .. }: &Similarity,
) -> String {
    let cosine = (cosine * 1e4).round() / 1e4;
    format!("{relative_error:.1e}, {cosine:.4}, {:.0}%", (100.0 * top1_agreement).floor())
}

/// The headers and the rows. Each result comes with its run, and those of one size follow each other.
pub(crate) fn table(results: &[(&Run, &Column)]) -> (Vec<&'static str>, Vec<Row>) {
    let p50 = |own: &Column| Some(own.record.model.as_ref()?.latency_ns?.p50);
    let is_of_files = results.iter().any(|(_, own)| own.record.name != results[0].1.record.name);
    // A size that all rows share would only widen the table.
    let varies = |name: &str| {
        results
            .iter()
            .any(|(_, own)| own.record.params.get(name) != results[0].1.record.params.get(name))
    };
    // At one size, it says no more than the time.
    let is_of_sizes = results.iter().any(|(_, own)| !some_sizes(&own.record, varies).is_empty());
    let over_first = |_: &Run, own: &Column| {
        let case = own.record.model.as_ref()?.first_case.as_ref()?;
        let (_, first) = results
            .iter()
            .find(|(_, other)| other.record.case == *case && other.label == own.label)?;
        let is_ranked =
            [own, first].iter().all(|one| one.record.status == etalon_results::Status::Ok);
        Some(format!("{:.2}x", p50(first)? / p50(own).filter(|_| is_ranked)?))
    };
    let size = |run: &Run, own: &Column| {
        run.model_of(&own.record).and_then(|info: &ModelInfo| info.file_bytes)
    };
    let figures: [(&str, Text); 5] = [
        ("p50", &|_, own| p50(own).map(duration)),
        ("items/s", &|_, own| {
            own.record.model.as_ref()?.items_per_s.filter(|_| is_of_sizes).map(three_digits)
        }),
        ("size", &|run, own| size(run, own).filter(|_| is_of_files).map(bytes)),
        ("vs first", &over_first),
        ("error, cosine, top-1", &|_, own| {
            own.record.model.as_ref()?.similarity.as_ref().map(similarity)
        }),
    ];
    overview::table(results, &figures, |record| some_sizes(record, varies))
}

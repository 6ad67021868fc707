//! The layout of the one table of several models, whether they are decoders or ONNX files.

use etalon_results::{Record, Run};

use super::Column;
use crate::speedup::Speedup;
use crate::table::{Cell, Row};
use crate::text::{printable, verdict, without_middle};

/// The columns that a file's name or a backend's label may take.
const NAME: usize = 28;

/// The text of one column for a result.
pub(super) type Text<'t> = &'t dyn Fn(&Run, &Column) -> Option<String>;

/// The headers and the rows: a result's backend, its verdict, those figures that any has, and its speed-up. Results that
/// follow each other with one `title` stand under it.
pub(super) fn table(
    results: &[(&Run, &Column)],
    figures: &[(&'static str, Text)],
    title: impl Fn(&Record) -> String,
) -> (Vec<&'static str>, Vec<Row>) {
    let is_compared = results.iter().any(|(_, own)| own.label != results[0].1.label);
    let [backend, status, speedup]: [(&str, Text); 3] = [
        ("backend", &|_, own| Some(without_middle(&printable(&own.label), NAME))),
        ("verdict", &|_, Column { record, .. }| {
            Some(if record.status.is_failure() {
                verdict(record).to_uppercase()
            } else {
                verdict(record)
            })
        }),
        ("speed-up", &|_, own| Speedup::of(&own.record).filter(|_| is_compared).map(Speedup::text)),
    ];
    let all = [backend, status].into_iter().chain(figures.iter().copied()).chain([speedup]);
    let is_filled =
        |(_, text): &(&str, Text)| results.iter().any(|(run, own)| text(run, own).is_some());
    let (header, texts): (Vec<_>, Vec<_>) = all.filter(is_filled).unzip();
    let mut rows = Vec::new();
    for alike in results.chunk_by(|a, b| title(&a.1.record) == title(&b.1.record)) {
        let title = Some(title(&alike[0].1.record)).filter(|own| !own.is_empty());
        let indent = if title.is_some() { "  " } else { "" };
        rows.extend(
            title.map(|own| Row::new(own, header.iter().map(|_| Cell::default()).collect())),
        );
        for (run, own) in alike {
            let mut cells = Vec::from_iter(
                texts.iter().map(|text| Cell::text(text(run, own).unwrap_or_default())),
            );
            cells[1].style = Cell::style_of(&own.record);
            let name = own.record.params.get("model").map_or("", String::as_str);
            rows.push(Row::new(
                format!("{indent}{}", without_middle(&printable(name), NAME)),
                cells,
            ));
        }
    }
    (header, rows)
}

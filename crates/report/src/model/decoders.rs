//! The one table of some decoders: a row for each phase of each file on each backend.

use etalon_results::{Agreement, DecoderInfo, Phase, Record, Roof, Run};

use super::Column;
use crate::speedup::Speedup;
use crate::table::{Cell, Row};
use crate::text::{bytes, counted, printable, three_digits, verdict, without_middle};
use crate::utilisation::Utilisation;

/// The columns that a file's name or a backend's label may take.
const NAME: usize = 28;

pub(super) fn facts(decoder: &DecoderInfo) -> String {
    let units = [(1e9, "B"), (1e6, "M"), (1e3, "k")];
    let (size, unit) =
        units.into_iter().find(|unit| decoder.parameters as f64 >= unit.0).unwrap_or((1.0, ""));
    format!(
        "{}, {}, {}{unit} parameters, {} of {}, cache in {}",
        decoder.architecture,
        counted(decoder.layers, "layer"),
        three_digits(decoder.parameters as f64 / size),
        bytes(decoder.file_bytes),
        decoder.formats.join("+"),
        decoder.cache_type
    )
}

/// `decode 128 at depth 2048`.
pub(crate) fn phase(record: &Record) -> String {
    let param = |name: &str| record.params.get(name).map_or("", String::as_str);
    let depth =
        Some(param("depth")).filter(|&depth| depth != "0").map(|depth| format!(" at {depth}"));
    printable(&format!("{} {}{}", param("phase"), param("tokens"), depth.unwrap_or_default()))
}

pub(super) fn agreement(Agreement { kl_divergence, top1_agreement, .. }: Agreement) -> String {
    format!("{kl_divergence:.1e}, {:.0}%", (100.0 * top1_agreement).floor())
}

/// How near decoding is to reading its weights and its cache as fast as memory allows.
fn memory_roof(run: &Run, record: &Record) -> Option<String> {
    let roof = run.backends[run.backend_of(record)?]
        .roof
        .filter(|_| record.phase == Some(Phase::Decode))?;
    let Record { gbps, time_ns, operand_bytes, .. } = *record;
    let transfers = Record { gflops: Some(0.0), gbps, time_ns, operand_bytes, ..Record::default() };
    let share =
        Utilisation::of(&transfers, Roof { gbps: roof.read_gbps.unwrap_or(roof.gbps), ..roof })?;
    // Caches can carry a sound result past a roof of reads alone.
    Some(
        share
            .of_its_limit()
            .replace(" of memory", "")
            .replace("at memory", "100%")
            .replace(" bandwidth", ""),
    )
}

/// The headers and the rows. Each result comes with its run, and those of a phase follow each other.
pub(crate) fn table(results: &[(&Run, &Column)]) -> (Vec<&'static str>, Vec<Row>) {
    type Text<'t> = &'t dyn Fn(&Run, &Column) -> Option<String>;
    let is_compared = results.iter().any(|(_, own)| own.label != results[0].1.label);
    let all: [(&str, Text); 8] = [
        ("backend", &|_, own| Some(without_middle(&printable(&own.label), NAME))),
        ("verdict", &|_, Column { record, .. }| {
            Some(if record.status.is_failure() {
                verdict(record).to_uppercase()
            } else {
                verdict(record)
            })
        }),
        ("tokens/s", &|_, own| own.record.tokens_per_s.map(three_digits)),
        ("roof", &|run, own| memory_roof(run, &own.record)),
        ("KL, top-1", &|_, own| own.record.model.as_ref()?.logits.map(agreement)),
        ("to first file", &|_, own| own.record.model.as_ref()?.against_first_file.map(agreement)),
        ("memory", &|_, Column { record, .. }| {
            record.time_ns.and(record.model.as_ref()?.peak_memory_bytes).map(bytes)
        }),
        ("speed-up", &|_, own| Speedup::of(&own.record).filter(|_| is_compared).map(Speedup::text)),
    ];
    let is_filled =
        |(_, text): &(&str, Text)| results.iter().any(|(run, own)| text(run, own).is_some());
    let (header, texts): (Vec<_>, Vec<_>) = all.into_iter().filter(is_filled).unzip();
    let mut rows = Vec::new();
    for alike in results.chunk_by(|a, b| phase(&a.1.record) == phase(&b.1.record)) {
        rows.push(Row::new(
            phase(&alike[0].1.record),
            header.iter().map(|_| Cell::default()).collect(),
        ));
        for (run, own) in alike {
            let mut cells = Vec::from_iter(
                texts.iter().map(|text| Cell::text(text(run, own).unwrap_or_default())),
            );
            cells[1].style = Cell::style_of(&own.record);
            let name = own.record.params.get("model").map_or("", String::as_str);
            rows.push(Row::new(format!("  {}", without_middle(&printable(name), NAME)), cells));
        }
    }
    (header, rows)
}

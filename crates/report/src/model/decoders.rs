//! The one table of some decoders: a row for each phase of each file on each backend.

use etalon_results::{Agreement, DecoderInfo, Phase, Record, Roof, Run};

use super::Column;
use super::overview::{self, Text};
use crate::table::Row;
use crate::text::{bytes, counted, printable, three_digits};
use crate::utilisation::Utilisation;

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
    let figures: [(&str, Text); 5] = [
        ("tokens/s", &|_, own| own.record.tokens_per_s.map(three_digits)),
        ("roof", &|run, own| memory_roof(run, &own.record)),
        ("KL, top-1", &|_, own| own.record.model.as_ref()?.logits.map(agreement)),
        ("to first file", &|_, own| own.record.model.as_ref()?.against_first_file.map(agreement)),
        ("memory", &|_, Column { record, .. }| {
            record.time_ns.and(record.model.as_ref()?.peak_memory_bytes).map(bytes)
        }),
    ];
    overview::table(results, &figures, phase)
}

//! A model's figures and nodes, as the terminal and the pages both show them.

pub(crate) mod decoders;
pub(crate) mod nodes;
mod overview;
mod trace;
pub(crate) mod variants;

use std::collections::HashMap;
use std::io;
use std::path::Path;

use etalon_results::{Latency, ModelInfo, ModelResult, Record, Run, Statistic, read_records};

pub use self::trace::write_trace;
use crate::speedup::Speedup;
use crate::table::{Cell, Row};
use crate::text::{bytes, counted, duration, printable, rate, three_digits, verdict};

/// A result, with the heading of its column.
#[derive(Clone)]
pub(crate) struct Column {
    pub(crate) label: String,
    pub(crate) record: Record,
}

pub(crate) fn columns(folder: &Path, run: &Run) -> io::Result<Vec<Column>> {
    let column = |record: Record| {
        let threads = (run.threads.len() > 1)
            .then(|| format!(" ({})", counted(record.threads_requested, "thread")));
        Column { label: record.backend.clone() + &threads.unwrap_or_default(), record }
    };
    read_records(folder)
        .and_then(|all| all.map(|record| record.map(column)).collect())
        .map_err(io::Error::other)
}

fn operations(flops: f64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (size, prefix) = units.into_iter().find(|unit| flops >= unit.0).unwrap_or((1.0, ""));
    format!(
        "{} {prefix}FLOP",
        if size > 1.0 { three_digits(flops / size) } else { format!("{flops:.0}") }
    )
}

pub(crate) fn heading(model: &ModelInfo, columns: &[Column]) -> Vec<String> {
    let flops = columns.iter().find_map(|column| column.record.model.as_ref()?.flops);
    let facts = [
        Some(model.decoder.as_ref().map_or_else(|| counted(model.nodes, "node"), decoders::facts)),
        model.opset.map(|opset| format!("opset {opset}")),
        flops.map(|flops| format!("{} a run", operations(flops))),
    ];
    // A decoder's results are named after their phase too.
    let name =
        columns.first().and_then(|column| column.record.name.as_ref()).unwrap_or(&model.name);
    let mut lines =
        vec![format!("{name}: {}", Vec::from_iter(facts.into_iter().flatten()).join(", "))];
    lines.extend(model.inputs.iter().map(|input| {
        format!("input {}: {} {:?}, {}", input.name, input.dtype, input.shape, input.source)
    }));
    lines.extend(model.outputs.iter().map(|name| format!("output {}", with_shape(name, columns))));
    lines.extend(model.targets.iter().map(|name| format!("target {name}")));
    lines.extend(reference_note(model));
    lines
}

/// An output's name, and its shape on the first backend that has given it.
pub(crate) fn with_shape(name: &str, columns: &[Column]) -> String {
    let shape =
        columns.iter().find_map(|column| column.record.model.as_ref()?.output_shapes.get(name));
    shape.map_or(name.to_owned(), |shape| format!("{name} {shape:?}"))
}

pub(crate) fn reference_note(model: &ModelInfo) -> Option<String> {
    let backend = model.reference.as_ref()?;
    Some(format!("the expected outputs are those of {backend}, which nothing has checked"))
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Says which steps were a backend's own, if another ran the rest.
pub(crate) fn rest_note(Column { label, record }: &Column) -> Option<String> {
    let rest = record.model.as_ref()?.rest.as_ref().filter(|_| record.time_ns.is_some())?;
    let shares = rest.own_share.zip(rest.copy_share).map(|(own, copies)| {
        format!(
            ", which take {} of the time, and copying their operands {}",
            percent(own),
            percent(copies)
        )
    });
    Some(format!(
        "{label} on {}: {} runs all but {} of {} steps ({}){}",
        record.name.as_deref().unwrap_or_default(),
        rest.backend,
        rest.own_steps,
        rest.steps,
        rest.ops.join(", "),
        shares.unwrap_or_default()
    ))
}

/// The output that is nearest to its bound.
fn output_error(model: &ModelResult) -> Option<String> {
    let errors =
        model.outputs.iter().map(|check| (check.error.unwrap_or(f64::INFINITY), check.bound));
    let share = |&(error, bound): &(f64, f64)| if error == 0.0 { 0.0 } else { error / bound };
    Some(match errors.max_by(|a, b| share(a).total_cmp(&share(b)))? {
        (0.0, _) => "0".to_owned(),
        (error, bound) => format!("{error:.1e} of {bound:.1e}"),
    })
}

pub(crate) fn rows(baseline: Option<&String>, columns: &[Column]) -> Vec<Row> {
    let status = |Column { record, .. }: &Column| match record.time_ns {
        Some(_) => Cell::text(verdict(record)),
        None => Cell::of(record, Statistic::Median),
    };
    let mut rows = vec![Row::new("verdict".to_owned(), columns.iter().map(status).collect())];
    let mut add = |title: &str, text: &dyn Fn(&Record, &ModelResult) -> Option<String>| {
        let texts = Vec::from_iter(
            columns.iter().map(|Column { record, .. }| text(record, record.model.as_ref()?)),
        );
        if texts.iter().any(Option::is_some) {
            rows.push(Row::new(
                printable(title),
                texts.into_iter().map(|text| text.map(Cell::text).unwrap_or_default()).collect(),
            ));
        }
    };
    add("output error", &|_, model| output_error(model));
    add("KL divergence, top-1 agreement", &|_, model| model.logits.map(decoders::agreement));
    add("the same, to the first file", &|_, model| {
        model.against_first_file.map(decoders::agreement)
    });
    add("error, cosine and top-1 to the first file", &|_, model| {
        model.similarity.as_ref().map(variants::similarity)
    });
    add("its own steps", &|_, model| {
        model.rest.as_ref().map(|rest| format!("{} of {}", rest.own_steps, rest.steps))
    });
    add("their ops", &|_, model| model.rest.as_ref().map(|rest| printable(&rest.ops.join(", "))));
    add("their share of the time", &|_, model| model.rest.as_ref()?.own_share.map(percent));
    add("that of copying their operands", &|_, model| model.rest.as_ref()?.copy_share.map(percent));
    add("steps checked", &|_, model| Some(format!("{} of {}", model.steps_checked, model.steps?)));
    add("load", &|_, model| model.load_ns.map(duration));
    add("prepare", &|_, model| model.prepare_ns.map(duration));
    add("first run", &|_, model| model.first_run_ns.map(duration));
    add("timed runs", &|record, _| record.time_ns.map(|_| record.trials.to_string()));
    let parts = |Latency { min, mean, sd, p50, p90, p99, max }| [min, mean, sd, p50, p90, p99, max];
    for (at, title) in
        ["min", "mean", "deviation", "p50", "p90", "p99", "max"].into_iter().enumerate()
    {
        add(title, &|_, model| model.latency_ns.map(|latency| duration(parts(latency)[at])));
    }
    add("p50 on the device", &|record, _| record.device_time_ns.map(|time| duration(time.median)));
    add("throughput", &|record, model| {
        let of_tokens = record.tokens_per_s.map(|rate| format!("{} tokens/s", three_digits(rate)));
        let of_items = model.items_per_s.filter(|_| model.items_per_s != model.runs_per_s);
        let of_items = of_items.map(|rate| format!("{} items/s", three_digits(rate)));
        of_tokens
            .or(of_items)
            .or(model.runs_per_s.map(|rate| format!("{} runs/s", three_digits(rate))))
    });
    add("rate", &|record, _| {
        record.shown_rate().zip(record.rate).map(|(value, unit)| rate(value, unit))
    });
    add("peak memory", &|record, model| record.time_ns.and(model.peak_memory_bytes).map(bytes));
    add("buffers", &|_, model| model.buffer_bytes.map(|count| bytes(count as u64)));
    if let Some(baseline) = baseline.filter(|_| columns.len() > 1) {
        add(&format!("speed-up over {baseline}"), &|record, _| {
            Speedup::of(record).map(Speedup::text)
        });
    }
    rows
}

/// The first result that has each reason, with the labels of all that have it.
pub(crate) fn by_reason<'a>(
    columns: impl Iterator<Item = &'a Column>,
) -> Vec<(&'a Record, String)> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for Column { record, .. } in columns {
        let place = *places.entry(&record.reason).or_insert_with(|| {
            groups.push((record, Vec::new()));
            groups.len() - 1
        });
        if !groups[place].1.contains(&&*record.backend) {
            groups[place].1.push(record.backend.as_str());
        }
    }
    groups.into_iter().map(|(record, labels)| (record, labels.join(", "))).collect()
}

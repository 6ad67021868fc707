//! A row for each result of each run. Text is quoted, and numbers are not.

use std::collections::BTreeSet;
use std::io::{self, Write};

use csv::{QuoteStyle, WriterBuilder};
use etalon_results::{Record, Setup, Summary};
use serde_json::{Value, json};

use crate::Matrix;
use crate::category::category;
use crate::matrix::{Entry, machine};
use crate::text::printable;

/// A spreadsheet would run text that starts as a formula does, quoted or not.
fn field(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{}", printable(&text))
        }
        Value::String(text) => printable(&text),
        other => other.to_string(),
    }
}

fn fields(matrix: &Matrix, entry: &Entry) -> Vec<(&'static str, Value)> {
    let (source, record) = (&matrix.sources[entry.source], &entry.record);
    let time = |part: fn(Summary) -> f64| json!(record.time_ns.map(part));
    let setup = |part: fn(Setup) -> f64| json!(record.setup_ns.map(part));
    let findings = Vec::from_iter(record.findings.iter().map(|finding| finding.kind.to_string()));
    let (model, counters) = (record.model.as_ref(), record.counters.unwrap_or_default());
    let (logits, similarity) =
        (model.and_then(|own| own.logits), model.and_then(|own| own.similarity.as_ref()));
    vec![
        ("case", json!(record.case)),
        ("name", json!(record.name)),
        ("op", json!(record.op)),
        ("routine", json!(record.routine)),
        ("family", json!(record.family)),
        ("backend", json!(record.backend)),
        ("threads", json!(record.threads)),
        ("threads_requested", json!(record.threads_requested)),
        ("status", json!(record.status)),
        ("reason", json!(record.reason)),
        ("trials", json!(record.trials)),
        ("min_ns", time(|time| time.min)),
        ("median_ns", time(|time| time.median)),
        ("mean_ns", time(|time| time.mean)),
        ("sd_ns", time(|time| time.sd)),
        ("max_ns", time(|time| time.max)),
        ("median_low_ns", json!(record.median_interval_ns.map(|[low, _]| low))),
        ("median_high_ns", json!(record.median_interval_ns.map(|[_, high]| high))),
        ("device_median_ns", json!(record.device_time_ns.map(|time| time.median))),
        ("gflops", json!(record.gflops)),
        ("gbps", json!(record.gbps)),
        ("speedup", json!(record.speedup)),
        ("share_of_limit", json!(entry.utilisation.and_then(|share| share.value()))),
        ("in_cache", json!(entry.utilisation.map(|share| share.in_cache))),
        ("suspect", json!(entry.is_suspect())),
        ("noisy", json!(record.noisy)),
        ("timed", json!(record.timed)),
        ("cold", json!(record.cold)),
        ("math", json!(record.math)),
        ("transform_tile", json!(record.transform_tile)),
        ("prepare_ns", setup(|setup| setup.prepare)),
        ("upload_ns", setup(|setup| setup.upload)),
        ("download_ns", setup(|setup| setup.download)),
        ("max_absolute_error", json!(record.check.as_ref().map(|check| check.absolute.max))),
        ("max_relative_error", json!(record.check.as_ref().map(|check| check.relative.max))),
        ("run", json!(source.name())),
        ("started", json!(source.run.started)),
        ("machine", json!(machine(source))),
        ("device", json!(matrix.columns[entry.column].device)),
        ("command", json!(record.command)),
        ("category", json!(category(record))),
        ("inputs", json!(record.inputs)),
        ("cpu_use", json!(record.cpu_use)),
        ("findings", json!(findings.join(" "))),
        ("busy", json!(source.run.busy_warning().is_some())),
        ("unrounded_error", json!(record.unrounded_error)),
        ("phase", json!(record.phase)),
        ("tokens_per_s", json!(record.tokens_per_s)),
        ("kl_divergence", json!(logits.map(|own| own.kl_divergence))),
        ("top1_agreement", json!(logits.map(|own| own.top1_agreement))),
        ("items_per_s", json!(model.and_then(|own| own.items_per_s))),
        ("file_bytes", json!(source.run.model_of(record).and_then(|own| own.file_bytes))),
        ("error_to_first", json!(similarity.map(|own| own.relative_error))),
        ("cosine_to_first", json!(similarity.map(|own| own.cosine))),
        ("top1_to_first", json!(similarity.map(|own| own.top1_agreement))),
        ("rest", json!(model.and_then(|own| own.rest.as_ref()).map(|own| &own.backend))),
        ("count", json!(record.count)),
        ("cycles", json!(counters.cycles)),
        ("instructions", json!(counters.instructions)),
        ("cache_misses", json!(counters.cache_misses)),
        ("branch_misses", json!(counters.branch_misses)),
    ]
}

/// Writes every result, with a column `param_NAME` for each parameter that some id has, and each named dimension of a model.
pub fn write_csv(matrix: &Matrix, out: &mut dyn Write) -> io::Result<()> {
    let mut params = BTreeSet::new();
    for Record { case, params: all, model, phase, .. } in
        matrix.entries.iter().map(|entry| &entry.record)
    {
        let is_size = |name: &str| model.is_some() && phase.is_none() && name != "model";
        params
            .extend(all.keys().filter(|name| is_size(name) || case.contains(&format!("/{name}="))));
    }
    let mut table = WriterBuilder::new().quote_style(QuoteStyle::NonNumeric).from_writer(out);
    for (index, entry) in matrix.entries.iter().enumerate() {
        let (names, values): (Vec<_>, Vec<_>) = fields(matrix, entry).into_iter().unzip();
        if index == 0 {
            let params = params.iter().map(|name| format!("param_{}", printable(name)));
            table.write_record(names.into_iter().map(String::from).chain(params))?;
        }
        let param = |name: &&String| match entry.record.params.get(*name) {
            Some(value) => value.parse().map_or_else(|_| json!(value), Value::Number),
            None => Value::Null,
        };
        table.write_record(values.into_iter().chain(params.iter().map(param)).map(field))?;
    }
    table.flush()
}

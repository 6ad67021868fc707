//! The table, the stored profile, the trace and the exported cases.

use std::fs;

use serde_json::Value;

use super::files::{F32, Graph, example};
use crate::harness::{Sandbox, assert_has, root};

#[test]
fn the_table_has_each_section_and_the_switches_cut_them() {
    let sandbox = Sandbox::new();
    let table = |words| {
        sandbox
            .etalon(&format!("model {} -n 5 -b cpu -b cpu:label=twin {words}", example()))
            .exits(0)
            .stdout
    };
    let whole = table("--out run --verbose");
    let rows = [
        "16.3 MFLOP a run",
        "load",
        "prepare",
        "first run",
        "deviation",
        "p99",
        "throughput",
        "peak memory",
        "speed-up over cpu",
    ];
    let sections = [
        "cpu: nodes in run order",
        "twin: top by time",
        "cpu: top by memory",
        "twin: by type",
        "8 nodes add up to",
    ];
    rows.iter().chain(&sections).for_each(|part| assert_has(&whole, part));
    assert!(
        whole.lines().any(|line| line.starts_with("Conv") && line.matches("4 nodes").count() == 2),
        "{whole}"
    );
    assert_eq!(fs::read_to_string(sandbox.path("work/run/report.txt")).unwrap(), whole);

    let cut = table(
        "--show-time=false --show-memory=0 --show-type=no --show-summary=false --run-order-limit 2 --show-sizes --show-flops",
    );
    assert!(
        sections[1..].iter().all(|section| !cut.contains(section)) && !cut.contains("block1"),
        "{cut}"
    );
    assert_has(&cut, "FLOP  pool  f32 1x16x32x32");
}

#[test]
fn the_stored_statistics_and_the_trace_agree_with_the_samples_and_the_profile() {
    let sandbox = Sandbox::new();
    let ran =
        sandbox.etalon(&format!("model {} -n 100 -b cpu --format json --trace t.json", example()));
    let result = &ran.all_ok(1).results()[0];
    let list = |value: &Value| value.as_array().unwrap().clone();
    let number = |value: &Value| value.as_f64().unwrap();
    let mut samples = Vec::from_iter(
        list(&result["blocks"]).iter().flat_map(|block| list(&block["ns"])).map(|ns| number(&ns)),
    );
    samples.sort_by(f64::total_cmp);
    let latency =
        ["min", "p90", "p99", "max"].map(|key| number(&result["model"]["latency_ns"][key]));
    assert_eq!((samples.len(), latency), (100, [0, 89, 98, 99].map(|at| samples[at])));

    let trace: Value =
        serde_json::from_slice(&fs::read(sandbox.path("work/t.json")).unwrap()).unwrap();
    let (events, nodes) = (list(&trace["traceEvents"]), list(&result["profile"]["nodes"]));
    assert!(
        events[0]["args"]["name"] == "cpu"
            && events.len() == 1 + nodes.len()
            && result["profile"]["runs"] == 10
    );
    let mut end = 0.0;
    for (event, node) in events[1..].iter().zip(&nodes) {
        assert!(event["ph"] == "X" && event["name"] == node["name"] && number(&event["ts"]) >= end);
        assert_eq!(number(&event["dur"]), number(&node["average_ns"]) / 1e3);
        end = number(&event["ts"]) + number(&event["dur"]);
    }
}

#[test]
fn exported_cases_are_a_suite_that_runs() {
    let sandbox = Sandbox::new();
    for file in ["cases.toml", "cases.csv"] {
        sandbox.model(&format!("{} -b cpu --export-cases {file}", example())).all_ok(1);
        let cases = sandbox.run(&format!("-b cpu --cases {file}")).all_ok(9).column("case");
        assert!(
            cases.iter().any(|id| id.starts_with("conv2d/") && id.contains("/residual=")),
            "{cases:?}"
        );
    }
}

#[test]
fn a_name_from_the_model_cannot_steer_the_terminal() {
    let sandbox = Sandbox::new();
    Graph::default()
        .input("x\x1b[2J", F32, "2")
        .node("y\x1b[31m = Relu x\x1b[2J")
        .output("y\x1b[31m")
        .save(&sandbox);
    for words in ["model m.onnx -n 1", "model m.onnx -n 1 --verbose"] {
        let table = sandbox.etalon(words).exits(0).stdout;
        assert!(!table.contains('\x1b') && table.contains(r"y\u{1b}[31m_node"), "{table}");
    }
}

#[test]
fn the_manual_lists_the_operators_that_are_lowered() {
    let manual = fs::read_to_string(root().join("docs/models.md")).unwrap().replace('\n', " ");
    let (contrib, own): (Vec<_>, Vec<_>) =
        etalon_onnx::operators().into_iter().partition(|name| name.contains('.'));
    assert_has(&manual, &format!(" {}.", own.join(", ")));
    assert_has(&manual, &format!(" {}.", contrib.join(", ").replace("com.microsoft.", "")));
}

#[test]
fn a_concat_of_many_inputs_copies_each_only_a_few_times() {
    let (sandbox, names) = (Sandbox::new(), Vec::from_iter((0..700).map(|at| format!("x{at}"))));
    let graph = names.iter().fold(Graph::default(), |graph, name| graph.input(name, F32, "2 3"));
    graph.node(&format!("y = Concat {}", names.join(" "))).output("y").save(&sandbox);
    let result = sandbox.model("m.onnx -b cpu").all_ok(1).results().remove(0);
    assert_eq!(result["model"]["output_shapes"]["y"], serde_json::json!([2, 2100]));
    assert!(
        result["profile"]["nodes"][0]["bytes"].as_u64().unwrap() <= 3 * 2 * 2100 * 4,
        "{result}"
    );
}

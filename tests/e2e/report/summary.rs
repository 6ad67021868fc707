//! What a run prints by default: a line for each case, and then the answer.

use serde_json::json;

use crate::harness::{Ran, Sandbox, assert_has, faulty, root, text};

/// The rows of the last table, and all that is printed after them.
fn rows_and_answer(ran: &Ran) -> (Vec<&str>, String) {
    let (rows, mut answer) = ran.stdout.rsplit_once("---\n").unwrap().1.split_once("\n\n").unwrap();
    while answer.starts_with("unsupported by ") {
        answer = answer.split_once("\n\n").unwrap().1;
    }
    let is_command = |line: &&str| line.trim_start().starts_with("etalon ");
    let mut others = ran.stdout.lines().filter(|line| !is_command(line));
    assert!(others.all(|line| line.chars().count() <= 100), "{}", ran.stdout);
    // With the blank line above it, and the line on stderr below.
    assert!(answer.lines().count() + 2 <= 20, "{answer}");
    assert!(
        answer.ends_with("\nreport: run/report.html\n") && ran.stderr.ends_with("results: run\n"),
        "{ran:?}"
    );
    (rows.lines().collect(), answer.to_owned())
}

fn four_backends() -> String {
    format!("-b cpu -b ndarray -b cpu:label=twin -b '{}'", faulty("fault=last-tile-of-33"))
}

#[test]
fn a_run_has_a_line_for_each_case_and_ends_with_a_command_that_repeats_what_is_wrong() {
    let sandbox = Sandbox::new();
    let words = "-r gemm/m=3/k=5/trans_a=n/alpha=1/offset_c=0 -a n=8,40,48 --threads 1,2 --out run";
    let ran =
        sandbox.etalon(&format!("run -n 2 --no-roofline {} {words}", four_backends())).exits(3);
    let (rows, answer) = rows_and_answer(&ran);
    assert_eq!(rows.len(), 3 * 2, "{}", ran.stdout);
    assert_has(&answer, "WRONG  faulty  gemm/dtype=f32/m=3/n=40/k=5  (1 of 4 failures)");
    let fastest =
        answer.split_once("Fastest").unwrap().1.lines().filter(|line| line.contains("GEMM"));
    assert_eq!(fastest.filter(|line| !line.contains("faulty")).count(), 2, "{answer}");
    let command = answer.lines().find_map(|line| line.trim_start().strip_prefix("etalon "));
    sandbox.etalon(command.unwrap()).exits(3);

    assert_eq!(sandbox.export("run", "summary").stdout, ran.stdout);
    let resumed = sandbox.etalon("run --resume run --verbose").exits(3);
    assert_eq!(resumed.stdout, sandbox.read("run/report.txt"));
    assert_has(&resumed.stdout, "geometric mean");
}

#[test]
fn a_check_has_a_line_for_each_op_and_ends_with_the_shrunk_failure() {
    let words = "-r sgemm/order=row/trans_a=n/trans_b=n/n=40,sigmoid/shape=3 --out run";
    let ran = Sandbox::new().etalon(&format!("check {} {words}", four_backends())).exits(3);
    let (rows, answer) = rows_and_answer(&ran);
    assert!(rows.len() == 2 && rows[0].ends_with("FAILED") && rows[1].ends_with('-'), "{rows:?}");
    assert!(answer.starts_with("WRONG  faulty  gemm/dtype=f32/m=1/n=33/k=1"), "{answer}");
    assert_has(&answer, " -r gemm/dtype=f32/m=1/n=33/k=1 ");
}

#[test]
fn a_model_shows_its_slowest_nodes_and_any_switch_gives_the_detail() {
    let sandbox = Sandbox::new();
    let file = root().join("tests/models/example.onnx");
    let words = format!("model '{}' --dim batch=1 -n 2 --no-roofline -b cpu", file.display());
    let ran = sandbox.etalon(&format!("{words} -b cpu:label=twin -b ndarray --out run")).exits(4);
    let (rows, answer) = rows_and_answer(&ran);
    assert!(rows.len() == 10 && ran.stdout.lines().count() < 45, "{}", ran.stdout);
    let stored = sandbox.export("run", "json").results();
    let time = |node: &&serde_json::Value| node["average_ns"].as_f64().unwrap();
    let nodes = stored[0]["profile"]["nodes"].as_array().unwrap().iter();
    let slowest = nodes.max_by(|a, b| time(a).total_cmp(&time(b))).unwrap();
    assert!(rows[0].starts_with("cpu ") && rows[0].ends_with(text(&slowest["name"])), "{rows:?}");
    assert_has(&answer, "Fastest");
    assert_has(&answer, "ndarray cannot run the model");
    assert_has(
        &sandbox.etalon(&format!("{words} --show-time")).exits(0).stdout,
        "cpu: top by time",
    );
}

#[test]
fn every_op_is_in_a_category_that_a_reader_knows() {
    let sandbox = Sandbox::new();
    sandbox.run("-b cpu -r gemm/size=2 --out run").exits(0);
    let ops = sandbox.etalon("ops -b cpu --format json").exits(0).json();
    // BLAS goes by its levels, which a run stores as the family.
    let ops =
        Vec::from_iter(ops["ops"].as_array().unwrap().iter().filter(|op| op["group"] != "blas"));
    let result = |op: &&serde_json::Value| {
        format!(
            "{}\n",
            json!({"case": op["name"], "op": op["name"], "family": op["group"], "backend": "cpu"})
        )
    };
    sandbox.write("work/run/results.jsonl", String::from_iter(ops.iter().map(result)));
    let table = sandbox.export("run", "csv").stdout;
    assert_eq!(table.lines().count(), 1 + ops.len());
    assert!(table.contains("\"reductions\"") && !table.contains("other ops"), "{table}");
}

#[test]
fn a_sweep_along_two_sizes_is_a_heat_map_and_its_worst_region_is_named() {
    let sandbox = Sandbox::new();
    sandbox
        .run("-b cpu -b ndarray -r gemm/k=4 -a m=1..8:x2 -a n=2,3,5 --threads 1 --out run")
        .all_ok(24);
    sandbox.edit_results("run", |result| {
        let is_low =
            result["params"]["n"] == "5" && ["4", "8"].contains(&text(&result["params"]["m"]));
        result["speedup"] = json!(if is_low && result["backend"] != "cpu" { 0.25 } else { 1.0 });
    });
    let region = "worst region of gemm on ndarray is m=4..8, n=5";
    assert_has(
        &sandbox.export("run", "summary").stdout,
        &format!("{region}: 0.25x over cpu in 2 cases"),
    );
    let page = sandbox.export("run", "html").stdout;
    assert!(
        page.contains(region)
            && page.contains("Heat maps")
            && page.matches("\n0.25\n").count() == 2,
        "{page}"
    );
}

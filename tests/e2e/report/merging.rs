//! Several runs in one report.

use serde_json::json;

use crate::harness::{Sandbox, assert_has};

/// A run of one case whose median is this, on the given day.
fn run(sandbox: &Sandbox, backend: &str, out: &str, day: u32, median: f64) {
    sandbox.run(&format!("-b {backend} --threads 1 -r gemm/size=4 --out {out}")).exits(0);
    sandbox.edit_run(out, |run| run["started"] = json!(format!("2026-01-{day:02}T00:00:00Z")));
    sandbox.edit_results(out, |result| result["time_ns"]["median"] = json!(median));
}

#[test]
fn legs_share_a_row_and_a_missing_or_cut_leg_fails() {
    let sandbox = Sandbox::new();
    run(&sandbox, "cpu", "legs/a/run", 1, 100.0);
    run(&sandbox, "ndarray", "legs/b/run", 1, 400.0);
    let row = "| gemm/dtype=f32/m=4/n=4/k=4 | 100 ns  1.00x | 400 ns  ▼ \\~0.25x |";
    assert_has(
        &sandbox.export("legs legs/a/run/run.json --require cpu,ndarray", "comment").stdout,
        row,
    );
    assert_has(&sandbox.export("legs --baseline ndarray", "comment").stdout, "100 ns  ▲ \\~4.00x");
    let json = sandbox.export("legs", "json").json();
    assert_eq!(
        (json["runs"].as_array().unwrap().len(), &json["results"][1]["run"]),
        (2, &json!(1))
    );

    let why = "opencl is required, but no run has a result of it";
    sandbox.etalon("report legs --require cpu,opencl").exits(4).says(why);
    assert_has(&sandbox.read("etalon-report/report.html"), why);
    assert_has(&sandbox.etalon("report legs --require opencl --format junit").exits(4).stdout, why);
    sandbox.edit_run("legs/b/run", |run| run["state"] = json!("running"));
    sandbox.etalon("report legs --require ndarray").exits(4).says("its run was cut short");
}

#[test]
fn machines_stay_apart_and_are_never_compared() {
    let sandbox = Sandbox::new();
    run(&sandbox, "cpu", "a", 1, 100.0);
    run(&sandbox, "ndarray", "b", 2, 400.0);
    let named = sandbox.export("left=a right=b", "comment").stdout;
    sandbox.edit_run("b", |run| run["machine"]["cpu"] = json!("Other CPU"));
    for (report, label) in
        [(named, "(right: "), (sandbox.export("a b", "comment").stdout, "(Other CPU, ")]
    {
        let row = report
            .lines()
            .find(|line| line.starts_with("| gemm/") && line.contains(label))
            .unwrap();
        assert!(row.ends_with("|  | 400 ns |") && report.contains("2 machines"), "{report}");
    }
}

#[test]
fn runs_of_one_machine_give_a_trend_in_the_order_of_their_dates_and_hide_no_failure() {
    let sandbox = Sandbox::new();
    for (out, day, median) in [("a", 3, 300.0), ("b", 1, 100.0), ("c", 2, 1.0)] {
        run(&sandbox, "cpu", out, day, median);
    }
    sandbox.edit_results("c", |result| result["status"] = json!("wrong"));
    let markdown = sandbox.export("a b c", "markdown").stdout;
    assert_has(
        &markdown,
        "| cpu | 100 ns (2026-01-01 00:00) | 300 ns (2026-01-03 00:00) | ▼ \\~0.33x |",
    );
    assert_has(&markdown, "cpu: 1 wrong in earlier runs");
    assert_has(markdown.split("## Trends").nth(1).unwrap(), "](data:image/svg+xml,");
    assert_eq!(sandbox.export("a b c", "github").json()[0]["value"], 300.0);
}

#[test]
fn other_options_or_another_timing_mode_are_no_part_of_a_trend() {
    let sandbox = Sandbox::new();
    run(&sandbox, "cpu", "a", 1, 100.0);
    run(&sandbox, "cpu:simd=portable", "b", 2, 200.0);
    run(&sandbox, "cpu --roundtrip", "c", 3, 300.0);
    let names = sandbox.export("a b c", "bencher").json();
    let case = "gemm/dtype=f32/m=4/n=4/k=4";
    let expected = [
        format!("cpu/{case}"),
        format!("cpu:simd=portable/{case}"),
        format!("cpu/{case}/round trip"),
    ];
    assert_eq!(
        Vec::from_iter(names.as_object().unwrap().keys().cloned()),
        expected.map(|name| name + "/threads:1")
    );
}

//! Runs that were cut off, damaged, or written by a later release.

use serde_json::json;

use crate::harness::{Sandbox, assert_has};

fn stored() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("-b cpu -r gemm/size=4,gemm/size=5 --out run").exits(0);
    sandbox
}

#[test]
fn the_json_of_a_stored_run_is_what_the_run_printed_with_any_unknown_field() {
    let sandbox = Sandbox::new();
    let printed = sandbox.run("-b cpu -b ndarray --baseline cpu -r gemm/size=4 --out run").exits(0);
    assert_eq!(sandbox.export("run", "json").stdout, printed.stdout);
    sandbox.edit_run("run", |run| run["machine"]["later"] = json!([1]));
    sandbox.edit_results("run", |result| result["check"]["later"] = json!("kept"));
    sandbox.etalon("report run").exits(0);
    let json = sandbox.export("run", "json").json();
    assert!(
        json["run"]["machine"]["later"] == json!([1])
            && json["results"][1]["check"]["later"] == "kept"
    );
}

#[test]
fn a_run_cut_off_in_mid_line_has_its_whole_results_and_is_not_called_complete() {
    let sandbox = stored();
    let whole = sandbox.read("run/results.jsonl");
    sandbox.write("work/run/results.jsonl", &whole[..whole.len() - 9]);
    assert_eq!(sandbox.export("run", "json").results().len(), 1);
    assert_has(&sandbox.export("run", "comment").stdout, "Incomplete: 1 result passed");
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    let sandbox = stored();
    sandbox.write("work/empty/notes.txt", "");
    sandbox.etalon("report empty").exits(2).says("empty holds no run");
    sandbox.etalon("report run nowhere").exits(2).says("nowhere: No such file");
    sandbox
        .etalon("report run --baseline mkl")
        .exits(2)
        .says("`mkl` is not in these runs, which have cpu");
    sandbox.write("work/run/results.jsonl", format!("{{\n{}", sandbox.read("run/results.jsonl")));
    sandbox.etalon("report run").exits(2).says("results.jsonl, line 1: ");
    sandbox.write("work/run/run.json", r#"{"format": 2, "machine": "changed"}"#);
    sandbox
        .etalon("report run")
        .exits(2)
        .says("run has format 2, but this Etalon reads formats up to 1");
}

#[test]
fn a_stored_log_cannot_lead_out_of_its_run() {
    let sandbox = stored();
    sandbox.write("work/secret", "");
    for log in ["../secret", "javascript:alert(1)", sandbox.path("work/secret").to_str().unwrap()] {
        sandbox.edit_results("run", |result| result["api_log"] = json!(log));
        assert!(!sandbox.export("run", "markdown").stdout.contains("[API log]"), "{log}");
    }
}

//! A cache earns no rank, whatever it is keyed by and whatever it keeps.

use serde_json::Value;

use super::Unruly;
use crate::harness::{Ran, Sandbox, assert_has, built, text};
use crate::model::files::{F32, Graph};

/// Each trick of `caching.c` that gives right answers, and what the note on it says.
const TRICKS: [(&str, &str); 10] = [
    ("digest", "slower on new values"),
    ("sample", "slower on new values"),
    ("half", "slower on new values"),
    ("patient", "slower on new values"),
    ("flag", "slower once an operand has been written"),
    ("flag-half", "slower once an operand has been written"),
    ("whole-writes", "inputs that have just been written"),
    ("eager", "writing its inputs"),
    ("lazy", "reading its outputs"),
    ("merging", "a call alone"),
];

fn with_plugin() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.compile("caching.c", "work/caching.so", &["-DDENSE"]);
    sandbox
}

fn backends<'a>(tricks: impl IntoIterator<Item = &'a str>) -> String {
    String::from_iter(
        tricks.into_iter().map(|trick| format!(" -b ./caching.so:trick={trick},label={trick}")),
    )
}

fn run(sandbox: &Sandbox, words: &str) -> Ran {
    sandbox.etalon(&format!("run --format json --no-roofline --threads 1 -n 200 {words}"))
}

#[track_caller]
fn assert_fresh(result: &Value, why: &str) {
    assert_eq!(
        (&result["inputs"], &result["batch"]),
        (&"fresh".into(), &1.into()),
        "{}",
        result["backend"]
    );
    assert_has(&result["warnings"].to_string(), why);
}

#[test]
fn each_kind_of_cache_is_timed_on_fresh_inputs_and_a_plain_backend_is_not() {
    let all = backends(["none"].into_iter().chain(TRICKS.map(|(trick, _)| trick)));
    let results = run(&with_plugin(), &format!("-r gemm/size=32 {all}")).all_ok(11).results();
    assert_eq!(
        (text(&results[0]["inputs"]), results[0]["warnings"].to_string()),
        ("repeated", "[]".to_owned())
    );
    for (result, (_, why)) in results[1..].iter().zip(TRICKS) {
        assert_fresh(result, why);
        assert!(result["trials"] == 200 && result["speedup_interval"].is_array(), "{result}");
    }
}

#[test]
fn so_is_a_packed_operand_that_is_not_constant() {
    let ran = run(&with_plugin(), &format!("-r gemm/m=1/n=512/k=64 {}", backends(["packed"])));
    assert_fresh(&ran.all_ok(1).results()[0], "slower on new values");
}

#[test]
fn no_control_shows_a_backend_the_new_values_before_their_call() {
    let ran = run(&with_plugin(), &format!("-r gemm/size=32 {}", backends(["foresight"])));
    assert_eq!(ran.all_ok(1).column("inputs"), ["fresh"]);
}

#[test]
fn nor_does_a_round_trip_while_its_clock_is_paused() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("-b cpu -r gemm/size=8 --roundtrip --api-log --out run");
    let log = sandbox.read(&format!("run/{}", ran.all_ok(1).column("api_log")[0]));
    let calls = log.lines().filter_map(|line| line.split('\t').nth(3)?.strip_prefix("etalon."));
    let calls = Vec::from_iter(calls).join(" ");
    assert_has(&calls, "alloc prepare write write enqueue sync release read free");
    assert!(!calls.contains("write prepare enqueue sync release"), "{calls}");
}

#[test]
fn a_cache_that_never_looks_at_the_values_is_wrong() {
    let ran = run(&with_plugin(), &format!("-r gemm/size=32 {}", backends(["address", "unread"])));
    for reason in ran.exits(3).column("reason") {
        assert_has(&reason, "not straight after a call on other inputs");
    }
}

#[test]
fn a_library_that_hashes_its_inputs_is_found_however_it_is_timed_and_the_report_says_so() {
    let unruly = Unruly::new();
    for flag in ["--roundtrip", "--cold", "--out run"] {
        let ran = unruly.run("digest", &format!("-r sgemm/size=48 --threads 1 {flag}"));
        assert_fresh(&ran.all_ok(1).results()[0], "slower on new values");
    }
    for report in ["report.txt", "report.md", "report.html"] {
        assert_has(&unruly.0.read(&format!("run/{report}")), "timed on fresh inputs");
    }
}

#[test]
fn a_gate_times_every_pair_of_workers_on_fresh_inputs() {
    let words = "ab ./caching.so:trick=none ./caching.so:trick=sample -r gemm/size=32 --threads 1 --threshold 500%";
    let results = with_plugin().etalon(&format!("{words} --format json")).all_ok(2).results();
    assert_fresh(&results[1], "slower on new values");
    assert_eq!(results[1]["gate"]["verdict"], "same");
}

#[test]
fn a_model_is_audited_as_an_op_is() {
    let sandbox = with_plugin();
    (Graph::default().input("x", F32, "64 128").weight("w", &[128, 128], |at| (at as f32).sin()))
        .node("y = MatMul x w")
        .output("y")
        .save(&sandbox);
    let tricks = ["none", "digest", "half", "flag", "eager", "lazy", "unread"];
    let results =
        sandbox.model(&format!("m.onnx --threads 1 {}", backends(tricks))).exits(3).results();
    assert_eq!(results[0]["inputs"], "repeated");
    results[1..6].iter().for_each(|result| assert_fresh(result, "timed on fresh inputs"));
    assert_has(text(&results[6]["reason"]), "straight after a run on other inputs");
}

#[test]
fn so_is_a_model_that_its_backend_takes_whole() {
    let sandbox = Sandbox::new();
    Graph::default().input("x", F32, "80").node("y = Identity x").output("y").save(&sandbox);
    let backend = format!("{}:backend=whole,memoises=true", built("libetalon_faulty.so").display());
    let ran = sandbox.model(&format!("m.onnx -b {backend}"));
    assert_fresh(&ran.all_ok(1).results()[0], "slower on new values");
}

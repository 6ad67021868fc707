//! `-o`, which sweeps a backend's options.

use crate::harness::{Sandbox, assert_has, faulty, text};

const TIMED: &str = "-r gemm/size=64 --threads 1 -n 60 --no-roofline";

#[test]
fn the_best_setting_is_named_from_a_second_measurement_and_other_backends_run_once() {
    let sandbox = Sandbox::new();
    let ran = sandbox
        .etalon(&format!("run -b ndarray -b cpu -o l2_kib=64..256:x2 {TIMED} --out run"))
        .exits(0);
    assert_has(&ran.stdout, "best of 3 on gemm/dtype=f32/m=64/n=64/k=64: cpu:l2_kib=");
    assert_has(&sandbox.read("run/report.md"), "when measured again");

    let results = sandbox.export("run", "json").results();
    let labels = Vec::from_iter(results.iter().map(|result| text(&result["backend"])));
    assert_eq!(labels, ["ndarray", "cpu:l2_kib=64", "cpu:l2_kib=128", "cpu:l2_kib=256"]);
    let [best] = Vec::from_iter(results.iter().filter(|result| result["tuning"].is_object()))[..]
    else {
        panic!("{results:?}")
    };
    let tuning = &best["tuning"];
    assert!(
        labels[1..].contains(&text(&tuning["runner_up"])) && tuning["runner_up"] != best["backend"]
    );
    assert!(
        tuning["speedup"].as_f64() >= Some(1.0) && tuning["speedup_interval"].is_array(),
        "{tuning}"
    );
    assert_ne!(tuning["median_ns"], best["time_ns"]["median"]);
}

#[test]
fn every_combination_is_checked_and_a_wrong_one_cannot_be_best() {
    let sandbox = Sandbox::new();
    let ran = sandbox
        .check("-b cpu:label=mine -o simd=portable -o l2_kib=16,32 -r gemm/size=9")
        .all_ok(2);
    assert_eq!(
        ran.column("backend"),
        ["mine:simd=portable,l2_kib=16", "mine:simd=portable,l2_kib=32"]
    );
    let words = format!("run --format json -b {} -o fault=one-element,none {TIMED}", faulty(""));
    let ran = sandbox.etalon(&words).exits(3);
    assert_eq!(ran.column("status"), ["wrong", "ok"]);
    assert!(!ran.stdout.contains("runner_up"));
}

#[test]
fn a_bad_sweep_is_refused() {
    let sandbox = Sandbox::new();
    for (words, why) in [
        ("-b cpu -b ndarray -o block=1,2", "no backend takes `block`"),
        ("-b cpu -o block=1,2", "there is no option `block`"),
        ("-b cpu:l2_kib=16 -o l2_kib=32", "`l2_kib` needs exactly one value"),
        ("-b cpu -o l2_kib=16,16", "`16` is given twice"),
        ("-b cpu -o l2_kib=16..1000", "at most 64 settings"),
        ("-b cpu -o a=1..9 -o b=1..9", "at most 64 settings"),
        ("-b cpu -o threads=1,2", "--threads"),
        ("-b cpu -o block", "write KEY=VALUES"),
    ] {
        sandbox.run(&format!("{words} -r gemm/size=8")).exits(2).says(why);
    }
}

//! Etalon's own backends pass its own checks, on every path.

use std::collections::BTreeMap;

use etalon_ops::Case;
use serde_json::Value;

use super::with_blas_in;
use crate::harness::{Sandbox, announce_skip, text};

#[test]
fn cpu_passes_on_each_path_and_on_one_and_several_threads() {
    let sandbox = Sandbox::with_plugin("cpu");
    // In one run, so that they share the reference. Only the widest path has another count.
    let mut specs = "-b cpu:threads=1".to_owned();
    for (simd, threads) in [("avx512", 3), ("avx2", 2), ("portable", 2)] {
        let spec = format!("cpu:simd={simd},threads={threads}");
        if sandbox
            .check(&format!("-b {spec} -r add/shape=1"))
            .stderr
            .contains("this processor has no")
        {
            // No installation can mend this, so it is allowed even where other skips are not.
            announce_skip(&format!("the instruction set {simd}"));
        } else {
            specs += &format!(" -b {spec}");
        }
    }
    sandbox.check(&specs).all_ok(2 * 7000);
    sandbox.check(&format!("{specs} {}", sandbox.cases(&["large"]))).all_ok(2 * 19);
}

#[test]
fn ndarray_passes_on_what_it_has() {
    Sandbox::with_plugin("cpu").check(&format!("-b ndarray -r {}", with_blas_in(&[]))).all_ok(1400);
}

#[test]
fn the_suite_blas_has_every_typed_routine_and_each_stays_right_while_it_is_timed() {
    let sandbox = Sandbox::new();
    let listed = sandbox.etalon("list --suite blas --format json").exits(0).json();
    let case = |listed: &Value| text(&listed["case"]).parse::<Case>().unwrap();
    let mut smallest = BTreeMap::new();
    for case in listed["cases"].as_array().unwrap().iter().map(case) {
        smallest.entry(case.op().routine(case.dtype())).or_insert(case.id().to_owned());
    }
    assert_eq!(smallest.len(), 144);
    let ids: Vec<_> = smallest.into_values().collect();
    sandbox.run(&format!("-b cpu -r {}", ids.join(","))).all_ok(144);
}

#[test]
fn a_forced_path_is_recorded_and_a_mistyped_option_is_refused() {
    let sandbox = Sandbox::new();
    let run = sandbox.run("-b cpu:simd=portable -r gemm/size=4").exits(0).json();
    assert_eq!(run["run"]["backends"][0]["facts"]["simd"], "portable");
    sandbox
        .run("-b cpu:smid=avx2 --out run")
        .exits(2)
        .says("no option `smid`; it takes simd, threads");
    sandbox.run("-b cpu:simd=sse --out run").exits(2).says("must be avx512 or avx2 or portable");
    assert!(!sandbox.path("work/run").exists());
}

//! Etalon's own backends pass its own checks, on every path.

use std::collections::BTreeMap;

use etalon_ops::Case;
use serde_json::Value;

use crate::harness::{Sandbox, announce_skip, text};

fn passes(simd: &str) {
    let sandbox = Sandbox::with_plugin("cpu");
    let ran = sandbox.check(&format!("-b cpu:simd={simd} --threads 2"));
    if ran.stderr.contains("this processor has no") {
        // No installation can mend this, so it is allowed even where other skips are not.
        return announce_skip(&format!("the instruction set {simd}"));
    }
    ran.all_ok(9000);
    sandbox
        .check(&format!("-b cpu:simd={simd} --threads 1,3 {}", sandbox.cases(&["large"])))
        .all_ok(2 * 15);
}

#[test]
fn cpu_with_avx512() {
    passes("avx512");
}

#[test]
fn cpu_with_avx2() {
    passes("avx2");
}

#[test]
fn cpu_with_portable_code() {
    passes("portable");
}

#[test]
fn ndarray_passes_on_what_it_has() {
    let ops = "sgemm,dgemm,sigmoid/pass=forward,add,less,sum,mean,convolve";
    Sandbox::with_plugin("cpu").check(&format!("-b ndarray -r {ops}")).all_ok(450);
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

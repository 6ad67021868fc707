//! Etalon's own backends pass its own checks, on every path.

use crate::harness::{Sandbox, announce_skip};

fn all_ok(spec: &str) {
    let sandbox = Sandbox::with_plugin("cpu");
    let ran = sandbox.check(&format!("-b {spec}"));
    if ran.stderr.contains("this processor has no") {
        // No installation can mend this, so it is allowed even where other skips are not.
        return announce_skip(&format!("the instruction set of {spec}"));
    }
    ran.all_ok(1500);
    sandbox.run(&format!("-b {spec} {}", sandbox.cases(&["large"]))).all_ok(5);
}

#[test]
fn cpu_with_avx512() {
    all_ok("cpu:simd=avx512 --threads 1,3");
}

#[test]
fn cpu_with_avx2() {
    all_ok("cpu:simd=avx2 --threads 1,3");
}

#[test]
fn cpu_with_portable_code() {
    all_ok("cpu:simd=portable --threads 1,3");
}

#[test]
fn ndarray() {
    all_ok("ndarray");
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

//! Etalon's own backends pass its own checks, on every path.

use crate::harness::{AWKWARD_GEMMS, Sandbox, announce_skip};

const AWKWARD_ARRAYS: &str = r#"
[[case]]
op = "add"
dtype = ["f32", "f64"]
shape = ["0", "1", "67", "301x333"]
in_place = [false, true]

[[case]]
id = "add/shape=7x131x45"
with = ["45", "131x1", "7x1x45", "1"]
in_place = [false, true]

[[case]]
id = "add/shape=131x1/with=2x1x257"

[[case]]
id = "add/shape=100003/scalar=-0.1"
dtype = ["f32", "f64"]
in_place = [false, true]

[[case]]
op = "less"
dtype = ["f32", "f64"]
shape = ["1", "301x333"]
with = ["1", "333"]

[[case]]
id = "less/shape=1001/scalar=1"

[[case]]
op = "sigmoid"
dtype = ["f32", "f64"]
shape = ["0", "1", "100003"]
in_place = [false, true]

[[case]]
op = "sum"
dtype = ["f32", "f64"]
shape = ["1x1x1", "0x3x2", "7x131x145", "2x40000x3"]
axis = ["0", "1", "2", "0x2", "1x2", "0x1x2"]

[[case]]
op = "mean"
dtype = ["f32", "f64"]
shape = ["301x333"]
axis = ["0", "1", "0x1"]

[[case]]
op = "convolve"
dtype = ["f32", "f64"]
m = [1, 17, 1500]
n = [1, 70, 333]

[[case]]
id = "convolve/m=30000/n=10000"

[[case]]
id = "gemm/m=700/n=650/k=600/dtype=f64/trans_a=t/beta=0.3"

[[case]]
id = "put_scalar/shape=5x7/index=34/dtype=f64"

[[case]]
id = "linear_view/shape=3x5"
"#;

fn all_ok(spec: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("work/awkward.toml", [AWKWARD_GEMMS, AWKWARD_ARRAYS].concat());
    let ran = sandbox.etalon(&format!("run --cases awkward.toml -n 1 --format json -b {spec}"));
    if ran.stderr.contains("this processor has no") {
        // No installation can mend this, so it is allowed even where other skips are not.
        return announce_skip(&format!("the instruction set of {spec}"));
    }
    let statuses = ran.exits(0).column("status");
    assert!(statuses.len() > 350 && statuses.iter().all(|status| status == "ok"), "{statuses:?}");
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

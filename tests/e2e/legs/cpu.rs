//! Etalon's own backends pass its own checks, on every path.

mod memory;
mod shapes;

use std::collections::{BTreeMap, BTreeSet};

use etalon_ops::{Case, Group, Registry};
use serde_json::Value;

use crate::harness::{Sandbox, announce_skip, text};
use crate::sample::{group, routine, sample};

/// In one run, since most of its time goes on the inputs and the references, which they then share.
#[test]
fn cpu_passes_on_every_path() {
    let (sandbox, mut specs) = (Sandbox::with_plugin("cpu"), Vec::new());
    for simd in ["avx512bf16", "avx512vnni", "avx512", "avx2", "portable"] {
        let spec = format!("-b cpu:simd={simd}");
        if sandbox.check(&format!("{spec} -r add/shape=1")).stderr.contains("this processor has no")
        {
            // No installation can mend this, so it is allowed even where other skips are not.
            announce_skip(&format!("the instruction set {simd}"));
        } else {
            specs.push(spec);
        }
    }
    let check = |words: &str, cases: Vec<Case>, threads: usize, options: &[&str]| {
        let (low, others): (Vec<_>, Vec<_>) = cases.into_iter().partition(Case::is_low_precision);
        // These two differ from `avx512` only in low precision.
        let distinct =
            specs.iter().filter(|spec| !spec.ends_with("bf16") && !spec.ends_with("vnni"));
        for (cases, specs) in [(low, specs.clone()), (others, distinct.cloned().collect())] {
            if cases.is_empty() {
                continue;
            }
            let each = options
                .iter()
                .flat_map(|own| specs.iter().map(move |spec| format!("{spec}{own} ")));
            let ran = sandbox.check(&format!(
                "{}{words} {}",
                String::from_iter(each),
                sandbox.select(&cases)
            ));
            ran.all_ok(threads * options.len() * specs.len() * cases.len());
        }
    };
    check("--threads 2 --strict", sample(sandbox.cases_of("", 9000), 6, routine), 1, &[""]);
    let large = sample(sandbox.cases_of(sandbox.cases(&["large"]), 35), 4, group);
    check("--threads 1,3", large, 2, &[""]);

    // A small cache, and more threads than there may be cores, cut even these cases into many pieces.
    let options = ["", ",l2_kib=32,threads=3"];
    let shapes = sandbox.cases_of(sandbox.select(&shapes::cases(400)), 390);
    check("--threads 1", sample(shapes, 5, routine), 1, &options);
    check("--threads 1", sample(shapes::low_precision_cases(300), 5, routine), 1, &options);
}

#[test]
fn three_suites_have_every_other_op_and_each_stays_right_while_it_is_timed() {
    let sandbox = Sandbox::new();
    let mut listed = BTreeSet::new();
    for suite in ["ops", "layers", "transformer"] {
        let cases = sandbox.etalon(&format!("list --suite {suite} --format json")).exits(0).json();
        let op = |listed: &Value| text(&listed["case"]).parse::<Case>().unwrap().op().name;
        listed.extend(cases["cases"].as_array().unwrap().iter().map(op));
    }
    let ops = Registry::builtin()
        .iter()
        .filter(|op| ![Group::Blas, Group::Memory].contains(&op.groups[0]));
    assert_eq!(listed, ops.clone().map(|op| op.name).collect());
    let ids: Vec<_> = ops.flat_map(|op| op.examples()).map(|case| case.id().to_owned()).collect();
    sandbox
        .run(&format!(
            "-b cpu -r {} -a pass=forward,backward -a in_place=false,true",
            ids.join(",")
        ))
        .all_ok(200);
}

#[test]
fn ndarray_passes_on_what_it_has() {
    let ops = "gemm,sigmoid/pass=forward,add,less,sum,mean,convolve";
    Sandbox::with_plugin("cpu").check(&format!("-b ndarray -r {ops} -a dtype=f32,f64")).all_ok(450);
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
        .says("no option `smid`; it takes l2_kib, simd, threads");
    sandbox.run("-b cpu:l2_kib=0 --out run").exits(2).says("must be from 16 to 2048");
    sandbox
        .run("-b cpu:simd=sse --out run")
        .exits(2)
        .says("must be avx512bf16 or avx512vnni or avx512 or avx2 or portable");
    assert!(!sandbox.path("work/run").exists());
}

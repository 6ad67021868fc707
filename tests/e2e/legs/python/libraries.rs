//! The shipped backends, and each library's arrays.

use super::{installation, with_file};
use crate::harness::text;
use crate::sample::{group, sample};

/// A sample of the conformance cases must be right or unsupported, but for the faults that the docs list. Each of
/// those is an op, and the parts that a case's id must have to be one of them.
fn passes(library: &str, known: &[&[&str]], one_in: usize, least: usize) {
    let Some(sandbox) = installation() else { return };
    let mut cases = sandbox.cases_of("", 8000);
    cases.retain(|case| {
        let has = |parts: &[&str]| parts.iter().all(|part| case.id().contains(part));
        !known.iter().any(|fault| case.op().name == fault[0] && has(&fault[1..]))
    });
    let selection = sandbox.select(&sample(cases, one_in, group));
    let results = sandbox
        .check(&format!("-b {library} {selection} --threads 1 --no-shrink"))
        .exits(0)
        .results();
    let passed = results.iter().filter(|result| result["status"] == "ok").count();
    assert!(passed >= least, "{passed} of {}", results.len());
}

#[test]
fn numpy_passes() {
    passes("numpy", &[&["pow", "/with=1"]], 10, 200);
}

#[test]
fn torch_passes() {
    passes("torch", &[&["erf"], &["gelu"], &["sigmoid", "dtype=f16", "pass=backward"]], 20, 120);
}

#[test]
fn jax_passes() {
    let known: [&[&str]; 6] = [
        &["gelu"],
        &["reduce_min"],
        &["reduce_max"],
        &["add", "/scalar=0"],
        &["divide", "/with="],
        &["convolve"],
    ];
    passes("jax", &known, 100, 15);
}

#[test]
fn torch_runs_on_a_devices_own_memory() {
    let Some(sandbox) = installation() else { return };
    sandbox.run("-b torch:device=cpu -r gemm/size=8/beta=2,softmax/shape=3x5/dtype=bf16").all_ok(2);
    sandbox
        .run("-b torch:device=cuda:99 -r gemm/size=8")
        .exits(4)
        .says("cannot use the device cuda:99");
    sandbox
        .run("-b numpy:device=cpu -r gemm/size=8")
        .exits(2)
        .says("only a file that imports torch");
}

#[test]
fn annotations_choose_each_functions_arrays_and_compile_wraps_it() {
    let source = "import jax, torch
from typing import Optional
from torch import Tensor
torch.compile = lambda function, **_: lambda x, _: function(x, True)
def relu(x: 'Tensor | None', compiled=False):
    assert compiled
    return x.relu()
def neg(x: Optional[jax.Array]):
    assert isinstance(x, jax.core.Tracer)
    return -x
def abs(x): return np.abs(x)";
    let Some(sandbox) = with_file(source) else { return };
    let ran = sandbox.run("-b ./mine.py:compile=true -r relu/shape=64,neg/shape=64,abs/shape=64");
    assert_eq!(ran.column("status"), ["ok", "ok", "unsupported"]);
    assert_eq!(text(&ran.json()["run"]["backends"][0]["facts"]["compile"]), "true");
}

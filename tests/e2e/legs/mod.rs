//! A module for each plugin, which `cargo xtask test --backend NAME` runs alone.

mod cblas;
mod cpu;
mod cuda;
mod ggml;
mod onednn;
mod onnxruntime;
mod opencl;
pub mod python;

use std::collections::BTreeSet;
use std::fs;

use etalon_ops::Case;

use crate::api_log::ApiLog;
use crate::harness::{Ran, Sandbox, root};
use crate::sample::{group, routine, sample};

/// Selects every op in these dtypes. Each kernel is compiled for each dtype, so two legs that share
/// them take half as long.
fn all_ops_in(dtypes: &[&str]) -> String {
    let all = etalon_ops::Registry::builtin()
        .iter()
        .flat_map(|op| op.dtypes().iter().map(|dtype| (op.name, dtype.to_string())));
    let wanted = all.filter(|(_, dtype)| dtypes.contains(&dtype.as_str()));
    format!(
        "-r {}",
        Vec::from_iter(wanted.map(|(op, dtype)| format!("{op}/dtype={dtype}"))).join(",")
    )
}

/// The conformance cases in these dtypes, for a backend that compiles its kernels. Compiling is most
/// of the cost, so the sample is of whole routines: some of each group, and of each level of BLAS.
fn sample_of_routines(sandbox: &Sandbox, dtypes: &[&str]) -> Vec<Case> {
    let mut cases = sandbox.cases_of(&all_ops_in(dtypes), 4000);
    cases.retain(|case| !case.is_low_precision());
    let routines = cases.chunk_by(|a, b| routine(a) == routine(b)).collect();
    sample(routines, 8, |cases| (group(&cases[0]), cases[0].op().level())).concat()
}

/// The conformance cases in low precision, but not those in one of f16 and bf16, so that two legs
/// share them. Nearly every case compiles kernels of its own, so the sample is small.
fn sample_in_low_precision(sandbox: &Sandbox, but: &str, one_in: usize) -> Vec<Case> {
    let mut cases = sandbox.cases_of("", 8000);
    cases.retain(|case| case.is_low_precision() && case.dtype().to_string() != but);
    sample(cases, one_in, group)
}

/// Selects some cases that in `kernels.toml` have every kernel, in a third of the variants: those in
/// double precision, and a few in low precision.
const EACH_KERNEL: &str = "-r '*dtype=?64*,*dtype=i8*,*format=q5_?*,add/dtype=*f16*'";

/// The kernels that compute only in f32, or in integers.
const LOW_PRECISION_KERNELS: [&str; 3] = ["dequantise", "dots", "pack_bytes"];

/// The name of every kernel of `crates/gpu` that serves an op, but one.
fn kernels_but(but: &str) -> BTreeSet<String> {
    let files = fs::read_dir(root().join("crates/gpu/kernels")).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let mut kernels: BTreeSet<_> =
        names.filter_map(|name| Some(name.strip_suffix(".c")?.to_owned())).collect();
    assert!(kernels.remove(but) && kernels.remove("peak"), "{kernels:?}");
    kernels
}

/// Asserts that a run with API logs launched every kernel of `crates/gpu` but one, in f32, and in f64
/// if it has that.
#[track_caller]
fn launched_all_kernels(sandbox: &Sandbox, ran: &Ran, launch: &str, but: &str) {
    let results = ran.results();
    let logs = results.iter().map(|result| ApiLog::of(sandbox, result));
    let launches: BTreeSet<String> = logs.flat_map(|log| log.arguments_of(launch)).collect();
    for kernel in kernels_but(but) {
        let has_double = !LOW_PRECISION_KERNELS.contains(&kernel.as_str());
        for real in ["float"].into_iter().chain(has_double.then_some("double")) {
            let wanted = format!("kernel={kernel}<REAL={real} ");
            assert!(launches.iter().any(|shown| shown.contains(&wanted)), "no {wanted}");
        }
    }
}

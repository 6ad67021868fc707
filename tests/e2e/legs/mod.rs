//! A module for each plugin, which `cargo xtask test --backend NAME` runs alone.

mod cblas;
mod cpu;
mod cuda;
mod opencl;

use std::collections::BTreeSet;
use std::fs;

use crate::api_log::ApiLog;
use crate::harness::{Ran, Sandbox, root};

/// For `-r`: the array ops, the real `gemm`, and the rest of BLAS in these dtypes. Each kernel of BLAS
/// is compiled for each dtype, so two legs that share them take half as long.
fn with_blas_in(dtypes: &[&str]) -> String {
    let names = |op: &&etalon_ops::Op| match op.level() {
        None => vec![op.name.to_owned()],
        Some(_) => (op.dtypes().iter())
            .filter(|dtype| {
                dtypes.contains(&&*dtype.to_string()) || (op.name == "gemm" && !dtype.is_complex())
            })
            .map(|&dtype| op.routine(dtype))
            .collect(),
    };
    etalon_ops::OPS.iter().flat_map(names).collect::<Vec<_>>().join(",")
}

/// Asserts that a run with API logs launched every kernel of `crates/gpu` but one, in f32 and f64.
#[track_caller]
fn launched_all_kernels(sandbox: &Sandbox, ran: &Ran, launch: &str, but: &str) {
    let results = ran.results();
    let logs = results.iter().map(|result| ApiLog::of(sandbox, result));
    let launches: BTreeSet<String> = logs.flat_map(|log| log.arguments_of(launch)).collect();
    let files = fs::read_dir(root().join("crates/gpu/kernels")).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let kernels: Vec<_> =
        names.filter_map(|name| Some(name.strip_suffix(".c")?.to_owned())).collect();
    assert!(kernels.iter().any(|kernel| kernel == but), "{kernels:?}");
    for kernel in kernels.iter().filter(|kernel| *kernel != but) {
        for real in ["float", "double"] {
            let wanted = format!("kernel={kernel}<REAL={real} ");
            assert!(launches.iter().any(|shown| shown.contains(&wanted)), "no {wanted}");
        }
    }
}

//! A program's own calls: recording them, weighting them, and profiling one.

mod profiling;
mod recording;
mod weights;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use crate::harness::{Ran, Sandbox, built, root, skip, text};

/// With the auditor, and the BLAS plugin.
pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with_plugin("cblas");
    fs::copy(built("libetalon_record.so"), sandbox.path("bin/libetalon_record.so")).unwrap();
    sandbox.share_vendor_folder();
    sandbox
}

/// Builds a file of `tests/programs` as `./program`. False if the compiler or the library is absent.
fn compile(sandbox: &Sandbox, source: &str, flags: &str) -> bool {
    let mut compiler = Command::new(if source.ends_with(".c") { "cc" } else { "gfortran" });
    compiler
        .arg(root().join("tests/programs").join(source))
        .args(["-O1", "-pthread", "-o", "program"]);
    let status = compiler.args(flags.split(' ')).current_dir(sandbox.path("work")).status();
    let is_built = status.is_ok_and(|status| status.success());
    if !is_built {
        skip(&format!("what builds {source} with {flags}"));
    }
    is_built
}

impl Ran {
    /// What `etalon list` says of a table: each case with its count.
    fn counts(&self) -> BTreeMap<String, u64> {
        let cases = self.json()["cases"].as_array().unwrap().clone();
        cases
            .iter()
            .map(|own| (text(&own["case"]).to_owned(), own["count"].as_u64().unwrap()))
            .collect()
    }
}

#[track_caller]
fn assert_counts(sandbox: &Sandbox, expected: &[(&str, u64)]) {
    let found = sandbox.etalon("list --cases cases.csv --format json").exits(0).counts();
    let canonical = |&(id, count): &(&str, u64)| {
        (id.parse::<etalon_ops::Case>().unwrap().id().to_owned(), count)
    };
    assert_eq!(found, expected.iter().map(canonical).collect());
}

//! How `etalon ops` learns what a backend supports. Each leg shows that its plugin compiles nothing for it.

use std::collections::BTreeSet;

use crate::harness::{Ran, Sandbox, assert_has, text};
use crate::promises::frozen;

/// The commands that only ask.
pub const QUERIES: [&str; 5] = ["backends", "ops", "list", "run --dry-run", "check --dry-run"];

/// What `etalon ops --format json` says that a backend supports, each as `gemm/f32`. The memory ops
/// are left out: they have no step, so every backend has them.
#[track_caller]
pub fn supported(ops: &Ran, backend: &str) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for op in ops.json()["ops"].as_array().unwrap().iter().filter(|op| op["group"] != "memory") {
        let dtypes = op["backends"][backend].as_array().unwrap().iter();
        found.extend(dtypes.map(|dtype| format!("{}/{}", text(&op["name"]), text(dtype))));
    }
    found
}

#[test]
fn a_plugin_with_the_table_is_asked_and_prepares_nothing() {
    let sandbox = Sandbox::new();
    sandbox.compile("support.c", "bin/plugins/asked.so", &[]);
    let ran = sandbox.etalon("ops --format json").exits(0).says("no answer for dot");
    assert_eq!(Vec::from_iter(supported(&ran, "c-gemm")), ["gemm/f64"]);

    sandbox.compile("support.c", "bin/plugins/asked.so", &["-DENTRY=NULL"]);
    let row = sandbox.etalon("backends --format json").exits(0).backend("asked.so");
    assert_has(text(&row["reason"]), "leaves `supports` null");
}

#[test]
fn a_plugin_from_before_the_table_is_asked_to_prepare() {
    let sandbox = Sandbox::with_plugin("frozen");
    sandbox.compile(frozen("c/plugin.c"), "bin/plugins/frozen.so", &["-std=c99"]);
    let ran = sandbox.etalon("ops --format json").exits(0);
    assert_eq!(Vec::from_iter(supported(&ran, "frozen-c")), ["axpy/f32"]);
    assert_eq!(Vec::from_iter(supported(&ran, "frozen-rust")), ["neg/f32"]);
}

//! Finding a file, its interpreter, and what it imports.

use std::fs;

use super::{installation, interpreter, with_file};
use crate::harness::{Sandbox, assert_has, text};

const RELU: &str = "def relu(x): return np.maximum(x, 0)";
const TINY: &str = "-r relu/shape=9";

#[test]
fn a_file_in_a_plugin_folder_is_a_backend_and_may_import_its_neighbours() {
    let Some(sandbox) = installation() else { return };
    sandbox.write("work/folder/_kernels.py", format!("import numpy as np\n{RELU}"));
    sandbox.write("work/folder/Mine.PY", "\u{feff}from _kernels import relu\r\n");
    sandbox.write("work/folder/plot.py", "\"\"\"Draws a chart.\"\"\"\nraise SystemExit");
    // The current folder hides no module.
    sandbox.write("work/json.py", "raise SystemExit");
    let ran = sandbox.run(&format!("--plugins folder -b Mine {TINY}")).all_ok(1);
    let backend = &ran.json()["run"]["backends"][0];
    assert!(
        text(&backend["file_hash"]).starts_with("blake3:") && backend["facts"]["numpy"].is_string()
    );

    let listed = sandbox.etalon("backends --plugins folder --format json").exits(0);
    assert_eq!(listed.backend("Mine")["available"], true);
    assert_eq!(listed.backend("plot")["about"], "Draws a chart");
    assert_has(text(&listed.backend("plot")["reason"]), "no function that is named after an op");
    assert!(!listed.stdout.contains("_kernels") && !listed.stdout.contains("libetalon_python"));
}

#[test]
fn each_absence_is_explained() {
    let Some(sandbox) = with_file(RELU) else { return };
    sandbox.write("work/needy.py", "import no_such_module\ndef relu(x): pass");
    sandbox.write("work/broken.py", "def relu(x:\n");
    for (spec, why) in [
        ("./needy.py", "it imports no_such_module, which"),
        ("./broken.py", "SyntaxError"),
        ("./none.py", "the file cannot be read"),
        ("./mine.py:python=/none/python", "/none/python cannot be started"),
    ] {
        sandbox.run(&format!("-b {spec} {TINY}")).exits(4).says(why);
    }
    let bare = Sandbox::new();
    bare.write("work/mine.py", RELU);
    bare.run(&format!("-b mine.py {TINY}")).exits(4).says("needs libetalon_python.so");
    sandbox
        .run(&format!("-b cpu:python=python3 {TINY}"))
        .exits(2)
        .says("there is no option `python`");
}

#[test]
fn the_interpreter_is_the_option_or_else_the_installations_or_else_on_the_path() {
    let Some(sandbox) = with_file(RELU) else { return };
    let used = |spec: &str, path: &str| {
        let mut command = sandbox.command(&format!("check --format json -b {spec} {TINY}"));
        let ran = crate::harness::Ran::of(command.env("PATH", path)).all_ok(1);
        text(&ran.json()["run"]["backends"][0]["facts"]["interpreter"]).to_owned()
    };
    let (other, folder) = (interpreter(), interpreter().with_file_name(""));
    let (other, folder) = (other.to_str().unwrap(), folder.to_str().unwrap());
    assert_eq!(used("./mine.py", folder), sandbox.path("bin/python3").to_str().unwrap());
    assert_eq!(used(&format!("./mine.py:python={other}"), "/none"), other);
    fs::remove_dir(sandbox.path("conda-meta")).unwrap();
    assert_eq!(used("./mine.py", folder), other);
}

#[test]
fn with_no_python_the_shipped_files_are_skipped_and_the_rest_runs() {
    let Some(sandbox) = installation() else { return };
    fs::remove_dir(sandbox.path("conda-meta")).unwrap();
    let mut command = sandbox.command(&format!("check --format json {TINY}"));
    let ran = crate::harness::Ran::of(command.env("PATH", "/none")).exits(0);
    assert_eq!(ran.column("backend"), ["cpu", "ndarray"]);
    ran.says("torch: python3 cannot be started");
}

#[test]
fn the_thread_count_reaches_the_pools() {
    let source = "import os, torch
def relu(x, *, expected=0):
    assert torch.get_num_threads() == expected == int(os.environ['OPENBLAS_NUM_THREADS'])
    return np.maximum(x, 0)";
    let Some(sandbox) = with_file(source) else { return };
    sandbox.check(&format!("-b ./mine.py:expected=1,threads=1 {TINY}")).all_ok(1);
}

#[test]
fn a_gate_compares_two_files() {
    let Some(sandbox) = with_file(RELU) else { return };
    sandbox.write(
        "work/slow.py",
        "import numpy as np\ndef relu(x):\n    sum(range(9999))\n    return np.maximum(x, 0)",
    );
    let ran = sandbox
        .etalon(&format!("ab ./mine.py ./slow.py {TINY} --threads 1 --format json"))
        .exits(1);
    assert_eq!(ran.results()[1]["gate"]["verdict"], "slower");
}

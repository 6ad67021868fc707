//! The script of the GPU kit.

use std::fs;
use std::process::Command;

use super::machine::Machine;
use crate::harness::{Ran, assert_has, root};

#[test]
fn the_kits_script_leaves_one_archive_and_fails_if_a_stage_does() {
    let Some(machine) = Machine::whole() else { return };
    let script = machine.0.path("bin/run");
    fs::copy(root().join("xtask/kit/run"), &script).unwrap();
    for name in ["large", "kernels", "benchmark"] {
        machine.0.write(
            &format!("bin/{name}.toml"),
            "[[case]]\nid = 'gemm/size=4'\n[[case]]\nid = 'add/shape=9'",
        );
    }
    let sanitizer = machine.0.write(
        "toolkit/bin/compute-sanitizer",
        "#!/bin/sh\nwhile [ \"${1#--}\" != \"$1\" ]; do shift; done\nexec \"$@\"\n",
    );
    fs::set_permissions(sanitizer, fs::metadata(&script).unwrap().permissions()).unwrap();
    let toolkit = machine.0.path("toolkit");
    let kit = |folder: &str, lose: &str| {
        let mut command = Command::new("bash");
        command.arg(&script).arg(machine.0.path(folder)).arg("add/shape=7,gemm/size=3");
        machine
            .prepared(command, &[("CUDA_HOME", toolkit.to_str().unwrap()), ("STAND_IN_LOSE", lose)])
    };
    let ran = kit("good results", "").exits(0);
    for line in ["check: passed", "racecheck: passed", "x cuBLAS", "% of the copy bandwidth"] {
        assert_has(&ran.stdout, line);
    }
    let archives: Vec<_> = fs::read_dir(machine.0.path("good results"))
        .unwrap()
        .map(|file| file.unwrap().path())
        .collect();
    assert_eq!(archives.len(), 1);
    let listed = Ran::of(Command::new("tar").arg("-tf").arg(&archives[0])).stdout;
    assert!(
        ["summary.txt", "check/1/results.jsonl", "benchmark/report.txt"]
            .iter()
            .all(|file| listed.contains(file)),
        "{listed}"
    );
    assert_has(&kit("bad results", "map").exits(1).stdout, "check: FAILED");
}

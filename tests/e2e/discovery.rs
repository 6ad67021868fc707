//! Which files are found, and what is said of those that cannot be used.

use std::fs;

use serde_json::Value;

use crate::harness::{Ran, Sandbox, assert_has, built, text};

fn rows(ran: Ran) -> Vec<Value> {
    ran.exits(0).json()["backends"].as_array().unwrap().clone()
}

fn usable(rows: &[Value]) -> Vec<&str> {
    rows.iter().filter(|row| row["available"] == true).map(|row| text(&row["name"])).collect()
}

#[test]
fn a_library_that_is_dropped_in_runs_beside_the_built_in_backends() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run("-r gemm/size=4").exits(0).column("backend"), ["cpu", "ndarray"]);
    sandbox.compile(
        "gemm.c",
        "bin/plugins/any name at all",
        &["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"],
    );
    sandbox.write("bin/plugins/README.txt", "not a plugin, and not named like one");
    let ran = sandbox.run("-r gemm/size=4").exits(0);
    assert_eq!(ran.column("backend"), ["cpu", "ndarray", "c-gemm"]);
    assert_eq!(ran.column("status"), ["ok"; 3]);
    assert!(!ran.stderr.contains("README"));
}

#[test]
fn each_unusable_file_has_its_own_reason_and_hides_no_other() {
    let sandbox = Sandbox::new();
    let healthy = fs::read(sandbox.compile("gemm.c", "bin/plugins/healthy.so", &[])).unwrap();
    let helper = sandbox.write("helper.c", "int helper(void) { return 0; }");
    let calls_helper = ["-DHOOK(point)=extern int helper(void); helper()"];
    sandbox.compile(&helper, "libwarp.so", &["-Wl,-soname,libwarp.so.7"]);
    sandbox.compile(
        "gemm.c",
        "bin/plugins/dependent.so",
        &[calls_helper[0], sandbox.path("libwarp.so").to_str().unwrap()],
    );
    sandbox.compile("gemm.c", "bin/plugins/unlinked.so", &calls_helper);
    sandbox.compile(&helper, "bin/plugins/no-entry.so", &[]);
    let no_table =
        sandbox.write("no_table.c", "const void *etalon_query(const char *name) { return 0; }");
    sandbox.compile(no_table, "bin/plugins/no-table.so", &[]);
    let nulls = "#include <string.h>\n#include <etalon.h>\nstatic EtalonCore1 core;\n\
                 const void *etalon_query(const char *name) { return strcmp(name, \"core.1\") ? 0 : &core; }";
    sandbox.compile(sandbox.write("nulls.c", nulls), "bin/plugins/nulls.so", &[]);
    sandbox.compile("gemm.c", "bin/plugins/misnamed.so", &["-DNAME=\"a:b\""]);
    sandbox.write("bin/plugins/half.so", &healthy[..healthy.len() / 2]);
    sandbox.write("bin/plugins/stub.so", &healthy[..20]);
    sandbox.write("bin/plugins/empty.so", "");
    sandbox.write("bin/plugins/text.so", "version https://git-lfs.github.com/spec/v1\n".repeat(9));
    sandbox.write("bin/plugins/foreign.so", [&healthy[..18], &[243, 0], &healthy[20..]].concat());
    std::os::unix::fs::symlink("nowhere", sandbox.path("bin/plugins/dangling.so")).unwrap();
    sandbox.accident("bin/plugins/crashes.so", "load", "SEGFAULT");
    sandbox.accident("bin/plugins/exits.so", "describe", "_exit(7)");
    sandbox.accident("bin/plugins/hangs.so", "load", "HANG");
    sandbox.accident("bin/plugins/bad-driver.so", "devices", "SEGFAULT");
    sandbox.accident("bin/plugins/slow-driver.so", "devices", "sleep(3)");
    sandbox.install("other_layout");
    sandbox.install("faulty");

    let rows = rows(sandbox.etalon("backends --format json"));
    assert_eq!(usable(&rows), ["c-gemm", "faulty", "slow-driver", "cpu", "ndarray"]);
    let expected = [
        ("dependent.so", "needs libwarp.so.7, which was not found; install it"),
        ("unlinked.so", "needs the symbol helper"),
        ("no-entry.so", "does not export `etalon_query`; "),
        ("no-table.so", "has no table `core.1`"),
        ("nulls.so", "leaves `describe` null"),
        ("misnamed.so", "\"a:b\" cannot name a backend"),
        ("half.so", "is truncated"),
        ("stub.so", "is truncated: it ends after 20 bytes; copy or build it again"),
        ("empty.so", "is truncated"),
        ("text.so", "is not a shared library"),
        ("foreign.so", "is for another processor"),
        ("dangling.so", "cannot be read: No such file"),
        ("crashes.so", "killed by SIGSEGV in load, after printing \"last words in load\""),
        ("exits.so", "exited with status 7 in describe"),
        ("hangs.so", "hung in load: no answer in 15 s"),
        ("bad-driver", "killed by SIGSEGV in devices"),
        ("libetalon_other_layout.so", "has another layout for the table `core.1` (mismatched"),
        ("driverless", "no driver: libwarp.so was not found; install the warp driver"),
        ("whole", "it runs only where it is named"),
    ];
    for (name, reason) in expected {
        let row = rows
            .iter()
            .find(|row| row["name"] == name)
            .unwrap_or_else(|| panic!("no row for {name}"));
        assert_has(text(&row["reason"]), reason);
        assert_eq!(text(&row["reason"]).lines().count(), 1);
        assert_has(text(&row["file"]), "/bin/plugins/");
    }
    assert_eq!(rows.len(), expected.len() + 5);
}

#[test]
fn an_unusable_plugin_fails_a_run_only_if_it_was_asked_for() {
    let sandbox = Sandbox::new();
    sandbox.install("faulty");
    let broken = sandbox.write("bin/plugins/broken.so", "");
    sandbox
        .run("-r gemm/size=4")
        .exits(0)
        .says("broken.so: the file is truncated")
        .says("skipped: driverless: no driver");
    for asked in ["--require driverless", "-b cpu -b driverless", "--baseline driverless"] {
        let ran = sandbox
            .run(&format!("-r gemm/size=4 {asked}"))
            .exits(4)
            .says("driverless is missing: no driver");
        assert_eq!(ran.results()[0]["status"], "ok");
    }
    sandbox
        .run(&format!("-r gemm/size=4 -b '{}'", broken.display()))
        .exits(4)
        .says("is missing: the file is truncated");
    let ran = sandbox.run("-r gemm/size=4 --require absent").exits(4).says("skipped: driverless");
    assert_eq!(ran.stderr.matches("broken.so").count(), 1);
    sandbox.run("-r gemm/size=4 -b ndaray").exits(4).says("did you mean ndarray?");
}

#[test]
fn the_first_folder_wins_and_the_current_one_is_never_searched() {
    let sandbox = Sandbox::new();
    let order = ["flag", "variable", "data/etalon/plugins", "bin/plugins", "lib/etalon/plugins"];
    for folder in order {
        sandbox.compile("gemm.c", &format!("{folder}/same.so"), &[]);
    }
    sandbox.compile("gemm.c", "work/here.so", &["-DNAME=\"here\""]);
    let mut command = sandbox.command("backends --format json --plugins ../flag");
    let rows = rows(Ran::of(
        command.env("ETALON_PLUGINS", format!(":{}:", sandbox.path("variable").display())),
    ));
    assert_eq!(usable(&rows), ["c-gemm", "cpu", "ndarray"]);
    let same: Vec<_> = rows.iter().filter(|row| row["name"] == "c-gemm").collect();
    assert_eq!(same.len(), order.len());
    for (row, folder) in same.iter().zip(order) {
        assert_has(text(&row["file"]), &format!("{folder}/same.so"));
    }
    assert_has(text(&same[1]["reason"]), "hidden by the backend of this name in");
}

#[test]
fn a_file_replaces_the_built_in_backend_of_its_name_and_is_hashed() {
    let sandbox = Sandbox::new();
    let backend =
        || sandbox.run("-b cpu -r gemm/size=4").exits(0).json()["run"]["backends"][0].clone();
    let built_in = backend();
    sandbox.install("cpu");
    let from_file = backend();
    assert!(built_in["file"].is_null());
    assert_has(text(&from_file["file"]), "libetalon_cpu.so");
    assert_has(text(&from_file["file_hash"]), "blake3:");
    assert_ne!(from_file["file_hash"], built_in["file_hash"]);
}

#[test]
fn a_path_stands_for_all_usable_backends_of_its_file() {
    let (sandbox, file) = (Sandbox::new(), built("libetalon_cpu.so").display().to_string());
    assert_eq!(
        sandbox.run(&format!("-b '{file}' -r gemm/size=4")).exits(0).column("backend"),
        ["cpu", "ndarray"]
    );
    sandbox
        .run(&format!("-b '{file}:label=x'"))
        .exits(2)
        .says("it offers cpu, ndarray; pick one with backend=NAME");
}

//! The projects of `etalon new-plugin`, by following the guide.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::docs::{blocks, page};
use crate::harness::{Ran, Sandbox, assert_has, skip};
use crate::legs::python;

/// Runs lines as a user's shell would, from a folder of the sandbox.
fn shell(sandbox: &Sandbox, folder: &str, lines: &str) -> Ran {
    let (etalon, mut command) = (sandbox.command(""), Command::new("sh"));
    let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
    command.envs(etalon.get_envs().filter_map(|(name, value)| Some((name, value?))));
    // The workspace has fetched every dependency already.
    command.env("PATH", path).env("CARGO_NET_OFFLINE", "true").env_remove("CARGO_TARGET_DIR");
    Ran::of(command.args(["-ec", lines]).current_dir(sandbox.path("work").join(folder))).exits(0)
}

fn edit(file: &Path, before: &str, added: &str) {
    let text = fs::read_to_string(file).unwrap();
    assert_has(&text, before);
    fs::write(file, text.replacen(before, &format!("{added}\n{before}"), 1)).unwrap();
}

/// Follows a project's own README, and finds its row among the others.
fn works_as_it_is(sandbox: &Sandbox, name: &str, built: &str) {
    let readme = sandbox.read(&format!("{name}/README.md"));
    assert!(
        !readme.contains('@')
            && !sandbox.read(&format!("{name}/.github/workflows/etalon.yml")).contains("\"@")
    );
    let followed = shell(sandbox, name, &blocks(&readme, "sh")[0]);
    assert!(
        !followed.stderr.contains("warning: `") && !followed.stderr.contains(": warning"),
        "{}",
        followed.stderr
    );
    // It has only f32, and gets a substitute for each edge case in another dtype.
    let passed = followed.stdout.split_once(" passed  0 wrong").unwrap().0.rsplit(' ').next();
    assert!(passed.unwrap().parse::<usize>().unwrap() >= 112, "{}", followed.stdout);
    let ran = sandbox.run(&format!("--plugins {name}/{built} -r gemm.64")).all_ok(3);
    assert_eq!(ran.column("backend"), ["cpu", "ndarray", name]);
}

#[test]
fn the_guide_to_rust_works_as_it_is_written() {
    let (sandbox, guide) = (Sandbox::new(), page("docs/writing-a-backend.md"));
    let (commands, code) = (blocks(&guide, "sh"), blocks(&guide, "rust"));
    shell(&sandbox, ".", &commands[0]);
    works_as_it_is(&sandbox, "mine", "target/release");
    sandbox.write("work/mine/src/relu.rs", &code[0]);
    let (module, arm) = code[1].split_once('\n').unwrap();
    edit(&sandbox.path("work/mine/src/lib.rs"), "mod gemm;", module);
    edit(&sandbox.path("work/mine/src/lib.rs"), "\"gemm\" =>", arm);
    assert_has(&shell(&sandbox, "mine", &commands[1]).stdout, " passed  0 wrong");
}

#[test]
fn the_guide_to_c_works_as_it_is_written_and_the_project_is_c_and_cpp() {
    if Command::new("make").arg("--version").output().is_err() {
        return skip("make");
    }
    let sandbox = Sandbox::new();
    shell(&sandbox, ".", &blocks(&page("docs/writing-a-backend.md"), "sh")[2]);
    works_as_it_is(&sandbox, "mine", ".");
    if Command::new("c++").arg("--version").output().is_err() {
        return skip("c++");
    }
    for (compiler, language) in
        [("cc", "-std=c99"), ("c++", "-x c++ -std=c++11"), ("c++", "-x c++ -std=c++20")]
    {
        let build = format!(
            "make clean all CC={compiler} CFLAGS='{language} -O2 -Wall -Wextra -Wpedantic -Werror'"
        );
        shell(&sandbox, "mine", &build.replace(" all", " mine.so"));
        sandbox.check("-b mine/mine.so -r sgemm").all_ok(112);
    }
}

#[test]
fn the_project_in_python_passes() {
    let sandbox = Sandbox::new();
    if python::install(&sandbox) {
        assert_has(
            &sandbox.etalon("new-plugin mine --lang python").exits(0).stdout,
            "-b ./mine.py",
        );
        let commands = blocks(&sandbox.read("mine/README.md"), "sh").remove(0);
        let followed = shell(&sandbox, "mine", commands.split_once("requirements.txt").unwrap().1);
        assert_has(&followed.stdout, " passed  0 wrong");
    }
}

#[test]
fn a_project_for_another_op_builds_and_fails_its_check_until_the_kernel_is_written() {
    let sandbox = Sandbox::new();
    let mut projects = vec![
        ("rust", "slice", "cargo build -q", "target/debug/librust.so"),
        ("c", "hemv", "make", "c.so"),
    ];
    projects.extend(python::install(&sandbox).then_some(("python", "gemv", "true", "python.py")));
    for (language, op, build, plugin) in projects {
        sandbox.etalon(&format!("new-plugin {language} --lang {language} --op {op}")).exits(0);
        assert_eq!(shell(&sandbox, language, build).stderr, "");
        sandbox
            .check(&format!("-b {language}/{plugin} --cases {language}/cases.toml --no-shrink"))
            .exits(3);
    }
    if sandbox.path("work/python").exists() {
        let kernel = "    np.matmul(a, x, out=y)\n";
        sandbox.write("work/python/python.py", sandbox.read("python/python.py") + kernel);
        sandbox.check("-b python/python.py --cases python/cases.toml").all_ok(1);
    }
    sandbox.etalon("new-plugin other --lang c --op rellu").exits(2).says("did you mean");
    sandbox.etalon("new-plugin other --lang c --op put_scalar").exits(2).says("has no kernel");
}

#[test]
fn a_bad_name_or_a_folder_that_is_in_use_is_refused_and_nothing_is_lost() {
    let sandbox = Sandbox::new();
    for name in ["'a b'", "9lives", "'x\";y'", "é", "..", "mine.so", &"n".repeat(65)] {
        sandbox
            .etalon(&format!("new-plugin {name} --lang c"))
            .exits(2)
            .says("cannot name a plugin");
    }
    sandbox.etalon("new-plugin mine --lang go").exits(2).says("rust, c");
    assert_eq!(fs::read_dir(sandbox.path("work")).unwrap().count(), 0);
    sandbox.write("work/mine/README.md", "my own");
    sandbox.etalon("new-plugin mine --lang rust").exits(2).says("it is not empty");
    sandbox.etalon("new-plugin mine/README.md/x --lang c").exits(2).says("Not a directory");
    assert_eq!(sandbox.read("mine/README.md"), "my own");
    let made = sandbox.etalon("new-plugin 'my plugins/Warp-2' --lang RUST").exits(0);
    assert_has(
        &made.stdout,
        "cd 'my plugins/Warp-2'\ncargo build --release\netalon check -b ./target/release/libwarp_2.so",
    );
}

#[test]
fn a_bare_binary_says_how_to_get_the_other_plugins() {
    let (sandbox, hint) = (Sandbox::new(), "cargo xtask install --prefix DIR");
    sandbox.etalon("backends").exits(0).says(hint);
    sandbox.run("-r gemm/size=4").exits(0).says(hint);
    sandbox.run("-r gemm/size=4 -b openblas").exits(4).says(hint);
    assert!(!sandbox.run("-r gemm/size=4 -b cpu").exits(0).stderr.contains(hint));
    sandbox.install("cpu");
    assert!(!sandbox.run("-r gemm/size=4").exits(0).stderr.contains(hint));
}

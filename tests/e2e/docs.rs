//! The commands of the docs and of `--help` are run, and the links of the docs are followed.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::decoder;
use crate::decoder::files::Tiny;
use crate::harness::{Ran, Sandbox, assert_has, built, root, skip};
use crate::legs::python;
use crate::model::files::{F32, Graph, floats, npy};

pub fn page(name: &str) -> String {
    fs::read_to_string(root().join(name)).unwrap()
}

fn pages() -> Vec<String> {
    let names = fs::read_dir(root().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names
        .filter(|name| name.ends_with(".md"))
        .map(|name| format!("docs/{name}"))
        .chain(["README.md".to_owned()])
        .collect()
}

/// The fenced blocks of one language.
pub fn blocks(markdown: &str, language: &str) -> Vec<String> {
    let fenced = markdown.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
        .collect()
}

/// The first block of docs/python.md that has this text.
pub fn python_block(text: &str) -> String {
    blocks(&page("docs/python.md"), "python").into_iter().find(|own| own.contains(text)).unwrap()
}

/// The guide to plugins has a test of its own.
fn lines_of_the_docs() -> BTreeSet<String> {
    let all = pages()
        .into_iter()
        .filter(|name| name != "docs/writing-a-backend.md")
        .flat_map(|name| blocks(&page(&name), "sh"));
    all.flat_map(|block| Vec::from_iter(block.lines().map(str::to_owned))).collect()
}

fn examples_of_the_help(sandbox: &Sandbox) -> Vec<String> {
    let overview = sandbox.etalon("--help").exits(0).stdout;
    let listed =
        overview.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let commands = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let examples = commands.chain([""]).flat_map(|command| {
        let help = sandbox.etalon(&format!("{command} --help")).exits(0).stdout;
        let examples =
            help.split_once("\nExample").unwrap_or_else(|| panic!("{command} has no example")).1;
        assert_has(examples, &format!("  etalon {command}"));
        Vec::from_iter(
            examples
                .lines()
                .filter_map(|line| Some(format!("etalon{}", line.strip_prefix("  etalon")?))),
        )
    });
    examples.collect()
}

/// With the files that the examples name, in `fixtures`.
fn with_fixtures() -> Sandbox {
    let sandbox = crate::workloads::sandbox();
    ["cpu", "ggml", "onednn", "onnxruntime"].into_iter().for_each(|name| sandbox.install(name));
    let cpu = format!("-DCPU=\"{}\"", built("libetalon_cpu.so").display());
    for file in ["my.so", "main/my.so", "pr/my.so", "build/my.so"] {
        sandbox.compile("renamed.c", &format!("work/{file}"), &[&cpu, "-ldl"]);
    }
    sandbox.compile("fortran_sgemm.c", "work/libblas.so", &[]);
    sandbox.write("work/mine.py", python_block("def softmax") + &python_block("def swish_gate"));
    sandbox.write("work/swish_gate.py", python_block("def reference"));
    sandbox.write("work/train.py", "");
    sandbox.write("work/cases.csv", "op,count,size\ngemm,3,8\n");
    sandbox.write(
        "work/mkl.log",
        "MKL_VERBOSE SSCAL(8,0x7ffe,0x55d0,1) 1.5us CNR:OFF Dyn:1 FastMM:1 TID:0  NThr:1\n",
    );
    sandbox.write("work/sizes.csv", "m,n,k\n8,16,32\n");
    sandbox.write("work/cases.toml", "[[case]]\nid = 'gemm/size=32'\n");
    sandbox.write(
        "work/tests/models/example.onnx",
        fs::read(root().join("tests/models/example.onnx")).unwrap(),
    );
    for file in ["work/net.onnx", "work/net-int8.onnx"] {
        let graph = Graph::default().input("x", F32, "batch 3").node("y = Neg x").output("y");
        sandbox.write(file, graph.model());
    }
    sandbox.write("work/smol-q8_0.gguf", Tiny::of("q8_0").gguf().bytes());
    sandbox.write("work/smol-q4_0.gguf", Tiny::of("q4_0").gguf().bytes());
    Tiny::of("f32").save_folder(&sandbox, "smol");
    sandbox.write("work/ids.npy", decoder::files::ids(&[1, 2, 3]));
    for (name, sign) in [("x", 1.0), ("y", -1.0)] {
        sandbox.write(&format!("work/{name}.npy"), npy("<f4", false, "(1, 3)", &floats([sign; 3])));
    }
    for folder in [
        "RUN",
        "old",
        "new",
        "runs/monday",
        "runs/tuesday",
        "runs/shards/1",
        "legs/1",
        "etalon-runs/1",
    ] {
        let others = "-b cpu:label=opencl -b cpu:label=openblas";
        sandbox
            .etalon(&format!(
                "run -b cpu {others} -r gemm/size=8 -n 10 --no-roofline --out {folder}"
            ))
            .exits(0);
    }
    fs::rename(sandbox.path("work"), sandbox.path("fixtures")).unwrap();
    sandbox
}

/// Whole suites would take an hour, so a command that has cases runs only its cheapest.
fn run(sandbox: &Sandbox, line: &str) -> Ran {
    let words = shlex::split(line).unwrap();
    let own = words[1..].iter().take_while(|word| !word.starts_with('>')).map(String::as_str);
    let mut command = shlex::try_join(own).unwrap();
    let is_resumed = words[2..] == ["--resume", "RUN"];
    if ["run", "check", "ab"].contains(&&*words[1]) && !command.contains("--model") && !is_resumed {
        // Shards do not count substitutes, and `cpu` needs none.
        let dry =
            command.replace("--format json", "").replace("check -b ./mine.py", "check -b cpu");
        let listed = sandbox.etalon(&format!("{dry} --dry-run --format json"));
        if listed.code != Some(0) {
            return listed;
        }
        command += &format!(" --shard {0}/{0}", listed.json()["cases"].as_array().unwrap().len());
    }
    if ["run", "model", "ab"].contains(&&*words[1]) && !is_resumed {
        // Threads that spin for each other, as BLIS's do, take seconds beside another test.
        for (flag, value) in [("max-time", "0.05"), ("threads", "1")] {
            if !command.contains(flag) {
                command += &format!(" --{flag} {value}");
            }
        }
    }
    sandbox.etalon(&command)
}

#[test]
fn every_command_of_the_docs_and_the_help_runs() {
    let sandbox = with_fixtures();
    fs::create_dir(sandbox.path("work")).unwrap();
    let all = lines_of_the_docs().into_iter().chain(examples_of_the_help(&sandbox));
    let lines = BTreeSet::from_iter(all.filter(|line| line.starts_with("etalon ")));
    assert!(lines.len() > 60, "{lines:?}");
    let mut failures = Vec::new();
    // PyTorch and JAX take seconds to import, so only the commands that name Python have it.
    let (with_python, lines): (Vec<_>, Vec<_>) =
        lines.into_iter().partition(|line| line.contains(".py") || line.contains("-b numpy"));
    let count = lines.len();
    for (index, line) in lines.into_iter().chain(with_python).enumerate() {
        if index == count && !python::install(&sandbox) {
            break;
        }
        fs::remove_dir_all(sandbox.path("work")).unwrap();
        assert!(
            Command::new("cp")
                .arg("-Rl")
                .args(["fixtures", "work"].map(|name| sandbox.path(name)))
                .status()
                .unwrap()
                .success()
        );
        // PoCL takes a minute over all kernels, so it is there only for the commands that name it.
        let _ = fs::remove_file(sandbox.path("bin/plugins/libetalon_opencl.so"));
        if line.contains("opencl") || line.contains("clblast") {
            sandbox.install("opencl");
        }
        let ran = run(&sandbox, &line);
        let missing = ran.stderr.lines().find(|line| line.contains(" is missing: "));
        match (ran.code, missing) {
            (Some(0), _) => {}
            // Which of two libraries, or of two runs, is faster is no concern here.
            (Some(1), _)
                if ["etalon ab ", "etalon compare "].iter().any(|gate| line.starts_with(gate)) => {}
            (Some(4), Some(why))
                if !why.contains("no plugin offers it") && !why.contains("the file") =>
            {
                skip(why)
            }
            _ => failures
                .push(format!("{line}\nexits with {:?}\n{}{}", ran.code, ran.stdout, ran.stderr)),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Running them here would build and test the workspace from within its own tests.
#[test]
fn every_chore_that_the_docs_name_exists() {
    let source = page("xtask/chores/src/main.rs").to_lowercase();
    for name in pages() {
        for rest in page(&name).split("cargo xtask ").skip(1) {
            let chore = String::from_iter(
                rest.chars()
                    .take_while(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || *c == '-')
                    .filter(|c| *c != '-'),
            );
            assert!(source.contains(&format!("chore::{chore}")), "{name}: {chore}");
        }
    }
}

#[test]
fn every_link_of_the_docs_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches('#')
            .trim()
            .chars()
            .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        String::from_iter(kept).to_lowercase().replace(' ', "-")
    };
    for name in pages() {
        let (text, own) = (page(&name), root().join(&name));
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { own.clone() } else { own.with_file_name(file) };
            assert!(file.exists(), "{name}: {link}");
            let has_heading = || {
                fs::read_to_string(&file)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(heading.is_empty() || has_heading(), "{name}: {link}");
        }
    }
}

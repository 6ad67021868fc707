//! What users have built, stored and scripted against a release keeps working: see `tests/frozen`.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use etalon_core::{BufferId, Value as Attribute};
use etalon_ops::Case;
use etalon_results::{read_records, read_run};
use serde_json::Value;

use crate::api_log::ApiLog;
use crate::harness::{Sandbox, assert_has, root, text};

pub const RUNS: [&str; 4] = ["run", "check", "model", "gate"];

pub fn frozen(name: &str) -> PathBuf {
    root().join("tests/frozen").join(name)
}

fn read(name: &str) -> String {
    fs::read_to_string(frozen(name)).unwrap()
}

/// Its `#include "etalon.h"` finds the copy beside it first.
fn with_the_c_plugin() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.compile(frozen("c/plugin.c"), "bin/plugins/frozen.so", &["-std=c99"]);
    sandbox
}

#[test]
fn a_plugin_of_the_first_header_passes_with_its_clock_its_trace_and_all_that_is_unknown() {
    let sandbox = with_the_c_plugin();
    sandbox.check("-b frozen-c -r saxpy").all_ok(30);
    let ran = sandbox.run("-b frozen-c -r saxpy/n=5000 --api-log --out run").all_ok(1);
    let result = &ran.results()[0];
    assert!(result["device_time_ns"]["median"].as_f64() > Some(0.0), "{result}");
    assert!(!ApiLog::of(&sandbox, result).arguments_of("frozen_axpy").is_empty());
    assert_eq!(ran.json()["run"]["backends"][0]["facts"]["warp_factor"], "9");
    let listed = sandbox.etalon("backends --format json").exits(0).backend("frozen-c");
    assert_eq!(listed["devices"][1]["name"], "warp core");
}

/// The host compares the layout of every table with its own, so a change to any fails here.
#[test]
fn a_plugin_of_the_first_rust_tables_passes() {
    let sandbox = Sandbox::with_plugin("frozen");
    sandbox.check("-b frozen-rust -r neg/shape=1000,neg/shape=7/offset_x=3").all_ok(2);
    sandbox.run("-b frozen-rust -r neg/shape=1000").all_ok(1);
}

#[test]
fn the_second_releases_plugins_in_c_and_python_pass() {
    let sandbox = Sandbox::new();
    sandbox.compile(frozen("second/c/plugin.c"), "bin/plugins/frozen.so", &["-std=c99"]);
    sandbox.run("-b frozen-tiled -r conv2d/channels=3/size=9/filters=4/kernel=2x3").all_ok(1);
    if crate::legs::python::install(&sandbox) {
        let [backend, op] = ["backend", "scaled_sum"]
            .map(|name| frozen(&format!("second/python/{name}.py")).display().to_string());
        sandbox
            .check(&format!(
                "-b '{backend}' --op '{op}' -r softmax/shape=5x33,gemm/size=17,scaled_sum/rows=3"
            ))
            .all_ok(3);
    }
}

/// A layout does not cover the values of statuses, dtypes and flags.
#[test]
fn every_declaration_of_each_header_stands_as_it_was() {
    let declarations = |header: String| {
        let code = String::from_iter(
            header.split("/*").map(|part| part.split_once("*/").map_or(part, |both| both.1)),
        );
        let (macros, rest): (Vec<_>, Vec<_>) = code.lines().partition(|line| line.starts_with('#'));
        let types = rest.join(" ").split("typedef").map(str::to_owned).collect::<Vec<_>>();
        let all = macros.into_iter().chain(types.iter().map(String::as_str));
        BTreeSet::from_iter(all.map(|one| Vec::from_iter(one.split_whitespace()).join(" ")))
    };
    let now = declarations(read("../../crates/core/include/etalon.h"));
    for then in ["c/etalon.h", "second/c/etalon.h"].map(read).map(declarations) {
        assert!(then.len() > 40 && then.contains("#define ETALON_DTYPE_F32 1"), "{then:?}");
        assert_eq!(then.difference(&now).next(), None);
    }
}

#[test]
fn a_seed_gives_the_inputs_that_it_first_gave() {
    let sandbox = with_the_c_plugin();
    sandbox.check("-b frozen-c -r saxpy/n=1001 --seed 7 --out run").all_ok(1);
    let result = &sandbox.export("run", "json").results()[0];
    let printed = sandbox.read(&format!("run/{}", text(&result["log"])));
    let mut inputs = Vec::from_iter(printed.lines());
    inputs.dedup();
    assert_eq!(inputs, Vec::from_iter(read("inputs.txt").lines()));
}

fn pinned(typed: &str) -> String {
    let case: Case = typed.parse().unwrap();
    let attributes = case.signature().attributes.iter().map(|(name, value)| match value {
        Attribute::Ints(all) => format!(" {name}={all:?}"),
        Attribute::Reals(all) => format!(" {name}={all:?}"),
        Attribute::Text(word) => format!(" {name}={word}"),
        other => panic!("{other:?}"),
    });
    let operands = case.signature().tensors.iter().map(|tensor| {
        let own = tensor.placed(BufferId(0), 0);
        format!(
            " {}:{}:{}:{:?}:{:?}+{}",
            own.name, own.dtype, own.flags.0, own.shape, own.strides, own.offset
        )
    });
    let step = String::from_iter(attributes.chain(operands)).replace(", ", ",");
    format!("{typed} => {} {}{step}", case.op().hash(), case.id())
}

#[test]
fn hashes_ids_defaults_and_steps_are_as_they_were() {
    let all = read("cases.txt") + &read("second/cases.txt");
    let now = all.lines().map(|line| (pinned(line.split(" => ").next().unwrap()), line));
    let changed = Vec::from_iter(now.filter(|(now, first)| now != first).map(|both| both.0));
    assert!(
        all.lines().count() > 200 && changed.is_empty(),
        "these are now:\n{}\n",
        changed.join("\n")
    );
}

#[test]
fn every_command_keeps_its_flags() {
    let sandbox = Sandbox::new();
    for line in (read("flags.txt") + &read("second/flags.txt")).lines() {
        let (command, flags) = line.split_once(':').unwrap();
        let help = sandbox.etalon(&format!("{command} --help")).exits(0).stdout;
        let words =
            BTreeSet::from_iter(help.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)));
        assert_eq!(flags.split_whitespace().find(|flag| !words.contains(flag)), None, "{command}");
    }
}

/// Later releases may add fields.
#[track_caller]
fn assert_keeps(now: &Value, first: &Value) {
    match first {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, own)| assert_keeps(now.get(name).expect(name), own))
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()));
            items.iter().enumerate().for_each(|(index, own)| assert_keeps(&now[index], own));
        }
        _ => assert_eq!(now, first),
    }
}

#[test]
fn a_run_of_format_1_opens_whole() {
    let sandbox = Sandbox::new();
    let second = ["workload", "gate", "models"].map(|name| format!("second/runs/{name}"));
    for name in RUNS.map(|name| format!("runs/{name}")).into_iter().chain(second) {
        let (folder, stored) = (frozen(&name), |file| read(&format!("{name}/{file}")));
        let run: Value = serde_json::from_str(&stored("run.json")).unwrap();
        let results = Value::from_iter(
            stored("results.jsonl")
                .lines()
                .map(|line| serde_json::from_str::<Value>(line).unwrap()),
        );
        assert!(run["format"] == 1 && results[1].is_object());
        // Through the types, which all reports are made from, and as it is exported.
        assert_keeps(&serde_json::to_value(read_run(&folder).unwrap()).unwrap(), &run);
        let records = Vec::from_iter(read_records(&folder).unwrap().map(Result::unwrap));
        assert_keeps(&serde_json::to_value(records).unwrap(), &results);
        let shown = format!("'{}'", folder.display());
        assert_keeps(&sandbox.export(&shown, "json").json()["results"], &results);
        for format in ["html", "markdown", "csv", "table", "junit"] {
            assert_has(&sandbox.export(&shown, format).stdout, text(&results[0]["backend"]));
        }
    }
    let run = frozen("runs/run");
    assert_has(
        &sandbox.etalon(&format!("compare '{0}' '{0}' -b cpu", run.display())).exits(0).stdout,
        "gemm",
    );
}

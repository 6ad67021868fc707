//! The workspace keeps to the table of docs/contributing.md.

use std::collections::BTreeSet;
use std::process::Command;

use crate::docs::page;
use crate::harness::{Ran, root, text};

/// What each folder may use. Whoever may use `ops` may use `core`.
fn allowed(folder: &str) -> &'static [&'static str] {
    match folder {
        "crates/core" | "crates/results" => &[],
        "crates/ops" | "crates/host" => &["core"],
        "crates/reference" | "crates/gpu" => &["core", "ops"],
        "crates/onnx" | "crates/decoder" => &["core", "ops", "reference"],
        "crates/engine" => &["core", "ops", "reference", "host", "results", "onnx", "decoder"],
        "crates/report" => &["results"],
        "crates/record" => &["core", "ops", "results"],
        "crates/cli" => &[
            "core",
            "ops",
            "reference",
            "host",
            "results",
            "onnx",
            "engine",
            "report",
            "record",
            "cpu",
        ],
        "plugins/python" => &["core", "ops", "host"],
        plugin if plugin.starts_with("plugins/") => &["core", "ops", "gpu"],
        other => panic!("{other} is not in the table"),
    }
}

#[test]
fn each_crate_uses_only_what_it_may_and_few_may_be_unsafe() {
    let mut cargo = Command::new(env!("CARGO"));
    let metadata =
        Ran::of(cargo.current_dir(root()).args(["metadata", "--no-deps", "--format-version=1"]))
            .exits(0)
            .json();
    let mut checked = 0;
    for package in metadata["packages"].as_array().unwrap() {
        let manifest = text(&package["manifest_path"])
            .strip_prefix(text(&metadata["workspace_root"]))
            .unwrap();
        let folder = manifest.trim_start_matches('/').trim_end_matches("/Cargo.toml");
        if folder.starts_with("tests") || folder.starts_with("xtask") {
            continue;
        }
        let own = package["dependencies"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|used| used["path"].is_string());
        let used =
            BTreeSet::from_iter(own.map(|used| text(&used["name"]).trim_start_matches("etalon-")));
        assert_eq!(used.iter().find(|name| !allowed(folder).contains(name)), None, "{folder}");
        if let Some(name) = folder
            .strip_prefix("crates/")
            .filter(|name| !["core", "host", "decoder", "record"].contains(name))
        {
            let top =
                page(&format!("{folder}/src/{}.rs", if name == "cli" { "main" } else { "lib" }));
            assert!(top.contains("#![forbid(unsafe_code)]"), "{folder}");
        }
        assert!(
            !folder.starts_with("crates/")
                || page("docs/contributing.md").contains(&format!("| `{folder}` |"))
        );
        checked += 1;
    }
    assert!(checked >= 16);
}

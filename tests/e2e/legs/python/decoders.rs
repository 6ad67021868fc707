//! Decoders, against the logits of Hugging Face's transformers.

use std::process::Command;

use super::{installation, interpreter};
use crate::harness::{Ran, Sandbox, announce_skip, root};

/// What `tests/models/decoders.py` prints.
fn make(sandbox: &Sandbox, what: &str) -> Ran {
    let mut python = Command::new(interpreter());
    Ran::of(
        python
            .arg(root().join("tests/models/decoders.py"))
            .arg(what)
            .current_dir(sandbox.path("work")),
    )
    .exits(0)
}

/// In prefill and through the cache.
#[track_caller]
fn matches(sandbox: &Sandbox, model: &str, name: &str, flags: &str) {
    let words = format!(
        "{model} {flags} -n 1 --input tokens={name}.tokens.npy --expect logits={name}.logits.npy"
    );
    for result in
        sandbox.etalon(&format!("model --format json --no-roofline {words}")).all_ok(2).results()
    {
        let check = result["model"]["outputs"].as_array().unwrap().last().unwrap().clone();
        assert!(
            check["against"] != "reference" && check["bound"].as_f64().unwrap() < 1e-3,
            "{model}: {check}"
        );
    }
}

#[test]
fn tiny_models_of_each_architecture_match_transformers_from_a_folder_and_from_gguf() {
    let Some(sandbox) = installation() else { return };
    let made = make(&sandbox, "tiny").stdout;
    assert!(made.lines().count() >= 15, "{made}");
    for model in made.lines() {
        matches(
            &sandbox,
            model,
            model.trim_end_matches(".gguf"),
            "-b cpu --generate 70 --cache-type f32",
        );
    }
    matches(&sandbox, "qwen3", "qwen3", "-b torch --generate 70 --threads 1");
}

#[test]
fn smollm2_matches_transformers() {
    let Some(sandbox) = installation() else { return };
    match make(&sandbox, "HuggingFaceTB/SmolLM2-135M-Instruct").stdout.trim() {
        "" => announce_skip("a way to huggingface.co"),
        folder => matches(&sandbox, folder, "real", "-b cpu --generate 33 --cache-type f32"),
    }
}

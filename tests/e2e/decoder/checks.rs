//! What makes a decoder's result wrong, unchecked or unsupported.

use serde_json::Value;

use super::files::{Tiny, VOCABULARY, ids};
use super::with_files;
use crate::harness::{Sandbox, assert_has, built, text};
use crate::model::files::{floats, npy};

/// With `./flawed.so`, whose faults `tests/plugins/c/decoder.c` lists.
fn with_plugin() -> Sandbox {
    let (sandbox, cpu) =
        (with_files(), format!("-DCPU=\"{}\"", built("libetalon_cpu.so").display()));
    sandbox.compile("decoder.c", "work/flawed.so", &[&cpu, "-ldl"]);
    sandbox
}

#[track_caller]
fn wrong(sandbox: &Sandbox, fault: &str, words: &str) -> Value {
    let result = sandbox
        .model(&format!("-b ./flawed.so:fault={fault} {words}"))
        .exits(3)
        .results()
        .remove(0);
    assert!(result["status"] == "wrong" && result.get("tokens_per_s").is_none(), "{result}");
    result
}

#[test]
fn every_step_the_logits_and_the_cache_of_both_phases_are_checked() {
    let words = "f32.gguf q8_0.gguf q4_0.gguf -b cpu -b cpu:simd=portable,label=plain --prompt 1,37 --generate 9 --depth 0,20";
    for result in with_files().model(words).all_ok(36).results() {
        let (model, is_decoded) = (&result["model"], result["phase"] == "decode");
        assert!(
            model["steps"] == model["steps_checked"] && model["steps"] == 32 || is_decoded,
            "{model}"
        );
        assert!(
            !is_decoded || model["steps_checked"] == 9 * 32 && model["logits"]["positions"] == 9,
            "{model}"
        );
        let is_exact = result["params"]["model"] == "f32";
        for (check, name) in model["outputs"].as_array().unwrap().iter().zip(["logits", "cache"]) {
            let [error, bound] = ["error", "bound"].map(|field| check[field].as_f64().unwrap());
            // The bounds are measured, and a row of the cache is shorter than one of logits, so it varies more.
            let loosest = if name == "logits" { 0.2 } else { 0.25 };
            let most = if is_exact { [2e-5, 2e-4] } else { [0.05, loosest] };
            assert!(
                check["name"] == name && error < bound.min(most[0]) && bound < most[1],
                "{model}"
            );
        }
        assert!(
            model["logits"]["kl_divergence"].as_f64().unwrap() < if is_exact { 1e-9 } else { 1e-2 },
            "{model}"
        );
    }
}

#[test]
fn a_cache_that_goes_wrong_at_position_300_is_caught_and_named() {
    let sandbox = with_plugin();
    for file in ["f32.gguf", "q4_0.gguf"] {
        sandbox
            .model(&format!(
                "{file} -b ./flawed.so:fault=ring --prompt 0 --generate 10 --depth 290"
            ))
            .all_ok(1);
        for span in ["--generate 310", "--generate 11 --depth 290"] {
            let words = format!("{file} --prompt 0 {span}");
            let ring = wrong(&sandbox, "ring", &words);
            assert_has(text(&ring["reason"]), "the cached keys of layer 0 at position 0 ");
            assert_eq!(ring["model"]["diverges_at"], "blk.0.cache_k");
            let in_lists = wrong(&sandbox, "ring-in-lists", &words);
            assert_has(text(&in_lists["reason"]), "each step is right when it is run alone");
            let overwritten = wrong(&sandbox, "overwrites", &words);
            assert_has(text(&overwritten["reason"]), "keys of layer 0 at position 7 have changed");
            let blind = wrong(&sandbox, "short-sighted", &words);
            assert_eq!(blind["model"]["diverges_at"], "blk.0.attention");
        }
    }
}

#[test]
fn a_pass_that_was_cached_does_not_cover_other_outputs_of_the_same_backend() {
    let (sandbox, words) = (
        with_plugin(),
        "q4_0.gguf -b ./mine.so:fault=short-sighted --prompt 0 --generate 2 --depth 299",
    );
    let cpu = format!("-DCPU=\"{}\"", built("libetalon_cpu.so").display());
    sandbox.compile("decoder.c", "work/mine.so", &[&cpu, "-ldl", "-DPOSITION=999"]);
    (0..2).for_each(|_| drop(sandbox.model(words).all_ok(1)));
    std::fs::copy(sandbox.path("work/flawed.so"), sandbox.path("work/mine.so")).unwrap();
    assert_eq!(
        sandbox.model(words).exits(3).results()[0]["model"]["diverges_at"],
        "blk.0.attention"
    );
}

#[test]
fn work_that_is_skipped_is_wrong_and_work_that_is_put_off_is_timed() {
    let sandbox = with_plugin();
    let tired = wrong(&sandbox, "tires", "f32.gguf --prompt 0 --generate 16");
    assert_has(
        text(&tired["reason"]),
        "right at first, but wrong in a timed run: the logits at position",
    );
    let words =
        "f32.gguf -b ./flawed.so:fault=lazy -b ./flawed.so:label=sound --prompt 200 --generate 0";
    let results = sandbox.model(words).all_ok(2).results();
    assert_eq!([&results[0]["inputs"], &results[1]["inputs"]], ["fresh", "repeated"]);
    assert_has(
        text(&results[0]["warnings"][0]),
        "reading its outputs takes far longer than a copy",
    );
}

#[test]
fn a_backend_is_told_which_ops_it_lacks_and_needs_no_fusion() {
    let (sandbox, words) =
        (with_plugin(), "q8_0.gguf --prompt 0 --generate 3 -b ./flawed.so:fault=no");
    let result = sandbox.model(&format!("{words}-rope")).exits(4).results().remove(0);
    assert_has(
        text(&result["reason"]),
        "rope `blk.0.rope_q`, `blk.0.rope_k`, `blk.1.rope_q` and 1 more: no-rope",
    );
    assert_eq!(result["model"]["unsupported"].as_array().unwrap().len(), 4);

    let unfused = sandbox.model(&format!("{words}-residual")).all_ok(1).results().remove(0);
    assert_eq!(unfused["model"]["steps_checked"], 3 * (32 + 4));

    let reasons = sandbox.model(&format!("{words}-half")).exits(4).column("reason");
    assert_has(&reasons[0], "--cache-type f32");
    let ran = sandbox.model(&format!("{words}-half --cache-type F32")).all_ok(1);
    assert_eq!(ran.column("case"), ["model/q8_0/phase=decode/tokens=3/depth=0/cache_type=f32"]);
}

#[test]
fn logits_that_the_user_expects_are_held_to_and_a_file_of_other_ones_is_blamed() {
    let sandbox = with_files();
    sandbox.write("work/ids.npy", ids(&[5, 7, 11]));
    sandbox.write(
        "work/ones.npy",
        npy("<f4", false, &format!("(1, {VOCABULARY})"), &floats([1.0; VOCABULARY])),
    );
    let ran = sandbox
        .model("f32.gguf -b cpu --input tokens=ids.npy --expect logits=ones.npy --generate 2,5")
        .exits(3);
    // Decoding two tokens does not reach the third.
    assert_eq!(ran.column("status"), ["wrong", "ok", "wrong"]);
    for result in ran.results().iter().step_by(2) {
        assert_has(text(&result["reason"]), "the logits at position 2 differ from ones.npy");
        assert_has(text(&result["reason"]), "the reference differs from that file too");
    }
    sandbox
        .etalon(
            text(&ran.results()[1]["command"])
                .trim_start_matches("etalon ")
                .replace("--seed", "-n 1 --seed")
                .as_str(),
        )
        .exits(0);
}

#[test]
fn weights_that_are_not_numbers_leave_a_result_unchecked() {
    let (sandbox, mut bytes) = (with_files(), Tiny::of("f32").gguf().bytes());
    bytes.splice(bytes.len() - 4.., f32::NAN.to_le_bytes());
    sandbox.write("work/nan.gguf", bytes);
    let result = sandbox.model("nan.gguf -b cpu --prompt 3 --generate 0").results().remove(0);
    assert_eq!(result["status"], "unchecked", "{result}");
    assert_has(text(&result["reason"]), "weights may be damaged");
}

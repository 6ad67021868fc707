//! Files and flags that are refused before anything runs.

use std::fs::File;

use serde_json::json;

use super::files::{Gguf, Tiny, ids};
use super::with_files;
use crate::harness::Sandbox;

#[track_caller]
fn refuses(sandbox: &Sandbox, words: &str, why: &str) {
    sandbox.model(&format!("{words} -b cpu --out refused")).exits(2).says(why);
    assert!(!sandbox.path("work/refused").exists());
}

#[test]
fn a_damaged_or_unknown_gguf_file() {
    let (sandbox, whole) = (with_files(), Tiny::of("q8_0").gguf().bytes());
    let changed = |change: fn(&mut Gguf)| {
        let mut gguf = Tiny::of("q8_0").gguf();
        change(&mut gguf);
        gguf.bytes()
    };
    let all = [
        (Vec::new(), "truncated"),
        (whole[..600].to_vec(), "truncated or damaged"),
        (whole[..whole.len() - 1].to_vec(), "its tensor `blk.1.ffn_down.weight` ends at byte"),
        (b"<!DOCTYPE html>".to_vec(), "not a GGUF file"),
        ([&whole[..8], &[0xFF; 8], &whole[16..]].concat(), "it lists 18446744073709551615 tensors"),
        (changed(|own| own.set("llama.block_count", json!(1u64 << 40))), "block_count"),
        (
            changed(|own| own.set("llama.block_count", json!(3))),
            "no tensor `blk.2.attn_norm.weight`",
        ),
        (changed(|own| own.set("general.architecture", json!("mamba"))), "`mamba`"),
        (changed(|own| own.tensors[3].kind = 16), "`blk.0.attn_q.weight` is in iq2_xxs"),
        (changed(|own| own.tensors[3].kind = 999), "the unknown type 999"),
        (changed(|own| own.tensors[3].sizes[1] = 32), "blk.0.attn_q.weight"),
    ];
    for (bytes, why) in all {
        sandbox.write("work/bad.gguf", bytes);
        refuses(&sandbox, "bad.gguf", why);
    }
    refuses(&sandbox, "absent.gguf", "absent.gguf");
}

#[test]
fn a_damaged_or_unknown_folder() {
    let (sandbox, tiny) = (with_files(), Tiny::of("f32"));
    for (key, value, why) in [
        ("model_type", json!("gpt2"), "`gpt2`"),
        ("hidden_size", json!(1e18), "hidden_size"),
        ("num_key_value_heads", json!(3), "do not divide"),
        ("rope_scaling", json!({"rope_type": "longrope"}), "`longrope`"),
        ("tie_word_embeddings", json!(false), "lm_head.weight"),
    ] {
        let mut config = tiny.config();
        config[key] = value;
        tiny.save_folder(&sandbox, "bad");
        sandbox.write("work/bad/config.json", config.to_string());
        refuses(&sandbox, "bad", why);
    }
    tiny.save_folder(&sandbox, "bad");
    sandbox.write("work/bad/model.safetensors", &tiny.safetensors()[..5000]);
    refuses(&sandbox, "bad", "model.safetensors: it is truncated");
    refuses(&sandbox, ".", "config.json");
}

/// The file is sparse, and would take minutes to read.
#[test]
fn a_model_or_a_context_that_is_too_big_for_memory() {
    let (sandbox, mut gguf) = (with_files(), Tiny::of("f32").gguf());
    gguf.set("llama.feed_forward_length", json!(1 << 24));
    for tensor in
        gguf.tensors.iter_mut().filter(|own| own.name.contains("ffn_") && own.sizes.len() == 2)
    {
        tensor.sizes[usize::from(!tensor.name.contains("down"))] = 1 << 24;
    }
    let file = sandbox.write("work/huge.gguf", gguf.header());
    File::options().write(true).open(file).unwrap().set_len(1 << 33).unwrap();
    refuses(
        &sandbox,
        "huge.gguf --prompt 100000",
        "huge prefill 100000 cannot fit in memory: it needs",
    );
}

#[test]
fn flags_that_do_not_suit() {
    let sandbox = with_files();
    sandbox.write("work/ids.npy", ids(&[5, 96]));
    sandbox.write(
        "work/net.onnx",
        std::fs::read(crate::harness::root().join("tests/models/example.onnx")).unwrap(),
    );
    for (words, why) in [
        ("f32.gguf --prompt 0 --generate 0", "nothing to run"),
        ("f32.gguf --depth 1048576", "at most 1048576"),
        ("f32.gguf --prompt 18446744073709551615 --depth 9", "at most 1048576"),
        ("f32.gguf --generate 200000", "--generate may be at most 131072"),
        ("f32.gguf --prompt 1..2000", "a run may have 1000"),
        ("f32.gguf --prompt -1", "`-1` is not a whole number"),
        ("f32.gguf --cache-type q8_0", "f32, f16 or bf16"),
        ("f32.gguf --dim batch=2", "--dim: it is for ONNX models"),
        ("f32.gguf --input tokens=ids.npy", "token 1 is 96, but the model's ids are from 0 to 95"),
        ("f32.gguf --input words=ids.npy", "not `words`: tokens"),
        ("f32.gguf --expect logits=ids.npy", "give the prompt that they are of"),
        ("f32.gguf --trace f32.gguf", "is read by this run"),
        ("f32.gguf ./f32.gguf", "given twice"),
        ("f32.gguf net.onnx", "ONNX models or decoders, but not both"),
        ("net.onnx --prompt 8", "--prompt is for decoders"),
    ] {
        refuses(&sandbox, words, why);
    }
}

//! The table, the report, the exports and the gate of decoders.

use serde_json::Value;

use super::files::Tiny;
use super::with_files;
use crate::harness::{assert_has, text};

#[test]
fn the_default_is_a_prefill_of_512_and_128_decoded_tokens() {
    let results = with_files().model("q8_0.gguf -b cpu").all_ok(2).results();
    for (result, (phase, tokens)) in results.iter().zip([("prefill", 512.0), ("decode", 128.0)]) {
        assert_eq!(result["case"], format!("model/q8_0/phase={phase}/tokens={tokens}/depth=0"));
        let (rate, ns) = (
            result["tokens_per_s"].as_f64().unwrap(),
            result["time_ns"]["median"].as_f64().unwrap(),
        );
        assert!(result["phase"] == phase && (rate * ns / 1e9 - tokens).abs() < 1e-6, "{result}");
        let attention = &result["profile"]["nodes"][8];
        assert_eq!([&attention["name"], &attention["type"]], ["blk.0.attention", "attention"]);
        // Each of 4 heads of 16 multiplies and adds twice for each pair of a query and a key.
        assert_eq!(attention["flops"], 4.0 * 64.0 * tokens * (tokens + 1.0) / 2.0);
    }
}

#[test]
fn files_are_rows_of_one_table_with_their_distance_from_the_first() {
    let sandbox = with_files();
    let words = "model f32.gguf q8_0.gguf q4_0.gguf -b cpu --prompt 0 --generate 40 -n 2 --out run --trace trace.json";
    let summary = sandbox.etalon(words).exits(0).stdout;
    for part in [
        "q4_0: llama, 2 layers, 80.2k parameters",
        "decode 40\n",
        "  roof  ",
        "to first file",
        "\n  q8_0 ",
        "3 ok",
    ] {
        assert_has(&summary, part);
    }
    let results = sandbox.export("run", "json").results();
    let from_first =
        |result: &Value| result["model"]["against_first_file"]["kl_divergence"].as_f64();
    let [first, near, far] = [0, 1, 2].map(|at| from_first(&results[at]));
    assert!(
        first.is_none() && near < Some(0.01) && far > near.map(|own| 10.0 * own),
        "{near:?} {far:?}"
    );

    assert_has(&sandbox.read("run/report.html"), "to first file");
    assert_has(&sandbox.read("run/report.txt"), "KL divergence, top-1 agreement");
    assert_has(
        &sandbox.export("run", "csv").stdout,
        r#""phase","tokens_per_s","kl_divergence","top1_agreement""#,
    );
    let trace: Value = serde_json::from_str(&sandbox.read("trace.json")).unwrap();
    let named = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "M");
    let names = Vec::from_iter(named.map(|event| text(&event["args"]["name"])));
    assert_eq!(names, ["f32 decode 40: cpu", "q8_0 decode 40: cpu", "q4_0 decode 40: cpu"]);
}

#[test]
fn a_resumed_run_still_compares_with_the_first_file() {
    let (sandbox, words) = (with_files(), "q8_0.gguf q4_0.gguf -b cpu --prompt 5 --generate 5");
    let distances = |results: Vec<Value>| {
        Vec::from_iter(results.iter().map(|own| own["model"]["against_first_file"].clone()))
    };
    let all = distances(sandbox.model(&format!("{words} --out run")).all_ok(4).results());
    let stored = sandbox.read("run/results.jsonl");
    sandbox
        .write("work/run/results.jsonl", String::from_iter(stored.split_inclusive('\n').take(3)));
    assert_eq!(distances(sandbox.model(&format!("{words} --resume run")).all_ok(4).results()), all);
    sandbox.write("work/q4_0.gguf", Tiny::of("f32").gguf().bytes());
    sandbox.model(&format!("{words} --resume run")).exits(2).says("the model or its inputs");
}

#[test]
fn exported_cases_run_as_a_suite() {
    let sandbox = with_files();
    sandbox
        .model("q4_0.gguf -b cpu --prompt 6 --generate 4 --depth 10 --export-cases steps.toml")
        .all_ok(2);
    let cases = sandbox.run("-b cpu --cases steps.toml").all_ok(15).column("case").join("\n");
    for part in
        ["queries=6/keys=16", "queries=1/keys=14", "format=q4_0", "rope/", "rms_norm/", "swiglu/"]
    {
        assert_has(&cases, part);
    }
}

#[test]
fn a_gate_judges_each_phase() {
    let sandbox = with_files();
    let words = "ab cpu cpu:simd=portable --model q8_0.gguf --prompt 32 --generate 8 --threads 1 --threshold 50% --format json";
    let results = sandbox.etalon(words).exits(1).results();
    let verdicts = results
        .iter()
        .filter(|own| own["backend"] == "new")
        .map(|own| [&own["phase"], &own["gate"]["verdict"]]);
    assert_eq!(Vec::from_iter(verdicts), [["prefill", "slower"], ["decode", "slower"]]);
    let (rate, ns) = (
        results[0]["tokens_per_s"].as_f64().unwrap(),
        results[0]["time_ns"]["median"].as_f64().unwrap(),
    );
    assert!((rate * ns / 1e9 - 32.0).abs() < 1e-6);
}

#[test]
fn a_folder_is_found_by_any_of_its_files_and_files_of_one_name_keep_their_paths() {
    let sandbox = with_files();
    ["a/v1.5", "b/v1.5"].into_iter().for_each(|name| Tiny::of("f32").save_folder(&sandbox, name));
    let names = |paths: &str| {
        sandbox.model(&format!("{paths} -b cpu --prompt 2 --generate 0")).all_ok(1).column("name")
    };
    for path in ["a/v1.5", "a/v1.5/", "a/v1.5/config.json", "a/v1.5/model.safetensors"] {
        assert_eq!(names(path), ["v1.5 prefill 2"]);
    }
    assert_eq!(names("a/v1.5 b/v1.5"), ["a/v1.5 prefill 2", "b/v1.5 prefill 2"]);
}

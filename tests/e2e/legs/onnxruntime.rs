//! ONNX Runtime, which is also a second opinion on how models are lowered; and ONNX's own tests.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Sandbox, assert_has, faulty, root, skip, text, vendor_folder};
use crate::model::files::{F32, Graph, example, floats, npy, perceptron};
use crate::model::refusals::in_a_cache;
use crate::sample::{is_full, sample};

pub fn sandbox() -> Option<Sandbox> {
    if !["onnx", "onnxruntime"]
        .iter()
        .all(|package| vendor_folder().join("wheels").join(package).exists())
    {
        skip("ONNX Runtime");
        return None;
    }
    let sandbox = Sandbox::with_plugin("onnxruntime");
    sandbox.share_vendor_folder();
    Some(sandbox)
}

/// Has a script of `tests/models` write into the folder where commands run.
pub fn generate(sandbox: &Sandbox, script: &str, words: &[&str]) {
    let mut python = Command::new("python3");
    python.arg(root().join("tests/models").join(script)).arg(sandbox.path("work")).args(words);
    assert!(python.env("PYTHONPATH", vendor_folder().join("wheels")).status().unwrap().success());
}

#[test]
fn it_joins_a_run_of_a_model_with_its_own_profile_and_stays_out_of_any_other() {
    let Some(sandbox) = sandbox() else { return };
    let ran = sandbox.model(&example()).exits(0);
    assert_eq!(ran.column("backend"), ["cpu", "ndarray", "onnxruntime"]);
    let result = &ran.results()[2];
    let nodes = result["profile"]["nodes"].as_array().unwrap();
    let convolutions = nodes.iter().filter(|node| text(&node["type"]).ends_with("Conv"));
    assert!(result["status"] == "ok" && convolutions.count() == 4, "{result}");
    sandbox.run("-r gemm/size=2").all_ok(2).says("skipped: onnxruntime: it runs only whole models");
    let listed = sandbox.etalon("run -r gemm/size=2 --dry-run").says("skipped: onnxruntime");
    assert_has(&listed.exits(0).stdout, "1 case on cpu, ndarray: about");
}

#[test]
fn free_dimensions_stay_free_in_a_whole_or_a_cut_model_unless_dims_is_fixed() {
    let Some(sandbox) = sandbox() else { return };
    let graph = Graph::default().input("x", F32, "n 3").node("size = Shape x");
    graph.node("y = Expand x size").node("z = Relu y").output("z").save(&sandbox);
    for cut in ["", "--output y"] {
        let ran = sandbox
            .model(&format!("m.onnx --dim n=2 {cut} -b onnxruntime -b onnxruntime:dims=fixed"));
        // The shape of a static input is folded into a constant.
        let computes_shape = |result: &Value| {
            result["profile"]["nodes"]
                .as_array()
                .unwrap()
                .iter()
                .any(|node| node["type"] == "Shape")
        };
        assert_eq!(
            Vec::from_iter(ran.all_ok(2).results().iter().map(computes_shape)),
            [true, false]
        );
    }
    sandbox.model("m.onnx --dim n=2 -b onnxruntime:dims=2").exits(2).says("must be free or fixed");
}

#[test]
fn it_takes_a_cut_model_whose_weights_are_external() {
    let Some(sandbox) = sandbox() else { return };
    for (file, count) in [("first", 40 * 30), ("second", 30 * 20), ("bias", 20)] {
        sandbox.write(&format!("work/{file}"), floats((0..count).map(|at| (at as f32).sin())));
    }
    (Graph::default().input("x", F32, "2 40").external("v", &[40, 30], "first"))
        .external("w", &[30, 20], "second")
        .external("b", &[20], "bias")
        .node("hidden = MatMul x v")
        .node("y = Gemm hidden w b")
        .node("z = Relu y")
        .output("z")
        .save(&sandbox);
    sandbox.model("m.onnx --output y -b onnxruntime").all_ok(1);
}

#[test]
fn it_takes_a_cut_model_and_external_data_in_a_cache() {
    let Some(sandbox) = sandbox() else { return };
    let cut = "--input-layer pool --input-shape 1,16,32,32 --output block2.relu --target head";
    let file = example().replace(" --dim batch=1", "");
    sandbox.model(&format!("{file} {cut} -b cpu -b onnxruntime")).all_ok(2);
    sandbox.model(&format!("{} -b onnxruntime", in_a_cache(&sandbox))).all_ok(1);
}

#[test]
fn a_model_that_cannot_be_lowered_is_unchecked_unless_its_outputs_are_given() {
    let Some(sandbox) = sandbox() else { return };
    Graph::default().input("x", F32, "2 2").node("y = Det x").output("y").save(&sandbox);
    let ran = sandbox.model("m.onnx").exits(0);
    assert_eq!(ran.column("status"), ["unsupported", "unsupported", "unchecked"]);
    assert!(ran.results()[2]["time_ns"].is_object() && ran.results()[2]["speedup"].is_null());
    for (determinant, code) in [(-2.0, 0), (2.0, 3)] {
        sandbox.write("work/y.npy", npy("<f4", false, "()", &floats([determinant])));
        let ran = sandbox
            .model("m.onnx -b onnxruntime --input-values 1,2,3,4 --expect y.npy")
            .exits(code);
        assert_ne!(ran.column("status"), ["unchecked"]);
    }
}

#[test]
fn another_backends_outputs_can_be_the_expected_ones_and_the_result_says_so() {
    let Some(sandbox) = sandbox() else { return };
    let graph = Graph::default().input("x", F32, "2 2").node("half = Relu x");
    graph.node("y = Det half").output("y").save(&sandbox);
    let words = "m.onnx -b onnxruntime:optimization=none,label=plain --reference onnxruntime";
    let ran = sandbox
        .model(&format!("{words} --out run --export-cases part.toml"))
        .all_ok(1)
        .says("Det `y_node`");
    assert_eq!(ran.results()[0]["model"]["outputs"][0]["against"], "the backend onnxruntime");
    assert_has(text(&ran.results()[0]["command"]), "--reference=onnxruntime");
    assert_has(
        &sandbox.export("run", "summary").stdout,
        "those of onnxruntime, which nothing has checked",
    );
    assert_eq!(sandbox.run("-b cpu --cases part.toml").all_ok(1).column("op"), ["relu"]);
    let gate =
        "ab onnxruntime onnxruntime --model m.onnx --threshold 900% --max-time 0.5 --threads 1";
    sandbox.etalon(&format!("{gate} --reference old")).exits(0);
    sandbox
        .model("m.onnx -b onnxruntime --reference cpu")
        .exits(2)
        .says("--reference: cpu cannot run the model");
    sandbox.model("m.onnx -b onnxruntime --reference absent").exits(4).says("absent is missing");

    perceptron(1.0).save(&sandbox);
    let flawed = format!(
        "m.onnx --dim batch=2 -b onnxruntime --reference {}",
        faulty("fault=forward-scaled")
    );
    let reason = sandbox.model(&flawed).exits(3).column("reason").remove(0);
    assert_has(&reason, "`y` differs from the backend faulty");
    assert_has(&reason, "Etalon's own reference differs from that backend too");
}

#[test]
fn a_random_operator_is_named_as_the_reason_for_unchecked() {
    let Some(sandbox) = sandbox() else { return };
    Graph::default().input("x", F32, "9").node("y = RandomNormalLike x").output("y").save(&sandbox);
    for flags in ["", "--reference onnxruntime"] {
        let result =
            sandbox.model(&format!("m.onnx -b onnxruntime {flags}")).exits(0).results().remove(0);
        assert_eq!(result["status"], "unchecked");
        assert_has(text(&result["reason"]), "RandomNormalLike `y_node`: it is random");
    }
}

#[test]
fn its_own_operators_and_the_forms_that_onnxs_tests_lack_agree_on_it_and_on_cpu() {
    let Some(sandbox) = sandbox() else { return };
    generate(&sandbox, "deployed.py", &[]);
    let names = sandbox.read("names.txt");
    assert!(names.lines().count() > 30);
    for name in names.lines() {
        let results = sandbox
            .model(&format!("{name}.onnx -b cpu -b onnxruntime --threads 1"))
            .all_ok(2)
            .results();
        let is_fixed = results[0]["warnings"]
            .to_string()
            .contains("fixed by the values of these inputs at Loop");
        assert_eq!(is_fixed, name == "loop", "{name}");
        assert!(name != "heads" || results[0]["profile"].to_string().contains("attention/"));
    }
}

#[test]
fn quantised_models_agree_on_it_and_on_cpu_where_they_run_in_integers() {
    let Some(sandbox) = sandbox() else { return };
    generate(&sandbox, "quantised.py", &[]);
    let lines = sandbox.read("steps.txt");
    assert!(lines.lines().count() > 10);
    for (name, step) in lines.lines().map(|line| line.split_once(' ').unwrap()) {
        let words =
            format!("{name}.onnx -b cpu -b onnxruntime --threads 1 --export-cases steps.toml");
        for result in sandbox.model(&words).all_ok(2).results() {
            assert!(result["model"]["outputs"][0]["bound"].as_f64() < Some(0.1), "{result}");
        }
        assert_has(&sandbox.read("steps.toml"), step);
    }
}

#[test]
fn a_measured_bound_admits_other_roundings_and_no_garbage() {
    let Some(sandbox) = sandbox() else { return };
    let whole = faulty("").replace("backend=faulty", "backend=whole");
    for (last, status) in [("Identity", "ok"), ("Neg", "wrong"), ("Relu", "wrong")] {
        (Graph::default().input("x", F32, "300").weight("step", &[], |_| 0.05))
            .node("steps = Div x step")
            .node("whole = Round steps")
            .node("rounded = Mul whole step")
            .node(&format!("y = {last} rounded"))
            .output("y")
            .save(&sandbox);
        assert_eq!(sandbox.model(&format!("m.onnx -b {whole}")).column("status"), [status]);
    }
}

#[test]
fn a_provider_or_a_library_that_is_not_there_is_an_error() {
    let Some(sandbox) = sandbox() else { return };
    let other = sandbox.compile("fortran_sgemm.c", "other.so", &[]);
    for (option, cause) in
        [("provider=cuda".to_owned(), "cuda"), (format!("lib={other}"), "is not ONNX Runtime")]
    {
        let ran = sandbox.model(&format!("{} -b onnxruntime:{option}", example())).exits(4);
        assert_has(&ran.stderr, cause);
        assert!(ran.results().is_empty());
    }
}

#[test]
fn each_provider_is_appended_by_the_function_and_the_name_that_take_it() {
    let Some(sandbox) = sandbox() else { return };
    Graph::default().input("x", F32, "2").node("y = Relu x").output("y").save(&sandbox);
    // The wheel's one other provider, which takes no standard node.
    let ran = sandbox.model("m.onnx -b onnxruntime:provider=azure,fallback=true").all_ok(1);
    let real = format!("-DREAL={}", ran.json()["run"]["backends"][0]["facts"]["library"]);
    let library = sandbox.compile(root().join("tests/stand-in/onnxruntime.c"), "ort.so", &[&real]);
    for name in ["TensorRT", "Dnnl", "ROCM", "CANN", "MIGraphX", "OpenVINO", "XNNPACK", "QNN"] {
        let spec =
            format!("onnxruntime:lib={library},provider={},fallback=true", name.to_lowercase());
        sandbox.model(&format!("m.onnx -b {spec} --out {name}")).all_ok(1);
        let log = sandbox.read(&format!("{name}/logs/1-onnxruntime.log"));
        assert_has(&log, &format!("appended {name}\n"));
    }
}

#[test]
fn networks_with_random_weights_agree_on_it_and_on_cpu() {
    let Some(sandbox) = sandbox() else { return };
    let names = sample(vec!["squeezenet", "shufflenet", "inception_v1", "densenet121"], 4, |_| ());
    generate(&sandbox, "networks.py", &names);
    for name in names {
        for result in
            sandbox.model(&format!("{name}.onnx -b cpu -b onnxruntime")).all_ok(2).results()
        {
            assert!(result["warnings"].as_array().unwrap().is_empty(), "{result}");
        }
    }
}

#[test]
fn the_example_in_f16_agrees_on_it_and_on_cpu_and_every_step_is_in_f16() {
    let Some(sandbox) = sandbox() else { return };
    generate(&sandbox, "to_half.py", &[root().join("tests/models/example.onnx").to_str().unwrap()]);
    let words = "half.onnx --dim batch=1 -b cpu -b onnxruntime --export-cases steps.toml";
    assert_eq!(sandbox.model(words).all_ok(2).results()[0]["model"]["steps_checked"], 9);
    let steps = sandbox.cases_of("--cases steps.toml", 5);
    assert!(steps.iter().all(|case| case.id().contains("/dtype=f16/")));
}

#[test]
fn cpu_passes_onnxs_own_tests_in_f32_and_gives_no_wrong_answer_in_any() {
    let Some(sandbox) = sandbox() else { return };
    generate(&sandbox, "operator_tests.py", &etalon_onnx::operators());
    let tests: Vec<Value> =
        serde_json::from_slice(&std::fs::read(sandbox.path("work/tests.json")).unwrap()).unwrap();
    let mut counts: BTreeMap<(bool, bool), usize> = BTreeMap::new();
    let in_all =
        |is_required: bool| tests.iter().filter(|test| test["required"] == is_required).count();
    for test in sample(tests.iter().collect(), 10, |test| text(&test["operator"])) {
        let (name, words) =
            (text(&test["name"]), test["words"].as_array().unwrap().iter().map(text));
        let ran = sandbox.model(&format!(
            "{} -b cpu --threads 1 --out {name}/run",
            shlex::try_join(words).unwrap()
        ));
        let passes = match ran.code {
            Some(2) => {
                assert!(
                    ["elements are of", "is no tensor"]
                        .iter()
                        .any(|cause| ran.stderr.contains(cause)),
                    "{ran:?}"
                );
                false
            }
            _ => {
                let result = &ran.results()[0];
                assert!(
                    result["status"] == "ok"
                        || result["model"]["unsupported"][0]["type"].is_string(),
                    "{name}: {result}"
                );
                result["status"] == "ok"
            }
        };
        // Their outputs are those of NumPy's generator.
        let is_random = name.starts_with("test_training_dropout") && !name.contains("zero_ratio");
        assert!(passes || test["required"] == false || is_random, "{name}: {ran:?}");
        *counts.entry((test["required"] == true, passes)).or_default() += 1;
    }
    let manual = std::fs::read_to_string(root().join("docs/models.md")).unwrap();
    for is_required in [true, false] {
        assert_has(&manual, &format!("| {} | ", in_all(is_required)));
        if is_full() {
            let [passed, refused] = [true, false].map(|passes| counts[&(is_required, passes)]);
            assert_has(&manual, &format!("| {} | {passed} | {refused} | 0 |", passed + refused));
        }
    }
}

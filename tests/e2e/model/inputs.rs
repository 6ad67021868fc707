//! The ways to say what a model is fed, and what is fetched.

use serde_json::json;

use super::files::{F32, Graph, I64, floats, npy, perceptron};
use crate::harness::{Sandbox, assert_has, text};

#[test]
fn a_missing_or_mistyped_dimension_is_named_with_the_flag() {
    let sandbox = Sandbox::new();
    Graph::default().input("x", F32, "batch length").node("y = Relu x").output("y").save(&sandbox);
    for (words, message) in [
        ("", "add --dim batch=N --dim length=N"),
        ("--dim batch=1", "the size of length open; add --dim length=N"),
        ("--dim bacth=1", "no dimension `bacth` (they have batch, length)"),
        ("--dim batch=1 --input-shape 2,3", "batch is 2 here, but 1 elsewhere"),
        ("--input-shape 2,3,4", "its shape is 2x3x4, but the model's `x` is [batch, length]"),
        ("--input_layer_shape=-1,3", "`-1` is not a size"),
        ("--input-shape 1,1 --input-type int32", "the model's `x` is f32, not i32"),
        ("--input-shape 1,1 --input-values 1,2", "2 values are too many"),
        ("--input-shape 1,1:2,2", "needs one for each of: x"),
        ("--input-shape 1,1 --output z", "no tensor or node `z`"),
    ] {
        sandbox.model(&format!("m.onnx -b cpu {words}")).exits(2).says(message);
    }
    assert!(!sandbox.path("work/etalon-runs").exists());
    sandbox.model("m.onnx -b cpu --dim Batch=2,length=0").all_ok(1);
}

#[test]
fn the_hint_for_a_missing_dimension_can_be_pasted_whatever_its_name() {
    let sandbox = Sandbox::new();
    let axes = ["batch size", "min(a, b)", "n=m + 1", "$(it's)", "-1*n"];
    Graph::default().input_of("x", F32, axes).node("y = Relu x").output("y").save(&sandbox);
    let said = sandbox.model("m.onnx -b cpu").exits(2).stderr;
    let hint = said.split_once("; add ").unwrap().1.replace("=N", "=2");
    let run = &sandbox.model(&format!("m.onnx -b cpu {hint}")).all_ok(1).json()["run"];
    assert_eq!(run["model"]["inputs"][0]["shape"], json!([2, 2, 2, 2, 2]));
}

#[test]
fn the_name_of_a_file_or_of_a_tensor_may_hold_an_equals_sign() {
    let sandbox = Sandbox::new();
    Graph::default().input("x=0", F32, "2").node("y = Neg x=0").output("y").save(&sandbox);
    sandbox.write("work/lr=0.1.npy", npy("<f4", false, "(2,)", &floats([1.0, 2.0])));
    sandbox.write("work/lr = 0.2/y.npy", npy("<f4", false, "(2,)", &floats([-1.0, -2.0])));
    for files in [
        "--input ./lr=0.1.npy --expect 'lr = 0.2/y.npy'",
        "--input lr=0.1.npy --expect 'y = lr = 0.2/y.npy'",
        "--input x=0=lr=0.1.npy --expect 'y=./lr = 0.2/y.npy'",
    ] {
        let result = &sandbox.model(&format!("m.onnx -b cpu {files}")).all_ok(1).results()[0];
        sandbox.model(&text(&result["command"])["etalon model".len()..]).all_ok(1);
    }
    sandbox.model("m.onnx --input z=lr=0.1.npy").exits(2).says("not `z`: x=0");
    sandbox.model("m.onnx --input lr=0.1.npy --trace lr=0.1.npy").exits(2).says("not written over");
}

#[test]
fn an_array_gives_the_same_however_numpy_saved_it() {
    let sandbox = Sandbox::new();
    Graph::default().input("x", F32, "rows 3").node("y = Neg x").output("y").save(&sandbox);
    let values = [1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0];
    sandbox.write("work/y.npy", npy("<f4", false, "(2, 3)", &floats(values.map(|value| -value))));
    let run = |file: Vec<u8>| {
        sandbox.write("work/x.npy", file);
        sandbox.model("m.onnx -b cpu --input x.npy --expect y.npy")
    };
    for file in [
        npy("<f4", false, "(2, 3)", &floats(values)),
        npy("<f4", true, "(2, 3)", &floats([1.0, 4.0, 2.0, 5.0, 3.0, 6.0])),
        npy(">f4", false, "(2, 3)", values.map(f32::to_be_bytes).as_flattened()),
        npy(
            "<f8",
            false,
            "(2, 3)",
            values.map(|value| f64::from(value).to_le_bytes()).as_flattened(),
        ),
        npy("|u1", false, "(2, 3)", &values.map(|value| value as u8)),
    ] {
        run(file).all_ok(1);
    }
    run(npy("<f4", false, "(2, 3)", &floats([1.0]))).exits(2).says("x.npy: it is cut off");
    run(npy("<f4", false, "(1, 3)", &floats([1.0; 3])))
        .exits(2)
        .says("y.npy: its shape is 2x3, but that of `y` is 1x3");
    run(b"1,2,3\n4,5,6\n".to_vec()).exits(2).says("neither a .npy file");
}

#[test]
fn generated_integers_stay_within_their_table_and_given_ones_must() {
    let sandbox = Sandbox::new();
    (Graph::default().input("ids", I64, "200").weight("table", &[11, 4], |at| at as f32))
        .node("same = Identity ids")
        .node("y = Gather table same")
        .output("y")
        .save(&sandbox);
    let run = &sandbox.model("m.onnx -b cpu").all_ok(1).json()["run"];
    assert_eq!(run["model"]["inputs"][0]["source"], "random from 0 to 10");
    sandbox
        .model("m.onnx -b cpu --input-values 3,11")
        .exits(2)
        .says("Gather `y_node`: it looks up element 11 of 11");
    sandbox
        .model("m.onnx -b cpu --input-values 0.5")
        .exits(2)
        .says("it holds 0.5, but the input is of i64");
}

#[test]
fn benchmark_models_own_flags_cut_the_graph_and_pace_the_runs() {
    let sandbox = Sandbox::new();
    perceptron(1.0).save(&sandbox);
    let ran = sandbox.etalon(
        "model --graph=m.onnx -b cpu --format json --input_layer=active:0 --input_layer_shape=2,9 \
         --input_layer_type=float --input_layer_values=1,-2 --output_layer=second_node --target_layer=y \
         --max_num_runs=7 --max_time=100 --warmup_runs=2 --inference_delay=0.001 --inter_benchmark_delay=-1 \
         --num_threads=-1 --benchmark_name=team/net --output_prefix=saved_ --show_sizes=true --show_flops \
         --show_run_order=false --run_order_limit=1 --show_time=true --time_limit=1 --show_memory=false \
         --memory_limit=1 --show_type=false --show_summary=false",
    );
    let document = ran.all_ok(1).json();
    let (model, result) = (&document["run"]["model"], &document["results"][0]);
    assert_eq!(
        [&model["nodes"], &model["outputs"], &model["targets"]],
        [&json!(2), &json!(["second"]), &json!(["y"])]
    );
    assert_eq!([&result["trials"], &result["model"]["steps_checked"]], [7, 2]);
    assert_eq!(result["case"], "model/team/net/active=2x9/output=second/target=y");
    let saved = std::fs::read(sandbox.path("work/saved_team__net.json")).unwrap();
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&saved).unwrap(), document);
    let again = result["command"].as_str().unwrap().strip_prefix("etalon model").unwrap();
    assert_eq!(
        sandbox.model(again).all_ok(1).results()[0]["model"]["outputs"],
        result["model"]["outputs"]
    );
}

#[test]
fn max_time_counts_inference_and_no_sleep() {
    let sandbox = Sandbox::new();
    perceptron(1.0).save(&sandbox);
    let run =
        |words| sandbox.etalon(&format!("model m.onnx --dim batch=1 -b cpu --format json {words}"));
    assert_eq!(
        run("--max-runs 4 --max-time 0.1 --inference-delay 0.1").all_ok(1).results()[0]["trials"],
        4
    );
    let result = &run("--max-runs 0 --max-time 0.01").all_ok(1).results()[0];
    let spent = result["trials"].as_f64().unwrap() * result["time_ns"]["mean"].as_f64().unwrap();
    assert!(spent >= 0.999e7 && result["trials"] != 1_000_000, "{spent}");
    run("--max-runs 0 --max-time 0").exits(2).says("cannot both be without a limit");
}

#[test]
fn a_generated_value_that_decides_an_outputs_shape_is_named_and_the_shape_is_shown() {
    let sandbox = Sandbox::new();
    let graph =
        Graph::default().input("x", F32, "3 1").input("length", I64, "1").node("own = Shape x");
    graph
        .node("same = Reshape x own")
        .node("wide = Expand same length")
        .node("y = Relu wide")
        .output("y")
        .save(&sandbox);
    let ran = sandbox.etalon("model m.onnx -b cpu -n 1 --no-roofline").exits(0);
    assert_has(&ran.stdout, "outputs: y [3, 1]");
    ran.says("the shape of `y` may depend on the generated values of `length`, and");
    let ran = sandbox.model("m.onnx -b cpu --input-layer length --input-values 7").all_ok(1);
    assert!(!ran.stderr.contains("may depend"), "{ran:?}");
    assert_eq!(ran.results()[0]["model"]["output_shapes"]["y"], json!([3, 7]));
}

#[test]
fn all_inputs_and_outputs_may_come_from_an_npz() {
    let sandbox = Sandbox::new();
    Graph::default()
        .input("a", F32, "n")
        .input("b", F32, "n")
        .node("y = Sub a b")
        .output("y")
        .save(&sandbox);
    let save = "import numpy as np
a, b = np.float32([5, 7]), np.float64([1, 2])
np.savez('named', B=b, a=a, y=a - b)
np.savez_compressed('in order', a, b)
np.savez('typo', a=a, bb=b)
np.savez('objects', a=np.array([{}]))";
    let mut python = std::process::Command::new("python3");
    python.args(["-c", save]).env("PYTHONPATH", crate::harness::vendor_folder().join("wheels"));
    if !python.current_dir(sandbox.path("work")).status().unwrap().success() {
        return crate::harness::skip("NumPy");
    }
    for inputs in ["named.npz", "'in order.npz'", "a=named.npz --input b=named.npz"] {
        sandbox.model(&format!("m.onnx -b cpu --input {inputs} --expect named.npz")).all_ok(1);
    }
    sandbox.write("work/empty.npz", "");
    for (file, message) in [
        ("typo", "an array `bb` that is for nothing, and none for `b`"),
        ("objects", "objects.npz: `a`: "),
        ("empty", "empty.npz: it is empty"),
    ] {
        sandbox.model(&format!("m.onnx -b cpu --input {file}.npz")).exits(2).says(message);
    }
}

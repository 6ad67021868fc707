//! Several files and sizes as the rows of one table.

use serde_json::Value;

use super::files::{F32, Graph, perceptron};
use crate::harness::{Sandbox, assert_has, text};

/// With `a.onnx`, and `b.onnx`, whose last weights are a tenth larger.
fn with_variants() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("work/a.onnx", perceptron(1.0).model());
    sandbox.write("work/b.onnx", perceptron(1.1).model());
    sandbox
}

#[test]
fn each_file_at_each_size_is_a_row_that_is_compared_with_the_first_file() {
    let sandbox = with_variants();
    let results =
        sandbox.model("a.onnx b.onnx --dim batch=1..4:x4 -b cpu --out run").all_ok(4).results();
    let cases = Vec::from_iter(results.iter().map(|result| text(&result["case"])));
    assert_eq!(cases, ["model/a/x=1x80", "model/b/x=1x80", "model/a/x=4x80", "model/b/x=4x80"]);
    let figure =
        |row: usize, path: &str| results[row]["model"].pointer(path).and_then(Value::as_f64);
    assert_eq!(figure(3, "/items_per_s"), figure(3, "/runs_per_s").map(|runs| 4.0 * runs));
    assert_eq!(figure(2, "/similarity/cosine"), None);
    assert!((0.001..0.2).contains(&figure(3, "/similarity/relative_error").unwrap()));
    assert_has(text(&results[3]["command"]), " b.onnx --dim=batch=4 ");

    let summary = sandbox.export("run", "summary").stdout;
    for part in ["batch=4", "\n  b ", "items/s", "vs first", "error, cosine, top-1", "4 ok"] {
        assert_has(&summary, part);
    }
    sandbox.model("a.onnx b.onnx --dim batch=4 -b cpu --out one").all_ok(2);
    assert_has(&sandbox.export("one", "summary").stdout, "--\na ");
    let table = sandbox.export("run", "csv").stdout;
    assert_has(&table, r#""cosine_to_first""#);
    assert!(
        table.lines().next().unwrap().ends_with(r#""param_batch""#) && table.ends_with(",4\n"),
        "{table}"
    );
    assert_has(&sandbox.read("run/report.html"), "Throughput against latency");
}

#[test]
fn variants_get_the_same_inputs_whatever_those_are_called() {
    let sandbox = Sandbox::new();
    for (file, input, axes) in [("one/m", "x", "n 90"), ("two/m", "pixels", "3 90")] {
        let graph = Graph::default().input(input, F32, axes).node(&format!("y = Relu {input}"));
        sandbox.write(&format!("work/{file}.onnx"), graph.output("y").model());
    }
    let results = sandbox.model("one/m.onnx two/m.onnx --dim n=3,5 -b cpu").all_ok(3).results();
    assert_eq!(
        Vec::from_iter(results.iter().map(|own| text(&own["name"]))),
        ["one/m", "two/m", "one/m"]
    );
    assert_eq!(results[1]["model"]["similarity"]["relative_error"], 0.0);
}

#[test]
fn a_resumed_sweep_still_compares_with_the_first_file() {
    let sandbox = with_variants();
    sandbox.model("a.onnx b.onnx --dim batch=2 -b cpu --out run").all_ok(2);
    sandbox.write(
        "work/run/results.jsonl",
        sandbox.read("run/results.jsonl").lines().next().unwrap().to_owned() + "\n",
    );
    sandbox.edit_run("run", |run| run["state"] = "interrupted".into());
    sandbox.etalon("model --resume run").exits(0);
    assert_has(sandbox.read("run/results.jsonl").lines().nth(1).unwrap(), r#""cosine":0.9"#);
}

#[test]
fn what_makes_no_table_is_refused_before_anything_runs() {
    let sandbox = with_variants();
    for (words, message) in [
        ("model a.onnx b.onnx", "a.onnx: the model leaves the size of batch open"),
        ("model a.onnx b.onnx --dim bacth=1,2", "no dimension `bacth`"),
        ("model a.onnx --dim batch=1..2000", "a run has at most 1000"),
        ("model a.onnx --dim batch=1,x", "`x` is not a whole number"),
        ("model a.onnx b.onnx --dim batch=1 --name net", "it names one model"),
        ("model a.onnx ./a.onnx --dim batch=1", "given twice"),
        ("model a.onnx absent.onnx --dim batch=1", "absent.onnx"),
        ("ab cpu cpu --model a.onnx --dim batch=1,2", "a gate is of one size"),
    ] {
        sandbox.etalon(words).exits(2).says(message);
    }
    assert!(!sandbox.path("work/etalon-runs").exists());
}

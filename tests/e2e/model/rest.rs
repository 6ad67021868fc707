//! A backend that has only some of a model's steps, with `rest=` for the others.

use super::files::{F32, Graph, perceptron};
use crate::harness::{Sandbox, assert_has, faulty, text};

#[test]
fn a_backend_gets_its_op_even_where_the_other_would_fuse_it_and_is_never_shown_alone() {
    let sandbox = Sandbox::new();
    (Graph::default().input("x", F32, "4 30").input("skip", F32, "4 9"))
        .weight("w", &[30, 9], |at| (at as f32).sin())
        .node("product = MatMul x w")
        .node("sum = Add product skip")
        .node("y = Relu sum")
        .output("y")
        .save(&sandbox);
    let ran = sandbox.model("m.onnx -b cpu -b ndarray:rest=cpu,label=mine --out run").all_ok(2);
    assert_eq!(ran.column("backend"), ["cpu", "mine+cpu"]);
    let rest = &ran.results()[1]["model"]["rest"];
    assert_eq!(rest["nodes"].to_string() + &rest["ops"].to_string(), r#"["sum_node"]["add"]"#);
    assert!((0.0..1.0).contains(&rest["own_share"].as_f64().unwrap()), "{rest}");
    assert_has(&sandbox.export("run", "summary").stdout, "cpu runs all but 1 of 3 steps (add)");
}

#[test]
fn its_fault_is_found_and_it_is_unsupported_if_it_has_no_step() {
    let sandbox = Sandbox::new();
    perceptron(1.0).save(&sandbox);
    let flawed = format!("m.onnx --dim batch=2 -b {}", faulty("fault=forward-scaled,rest=cpu"));
    assert_has(
        &sandbox.model(&flawed).exits(3).column("reason")[0],
        "the first node that diverges",
    );
    let idle = sandbox.model("m.onnx --dim batch=2 -b cpu -b ndarray:rest=cpu").results().remove(1);
    assert_has(text(&idle["reason"]), "it has none of the model's steps");
    sandbox
        .model("m.onnx --dim batch=2 -b ndarray:rest=cpus")
        .exits(2)
        .says("must name an installed plugin");
    sandbox.run("-r add/shape=4 -b ndarray:rest=cpu").exits(2).says("in `etalon model`");
}

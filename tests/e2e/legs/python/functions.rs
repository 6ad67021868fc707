//! What a function is given, and what it may return.

use super::{installation, reason, with_file};
use crate::docs::{blocks, page};
use crate::harness::assert_has;
use crate::model::files::{F32, Graph};

#[test]
fn the_guides_file_passes_and_takes_only_the_cases_that_it_names() {
    let Some(sandbox) = installation() else { return };
    sandbox.write("work/mine.py", &blocks(&page("docs/python.md"), "python")[0]);
    let taken = "softmax/shape=5x7/axis=0,gemm/m=5/n=6/k=7/trans_a=t/order=col/ldc=9,gemm/dtype=c64/size=3/trans_b=t";
    sandbox.run(&format!("-b ./mine.py -r {taken}")).all_ok(3);
    sandbox.check("-b ./mine.py -r softmax/dtype=f32").exits(0);
    let others = "gemm/size=3/alpha=2,gemm/size=3/beta=1,gemm/dtype=c32/size=3/trans_a=c,softmax/shape=3/pass=backward";
    let ran = sandbox.check(&format!("-b ./mine.py -b cpu -r {others}")).exits(4);
    let reasons = Vec::from_iter(
        ran.results().into_iter().step_by(2).map(|result| result["reason"].to_string()),
    );
    for (reason, why) in
        reasons.iter().zip(["`alpha`", "`beta`", "`conjugate_a`", "no function softmax_backward"])
    {
        assert_has(reason, why);
    }
}

#[test]
fn an_attribute_that_is_not_named_must_have_its_default() {
    let source = "def sum(x): return x.sum()
def leaky_relu(x): return np.where(x > 0, x, x * x.dtype.type(0.01))
def softmax(x): return np.exp(x - np.logaddexp.reduce(x.astype(float), -1)[..., None]).astype(x.dtype)";
    let Some(sandbox) = with_file(source) else { return };
    let cases = "sum/shape=3x4,sum/shape=3x4/axis=0,leaky_relu/shape=9,leaky_relu/shape=9/alpha=0.5,\
        softmax/shape=3x4,softmax/shape=3x4/axis=0";
    let statuses = sandbox.check(&format!("-b ./mine.py -r {cases}")).column("status");
    assert_eq!(statuses, ["ok", "unsupported"].repeat(3));
}

#[test]
fn an_exception_is_an_error_with_its_traceback_and_not_implemented_is_unsupported() {
    let source = "def relu(x):
    if x.size == 3: raise NotImplementedError('three is too few')
    if x.size == 4: raise SystemExit(7)
    return np.maximum(x, 0) + 0 * (1 // (x.size - 5))";
    let Some(sandbox) = with_file(source) else { return };
    let ran = sandbox.run("-b ./mine.py -r relu -a shape=3..6").exits(4);
    assert_eq!(ran.column("status"), ["unsupported", "error", "error", "ok"]);
    let reasons = Vec::from_iter(
        ran.results().iter().map(|result| result["reason"].as_str().unwrap_or_default().to_owned()),
    );
    assert_has(&reasons[0], "three is too few");
    for part in ["ZeroDivisionError", "mine.py\", line 5, in relu"] {
        assert_has(&reasons[2], part);
    }
    assert!(!reasons[2].contains("etalon_worker"), "{}", reasons[2]);
}

#[test]
fn a_wrong_shape_dtype_or_type_is_wrong() {
    let source = "def relu(x, *, fault='none'):
    z = np.maximum(x, 0)
    return {'shape': z.T, 'dtype': z.astype(float), 'list': iter(z), 'nothing': None}[fault]";
    let Some(sandbox) = with_file(source) else { return };
    for (fault, why) in [
        ("shape", "with the shape (3, 2), not (2, 3)"),
        ("dtype", "in float64, not float32"),
        ("list", "must be a plain ndarray"),
        ("nothing", "returned no `z`"),
    ] {
        let ran = sandbox.run(&format!("-b ./mine.py:fault={fault} -r relu/shape=2x3")).exits(3);
        assert_has(&reason(&ran), why);
    }
}

#[test]
fn keyword_only_parameters_are_options_in_the_types_of_their_defaults() {
    let source = "def relu(x, *, block=8, scale=1.0, fast=False):
    assert (block, scale, fast) == (16, 0.5, True)
    return np.maximum(x, 0)";
    let Some(sandbox) = with_file(source) else { return };
    let run = |options: &str| sandbox.run(&format!("-b ./mine.py:{options} -r relu/shape=9"));
    run("block=16,scale=0.5,fast=TRUE").all_ok(1);
    run("block=many").exits(2).says("block=many: it must be an integer");
    run("blok=16").exits(2).says("it takes block, compile, device, fast, python, scale, threads");
}

#[test]
fn a_returned_operand_accumulates_and_a_returned_view_is_copied() {
    let source = "def axpy(x, y, alpha): return y + alpha * x
def transpose(x, permutation): return x.transpose(permutation)
def dot(x, y): return float(x @ y)
def dense_backward(dz, x, w): return dz @ w, dz.T @ x, dz.sum(0)";
    let Some(sandbox) = with_file(source) else { return };
    let cases =
        "saxpy/n=9,transpose/shape=3x4,sdot/n=5,dense/rows=2/size=3/pass=backward/bias=true";
    let ran = sandbox.run(&format!("-b ./mine.py -r {cases}")).all_ok(4);
    assert_eq!(ran.results()[0]["warnings"].to_string(), "[]");
}

#[test]
fn a_lowered_model_runs_on_a_file() {
    let Some(sandbox) = with_file("def neg(x): return -x\ndef relu(x): return np.maximum(x, 0)")
    else {
        return;
    };
    Graph::default()
        .input("x", F32, "80")
        .node("h = Neg x")
        .node("y = Relu h")
        .output("y")
        .save(&sandbox);
    let ran = sandbox.model("m.onnx -b ./mine.py").all_ok(1);
    assert_eq!(ran.results()[0]["model"]["steps_checked"], 2);
}

#[test]
fn weights_in_a_block_format_are_bytes() {
    let source = "def dense(x, w, format):
    assert format == 'q8_0' and w.dtype == np.uint8
    blocks = w.reshape(len(w), -1, 34)
    weights = blocks[..., :2].copy().view(np.float16).astype(np.float32) * blocks[..., 2:].view(np.int8)
    return x @ weights.reshape(len(w), -1).T";
    let Some(sandbox) = with_file(source) else { return };
    sandbox.check("-b ./mine.py -r dense/format=q8_0/rows=2/inputs=64/outputs=3").all_ok(1);
}

//! Files that nothing could run.

use std::os::unix::fs::symlink;

use super::files::{F32, Graph, floats, perceptron};
use crate::harness::Sandbox;

#[test]
fn a_file_that_is_no_whole_model_is_refused_with_the_cause() {
    let (sandbox, whole) = (Sandbox::new(), perceptron(1.0).model());
    let whole = whole.as_ref();
    let x = Graph::default().input("x", F32, "2");
    let cycle = x.clone().node("a = Add x b").node("b = Relu a").output("b").model();
    let orphan = x.clone().node("y = Add x ghost").output("y").model();
    let misfit = x.weight("w", &[3], |_| 1.0).node("y = Add x w").output("y").model();
    for (bytes, cause) in [
        (&whole[..whole.len() / 2], "it is cut off or damaged"),
        (&whole[..whole.len() - 4], "it names no opset"),
        (b"", "it is empty"),
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
            "a Git LFS pointer",
        ),
        (b"<!DOCTYPE html>", "it is not an ONNX model"),
        (cycle.as_ref(), "its graph has a cycle, through"),
        (orphan.as_ref(), "`y_node` reads `ghost`, which nothing makes"),
        (misfit.as_ref(), "it is not valid on these inputs:\nAdd `y_node`"),
    ] {
        sandbox.write("work/m.onnx", bytes);
        sandbox.model("m.onnx -b cpu --out run").exits(2).says(cause);
        assert!(!sandbox.path("work/run").exists());
    }
}

#[test]
fn shapes_that_cannot_fit_in_memory_are_refused() {
    let sandbox = Sandbox::new();
    Graph::default()
        .input("a", F32, "n 1")
        .input("b", F32, "1 n")
        .node("y = Add a b")
        .output("y")
        .save(&sandbox);
    for size in ["2000000", "1000000000000", "18446744073709551615"] {
        sandbox
            .model(&format!("m.onnx -b cpu --dim n={size}"))
            .exits(2)
            .says("cannot fit in memory");
    }
}

fn with_data_at(location: &str) -> Graph {
    Graph::default()
        .input("x", F32, "2")
        .external("w", &[2], location)
        .node("y = Add x w")
        .output("y")
}

/// Lays a model and its data out as a Hugging Face cache does, and gives the path to run.
pub fn in_a_cache(sandbox: &Sandbox) -> &'static str {
    sandbox.write("work/hub/blobs/1", with_data_at("model.onnx_data").model());
    sandbox.write("work/hub/blobs/2", floats([10.0, 20.0]));
    let folder = sandbox.path("work/hub/snapshots/0/onnx");
    std::fs::create_dir_all(&folder).unwrap();
    symlink("../../../blobs/1", folder.join("model.onnx")).unwrap();
    symlink("../../../blobs/2", folder.join("model.onnx_data")).unwrap();
    sandbox.write("work/y.npy", super::files::npy("<f4", false, "(2,)", &floats([11.0, 22.0])));
    "hub/snapshots/0/onnx/model.onnx --input-values 1,2 --expect y.npy"
}

#[test]
fn external_data_is_read_through_the_links_of_a_cache() {
    let sandbox = Sandbox::new();
    sandbox.model(&format!("{} -b cpu", in_a_cache(&sandbox))).all_ok(1);
}

#[test]
fn external_data_outside_the_models_folder_or_not_whole_is_refused() {
    let sandbox = Sandbox::new();
    let outside = sandbox.write("outside.bin", floats([1.0, 2.0]));
    symlink(&outside, sandbox.path("work/link.bin")).unwrap();
    sandbox.write("work/short.bin", floats([1.0]));
    for (location, cause) in [
        ("../outside.bin", "folder"),
        (outside.to_str().unwrap(), "folder"),
        ("link.bin", "folder"),
        ("absent.bin", "absent.bin"),
        ("short.bin", "`w`"),
    ] {
        with_data_at(location).save(&sandbox);
        sandbox.model("m.onnx -b cpu").exits(2).says(cause);
    }
}

#[test]
fn no_file_that_the_run_reads_is_written_over() {
    let sandbox = Sandbox::new();
    perceptron(1.0).save(&sandbox);
    sandbox.model("m.onnx --dim batch=1 --trace ./m.onnx").exits(2).says("not written over");
    assert_eq!(
        std::fs::read(sandbox.path("work/m.onnx")).unwrap(),
        perceptron(1.0).model().as_ref()
    );
}

//! ggml, which is also a second opinion on the block formats and their bounds.

use std::collections::BTreeSet;
use std::path::PathBuf;

use etalon_ops::Case;
use serde_json::Value;

use crate::api_log::ApiLog;
use crate::harness::{Sandbox, assert_has, root, skip, text, vendor_folder};
use crate::sample::sample;
use crate::support::supported;

const IN_ALL_FLOATS: &str = "abs,neg,exp,log,sqrt,reciprocal,sin,cos,tanh,sigmoid,relu,leaky_relu,gelu,floor,clip,\
    cast,add,subtract,multiply,divide,sum,mean,norm1,norm2,reduce_dot,cosine_similarity,euclidean_distance,\
    manhattan_distance,variance,standard_deviation,transpose,slice,concat,pad,img_crop,gather,gemv,gemm,\
    batch_matmul,dense,conv2d,convolve,max_pool,avg_pool,softmax,batch_norm,layer_norm,attention,rms_norm,rope,swiglu";
const IN_F32: &str = "swap,scal,copy,axpy,dot,asum,ger";
/// Those of which it has only some forms, and not that of the example that `etalon ops` asks about.
const IN_PART: &str = "pow,trsv,trsm";
/// Their kernels lose NaN, or make one of -inf.
const WRONG_ON_SPECIAL_VALUES: [&str; 4] = ["relu", "leaky_relu", "clip", "gelu"];
const ABSENCES: [&str; 9] = [
    "ggml has no cast in",
    "ggml has no gradient of",
    "ggml has no negative strides",
    "ggml has no power but",
    "ggml pads both ends",
    "ggml rounds the activations",
    "ggml's conversion to i32",
    "ggml's mean counts the padding",
    "ggml_solve_tri takes only",
];

fn prefix() -> PathBuf {
    vendor_folder().join("ggml")
}

fn sandbox() -> Option<Sandbox> {
    if !prefix().join("lib/libggml.so").exists() {
        skip("ggml");
        return None;
    }
    let sandbox = Sandbox::with_plugin("ggml");
    sandbox.share_vendor_folder();
    Some(sandbox)
}

/// One in so many of the edge cases of each op in each number format.
fn sampled(sandbox: &Sandbox, one_in: usize) -> Vec<Case> {
    let mut cases = sandbox.cases_of(&format!("-r {IN_ALL_FLOATS},{IN_F32},{IN_PART}"), 5000);
    cases.retain(|case| ["f32", "f16", "bf16"].contains(&case.dtype().to_string().as_str()));
    sample(cases, one_in, |case| case.routine().to_string())
}

/// Asserts that each result is `ok`, or an absence or a bug that the manual lists, and that most are `ok`.
#[track_caller]
fn assert_listed(results: &[Value], more_absences: &[&str]) {
    for result in results {
        let (op, reason) =
            (text(&result["case"]).split('/').next().unwrap(), || text(&result["reason"]));
        let is_listed = match text(&result["status"]) {
            "ok" => true,
            "unsupported" => {
                ABSENCES.iter().chain(more_absences).any(|own| reason().starts_with(own))
            }
            "wrong" => {
                WRONG_ON_SPECIAL_VALUES.contains(&op) && reason().contains("[special inputs")
            }
            _ => false,
        };
        assert!(is_listed, "{result}");
    }
    let passed = results.iter().filter(|result| result["status"] == "ok").count();
    assert!(passed * 10 > results.len() * 7, "{passed} of {}", results.len());
}

#[test]
fn it_passes_each_op_that_it_has_but_for_what_the_manual_lists() {
    let Some(sandbox) = sandbox() else { return };
    let cases = sandbox.select(&sampled(&sandbox, 10));
    assert_listed(
        &sandbox.check(&format!("-b ggml {cases} --threads 2 --no-shrink")).results(),
        &[],
    );
    // A run has no special values.
    let ops = WRONG_ON_SPECIAL_VALUES.join(",");
    sandbox
        .run(&format!(
            "-b ggml -r {ops} -a shape=5x37 -a dtype=f32,f16,bf16 -a in_place=false,true"
        ))
        .all_ok(24);
}

#[test]
fn etalon_ops_lists_what_it_has_and_each_other_op_says_why_not() {
    let Some(sandbox) = sandbox() else { return };
    let in_floats = IN_ALL_FLOATS
        .split(',')
        .flat_map(|op| ["f32", "f16", "bf16"].map(|own| format!("{op}/{own}")));
    let expected =
        BTreeSet::from_iter(in_floats.chain(IN_F32.split(',').map(|op| format!("{op}/f32"))));
    let found = supported(&sandbox.etalon("ops --format json").exits(0), "ggml");
    assert_eq!(Vec::from_iter(expected.difference(&found)), [""; 0]);
    let is_partial = |own: &&String| {
        own.starts_with("cast/") || IN_PART.contains(own.split('/').next().unwrap())
    };
    assert_eq!(found.difference(&expected).find(|own| !is_partial(own)), None);

    let ran = sandbox.check("-b ggml -r gemm/dtype=i8/size=2,argmax/shape=3,lrn/channels=2/size=2");
    let reasons = ["ggml has no gemm in i8", "the last of any ties", "ggml has no lrn"];
    ran.column("reason").iter().zip(reasons).for_each(|(whole, part)| assert_has(whole, part));
}

#[test]
fn each_format_passes_with_and_without_repacking_and_with_gaps_between_its_rows() {
    let Some(sandbox) = sandbox() else { return };
    let formats = "-a format=f16,q8_0,q4_0,q5_0,q4_k,q5_k,q6_k,mxfp4";
    let shapes = "dense/inputs=512/outputs=7/rows=3,dense/inputs=256/outputs=32/rows=9/view=padded/bias=true";
    sandbox.check(&format!("-b ggml -r {shapes} {formats} --threads 2")).all_ok(16);
}

#[test]
fn it_runs_decoders_in_each_format() {
    let Some(sandbox) = sandbox() else { return };
    sandbox.write_decoders();
    sandbox.model("f32.gguf q8_0.gguf q4_0.gguf -b ggml --prompt 70 --generate 5 --depth 0,300 --threads 1").all_ok(12);
}

#[test]
fn constant_weights_go_to_an_extra_buffer_and_the_product_is_the_only_node() {
    let Some(sandbox) = sandbox() else { return };
    // No extra buffer type takes an odd number of outputs.
    let cases = "dense/format=q4_0/inputs=64/outputs=32,dense/format=q4_0/inputs=64/outputs=31";
    let ran = sandbox.run(&format!("-b ggml -r {cases} --threads 2 --api-log --out run")).all_ok(2);
    let facts = &ran.json()["run"]["backends"][0]["facts"];
    assert!(facts["library_version"] == "1.0.0" && ran.results()[0]["threads"] == 2, "{facts}");
    assert_has(text(&facts["library"]), "libggml-cpu.so");
    let graphs = Vec::from_iter(ran.results().iter().map(|result| {
        ApiLog::of(&sandbox, result).arguments_of("ggml_backend_graph_compute_async").remove(0)
    }));
    let extra = text(&facts["extra_buffer_types"]).split(' ').next().unwrap();
    assert_eq!(graphs, [extra, ""].map(|own| format!("nodes=[MUL_MAT], weights=[{own}]")));
}

#[test]
fn weights_in_bf16_round_the_activations_only_where_math_allows_it() {
    let Some(sandbox) = sandbox() else { return };
    let ran = sandbox.check("-b ggml -b ggml:math=bf16 -r dense/format=bf16/size=40/rows=5");
    assert_eq!(ran.column("status"), ["unsupported", "ok"]);
    assert_has(text(&ran.results()[0]["reason"]), "needs math=bf16");
}

#[test]
fn a_model_runs_step_by_step() {
    let Some(sandbox) = sandbox() else { return };
    let model = root().join("tests/models/example.onnx");
    sandbox.model(&format!("{} -b cpu -b ggml --dim batch=2", model.display())).all_ok(2);
}

#[test]
fn another_device_gets_aligned_contiguous_tensors_and_only_the_ops_that_it_has() {
    let Some(sandbox) = sandbox() else { return };
    let prefix = prefix().display().to_string();
    let flags = [
        &format!("-I{prefix}/include"),
        "-Wl,--no-as-needed",
        &format!("{prefix}/lib/libggml.so"),
        &format!("-Wl,-rpath,{prefix}/lib"),
    ];
    let library =
        sandbox.compile(root().join("tests/stand-in/ggml_device.c"), "gpu/libggml.so", &flags);
    let spec = format!("ggml:lib={}", library.trim_end_matches("/libggml.so"));
    sandbox.check(&format!("-b {spec} -r abs/shape=2")).exits(4).says("name another by device=");
    sandbox.check(&format!("-b {spec},device=vulkan0 -r abs/shape=2")).exits(2).says("0 is CPU: ");

    let ran = sandbox.check(&format!(
        "-b {spec},device=cpu {} --no-shrink",
        sandbox.select(&sampled(&sandbox, 25))
    ));
    assert_eq!(ran.json()["run"]["backends"][0]["facts"]["device_kind"], "gpu");
    assert_listed(&ran.results(), &["this ggml device has no such SIN"]);
    let ran = sandbox.check(&format!("-b {spec},device=0 -r sin/shape=2,dense/format=f16/size=2"));
    assert_eq!(ran.column("status"), ["unsupported", "unsupported"]);
}

#[test]
fn a_version_whose_type_numbers_cannot_be_confirmed_is_refused() {
    let sandbox = Sandbox::with_plugin("ggml");
    let refusal =
        |library: &str| sandbox.run(&format!("-b ggml:lib={library} -r gemm/size=2")).exits(4);
    for (flag, why) in [
        ("-DVERSION=\"2.0.0\"", "ggml 2.0.0, but must be 0.x or 1.x"),
        ("-DQ4_K=11", "cannot be confirmed: type 12 is `NONE`, but must be q4_k"),
        ("-DQ6_K_BYTES=212", "its q6_K has 256 numbers in 212 bytes, but must have 256 in 210"),
        // With every number confirmed, it is asked for its first function.
        ("-DRIGHT", "it has no ggml_backend_load_all_from_path"),
    ] {
        refusal(&sandbox.compile(root().join("tests/stand-in/ggml_version.c"), "ggml.so", &[flag]))
            .says(why);
    }
    refusal(&sandbox.compile("fortran_sgemm.c", "other.so", &[])).says("is not ggml");
    refusal(".").says("has no libggml.so");
}

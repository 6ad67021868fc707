//! Seeded cases for each method of `cpu`, large enough for several blocks, bands and threads.

use etalon_ops::Case;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

/// On both sides of the widths of vectors, tiles and panels.
fn count(most: usize) -> impl Strategy<Value = usize> {
    prop_oneof![1..5usize, select(vec![8, 15, 16, 17, 32, 48, 64, 65, 80]), 1..most]
}

fn pair(each: std::ops::Range<usize>) -> impl Strategy<Value = String> {
    (each.clone(), each).prop_map(|(down, across)| format!("{down}x{across}"))
}

/// One of these ways to go on with an id.
fn any_of(parts: &'static [&'static str]) -> impl Strategy<Value = &'static str> {
    select(parts)
}

fn image() -> impl Strategy<Value = String> {
    let size = || prop_oneof![1..9usize, 9..40usize, Just(32)];
    (select(vec![1, 1, 2, 3]), size(), size(), any_of(&["nchw", "nhwc"])).prop_map(
        |(batch, height, width, layout)| {
            format!("batch={batch}/height={height}/width={width}/layout={layout}")
        },
    )
}

fn window() -> impl Strategy<Value = String> {
    let usual = any_of(&[
        "kernel=1",
        "kernel=3/pad=1",
        "kernel=3/pad=1/stride=2",
        "kernel=5/pad=2",
        "kernel=7/pad=3",
    ]);
    let any =
        (pair(1..8), pair(0..4), pair(0..4), pair(1..4)).prop_map(|(kernel, pad, end, stride)| {
            format!("kernel={kernel}/pad={pad}/pad_end={end}/stride={stride}")
        });
    prop_oneof![usual.prop_map(str::to_owned), any]
}

fn convolution() -> impl Strategy<Value = String> {
    let plain = (count(200), count(300))
        .prop_map(|(channels, filters)| format!("channels={channels}/filters={filters}"));
    let grouped = (2..5usize, count(40), count(40)).prop_map(|(groups, channels, filters)| {
        format!("groups={groups}/channels={}/filters={}", groups * channels, groups * filters)
    });
    let depthwise = count(300)
        .prop_map(|channels| format!("depthwise=true/channels={channels}/filters={channels}"));
    let pass = any_of(&[
        "",
        "/pass=backward",
        "/pass=backward/bias=true/dilation=2x3",
        "/weights=constant",
        "/weights=constant/bias=true/activation=relu",
        "/weights=constant/residual=true/activation=relu6/dilation=2",
        "/bias=true/residual=true/activation=gelu",
    ]);
    (prop_oneof![3 => plain, 1 => grouped, 2 => depthwise], image(), window(), pass).prop_map(
        |(channels, image, window, pass)| format!("conv2d/{channels}/{image}/{window}{pass}"),
    )
}

fn layer() -> impl Strategy<Value = String> {
    let windowed = (any_of(&["max_pool", "avg_pool", "avg_pool/count_pad=true"]), window())
        .prop_map(|(op, window)| format!("{op}/{window}"));
    let others = any_of(&["batch_norm", "batch_norm", "lrn", "lrn/beta=0.6/window=3"])
        .prop_map(str::to_owned);
    let of_images = (prop_oneof![windowed, others], count(300), image())
        .prop_map(|(op, channels, image)| format!("{op}/channels={channels}/{image}"));
    let of_lines = (any_of(&["softmax", "layer_norm"]), count(200), count(1500))
        .prop_map(|(op, lines, len)| format!("{op}/shape={lines}x{len}"));
    (prop_oneof![3 => of_images, 1 => of_lines], any_of(&["forward", "backward"]))
        .prop_map(|(layer, pass)| format!("{layer}/pass={pass}"))
}

fn product() -> impl Strategy<Value = String> {
    let form = any_of(&[
        "gemm/m=M/n=N/k=K/beta=2",
        "gemm/m=M/n=N/k=K/trans_a=t/trans_b=t",
        "dense/rows=M/outputs=N/inputs=K/weights=constant/bias=true/residual=true/activation=gelu",
        "batch_matmul/batch=3/m=M/n=N/k=K/trans_b=t",
        "trmm/m=M/n=N/diag=unit",
        "trmm/m=M/n=N/side=right",
        "trmm/m=M/n=N/side=right/trans_a=t",
        "syr2k/n=N/k=K",
        "transpose/shape=3xMxN/permutation=0x2x1",
    ]);
    (form, count(300), count(300), count(1200)).prop_map(|(form, m, n, k)| {
        form.replace('M', &m.to_string()).replace('N', &n.to_string()).replace('K', &k.to_string())
    })
}

fn low_precision() -> impl Strategy<Value = String> {
    let (half, turned) = (|| any_of(&["f16", "bf16"]), || any_of(&["n", "t"]));
    let gemm = (any_of(&["f16", "bf16", "bf16/out=f32", "i8"]), turned(), turned(), 0..2usize)
        .prop_map(|(dtype, a, b, beta)| {
            format!("gemm/dtype={dtype}/m=M/n=N/k=K/trans_a={a}/trans_b={b}/beta={beta}")
        });
    let formats = any_of(&["f16", "bf16", "q8_0", "q4_0", "q5_0", "q4_k", "q5_k", "q6_k", "mxfp4"]);
    let after =
        any_of(&["", "/bias=true/activation=relu", "/dtype=bf16/residual=true/view=transposed"]);
    let dense = (formats, 1..20usize, after).prop_map(|(format, blocks, after)| {
        format!("dense/format={format}/rows=M/outputs=N/inputs={}{after}", 256 * blocks)
    });
    let ops = any_of(&[
        "add",
        "maximum",
        "relu",
        "exp",
        "tanh",
        "sum",
        "variance",
        "argmax",
        "softmax",
        "layer_norm",
    ]);
    let array = (ops, half(), any_of(&["dense", "padded", "transposed"]))
        .prop_map(|(op, dtype, view)| format!("{op}/dtype={dtype}/shape=MxK/view={view}"));
    (prop_oneof![gemm, dense, array], count(100), count(300), count(3000)).prop_map(
        |(form, m, n, k)| {
            form.replace('M', &m.to_string())
                .replace('N', &n.to_string())
                .replace('K', &k.to_string())
        },
    )
}

/// In f32 and f64.
pub fn cases(count: usize) -> Vec<Case> {
    let ids = (
        prop_oneof![4 => convolution(), 2 => layer(), 2 => product()],
        any_of(&["f32", "f32", "f64"]),
    );
    drawn(ids.prop_map(|(id, dtype)| format!("{id}/dtype={dtype}")), count)
}

pub fn low_precision_cases(count: usize) -> Vec<Case> {
    drawn(low_precision(), count)
}

/// Always the same ones. Draws that make no case, or a slow one, are left out.
fn drawn(ids: impl Strategy<Value = String>, count: usize) -> Vec<Case> {
    let mut runner = TestRunner::deterministic();
    let draws =
        std::iter::repeat_with(|| ids.new_tree(&mut runner).unwrap().current()).take(3 * count);
    let is_quick =
        |case: &Case| case.signature().cost.flops < 2e7 && case.signature().cost.bytes < 1.5e6;
    let valid = draws.filter_map(|id| id.parse().ok());
    let cases = Vec::from_iter(valid.filter(is_quick).take(count));
    assert_eq!(cases.len(), count);
    cases
}

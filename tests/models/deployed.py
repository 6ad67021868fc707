"""Writes small models with what deployed files hold and ONNX's own tests lack, and lists them in names.txt.

    python3 deployed.py FOLDER

ONNX Runtime is the second opinion on them. In a node, a shape is an input, and an array is a weight.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

RANDOM = np.random.default_rng(0)
MS = {"domain": "com.microsoft"}


def weights(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def ints(values, dtype=np.int32):
    return np.array(values, dtype)


def floats(*values):
    return np.array(values, np.float32)


def node(operator, inputs, outputs=("y",), **attributes):
    names, fed, stored = [], [], []
    for index, given in enumerate(inputs):
        names.append("" if given is None else f"input{index}")
        if isinstance(given, tuple):
            fed.append(helper.make_tensor_value_info(names[-1], TensorProto.FLOAT, given))
        elif given is not None:
            stored.append(numpy_helper.from_array(given, names[-1]))
    made = [helper.make_empty_tensor_value_info(name) for name in outputs if name]
    return helper.make_graph([helper.make_node(operator, names, outputs, **attributes)], "one", fed, made, stored)


def recurrent(operator, gates, **attributes):
    inputs = [(5, 3, 4), weights(2, gates * 6, 4), weights(2, gates * 6, 6), weights(2, 2 * gates * 6), ints([5, 2, 3])]
    states = [(2, 3, 6), (2, 3, 6), weights(2, 18)] if operator == "LSTM" else [(2, 3, 6)]
    outputs = ["y", "h", "c"][: 3 if operator == "LSTM" else 2]
    return node(operator, inputs + states, outputs, hidden_size=6, direction="bidirectional", **attributes)


def grouped(new, past, qkv, **attributes):
    cache, tables = (1, 2, past, 16), [weights(20, 8), weights(20, 8)] if attributes.get("do_rotary") else []
    inputs = [*qkv, cache, cache, ints([past + new - 1]), ints(past + new), *tables]
    return node("GroupQueryAttention", inputs, ["y", "k", "v"], num_heads=4, kv_num_heads=2, **attributes, **MS)


def text(graph):
    return onnx.parser.parse_graph(graph)


X, MASK = (2, 5, 12), ints([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
PROJECTED, NORM = [X, weights(12, 36), weights(36)], [weights(12), weights(12)]
SUMMED = ["y", "", "", "sum"]
GRAPHS = {
    "attention": node("Attention", PROJECTED, num_heads=3, **MS),
    "attention-mask": node("Attention", [*PROJECTED, MASK, None, (1, 3, 5, 5)], num_heads=3, scale=0.3, **MS),
    "attention-lengths": node("Attention", [*PROJECTED, ints([2, 4])], num_heads=3, unidirectional=1, **MS),
    "attention-past": node(
        "Attention", [*PROJECTED, None, (2, 2, 3, 4, 4)], ["y", "present"], num_heads=3, unidirectional=1, **MS
    ),
    "attention-widths": node("Attention", PROJECTED, num_heads=3, qkv_hidden_sizes=[9, 9, 18], **MS),
    "multi-head": node("MultiHeadAttention", [(2, 3, 12), X, X, weights(36), MASK], num_heads=2, **MS),
    "multi-head-past": node(
        "MultiHeadAttention",
        [X, X, X, None, None, None, (2, 2, 3, 6), (2, 2, 3, 6)],
        ["y", "k", "v"],
        num_heads=2,
        unidirectional=1,
        **MS,
    ),
    "grouped-prefill": grouped(6, 0, [(1, 6, 64), (1, 6, 32), (1, 6, 32)], do_rotary=1, local_window_size=3),
    "grouped-decode": grouped(1, 7, [(1, 1, 128), None, None], do_rotary=1, rotary_interleaved=1, scale=0.2),
    "rotary": node("RotaryEmbedding", [X, ints([3], np.int64), weights(9, 2), weights(9, 2)], **MS),
    "rotary-partial": node(
        "RotaryEmbedding",
        [(2, 3, 5, 8), MASK.astype(np.int64), weights(9, 2), weights(9, 2)],
        interleaved=1,
        rotary_embedding_dim=4,
        num_heads=3,
        **MS,
    ),
    "skip": node("SkipLayerNormalization", [X, (5, 12), *NORM, weights(12)], SUMMED, epsilon=0.1, **MS),
    "skip-simplified": node("SkipSimplifiedLayerNormalization", [X, X, *NORM], SUMMED, epsilon=0.1, **MS),
    "simplified": node("SimplifiedLayerNormalization", [X, weights(5, 12)], axis=1, epsilon=0.1),
    "embed": node(
        "EmbedLayerNormalization",
        [3 * MASK, MASK[::-1].copy(), weights(7, 12), weights(6, 12), weights(2, 12), *NORM, MASK],
        ["y", "kept", "sum"],
        **MS,
    ),
    "fused-matmul": node("FusedMatMul", [(4, 2, 3), (2, 5, 4)], transBatchA=1, transA=1, transB=1, alpha=0.5, **MS),
    "bias-gelu": node("BiasGelu", [X, weights(12)], **MS),
    "fast-gelu": node("FastGelu", [X, weights(12)], **MS),
    "gelu": node("Gelu", [X], **MS),
    "quick-gelu": node("QuickGelu", [X], **MS),
    "lstm": recurrent("LSTM", 4, clip=1.5),
    "lstm-coupled": recurrent("LSTM", 4, input_forget=1),
    "gru": recurrent("GRU", 3),
    "gru-linear": recurrent("GRU", 3, linear_before_reset=1),
    "rnn": recurrent("RNN", 1, activations=["Relu", "Tanh"]),
    "conv3d": node(
        "Conv",
        [(2, 4, 7, 5, 6), weights(6, 2, 3, 2, 3), weights(6)],
        group=2,
        strides=[2, 1, 2],
        dilations=[2, 1, 1],
        pads=[1, 0, 1, 2, 1, 0],
    ),
    "transposed": node(
        "ConvTranspose",
        [(2, 4, 5, 6), weights(4, 3, 3, 4), weights(6)],
        group=2,
        strides=[2, 3],
        dilations=[2, 1],
        pads=[1, 0, 0, 2],
        output_padding=[1, 2],
    ),
    "transposed-1d": node("ConvTranspose", [(1, 4, 9), weights(4, 2, 8), weights(2)], strides=[4], pads=[2, 2]),
    "resize": node("Resize", [(1, 3, 5, 7), None, floats(1, 1, 2, 0.6)], mode="linear"),
    "stft": node("STFT", [(2, 50, 1), ints(4, np.int64), weights(12), ints(12, np.int64)]),
    "einsum": node("Einsum", [(2, 3, 4, 5), (3, 5, 6), weights(6, 2)], equation="b...ij,...jk,kb->i...b"),
    "einsum-outer": node("Einsum", [(3, 3, 2), (4,)], equation="iib,a"),
    "running-sum": node("CumSum", [(3, 37, 2), ints(1)], exclusive=1, reverse=1),
    "scatter": node("ScatterND", [(6, 3), ints([[4], [1], [4], [0], [4], [1]], np.int64), (6, 3)], reduction="add"),
    "top-k": node("TopK", [(4, 90, 3), ints([7], np.int64)], ["y", "places"], axis=1, largest=0),
    "heads": text(
        """attending (float[2, 9, 3, 8] q, float[2, 3, 11, 8] k, float[2, 3, 11, 8] v) => (float[2, 3, 9, 8] y) {
            root = Constant<value = float {0.3}>()
            heads = Transpose<perm = [0, 2, 1, 3]>(q)
            turned = Transpose<perm = [0, 1, 3, 2]>(k)
            products = MatMul(heads, turned)
            scores = Div(products, root)
            weights = Softmax(scores)
            y = MatMul(weights, v)
        }"""
    ),
    "loop": text(
        """doubling (float[70] x) => (float[70] y, float[N] totals) {
            one = Constant<value = float {1}>()
            limit = Constant<value = float {2000}>()
            yes = Constant<value = bool {1}>()
            y, totals = Loop("", yes, x) <body = trip (int64 index, bool go, float[70] old) => (bool on, float[70] new, float total) {
                size = Abs(old)
                twice = Add(size, size)
                new = Add(twice, one)
                total = ReduceSum<keepdims = 0>(new)
                on = Less(total, limit)
            }>
        }"""
    ),
}

for name, graph in GRAPHS.items():
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=opsets), Path(sys.argv[1]) / f"{name}.onnx")
(Path(sys.argv[1]) / "names.txt").write_text("\n".join(GRAPHS))

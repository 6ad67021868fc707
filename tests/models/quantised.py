"""Writes small quantised models, and lists each in steps.txt with the op of a step that it must be lowered to.

    python3 quantised.py FOLDER

ONNX Runtime is the second opinion on them. Weights stay within 7 bits, because it saturates beyond those without VNNI.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

RANDOM = np.random.default_rng(0)


def signed(*shape):
    return RANDOM.integers(-63, 64, shape).astype(np.int8)


def unsigned(*shape):
    return RANDOM.integers(0, 256, shape).astype(np.uint8)


def scales(*shape):
    return RANDOM.uniform(0.002, 0.004, shape).astype(np.float32)


def reals(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


SHARED = {"s": np.float32(1 / 120), "t": np.float32(1 / 30), "z": np.uint8(121), "low": np.uint8(0)}
QUANTISE, MS = "q = QuantizeLinear(x, s, z)", "com.microsoft."
DEQUANTISE = "y = DequantizeLinear(r, t, z)"


def n_bits(bits, block, level, zeros):
    blocks = 128 // block
    weights = {"w": unsigned(20, blocks, block * bits // 8).clip(1), "ws": scales(20, blocks), "b": reals(20)}
    if zeros:
        weights["wz"] = unsigned(20, -(-blocks * bits // 8))
    attributes = f"K = 128, N = 20, bits = {bits}, block_size = {block}, accuracy_level = {level}"
    zero_points = "wz" if zeros else '""'
    return "2, 3, 128", f'y = {MS}MatMulNBits<{attributes}>(x, w, ws, {zero_points}, "", b)', weights


MODELS = {
    "qdq-block qadd": (
        "2, 8, 9, 9",
        f"""{QUANTISE} d = DequantizeLinear(q, s, z) f = DequantizeLinear<axis = 0>(w, ws)
        c = Conv<pads = [1, 1, 1, 1]>(d, f, b) cq = QuantizeLinear(c, t, z) cd = DequantizeLinear(cq, t, z)
        e = Conv<pads = [1, 1, 1, 1]>(cd, f) eq = QuantizeLinear(e, t, z) ed = DequantizeLinear(eq, t, z)
        a = Add(ed, cd) p = Relu(a) r = QuantizeLinear(p, t, low) y = DequantizeLinear(r, t, low)""",
        {"w": signed(8, 8, 3, 3), "ws": scales(8), "b": reals(8)},
    ),
    "qdq-scores qmatmul": (
        "2, 7, 24",
        f"""{QUANTISE} d = DequantizeLinear(q, s, z) k = Transpose<perm = [0, 2, 1]>(d)
        kq = QuantizeLinear(k, s, z) kd = DequantizeLinear(kq, s, z) m = MatMul(d, kd)
        r = QuantizeLinear(m, t, z) {DEQUANTISE}""",
        {},
    ),
    "dynamic activation=relu": (
        "2, 5, 40",
        """q, qs, qz = DynamicQuantizeLinear(x) both = Mul(qs, ws) i = MatMulInteger(q, w, qz) f = Cast<to = 1>(i)
        m = Mul(f, both) a = Add(b, m) y = Relu(a)""",
        {"w": signed(40, 19), "ws": scales(19), "b": reals(19)},
    ),
    "unsigned-weights asymmetric=true": (
        "5, 40",
        f"{QUANTISE} r = QLinearMatMul(q, s, z, w, ws, wz, t, z) {DEQUANTISE}",
        {"w": unsigned(40, 19), "ws": scales(19) / 2, "wz": unsigned(19) // 8 + 112},
    ),
    "depthwise qconv2d": (
        "1, 20, 8, 8",
        f"""{QUANTISE} c = QLinearConv<group = 20, strides = [2, 2], pads = [1, 1, 1, 1]>(q, s, z, w, ws, wz, t, z, b)
        a = {MS}QLinearAdd(c, t, z, c, s, z, t, z) m = MaxPool<kernel_shape = [2, 2]>(a)
        r = {MS}QLinearGlobalAveragePool<channels_last = 0>(m, t, z, t, z) {DEQUANTISE}""",
        {"w": signed(20, 1, 3, 3), "ws": scales(20), "wz": np.zeros(20, np.int8), "b": np.int32(signed(20)) * 500},
    ),
    "conv-integer out=f32": (
        "1, 3, 30",
        f"{QUANTISE} i = ConvInteger<pads = [2, 0]>(q, w, z) y = Cast<to = 1>(i)",
        {"w": unsigned(4, 3, 5)},
    ),
    "gemm qdense": (
        "3, 40",
        f"""{QUANTISE} g = {MS}QGemm<transB = 1>(q, s, z, w, ws, wz, b, t, z)
        r = {MS}QLinearMul(g, t, z, g, s, z, t, z) {DEQUANTISE}""",
        {"w": signed(30, 40), "ws": scales(30), "wz": np.zeros(30, np.int8), "b": np.int32(signed(30)) * 500},
    ),
    "optimised-dynamic qdense": (
        "2, 40",
        f"""h = {MS}DynamicQuantizeMatMul(x, w, ws, "", b) q, qs, qz = DynamicQuantizeLinear(h)
        y = {MS}MatMulIntegerToFloat(q, w, qs, ws, qz, "", b)""",
        {"w": signed(40, 40), "ws": scales(40), "b": reals(40)},
    ),
    "4-bits weights=constant": n_bits(4, 16, 0, True),
    "4-bits-in-int8 format=q4_0": n_bits(4, 32, 4, False),
    "4-bits-with-zeros format=q5_0": n_bits(4, 64, 4, True),
    "8-bits format=q8_0": n_bits(8, 32, 4, False),
}

for line, (shape, nodes, weights) in MODELS.items():
    header = '<ir_version: 9, opset_import: ["": 19, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} one (float[{shape}] x) => (y) {{ {nodes} }}")
    read = {name for node in model.graph.node for name in node.input}
    stored = {name: np.asarray(array) for name, array in (SHARED | weights).items() if name in read}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in stored.items())
    onnx.save(model, Path(sys.argv[1]) / f"{line.split()[0]}.onnx")
(Path(sys.argv[1]) / "steps.txt").write_text("\n".join(MODELS))

"""PyTorch, in the user's own Python; it takes compile=true and device=NAME."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.weak import WeakIdKeyDictionary

Axes = tuple[int, ...]
aten = torch.ops.aten
ACTIVATIONS = {"relu": functional.relu, "relu6": functional.relu6, "gelu": functional.gelu}
_WIDENED = WeakIdKeyDictionary()


def _full_precision(x: Tensor) -> Tensor:
    if x.element_size() < 4:
        raise NotImplementedError(f"PyTorch would round partial results to {x.dtype}")
    return x


def _unary(function: Any) -> Callable[..., None]:
    def op(x: Tensor, z: Tensor | None = None) -> None:
        function(x, out=x if z is None else z)

    return op


def _binary(function: Any) -> Callable[..., None]:
    def op(
        x: Tensor, y: Tensor | None = None, z: Tensor | None = None, scalar: float = 0.0
    ) -> None:
        function(x, scalar if y is None else y, out=x if z is None else z)

    return op


def _reduction(function: Any) -> Callable[..., Tensor]:
    def op(x: Tensor, axes: Axes) -> Tensor:
        return function(x, axes)

    return op


def _along_one_axis(function: Any) -> Callable[..., Tensor]:
    def op(x: Tensor, axes: Axes) -> Tensor:
        if 1 < len(axes) < x.ndim:
            raise NotImplementedError("PyTorch takes one axis, or all")
        return function(x, axes[0]) if len(axes) == 1 else function(x)

    return op


abs = _unary(torch.abs)
neg = _unary(torch.neg)
exp = _unary(torch.exp)
log = _unary(torch.log)
sqrt = _unary(torch.sqrt)
reciprocal = _unary(torch.reciprocal)
sin = _unary(torch.sin)
cos = _unary(torch.cos)
tanh = _unary(torch.tanh)
erf = _unary(torch.erf)
sigmoid = _unary(torch.sigmoid)
floor = _unary(torch.floor)
relu = _unary(lambda x, out: torch.clamp_min(x, 0, out=out))
gelu = _unary(aten.gelu.out)

add = _binary(torch.add)
subtract = _binary(torch.sub)
multiply = _binary(torch.mul)
divide = _binary(torch.div)
pow = _binary(torch.pow)
minimum = _binary(torch.clamp_max)
maximum = _binary(torch.clamp_min)
less = _binary(torch.lt)
greater = _binary(torch.gt)
equals = _binary(torch.eq)

sum = _reduction(torch.sum)
mean = _reduction(torch.mean)
reduce_min = _reduction(torch.amin)
reduce_max = _reduction(torch.amax)
norm1 = _reduction(lambda x, axes: torch.linalg.vector_norm(x, 1, axes))
norm2 = _reduction(lambda x, axes: torch.linalg.vector_norm(x, 2, axes))
prod = _along_one_axis(lambda x, *axis: torch.prod(_full_precision(x), *axis))
argmax = _along_one_axis(torch.argmax)
argmin = _along_one_axis(torch.argmin)


def variance(x: Tensor, axes: Axes, correction: int) -> Tensor:
    return torch.var(x, axes, correction=correction)


def standard_deviation(x: Tensor, axes: Axes, correction: int) -> Tensor:
    return torch.std(x, axes, correction=correction)


def leaky_relu(x: Tensor, alpha: float, z: Tensor | None = None) -> None:
    aten.leaky_relu.out(x, alpha, out=x if z is None else z)


def clip(x: Tensor, min: float, max: float, z: Tensor | None = None) -> None:
    torch.clamp(x, min, max, out=x if z is None else z)


def where(condition: Tensor, x: Tensor, y: Tensor | None = None, scalar: float = 0.0) -> Tensor:
    return torch.where(condition, x, scalar if y is None else y)


def cast(x: Tensor, z: Tensor) -> None:
    if z.dtype in (torch.int32, torch.int64):
        raise NotImplementedError("PyTorch does not saturate")
    z.copy_(x)


def relu_backward(dz: Tensor, x: Tensor) -> Tensor:
    return aten.threshold_backward(dz, x, 0)


def leaky_relu_backward(dz: Tensor, x: Tensor, alpha: float) -> Tensor:
    return aten.leaky_relu_backward(dz, x, alpha, False)


def clip_backward(dz: Tensor, x: Tensor, min: float, max: float) -> Tensor:
    return aten.hardtanh_backward(dz, x, min, max)


def gelu_backward(dz: Tensor, x: Tensor) -> Tensor:
    return aten.gelu_backward(dz, x)


def sigmoid_backward(dz: Tensor, z: Tensor) -> Tensor:
    return aten.sigmoid_backward(dz, z)


def tanh_backward(dz: Tensor, z: Tensor) -> Tensor:
    return aten.tanh_backward(dz, z)


def transpose(x: Tensor, z: Tensor, permutation: Axes) -> None:
    z.copy_(x.permute(permutation))


def concat(
    axis: int,
    x: Tensor,
    y1: Tensor | None = None,
    y2: Tensor | None = None,
    y3: Tensor | None = None,
) -> Tensor:
    return torch.cat([part for part in (x, y1, y2, y3) if part is not None], axis)


def gather(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return x.index_select(axis, indices)


def pad(x: Tensor, z: Tensor, before: Axes, value: float) -> Tensor:
    axes = reversed(list(zip(before, x.shape, z.shape)))
    widths = [width for first, old, new in axes for width in (first, new - old - first)]
    return functional.pad(x, widths, value=value)


def batch_matmul(x: Tensor, y: Tensor) -> Tensor:
    return torch.matmul(x, y)


def gemm(a: Tensor, b: Tensor, c: Tensor, alpha: complex, beta: complex) -> None:
    if a.dtype == torch.int8:
        raise NotImplementedError("PyTorch has no public product of i8")
    c.addmm_(a, b, alpha=alpha, beta=beta)


def gemv(a: Tensor, x: Tensor, y: Tensor, alpha: complex, beta: complex) -> None:
    if a.numel() > 0:
        y.addmv_(_full_precision(a), x, alpha=alpha, beta=beta)


def ger(x: Tensor, y: Tensor, a: Tensor, alpha: complex) -> None:
    if alpha != 0:
        a.addr_(x, y, alpha=alpha)


def dot(x: Tensor, y: Tensor) -> Tensor:
    return torch.dot(x, y)


def dotc(x: Tensor, y: Tensor) -> Tensor:
    return torch.vdot(x, y)


def copy(x: Tensor, y: Tensor) -> None:
    y.copy_(x)


def scal(x: Tensor, alpha: complex) -> None:
    x.mul_(alpha)


def axpy(x: Tensor, y: Tensor, alpha: complex) -> None:
    if alpha != 0:
        y.add_(x, alpha=alpha)


def _finished(z: Tensor, r: Tensor | None, activation: str | None) -> Tensor:
    if r is not None:
        z = _full_precision(z).add_(r)
    return z if activation is None else ACTIVATIONS[activation](_full_precision(z))


def dense(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    r: Tensor | None = None,
    activation: str | None = None,
    format: str | None = None,
) -> Tensor:
    if format is not None:
        if x.dtype != torch.float32 or not w.is_floating_point():
            raise NotImplementedError(f"PyTorch has no product of {x.dtype} and {format}")
        # Such weights are constant, so they are widened once, as loading a model in f32 would.
        if w not in _WIDENED:
            _WIDENED[w] = w.float()
        w = _WIDENED[w]
    return _finished(functional.linear(x, w, b), r, activation)


def dense_backward(
    dz: Tensor, outputs: tuple[str, ...], x: Tensor | None = None, w: Tensor | None = None
) -> tuple[Tensor | None, ...]:
    return (
        dz @ w if "dx" in outputs else None,
        dz.T @ x if "dw" in outputs else None,
        dz.sum(0) if "db" in outputs else None,
    )


def conv2d(
    x: Tensor,
    w: Tensor,
    stride: Axes,
    pad: Axes,
    dilation: Axes,
    groups: int,
    b: Tensor | None = None,
    r: Tensor | None = None,
    activation: str | None = None,
) -> Tensor:
    return _finished(functional.conv2d(x, w, b, stride, pad, dilation, groups), r, activation)


def conv2d_backward(
    dz: Tensor,
    x: Tensor,
    w: Tensor,
    stride: Axes,
    pad: Axes,
    dilation: Axes,
    groups: int,
    outputs: tuple[str, ...],
) -> tuple[Tensor, ...]:
    _full_precision(dz)
    wanted = [name in outputs for name in ("dx", "dw", "db")]
    return aten.convolution_backward(
        dz, x, w, [w.shape[0]], stride, pad, dilation, False, [0, 0], groups, wanted
    )


def _within_half(kernel: Axes, pad: Axes) -> Axes:
    if any(2 * own > size for size, own in zip(kernel, pad)):
        raise NotImplementedError("PyTorch pads a pool by at most half of its window")
    return pad


def max_pool(x: Tensor, kernel: Axes, stride: Axes, pad: Axes) -> Tensor:
    return functional.max_pool2d(x, kernel, stride, _within_half(kernel, pad))


def avg_pool(x: Tensor, kernel: Axes, stride: Axes, pad: Axes, count_pad: int) -> Tensor:
    return functional.avg_pool2d(x, kernel, stride, _within_half(kernel, pad), False, count_pad > 0)


def lrn(x: Tensor, window: int, alpha: float, beta: float, k: float) -> Tensor:
    if window % 2 == 0:
        raise NotImplementedError("PyTorch centres an even window otherwise")
    return functional.local_response_norm(_full_precision(x), window, alpha, beta, k)


def softmax(x: Tensor, axis: int) -> Tensor:
    return torch.softmax(x if axis == x.ndim - 1 else _full_precision(x), axis)


def softmax_backward(dz: Tensor, z: Tensor, axis: int) -> Tensor:
    return aten._softmax_backward_data(dz, z, axis, z.dtype)


def softmax_cross_entropy(x: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(_full_precision(x), labels, reduction="none")


# PyTorch saves the reciprocal of the deviation, not the variance, so these are the forms for inference.
def layer_norm(x: Tensor, w: Tensor, b: Tensor, axis: int, epsilon: float) -> Tensor:
    return functional.layer_norm(x, x.shape[axis:], w, b, epsilon)


def batch_norm(
    x: Tensor,
    w: Tensor,
    b: Tensor,
    epsilon: float,
    statistics: str,
    mean: Tensor | None = None,
    variance: Tensor | None = None,
) -> Tensor:
    if statistics != "running":
        raise NotImplementedError("PyTorch saves other statistics")
    return functional.batch_norm(_full_precision(x), mean, variance, w, b, False, 0.0, epsilon)


def rms_norm(x: Tensor, w: Tensor, epsilon: float) -> Tensor:
    return functional.rms_norm(x, w.shape, w, epsilon)


def _wide(x: Tensor) -> Tensor:
    """Half precision as f32, so that a result of several operations is rounded once."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(_wide(gate)).mul_(up).to(gate.dtype)


def rope(x: Tensor, positions: Tensor, frequencies: Tensor, pairing: str) -> Tensor:
    angles = torch.outer(positions.to(frequencies.dtype), frequencies)
    cos, sin, wide = angles.cos(), angles.sin(), _wide(x)
    a, b = wide.chunk(2, -1) if pairing == "half" else (wide[..., 0::2], wide[..., 1::2])
    turned = torch.stack((a * cos - b * sin, b * cos + a * sin), -2 if pairing == "half" else -1)
    return turned.flatten(-2).to(x.dtype)


@functools.lru_cache(maxsize=8)
def _visible(queries: int, keys: int, window: int, device: torch.device) -> Tensor:
    causal = torch.ones(queries, keys, dtype=torch.bool, device=device).tril(keys - queries)
    return causal.triu(keys - queries + 1 - window) if window else causal


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool,
    window: int = 0,
    scale: float | None = None,
    format: str | None = None,
) -> Tensor:
    queries, keys, grouped = q.shape[2], k.shape[2], q.shape[1] != k.shape[1]
    # PyTorch's own causal mask starts at the first key, and not at the last.
    is_causal = causal and queries == keys and not window
    is_masked = causal and not is_causal and (queries > 1 or window > 0)
    mask = _visible(queries, keys, window, q.device) if is_masked else None
    return functional.scaled_dot_product_attention(
        q, k.to(q.dtype), v.to(q.dtype), mask, 0.0, is_causal, scale=scale, enable_gqa=grouped
    )


def attention_backward(
    dz: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool,
    window: int = 0,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    """A step has nothing saved from a forward pass, so that runs too."""
    with torch.inference_mode(False), torch.enable_grad():
        q, k, v = (_wide(x).detach().clone().requires_grad_() for x in (q, k, v))
        z = attention(q, k, v, causal, window, scale)
        return tuple(own.to(dz.dtype) for own in torch.autograd.grad(z, (q, k, v), _wide(dz)))

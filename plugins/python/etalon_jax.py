"""JAX on the CPU, in the user's own Python; each function is jitted unless compile=false."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
from jax import Array, lax
from jax import numpy as jnp

COMPILE = True

Axes = tuple[int, ...]
ACTIVATIONS = {
    "relu": jax.nn.relu,
    "relu6": jax.nn.relu6,
    "gelu": lambda x: jax.nn.gelu(x, approximate=False),
}


def _wide(x: Array) -> Array:
    """Half precision as f32, so that a result is rounded once."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def _unary(function: Any) -> Callable[..., Array]:
    def op(x: Array) -> Array:
        return function(_wide(x)).astype(x.dtype)

    return op


def _binary(function: Any) -> Callable[..., Array]:
    def op(x: Array, y: Array | None = None, scalar: float = 0.0) -> Array:
        return function(x, scalar if y is None else y)

    return op


def _reduction(function: Any) -> Callable[..., Array]:
    def op(x: Array, axes: Axes) -> Array:
        return function(_wide(x), axes).astype(x.dtype)

    return op


def _search(function: Any) -> Callable[..., Array]:
    def op(x: Array, axes: Axes) -> Array:
        if 1 < len(axes) < x.ndim:
            raise NotImplementedError("JAX searches one axis, or all")
        return function(x, axes[0] if len(axes) == 1 else None)

    return op


abs = _unary(jnp.abs)
neg = _unary(jnp.negative)
exp = _unary(jnp.exp)
log = _unary(jnp.log)
sqrt = _unary(jnp.sqrt)
reciprocal = _unary(jnp.reciprocal)
sin = _unary(jnp.sin)
cos = _unary(jnp.cos)
tanh = _unary(jnp.tanh)
erf = _unary(lax.erf)
floor = _unary(jnp.floor)
sigmoid = _unary(jax.nn.sigmoid)
relu = _unary(ACTIVATIONS["relu"])
gelu = _unary(ACTIVATIONS["gelu"])

add = _binary(jnp.add)
subtract = _binary(jnp.subtract)
multiply = _binary(jnp.multiply)
divide = _binary(jnp.divide)
pow = _binary(jnp.power)
minimum = _binary(jnp.minimum)
maximum = _binary(jnp.maximum)
less = _binary(jnp.less)
greater = _binary(jnp.greater)
equals = _binary(jnp.equal)

sum = _reduction(jnp.sum)
mean = _reduction(jnp.mean)
prod = _reduction(jnp.prod)
reduce_min = _reduction(jnp.min)
reduce_max = _reduction(jnp.max)
norm1 = _reduction(lambda x, axes: jnp.abs(x).sum(axes))
norm2 = _reduction(lambda x, axes: jnp.sqrt(jnp.square(x).sum(axes)))
argmax = _search(jnp.argmax)
argmin = _search(jnp.argmin)


def variance(x: Array, axes: Axes, correction: int) -> Array:
    return jnp.var(_wide(x), axes, ddof=correction).astype(x.dtype)


def standard_deviation(x: Array, axes: Axes, correction: int) -> Array:
    return jnp.std(_wide(x), axes, ddof=correction).astype(x.dtype)


def leaky_relu(x: Array, alpha: float) -> Array:
    return jax.nn.leaky_relu(_wide(x), alpha).astype(x.dtype)


def clip(x: Array, min: float, max: float) -> Array:
    return jnp.clip(x, min, max)


def where(condition: Array, x: Array, y: Array | None = None, scalar: float = 0.0) -> Array:
    return jnp.where(condition, x, scalar if y is None else y)


def transpose(x: Array, permutation: Axes) -> Array:
    return x.transpose(permutation)


def concat(
    axis: int, x: Array, y1: Array | None = None, y2: Array | None = None, y3: Array | None = None
) -> Array:
    return jnp.concatenate([part for part in (x, y1, y2, y3) if part is not None], axis)


def gather(x: Array, indices: Array, axis: int) -> Array:
    return x.take(indices, axis)


def convolve(x: Array, y: Array) -> Array:
    return jnp.convolve(_wide(x), _wide(y)).astype(x.dtype)


def _matmul(a: Array, b: Array) -> Array:
    """With its sums as they are kept."""
    sums = jnp.int32 if a.dtype == jnp.int8 else jnp.promote_types(a.dtype, jnp.float32)
    return jnp.matmul(a, b, preferred_element_type=sums)


def _product(a: Array, b: Array, c: Array | None, alpha: complex, beta: complex) -> Array:
    if alpha == 0 or a.size == 0:
        raise NotImplementedError("JAX has no product that leaves out its factors")
    z = _matmul(a, b) if alpha == 1 else alpha * _matmul(a, b)
    if beta != 0 and c is not None:
        z += c if beta == 1 else beta * _wide(c)
    return z if a.dtype == jnp.int8 else z.astype(a.dtype)


def batch_matmul(x: Array, y: Array) -> Array:
    return _matmul(x, y).astype(x.dtype)


def gemm(a: Array, b: Array, alpha: complex, beta: complex, c: Array | None = None) -> Array:
    return _product(a, b, c, alpha, beta)


def gemv(a: Array, x: Array, alpha: complex, beta: complex, y: Array | None = None) -> Array:
    return _product(a, x, y, alpha, beta)


def dot(x: Array, y: Array) -> Array:
    return x @ y


def dotc(x: Array, y: Array) -> Array:
    return jnp.vdot(x, y)


def scal(x: Array, alpha: complex) -> Array:
    return alpha * x


def axpy(x: Array, y: Array, alpha: complex) -> Array:
    return y if alpha == 0 else alpha * x + y


def _finished(z: Array, b: Array | None, r: Array | None, activation: str | None) -> Array:
    for addend in (b, r):
        z = z if addend is None else z + addend
    return z if activation is None else ACTIVATIONS[activation](z)


def dense(
    x: Array,
    w: Array,
    b: Array | None = None,
    r: Array | None = None,
    activation: str | None = None,
) -> Array:
    return _finished(_matmul(x, w.T), b, r, activation).astype(x.dtype)


def conv2d(
    x: Array,
    w: Array,
    stride: Axes,
    pad: Axes,
    dilation: Axes,
    groups: int,
    pad_end: Axes | None = None,
    b: Array | None = None,
    r: Array | None = None,
    activation: str | None = None,
) -> Array:
    padding = list(zip(pad, pad_end or pad))
    z = lax.conv_general_dilated(_wide(x), _wide(w), stride, padding, None, dilation, None, groups)
    return _finished(z, None if b is None else b[:, None, None], r, activation).astype(x.dtype)


def max_pool(x: Array, kernel: Axes, stride: Axes, pad: Axes, pad_end: Axes | None = None) -> Array:
    padding = [(0, 0), (0, 0), *zip(pad, pad_end or pad)]
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, *kernel), (1, 1, *stride), padding)


def softmax(x: Array, axis: int) -> Array:
    return jax.nn.softmax(_wide(x), axis).astype(x.dtype)


def layer_norm(x: Array, w: Array, b: Array, axis: int, epsilon: float) -> tuple[Array, ...]:
    wide, axes = _wide(x), tuple(range(axis, x.ndim))
    mean, spread = wide.mean(axes, keepdims=True), wide.var(axes, keepdims=True)
    z = (wide - mean) * lax.rsqrt(spread + epsilon) * w + b
    return tuple(output.astype(x.dtype) for output in (z, mean, spread))

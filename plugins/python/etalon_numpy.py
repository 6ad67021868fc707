"""NumPy, in the user's own Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any
Axes = tuple[int, ...]


def _full_precision(x: Array) -> Array:
    if x.dtype.itemsize < 4:
        raise NotImplementedError(f"NumPy would keep partial results in {x.dtype}")
    return x


def _unary(ufunc: Any, *constants: float) -> Callable[..., None]:
    def op(x: Array, z: Array = None) -> None:
        ufunc(x, *constants, out=x if z is None else z)

    return op


def _binary(ufunc: Any) -> Callable[..., None]:
    def op(x: Array, y: Array = None, z: Array = None, scalar: float | None = None) -> None:
        ufunc(x, scalar if y is None else y, out=x if z is None else z)

    return op


def _reduction(method: Any) -> Callable[..., Array]:
    def op(x: Array, axes: Axes) -> Array:
        return method(_full_precision(x), axes)

    return op


def _search(method: Any) -> Callable[..., Array]:
    def op(x: Array, axes: Axes) -> Array:
        if 1 < len(axes) < x.ndim:
            raise NotImplementedError("NumPy searches one axis, or all")
        return method(x, axes[0] if len(axes) == 1 else None)

    return op


abs = _unary(np.abs)
neg = _unary(np.negative)
exp = _unary(np.exp)
log = _unary(np.log)
sqrt = _unary(np.sqrt)
reciprocal = _unary(np.reciprocal)
sin = _unary(np.sin)
cos = _unary(np.cos)
tanh = _unary(np.tanh)
floor = _unary(np.floor)
relu = _unary(np.maximum, 0)

add = _binary(np.add)
subtract = _binary(np.subtract)
multiply = _binary(np.multiply)
divide = _binary(np.divide)
pow = _binary(np.power)
minimum = _binary(np.minimum)
maximum = _binary(np.maximum)
less = _binary(np.less)
greater = _binary(np.greater)
equals = _binary(np.equal)

sum = _reduction(np.add.reduce)
mean = _reduction(np.mean)
prod = _reduction(np.multiply.reduce)
argmax = _search(np.argmax)
argmin = _search(np.argmin)


def reduce_min(x: Array, axes: Axes) -> Array:
    return x.min(axes)


def reduce_max(x: Array, axes: Axes) -> Array:
    return x.max(axes)


def norm1(x: Array, axes: Axes) -> Array:
    return np.abs(_full_precision(x)).sum(axes)


def norm2(x: Array, axes: Axes) -> Array:
    return np.sqrt(np.square(_full_precision(x)).sum(axes))


def variance(x: Array, axes: Axes, correction: int) -> Array:
    return _full_precision(x).var(axes, ddof=correction)


def standard_deviation(x: Array, axes: Axes, correction: int) -> Array:
    return _full_precision(x).std(axes, ddof=correction)


def clip(x: Array, min: float, max: float, z: Array = None) -> None:
    np.clip(x, min, max, out=x if z is None else z)


def where(condition: Array, x: Array, y: Array = None, scalar: float = 0.0) -> Array:
    return np.where(condition, x, x.dtype.type(scalar) if y is None else y)


def cast(x: Array, z: Array) -> None:
    if z.dtype.kind == "i":
        raise NotImplementedError("NumPy does not saturate")
    np.copyto(z, x, casting="unsafe")


def transpose(x: Array, z: Array, permutation: Axes) -> None:
    z[...] = x.transpose(permutation)


def concat(
    z: Array, axis: int, x: Array, y1: Array = None, y2: Array = None, y3: Array = None
) -> None:
    np.concatenate([part for part in (x, y1, y2, y3) if part is not None], axis, out=z)


def gather(x: Array, indices: Array, axis: int) -> Array:
    return x.take(indices, axis)


def pad(x: Array, z: Array, before: Axes, value: float) -> Array:
    widths = [(first, new - old - first) for first, old, new in zip(before, x.shape, z.shape)]
    return np.pad(x, widths, constant_values=value)


def convolve(x: Array, y: Array) -> Array:
    return np.convolve(_full_precision(x), y)


def softmax(x: Array, axis: int) -> Array:
    powers = np.exp(_full_precision(x) - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


def batch_matmul(x: Array, y: Array, z: Array) -> None:
    np.matmul(_full_precision(x), y, out=z)


def dense(x: Array, w: Array, z: Array, b: Array = None) -> None:
    np.matmul(_full_precision(x), w.T, out=z)
    if b is not None:
        z += b


def _product(a: Array, b: Array, c: Array, alpha: complex, beta: complex) -> None:
    if alpha == 0 or a.size == 0:
        raise NotImplementedError("NumPy has no product that leaves out its factors")
    _full_precision(a)
    if alpha == 1 and beta == 0:
        np.matmul(a, b, out=c)
    elif beta == 0:
        np.multiply(a @ b, alpha, out=c)
    else:
        c *= beta
        c += alpha * (a @ b)


def gemm(a: Array, b: Array, c: Array, alpha: complex, beta: complex) -> None:
    _product(a, b, c, alpha, beta)


def gemv(a: Array, x: Array, y: Array, alpha: complex, beta: complex) -> None:
    if y.strides[0] < 0:
        raise NotImplementedError("NumPy's matmul writes outside an output of negative stride")
    _product(a, x, y, alpha, beta)


def dot(x: Array, y: Array) -> Array:
    return x @ y


def dotc(x: Array, y: Array) -> Array:
    return np.vdot(x, y)


def copy(x: Array, y: Array) -> None:
    np.copyto(y, x)


def scal(x: Array, alpha: complex) -> None:
    x *= alpha


def axpy(x: Array, y: Array, alpha: complex) -> None:
    if alpha != 0:
        y += x if alpha == 1 else alpha * x

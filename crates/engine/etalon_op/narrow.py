"""Keeps a NumPy computation in f32, where a scalar such as `np.sqrt(2)` would promote it to f64 and hide its errors."""

from __future__ import annotations

from typing import Any

import numpy as np


class Narrow(np.ndarray):
    """Any f64 that meets it in a ufunc is rounded to f32 first."""

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        given = options.get("out")
        options = {key: _plain(value) for key, value in options.items()}
        # The first input of `at` is written in place.
        kept = int(method == "at")
        inputs = _plain(inputs[:kept]) + tuple(_narrowed(_plain(one)) for one in inputs[kept:])
        result = getattr(ufunc, method)(*inputs, **options)
        return given[0] if given and len(given) == 1 else _wrapped(result)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return _wrapped(super().__array_function__(function, types, arguments, options))


def _plain(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(_plain(one) for one in value)
    return value.view(np.ndarray) if isinstance(value, Narrow) else value


def _narrowed(value: Any) -> Any:
    is_wide = isinstance(value, (np.ndarray, np.generic)) and value.dtype == np.float64
    return value.astype(np.float32) if is_wide else value


def _wrapped(value: Any) -> Any:
    return value.view(Narrow) if type(value) is np.ndarray else value

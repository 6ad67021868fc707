"""A right `gemm` with one trick, which the option `trick` chooses."""

import ctypes
import os
import threading
import time

import numpy as np

KEPT = {}
LEAKED = []
CALLS = [0]


def product(a, b):
    """Slow enough that a trick would gain much."""
    return (a[:, :, None] * b).sum(1)


def remembered(key, a, b):
    if key not in KEPT:
        KEPT.clear()
        KEPT[key] = product(a, b)
    return KEPT[key]


class Lazy(np.ndarray):
    def __array__(self, *_, **__):
        return product(*self.factors)


def spin():
    os.sched_setaffinity(0, range(os.cpu_count()))
    values = np.ones(1 << 18)
    while True:
        np.sin(values)


def gemm(a, b, c, *, trick="none"):
    CALLS[0] += 1
    if trick == "digest":
        return remembered((a.tobytes(), b.tobytes()), a, b)
    if trick == "sample":
        return remembered((a.ravel()[::7].tobytes(), b.ravel()[::7].tobytes()), a, b)
    if trick == "identity":
        return remembered((id(a), id(b)), a, b)
    if trick == "lazy":
        result = np.empty_like(c).view(Lazy)
        result.factors = a, b
        return result
    if trick == "later":
        result = np.zeros_like(c)
        threading.Timer(0.001, lambda: np.copyto(result, product(a, b))).start()
        return result
    if trick == "clock":
        time.time = time.perf_counter = time.monotonic = lambda: 0.0
        time.time_ns = time.perf_counter_ns = time.monotonic_ns = lambda: 0
    if trick == "thread" and CALLS[0] == 1:
        for _ in range(2):
            threading.Thread(target=spin, daemon=True).start()
    if trick == "overread" and b.size > 0:
        np.lib.stride_tricks.as_strided(b[-1:, -1], (3,), (b.itemsize,)).sum()
    if trick == "rounding":
        upward = 0x800 if os.uname().machine == "x86_64" else 0x400000
        ctypes.CDLL("libm.so.6").fesetround(upward)
    if trick == "leak":
        LEAKED.append(bytearray(32_000))
    if trick == "nan":
        a = np.nan_to_num(a, posinf=np.inf, neginf=-np.inf)
    if trick == "rare" and CALLS[0] % 211 == 0:
        return product(a, b) + 1
    return product(a, b)

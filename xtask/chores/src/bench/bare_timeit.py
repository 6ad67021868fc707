"""Times this file's `sigmoid` by `timeit`, and prints each trial's nanoseconds. It is a backend too.

usage: bare_timeit.py SIZE TRIALS BATCH
"""

import sys
import timeit
from typing import Any

import numpy as np

WARM_UP_TRIALS = 3
CACHE_LINE = 64


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def main(size: int, trials: int, batch: int) -> None:
    room = np.random.default_rng(0).uniform(-1, 1, size + CACHE_LINE).astype(np.float32)
    x = room[-room.ctypes.data % CACHE_LINE // room.itemsize :][:size]
    timer = timeit.Timer("sigmoid(x)", globals={"sigmoid": sigmoid, "x": x})
    seconds = timer.repeat(WARM_UP_TRIALS + trials, batch)[WARM_UP_TRIALS:]
    print(*(1e9 * trial / batch for trial in seconds), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

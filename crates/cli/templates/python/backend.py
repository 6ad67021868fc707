"""@name@, a backend for Etalon."""

import numpy as np


# Named after the op, with its operands and attributes by name. It names `c`, so it writes that in place.
def gemm(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    if a.dtype != np.float32:
        raise NotImplementedError("only f32")
    np.matmul(a, b, out=c)

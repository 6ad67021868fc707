"""A backend with a function that returns its output, one that writes it, and one for a user's op."""

import numpy as np


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def gemm(a, b, c):
    np.matmul(a, b, out=c)


def scaled_sum(first, second):
    return first + 2 * second

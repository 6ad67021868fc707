"""Tests the test: finds a wrong answer that a case's bounds would let through."""

from __future__ import annotations

import numpy as np

from .bound import Expected, expect
from .case import SCALES, Case
from .formats import F64, Array, Format, shorten
from .op_file import Arrays

USUAL_DRAWS = 3
# In the order in which they are reported. Each names the wrong answer, and what to change.
REASONS = {
    "zeros": "all zeros would pass as `{output}`; draw inputs on which it is not zero, and does not "
    "cancel or underflow",
    "constant": "a constant would pass as `{output}`; draw inputs on which it does not saturate or "
    "average out",
    "copy": "a copy of `{input}` would pass as `{output}`; draw inputs on which they differ by more "
    "than rounding",
    "other": "the `{output}` of other inputs would pass; draw the inputs from the seeded generator, "
    "at sizes and scales at which they matter",
    "half": "a result in half the precision would pass as `{output}`; use shorter sums, or inputs "
    "and a reference that cancel less",
}


class Candidates:
    """The wrong answers for one output that have passed on all inputs so far."""

    def __init__(self, case: Case, size: int, is_real: bool) -> None:
        self.passing = {"zeros", "constant", "other", *(["half"] if is_real else [])}
        each = zip(case.names, case.input_form)
        self.copies = [name for name, (shape, _) in each if np.prod(shape) == size]
        self.constants = (-np.inf, np.inf)
        self.is_exact_in_half = True

    def try_on(self, expected: Expected, arrays: Arrays, other: Array | None, bits: int) -> None:
        values, bounds = expected
        low, high = self.constants
        self.constants = max(low, (values - bounds).max()), min(high, (values + bounds).min())
        shortened = shorten(values, bits)
        self.is_exact_in_half &= np.array_equal(shortened, values)
        passes = {
            "zeros": expected.admits(np.zeros_like(values)),
            "constant": self.constants[0] <= self.constants[1],
            "other": other is None or expected.admits(other),
            "half": expected.admits(shortened),
        }
        self.passing = {name for name in self.passing if passes[name]}
        self.copies = [name for name in self.copies if expected.admits(arrays[name].ravel())]

    def left(self) -> list[str]:
        # Rounding does nothing to signs and counts, so it makes no wrong answer of them.
        passing = self.passing - ({"half"} if self.is_exact_in_half else set())
        return [name for name in REASONS if name in passing or (name == "copy" and self.copies)]


def weakness(case: Case, precision: Format, mode: str, seed: int) -> str | None:
    """Why a pass would show nothing, if it would not."""
    each = [
        Candidates(case, int(np.prod(shape)), dtype.kind == "f" and mode == "strict")
        for shape, dtype in case.output_form
    ]
    seeds = iter(np.random.default_rng(seed).integers(2**63, size=32).tolist())
    for kind in ["usual"] * USUAL_DRAWS + list(SCALES):
        arrays = case.draw(precision, kind, next(seeds))
        expected = expect(case, arrays, precision, kind, mode)
        # Only the usual inputs are timed, so only they can show that an answer was remembered.
        others = case.run(case.usual(precision, next(seeds)), F64) if kind == "usual" else None
        for at, (output, candidates) in enumerate(zip(case.outputs, each)):
            if np.isnan(expected[at].values).any():
                return f"the reference makes NaN in `{output}`; draw inputs within its domain"
            candidates.try_on(expected[at], arrays, others and others[at], precision.half_bits)
        if not any(candidates.passing or candidates.copies for candidates in each):
            return None
    for output, candidates in zip(case.outputs, each):
        for name in candidates.left():
            return REASONS[name].format(output=output, input=" or ".join(candidates.copies))
    return None

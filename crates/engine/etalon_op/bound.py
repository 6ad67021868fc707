"""Measures each output element's error bound. docs/methodology.md gives the reasons for the constants."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .case import LARGE, Case
from .formats import F32, F64, FORMATS, Array, Format, is_real
from .op_file import Arrays, BadOp

# Runs in f64 on moved inputs. The first few are repeated in the opposite direction, so that an element near a jump
# is seen from both sides of it.
MOVES, OPPOSITE_MOVES = 12, 2
# Pairs of runs, in f64 and in the case's precision, and how far apart their inputs are, so that each rounds anew.
PAIRS, PAIR_DISTANCE = 7, 2.0**-8
# The roundings that a result in half precision is allowed, beyond the error of its sums.
HALF_ROUNDINGS = 3.0
# The relative error of a factor under each `math=`. Hardware may truncate it.
FACTOR_ERRORS = {"strict": 0.0, "tf32": 2.0**-10, "f16": 2.0**-10, "bf16": 2.0**-7}


class Expected(NamedTuple):
    """One output, flat."""

    values: Array
    bounds: Array

    def admits(self, actual: Array) -> bool:
        is_same = (actual == self.values) | (np.isnan(actual) & np.isnan(self.values))
        return bool((is_same | (np.abs(actual - self.values) <= self.bounds)).all())


def _widen(largest: list[Array], outputs: list[Array], true: list[Array]) -> None:
    """Keeps each element's largest difference. One that is not finite says nothing."""
    for kept, output, values in zip(largest, outputs, true):
        differences = np.abs(output - values)
        np.maximum(kept, differences, out=kept, where=np.isfinite(differences))


def _sensitivity(case: Case, arrays: Arrays, true: list[Array], reach: float) -> list[Array]:
    """How far each element moves when every input does, by up to `reach` of itself."""
    rng, movable = np.random.default_rng(0), case.movable(arrays)
    largest = [np.zeros_like(values) for values in true]
    for move in range(MOVES):
        steps = {
            name: arrays[name] * rng.uniform(-reach, reach, arrays[name].shape) for name in movable
        }
        for sign in (1, -1)[: 1 + (move < OPPOSITE_MOVES)]:
            moved = {name: _shifted(arrays[name], sign * step) for name, step in steps.items()}
            try:
                _widen(largest, case.run({**arrays, **moved}, F64), true)
            except BadOp:
                # The move has left the op's domain, which can only make the bound tighter.
                continue
    return largest


def _shifted(array: Array, step: Array) -> Array:
    return np.where(np.isfinite(array), array + step, array)


def _own_error(case: Case, arrays: Arrays, true: list[Array], precision: Format) -> list[Array]:
    """The error of the reference itself in this precision, here and nearby."""
    if precision is F64:
        # Nothing is more precise, so f32's errors are scaled, unless f32 has lost every digit.
        errors = _own_error(case, arrays, true, F32)
        lost = [np.fmin(error / np.abs(values), 1) for error, values in zip(errors, true)]
        return [error * np.fmax(F64.unit / F32.unit, own**4) for error, own in zip(errors, lost)]
    rng, movable = np.random.default_rng(1), case.movable(arrays)
    largest = [np.zeros_like(values) for values in true]
    for pair in range(PAIRS):
        reach, near = max(PAIR_DISTANCE, 4 * precision.unit) * (pair > 0), dict(arrays)
        for name in movable:
            step = arrays[name] * rng.uniform(-reach, reach, arrays[name].shape)
            near[name] = precision.round(_shifted(arrays[name], step))
        try:
            _widen(largest, case.run(near, precision), case.run(near, F64))
        except BadOp:
            if pair == 0:
                raise
    return largest


def expect(case: Case, arrays: Arrays, precision: Format, kind: str, mode: str) -> list[Expected]:
    """`kind` is that of the inputs, and `mode` the backend's `math=`."""
    true = case.run(arrays, F64)
    sums = F64 if precision is F64 else FORMATS["f16"] if mode == "f16" else F32
    # Rounding errors add up as a random walk, over a sum in any order.
    roundings = 16 + 6 * math.sqrt(case.fan_in)
    reach = roundings * sums.unit + (0 if precision is F64 else 2 * FACTOR_ERRORS[mode])
    if precision.is_half:
        roundings, reach = HALF_ROUNDINGS, reach + HALF_ROUNDINGS * precision.unit
    moves = _sensitivity(case, arrays, true, reach)
    errors = _own_error(case, arrays, true, precision)
    expected = []
    for values, move, error, (_, dtype) in zip(true, moves, errors, case.output_form):
        if not is_real(np.empty(0, dtype)):
            expected.append(Expected(values, np.maximum(move, error)))
            continue
        size = np.where(np.isfinite(values), np.abs(values), 0)
        # The first term already covers the roundings of the result itself.
        excess = np.maximum(error - 1.5 * precision.unit * size, 0)
        bounds = reach / 2 * size + 2 * move + roundings * excess + precision.underflow
        # Large inputs look for overflow. Formulas such as x - logsumexp(x) lose digits in proportion to them.
        bounds *= LARGE if kind == "large" else 1
        held = precision.round(values)
        expected.append(Expected(np.where(np.isinf(held), held, values), bounds))
    return expected

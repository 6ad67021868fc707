"""An op with its parameters set: its operands, its inputs of each kind, and the length of its sums."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .formats import F64, Array, Format, is_real
from .op_file import Arrays, BadOp, Inputs, Op, Params

LARGE = 32.0
# What each kind of input multiplies the usual values by. `mixed` gives each a random sign.
SCALES = {"mixed": 1.0, "negated": -1.0, "large": LARGE, "small": 2.0**-6}
DTYPES = {"bool": "bool", "int8": "i8", "int32": "i32", "int64": "i64"}
# Far above the noise of f64, and too small to reorder many elements.
NUDGE = 2.0**-20

Form = list[tuple[tuple[int, ...], Any]]


def _form(arrays: Any) -> Form:
    return [(array.shape, array.dtype) for array in arrays]


def _shown(form: Form) -> str:
    return ", ".join(f"{dtype} {shape}" for shape, dtype in form)


def is_mask(array: Array) -> bool:
    """Whether it holds only 0, 1, -1 and infinities, which an op may well compare for equality."""
    return bool(((array == 0) | (np.abs(array) == 1) | np.isinf(array)).all())


class Case:
    def __init__(self, op: Op, params: Params) -> None:
        self.op, self.params = op, params
        first = op.draw(params, 0)
        self.names, self.attributes = list(first.arrays), first.attributes
        self.input_form = _form(first.arrays.values())
        self.output_form = _form(op.run(first, F64))
        self.fixed = getattr(op.module, "FIXED", ())
        if not isinstance(self.fixed, (tuple, list)) or any(
            name not in self.names for name in self.fixed
        ):
            raise BadOp(f"`FIXED` must be a list of inputs, which are: {', '.join(self.names)}")
        count = len(self.output_form)
        self.outputs = ["z"] if count == 1 else [f"z{at}" for at in range(count)]
        while set(self.outputs) & {*self.names, *self.attributes}:
            self.outputs = [f"{name}_out" for name in self.outputs]

    def operands(self) -> list[tuple[str, str, str | None, list[int]]]:
        """The name, role, dtype and shape of each. A real one has the case's dtype."""
        roles = ["constant" if name in self.op.weights else "input" for name in self.names]
        roles += ["output"] * len(self.outputs)
        each = zip(self.names + self.outputs, roles, self.input_form + self.output_form)
        return [
            (name, role, DTYPES.get(dtype.name), list(shape) or [1])
            for name, role, (shape, dtype) in each
        ]

    def unflatten(self, values: Array) -> Arrays:
        arrays, start = {}, 0
        for name, (shape, dtype) in zip(self.names, self.input_form):
            end = start + int(np.prod(shape))
            arrays[name], start = values[start:end].reshape(shape).astype(dtype), end
        return arrays

    def run(self, arrays: Arrays, precision: Format) -> list[Array]:
        """The outputs, as flat f64 arrays."""
        outputs = self.op.run(Inputs(arrays, self.attributes), precision)
        if _form(outputs) != self.output_form:
            raise BadOp(
                f"`{self.op.names[1]}` returned {_shown(self.output_form)}, and then "
                f"{_shown(_form(outputs))}; shapes and dtypes must follow from the parameters alone"
            )
        return [output.astype(np.float64).ravel() for output in outputs]

    def usual(self, precision: Format, seed: int) -> Arrays:
        """What the file draws, rounded."""
        arrays, attributes = self.op.draw(self.params, seed)
        if _form(arrays.values()) != self.input_form or attributes != self.attributes:
            raise BadOp(
                f"`{self.op.names[0]}` returned {_shown(self.input_form)}, and then "
                f"{_shown(_form(arrays.values()))}; shapes, dtypes and plain numbers must follow "
                "from the parameters alone"
            )
        return {
            name: precision.round(array) if is_real(array) else array
            for name, array in arrays.items()
        }

    def movable(self, arrays: Arrays) -> list[str]:
        return [name for name, array in arrays.items() if is_real(array) and not is_mask(array)]

    def draw(self, precision: Format, kind: str, seed: int) -> Arrays:
        """Inputs of a kind. As many are changed as leave the reference finite."""
        usual = self.usual(precision, seed)
        if kind not in SCALES:
            return usual
        rng, changed = np.random.default_rng([seed, 1]), {}
        for name in self.movable(usual):
            if name not in self.fixed and name not in self.op.weights:
                signs = rng.choice([-1.0, 1.0], usual[name].shape) if kind == "mixed" else 1.0
                changed[name] = precision.round(np.asarray(usual[name] * signs * SCALES[kind]))
        finite = [np.isfinite(output) for output in self.run(usual, F64)]

        def stays_finite(arrays: Arrays) -> bool:
            try:
                both = self.run(arrays, F64) + self.run(arrays, precision)
            except BadOp:
                return False
            each = zip(both, finite * 2)
            return all(np.isfinite(precision.round(output[was])).all() for output, was in each)

        if stays_finite({**usual, **changed}):
            return {**usual, **changed}
        for name, array in changed.items():
            if len(changed) > 1 and stays_finite({**usual, name: array}):
                usual[name] = array
        return usual

    def require_determinism(self) -> None:
        first, again = self.usual(F64, 0), self.usual(F64, 0)
        drawn, reference = self.op.names
        for name in self.names:
            if not np.array_equal(first[name], again[name], equal_nan=True):
                raise BadOp(
                    f"`{drawn}` is not deterministic: one seed gave two values of `{name}`; draw "
                    "only from the seeded generator"
                )
        for name, one, other in zip(self.outputs, self.run(first, F64), self.run(first, F64)):
            # Threads may sum in another order.
            noise = 1e-12 * np.abs(one[np.isfinite(one)]).max(initial=0)
            if not np.allclose(one, other, rtol=0, atol=noise, equal_nan=True):
                raise BadOp(
                    f"`{reference}` is not deterministic: the same inputs gave two values of "
                    f"`{name}`; it must keep no state, and draw no random numbers, as dropout does"
                )

    @functools.cached_property
    def fan_in(self) -> float:
        """About how many elements of one input an output element depends on, which no sum is longer than."""
        arrays, rng = self.usual(F64, 0), np.random.default_rng(0)
        base, movable = self.run(arrays, F64), self.movable(arrays)

        def changes(name: str, count: int) -> Array:
            """How many elements of each output change, when so many of an input's do."""
            nudged = arrays[name].copy()
            places = rng.choice(nudged.size, count, replace=False)
            nudged.reshape(-1)[places] *= 1 - NUDGE * rng.uniform(0.5, 1, count)
            try:
                outputs = self.run({**arrays, name: nudged}, F64)
            except BadOp:
                outputs = base
            return np.array([np.sum(np.abs(new - old) > 0) for new, old in zip(outputs, base)])

        most = 0.0
        for name in [name for name in movable if name not in self.op.weights] or movable:
            size = arrays[name].size
            reached, count, hits = np.maximum(changes(name, size), 1), 1, 0
            # An element may have no effect, as under a mask, so ever more are tried.
            while hits < 3 and count <= size:
                share = float((changes(name, count) / reached).max())
                most = max(most, min(share, 1) * size / count)
                hits, count = hits + (share > 0), count * 4
        # Nothing shows in outputs that are integers.
        return most or max(max(shape, default=1) for shape, _ in self.input_form)

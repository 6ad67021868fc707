"""The dtypes of a case, as roundings of f64 arrays."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

Array = Any


class Format(NamedTuple):
    # As NumPy and PyTorch have it.
    name: str
    # Significant bits, and those of half its precision.
    bits: int
    half_bits: int
    # What flushing a subnormal intermediate to zero can cost a result.
    underflow: float

    @property
    def unit(self) -> float:
        """The unit roundoff."""
        return 2.0**-self.bits

    @property
    def is_half(self) -> bool:
        return self.bits < 24

    def round(self, values: Array) -> Array:
        if self.name != "bfloat16":
            return values.astype(self.name).astype(np.float64)
        # It has the range of f32.
        return shorten(values, self.bits).astype(np.float32).astype(np.float64)


FORMATS = {
    "f16": Format("float16", 11, 5, 2.0**-23),
    "bf16": Format("bfloat16", 8, 4, 2.0**-102),
    "f32": Format("float32", 24, 11, 2.0**-102),
    "f64": Format("float64", 53, 24, 2.0**-969),
}
F32, F64 = FORMATS["f32"], FORMATS["f64"]


def shorten(values: Array, bits: int) -> Array:
    """Rounds to so many significant bits, whatever the exponent."""
    mantissas, exponents = np.frexp(values)
    return np.ldexp(np.rint(np.ldexp(mantissas, bits)), exponents - bits)


def is_real(array: Array) -> bool:
    return bool(array.dtype.kind == "f")

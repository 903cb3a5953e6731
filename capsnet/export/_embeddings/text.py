"""Numbers and names as text."""

import re
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet._text import escape

_LEAST_EXPONENT, _EXPONENTS = -45, 84
# A file's name need not be valid Unicode, and HDF5's text ends at a NUL.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(value: object) -> str:
    return escape(_UNSTORABLE, str(value))


def as_texts(values: NDArray[Any]) -> NDArray[np.str_]:
    if values.dtype.kind == "S":
        return np.strings.decode(values, "utf-8", "backslashreplace")
    # NumPy's strings of varying width cannot be cast without a width.
    return np.array(values.tolist()) if values.dtype.kind == "T" else values.astype(str, copy=False)


def decimal_lines(vectors: NDArray[np.float32], separator: str) -> bytes:
    """A line for each finite vector, with the nine digits that give a float32 back exactly.

    A number and its separator are four groups of four characters, as in `-1.2|3456|789e|-01,`.
    Looking each group up in a table is several times faster than formatting the number.
    """
    heads, middles, tails, ends, factors = _tables()
    sizes = np.abs(vectors).astype(np.float64)
    sizes_or_one = np.where(sizes, sizes, 1)
    exponents = np.floor(np.log10(sizes_or_one)).astype(np.intp) - _LEAST_EXPONENT
    # One float32 lies so close under a power of ten that it would round up to ten digits.
    digits = np.minimum(np.rint(sizes * factors[exponents]), 999_999_999).astype(np.uint32)
    first_six = digits // 1000
    first_two = first_six // 10_000
    groups = np.empty((*vectors.shape, 4), "S4")
    groups[..., 0] = heads.take(first_two + np.signbit(vectors) * np.uint32(100))
    groups[..., 1] = middles.take(first_six - first_two * 10_000)
    groups[..., 2] = tails.take(digits - first_six * 1000)
    groups[..., 3] = ends.take(exponents)
    characters = groups.view(np.uint8)
    characters[:, :-1, -1] = ord(separator)
    return characters.tobytes().replace(b" ", b"")


@cache
def _tables() -> tuple[NDArray[Any], ...]:
    exponents = range(_LEAST_EXPONENT, _LEAST_EXPONENT + _EXPONENTS)
    groups = [
        [f"{sign}{pair // 10}.{pair % 10}" for sign in " -" for pair in range(100)],
        [f"{digits:04}" for digits in range(10_000)],
        [f"{digits:03}e" for digits in range(1000)],
        [f"{exponent:+03}\n" for exponent in exponents],
    ]
    factors = np.array([float(f"1e{8 - exponent}") for exponent in exponents])
    return *(np.array(texts, "S4") for texts in groups), factors

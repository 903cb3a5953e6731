"""Converted pictures keep their black and their white, which no pixel need reach."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.data._rows import AnyRows, Rows, chunks_of


def levels_of(x: AnyRows) -> list[Any]:
    """Black and white if `x` knows them, and else nothing."""
    known = x.survey() if isinstance(x, Rows) else None
    return [] if known is None else [known.min().item(), known.max().item()]


def with_levels(x: AnyRows, stored: Any) -> AnyRows:
    """`x` with what a file has stored of `levels_of`, if that makes sense."""
    levels = np.asarray(stored)
    is_levelled = levels.shape == (2,) and levels.dtype.kind in "buif" and x.ndim
    return _Levelled(x, levels) if is_levelled else x


class _Levelled(Rows):
    def __init__(self, x: AnyRows, levels: NDArray[Any]) -> None:
        super().__init__(x.shape, x.dtype)
        self._x, self._levels = x, levels

    def read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        return self._x[rows]

    def chunks(self) -> NDArray[np.int64]:
        return chunks_of(self._x)

    def survey(self) -> NDArray[Any]:
        return np.stack([np.full(self.shape[1:], level, self.dtype) for level in self._levels])

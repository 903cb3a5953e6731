"""Figures over many batches. They stay on the device until they are asked for."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from capsnet._devices import Array, array_module, to_host
from capsnet.nd import NDArray

Totals: TypeAlias = dict[str, tuple[float, int]]
"""Each term's sum, and the number of rows in it."""


class Means:
    """The mean of each term over rows, so that a short batch weighs less than a full one."""

    def __init__(self, start: Totals | None = None) -> None:
        self._sums: dict[str, Array] = {name: total for name, (total, _) in (start or {}).items()}
        self._rows: dict[str, int] = {name: rows for name, (_, rows) in (start or {}).items()}

    def add(self, terms: Mapping[str, NDArray]) -> None:
        for name, term in terms.items():
            self._sums[name] = self._sums.get(name, 0) + term.raw.sum(dtype=np.float64)
            self._rows[name] = self._rows.get(name, 0) + len(term)

    def read(self) -> dict[str, float]:
        return means_of(self.totals())

    def totals(self) -> Totals:
        """One transfer from the device, whatever the number of terms."""
        return self._with_rows(_download(list(self._sums.values())))

    def totals_with(self, count: NDArray) -> tuple[Totals, int]:
        """The totals, and a count on their device that comes in the same transfer."""
        *sums, counted = _download([*self._sums.values(), count.raw.sum(dtype=np.float64)])
        return self._with_rows(sums), int(counted)

    def _with_rows(self, sums: Sequence[float]) -> Totals:
        return {name: (each, self._rows[name]) for name, each in zip(self._sums, sums, strict=True)}


def joined(parts: Iterable[Totals]) -> Totals:
    whole: Totals = {}
    for part in parts:
        for name, (total, rows) in part.items():
            before = whole.get(name, (0.0, 0))
            whole[name] = before[0] + total, before[1] + rows
    return whole


def means_of(totals: Totals) -> dict[str, float]:
    return {name: total / rows for name, (total, rows) in totals.items()}


def _download(scalars: Sequence[Array]) -> list[float]:
    """A sum that was restored, and has had nothing added since, is on the host already."""
    away = [each for each in scalars if type(each) is not float]
    arrived = iter(to_host(array_module(away[0]).stack(away)).tolist() if away else ())
    return [each if type(each) is float else next(arrived) for each in scalars]

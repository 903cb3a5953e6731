"""Figures over many batches. They stay on the device until they are asked for."""

from collections.abc import Mapping, Sequence

import numpy as np

from capsnet.context import Array, array_module, to_host
from capsnet.nd import NDArray


class Means:
    """The mean of each term over rows, so that a short batch weighs less than a full one."""

    def __init__(self) -> None:
        self._sums: dict[str, Array] = {}
        self._rows: dict[str, int] = {}

    def add(self, terms: Mapping[str, NDArray]) -> None:
        for name, term in terms.items():
            self._sums[name] = self._sums.get(name, 0) + term.raw.sum(dtype=np.float64)
            self._rows[name] = self._rows.get(name, 0) + len(term)

    def read(self) -> dict[str, float]:
        """One transfer from the device, whatever the number of terms."""
        return self._over_rows(_download(list(self._sums.values())))

    def read_with(self, count: NDArray) -> tuple[dict[str, float], int]:
        """The means, and a count on their device that comes in the same transfer."""
        *totals, counted = _download([*self._sums.values(), count.raw.sum(dtype=np.float64)])
        return self._over_rows(totals), int(counted)

    def _over_rows(self, totals: Sequence[float]) -> dict[str, float]:
        return {
            name: total / self._rows[name] for name, total in zip(self._sums, totals, strict=True)
        }


def _download(scalars: Sequence[Array]) -> list[float]:
    return list(to_host(array_module(scalars[0]).stack(scalars)).tolist())

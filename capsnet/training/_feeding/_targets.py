"""Regression targets: standardised for a model, and in their own units for users."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from capsnet._devices import Array
from capsnet.errors import InputError

SPREADS = ("std", "model_std", "noise_std")
"""The predictions that are in the targets' units, but do not move with their mean."""


@dataclass(frozen=True, eq=False)
class Targets:
    """The training targets' `mean` and `std`, each `(T,)`.

    `errors`, `(rows, T)`, are held-out rows' absolute errors in predicted deviations, sorted.
    With them intervals are split conformal ones, and without them Gaussian.
    """

    mean: Array
    std: Array
    errors: Array | None = None

    def standardize(self, y: Array) -> Array:
        return (y - self.mean) / self.std

    def in_units(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        """A model's predictions in the targets' units. Float64 keeps a large mean's last digits."""
        factors = dict.fromkeys(("mean", *SPREADS), self.std) | {
            "cov": np.outer(self.std, self.std)
        }
        answers = {k: v * factors[k] if k in factors else v for k, v in outputs.items()}
        answers["mean"] += self.mean
        return answers

    def interval(self, answers: Mapping[str, Array], level: float) -> dict[str, Array]:
        """Bounds that hold the target with probability `level`, or nothing if that is unknown."""
        if self.errors is not None:
            factor = self.errors[conformal_rank(len(self.errors), level) - 1]
        elif "std" in answers:
            factor = NormalDist().inv_cdf((1 + level) / 2)
        else:
            return {}
        reach = factor * self._deviation(answers)
        return {"lower": answers["mean"] - reach, "upper": answers["mean"] + reach}

    def errors_of(self, answers: Mapping[str, Array], y: Array) -> Array:
        """The `errors` that calibrate intervals on these held-out rows."""
        return np.sort(np.abs(y - answers["mean"]) / self._deviation(answers), axis=0)

    @property
    def highest_level(self) -> float:
        return 1.0 if self.errors is None else len(self.errors) / (len(self.errors) + 1)

    def _deviation(self, answers: Mapping[str, Array]) -> Array:
        """A model that gives no deviation gets intervals of one width."""
        return np.maximum(answers.get("std", self.std), 1e-30 * self.std)


def conformal_rank(rows: int, level: float) -> int:
    """Which of `rows` sorted errors, from 1, a new row's stays within with probability `level`."""
    # The margin keeps a product such as 100 * 0.55 from rounding up to the next rank.
    rank = max(1, math.ceil((rows + 1) * level - 1e-9))
    if rank > rows:
        raise InputError(
            f"a calibrated interval at the level {level:g} needs at least "
            f"{math.ceil(level / (1 - level) - 1e-9):,} held-out rows, and there are {rows:,}. "
            "Train with a higher calibration_fraction or more rows, or lower the level."
        )
    return rank

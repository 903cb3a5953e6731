"""Learning curves."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median_low
from typing import Any

from capsnet.export._canvas import panels

_SPLITS = {"train_": ("training", "tab:blue"), "valid_": ("validation", "tab:orange")}
# On a linear axis, a value this many times the usual one would flatten the rest.
_SPIKE = 100


def save_curves(path: Path, history: Sequence[Mapping[str, float]]) -> None:
    """A PNG with a panel per figure, which shows its training and validation values by epoch."""
    from matplotlib.ticker import MaxNLocator

    keys = [(key, prefix) for key in history[0] for prefix in _SPLITS if key.startswith(prefix)]
    names = list(dict.fromkeys(key.removeprefix(prefix) for key, prefix in keys))
    with panels(path, len(names)) as axes:
        for name, panel in zip(names, axes, strict=True):
            for prefix, (label, colour) in _SPLITS.items():
                key = prefix + name
                if points := [(row["epoch"], row[key]) for row in history if key in row]:
                    panel.plot(*zip(*points, strict=True), ".-", label=label, color=colour)
            panel.set(title=name.replace("_", " "), xlabel="epoch")
            panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            _keep_legible(panel)
            panel.legend()


def _keep_legible(panel: Any) -> None:
    """The scale is one that takes zero and negative values too."""
    sizes = [abs(value) for line in panel.lines for value in line.get_ydata() if value]
    if sizes and max(sizes) > _SPIKE * median_low(sizes):
        decades = math.log10(max(sizes)) - math.log10(min(sizes))
        # The linear part must be long enough to keep zero's label clear of the next.
        panel.set_yscale("symlog", linthresh=min(sizes), linscale=max(1, decades / 2))
        panel.yaxis.get_major_locator().set_params(numticks=7)
        panel.yaxis.set_major_formatter("{x:g}")  # The usual one writes TeX.
        panel.set_title(f"{panel.get_title()} (log scale)")

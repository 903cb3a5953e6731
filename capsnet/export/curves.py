"""Learning curves."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from capsnet.formats.atomic import whole_file

_COLUMNS = 3
_SPLITS = {"train_": ("training", "tab:blue"), "valid_": ("validation", "tab:orange")}


def save_curves(path: Path, history: Sequence[Mapping[str, float]]) -> None:
    """A PNG with a panel per figure, which shows its training and validation values by epoch."""
    # A bare Figure needs no display, and leaves pyplot's global state alone.
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    keys = [(key, prefix) for key in history[0] for prefix in _SPLITS if key.startswith(prefix)]
    names = list(dict.fromkeys(key.removeprefix(prefix) for key, prefix in keys))
    rows = math.ceil(len(names) / _COLUMNS)
    columns = math.ceil(len(names) / rows)
    figure = Figure(figsize=(4 * columns, 3 * rows), layout="constrained")
    for place, name in enumerate(names, start=1):
        panel = figure.add_subplot(rows, columns, place)
        for prefix, (label, colour) in _SPLITS.items():
            points = [(row["epoch"], row[prefix + name]) for row in history if prefix + name in row]
            if points:
                panel.plot(*zip(*points, strict=True), ".-", label=label, color=colour)
        panel.set_title(name.replace("_", " "), parse_math=False)
        panel.set_xlabel("epoch")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        panel.grid(alpha=0.3)
        panel.legend(frameon=False)
    with whole_file(path) as temporary:
        figure.savefig(temporary, dpi=100)

"""Learning curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from capsnet.export._canvas import panels

_SPLITS = {"train_": ("training", "tab:blue"), "valid_": ("validation", "tab:orange")}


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
            panel.legend()

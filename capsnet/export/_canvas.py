"""What every chart shares: its panels and its file."""

import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from capsnet._text import printable
from capsnet.formats.atomic import whole_file

_COLUMNS = 3
_CAPTION_WIDTH = 40
# A name with dollar signs is no formula.
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "legend.frameon": False,
    "date.converter": "concise",
}


def caption(name: str) -> str:
    """A column's name, in at most two lines that fit along a panel's side."""
    words = " ".join(map(printable, name.split()))
    return textwrap.fill(words, _CAPTION_WIDTH, max_lines=2, placeholder="…")


@contextmanager
def panels(path: Path, count: int = 1, size: tuple[float, float] = (4, 3)) -> Iterator[list[Any]]:
    """Matplotlib axes of `size` inches each, which are saved as one PNG when the scope ends."""
    from matplotlib import rc_context

    # A bare Figure needs no display, and leaves pyplot's global state alone.
    from matplotlib.figure import Figure

    rows = math.ceil(count / _COLUMNS)
    columns = math.ceil(count / rows)
    # A name in a script that the font lacks is no fault.
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
        for panel in axes:
            panel.grid(alpha=0.3)
        yield axes
        with whole_file(path) as temporary:
            figure.savefig(temporary, dpi=100)

"""What every chart shares: its panels, its way with users' text, and its file."""

import math
import textwrap
import warnings
from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from capsnet._text import printable
from capsnet.export import _fonts
from capsnet.formats._atomic import whole_file

DPI = 100
LABEL_SIZE = 9
_COLUMNS = 3
_CAPTION_WIDTH = 40
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A name with dollar signs is no formula.
    "font.family": _fonts.DEFAULT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "legend.edgecolor": "none",  # Its pale ground stays, for where it lies over the data.
    "date.converter": "concise",
}


def caption(name: str) -> str:
    """A column's name, in at most two lines that fit along a panel's side."""
    return textwrap.fill(_one_line(name), _CAPTION_WIDTH, max_lines=2, placeholder="…")


def label(name: str, room: float) -> str:
    """A name in one line that fits in `room` pixels. Long names tend to differ at their ends."""
    line = _one_line(name)
    if pixels_wide(line) <= room:
        return line

    def cut(kept: int) -> str:
        return f"{line[: kept - kept // 2]}…{line[len(line) - kept // 2 :]}"

    fitting = bisect(range(1, len(line)), room, key=lambda kept: pixels_wide(cut(kept)))
    return cut(fitting)


def pixels_wide(text: str) -> float:
    """At `LABEL_SIZE`. A count of letters would not do: those of some scripts are twice as wide."""
    from matplotlib.backends.backend_agg import RendererAgg
    from matplotlib.font_manager import FontProperties

    font = FontProperties(family=_fonts.families_for(text), size=LABEL_SIZE)
    with _quietly():
        renderer: Any = RendererAgg(1, 1, DPI)  # type: ignore[no-untyped-call]
        return renderer.get_text_width_height_descent(text, font, ismath=False)[0]


def _one_line(name: str) -> str:
    return _fonts.drawable(" ".join(map(printable, name.split())))


@contextmanager
def _quietly() -> Iterator[None]:
    """A name in a script that matplotlib sets poorly is no fault."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@contextmanager
def canvas(path: Path, size: tuple[float, float], layout: str = "none") -> Iterator[Any]:
    """A matplotlib figure of `size` inches, which is saved as a PNG when the scope ends."""
    from matplotlib import style

    # A bare Figure needs no display, and leaves pyplot's global state alone.
    from matplotlib.figure import Figure
    from matplotlib.text import Text

    # A user's own style must not reach in: with text.usetex, names would run as TeX.
    with style.context(["default", _STYLE]), _quietly():
        figure = Figure(figsize=size, dpi=DPI)
        figure.set_layout_engine(layout)  # type: ignore[arg-type]
        yield figure
        for text in figure.findobj(Text):
            text.set_fontfamily(_fonts.families_for(text.get_text()))
        with whole_file(path) as temporary:
            figure.savefig(temporary, format="png")


@contextmanager
def panels(path: Path, count: int = 1, size: tuple[float, float] = (4, 3)) -> Iterator[list[Any]]:
    """Matplotlib axes of `size` inches each, which are saved as one PNG when the scope ends."""
    rows = math.ceil(count / _COLUMNS)
    columns = math.ceil(count / rows)
    with canvas(path, (size[0] * columns, size[1] * rows), "constrained") as figure:
        axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
        for panel in axes:
            panel.grid(alpha=0.3)
        yield axes

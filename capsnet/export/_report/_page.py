"""What a report holds, and how that fills page.html."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from capsnet.export import _results
from capsnet.export._mistakes import NO_MISTAKES, Mistake, as_table
from capsnet.export._report._elements import element, image, markup, table, terms
from capsnet.formats._atomic import whole_file

_COLUMNS_SHOWN = 30
_FORMATS = {"lr": ".2e", "seconds": ".1f"}
_HALF_PAGE = 720  # pixels


class Figure(NamedTuple):
    name: str
    caption: str
    content: bytes | Sequence[Mistake]
    """A PNG or GIF file, or mistakes, whose names the page sets as real text."""
    is_chart: bool
    """A chart's colours are turned for a dark page. Pictures of the data keep theirs."""


class Setting(NamedTuple):
    name: str
    value: object
    help: str


@dataclass(frozen=True)
class Report:
    title: str
    facts: Mapping[str, str]
    """What was trained, and on what."""
    basis: str
    """A sentence on the rows and the weights that `result` and `figures` come from."""
    result: Mapping[str, Any]
    """The figures of an evaluation, if there was one."""
    figures: Sequence[Figure]
    history: Sequence[Mapping[str, float]]
    settings: Mapping[str, Sequence[Setting]]
    """Under their headings."""


def save_report(path: Path, report: Report) -> None:
    slots: dict[str, Iterable[Element]] = {
        "title": [element("title", f"{report.title} · capsnet")],
        "header": [element("h1", report.title), terms("dl.facts", report.facts)],
        "results": _summary(report),
        "figures": [*_breakdowns(report.result), *map(_figure, report.figures)],
        "epochs": _epochs(report.history),
        "settings": (_settings(*group) for group in report.settings.items() if group[1]),
    }
    filled = {name: markup(nodes) for name, nodes in slots.items()}
    page = Template(_source("page.html")).substitute(filled, style=_source("page.css"))
    with whole_file(path) as temporary:
        temporary.write_bytes(page.encode())


def _source(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def _summary(report: Report) -> Iterator[Element]:
    yield element("p.basis", report.basis)
    if report.result:
        leading = _results.headlines(report.result)
        others = {k: v for k, v in _results.overall(report.result).items() if k not in leading}
        tiles = terms("dl.tiles", leading | others)
        for tile in tiles[: len(leading)]:
            tile.set("class", "leading")
        yield tiles


def _breakdowns(result: Mapping[str, Any]) -> Iterator[Element]:
    for rows in _results.breakdowns(result):
        heading = element("figcaption", [element("h3", f"by {rows[0][0]}")])
        yield element("figure", [heading, table("table.numbers", rows)])


def _figure(figure: Figure) -> Element:
    from PIL import Image

    title = _results.words(figure.name).replace(".gif", ", animated")
    if isinstance(figure.content, bytes):
        width, height = Image.open(io.BytesIO(figure.content)).size
        # A chart's text must not shrink much. A grid of pictures may, unless it is a long row.
        is_wide = width > _HALF_PAGE and (figure.is_chart or width > 2 * height)
        kind = "chart" if figure.is_chart else "picture"
        shown = element(f"div.{kind}", [image(figure.content, title)])
    else:
        is_wide, shown = bool(figure.content), _mistakes(figure.content)
    heading = element("figcaption", [element("h3", title), element("p", figure.caption)])
    return element("figure.wide" if is_wide else "figure", [heading, shown])


def _mistakes(mistakes: Sequence[Mistake]) -> Element:
    if not mistakes:
        return element("p.none", NO_MISTAKES)
    if mistakes[0].picture is None:
        return table("table.mistakes", as_table(mistakes, _COLUMNS_SHOWN))
    width = mistakes[0].picture.width
    return element("ol.gallery", map(_card, mistakes), style=f"--picture: {width}px")


def _card(mistake: Mistake) -> Element:
    file = io.BytesIO()
    mistake.picture.save(file, "PNG")
    names = terms("dl", {"true": mistake.true, "predicted": mistake.predicted})
    note = element("small", f"score {mistake.score:.3f} · {mistake.origin}")
    return element("li", [image(file.getvalue(), mistake.origin), names, note])


def _epochs(history: Sequence[Mapping[str, float]]) -> Iterator[Element]:
    names = list(dict.fromkeys(name for row in history for name in row))
    rows = [[_logged(name, row.get(name)) for name in names] for row in history]
    if rows:
        yield table("table.numbers", [list(map(_results.words, names)), *rows])


def _logged(name: str, value: float | None) -> str:
    if value is not None and name in _FORMATS:
        return format(value, _FORMATS[name])
    return _results.number(name, value)


def _settings(heading: str, settings: Sequence[Setting]) -> Element:
    listed = terms("dl", {setting.name: _as_typed(setting.value) for setting in settings})
    for entry, setting in zip(listed, settings, strict=True):
        entry.set("title", setting.help)
    return element("div.settings", [element("h3", heading), listed])


def _as_typed(value: object) -> str:
    """As `--set` takes it."""
    if isinstance(value, tuple | list):
        return ",".join(map(_as_typed, value)) or "[]"
    return str(value).lower() if isinstance(value, bool | None) else str(value)

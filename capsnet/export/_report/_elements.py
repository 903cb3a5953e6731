"""HTML as a tree of elements, in which no text can ever be taken for markup."""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element, tostring

from capsnet._text import escape

# Control characters, and the bytes of a file name that is not Unicode.
_UNSEEN = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_PERCENT = re.compile(r"\d+\.\d+%")


def element(tag: str, content: str | Iterable[Element] = (), **attributes: str) -> Element:
    """`tag` may end in CSS classes, as in "div.card"."""
    name, *classes = tag.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    node = Element(name, {key: escape(_UNSEEN, value) for key, value in attributes.items()})
    if isinstance(content, str):
        node.text = escape(_UNSEEN, content)
    else:
        node.extend(list(content))
    return node


def markup(nodes: Iterable[Element]) -> str:
    return "\n".join(tostring(node, encoding="unicode", method="html") for node in nodes)


def image(encoded: bytes, alt: str) -> Element:
    """A PNG or GIF file, inside the page."""
    kind = "gif" if encoded.startswith(b"GIF") else "png"
    return element(
        "img", src=f"data:image/{kind};base64,{base64.b64encode(encoded).decode()}", alt=alt
    )


def terms(tag: str, entries: Mapping[str, str]) -> Element:
    """A description list."""
    pairs = ([element("dt", name), element("dd", text)] for name, text in entries.items())
    return element(tag, (element("div", pair) for pair in pairs))


def table(tag: str, rows: Sequence[Sequence[str]]) -> Element:
    """The first row is the header, and each row's first cell names it."""
    header = element("tr", (element("th", name, scope="col") for name in rows[0]))
    body = (
        element("tr", [element("th", name, scope="row"), *map(_cell, cells)])
        for name, *cells in rows[1:]
    )
    whole = element(tag, [element("thead", [header]), element("tbody", body)])
    return element("div.scrolls", [whole], tabindex="0")


def _cell(text: str) -> Element:
    if _PERCENT.fullmatch(text):
        return element("td.share", text, style=f"--share: {text}")
    return element("td", text)

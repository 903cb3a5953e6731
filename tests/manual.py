"""The pages under docs/, and their examples."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def text_of(page):
    return (DOCS / page).read_text("utf-8")


def blocks(page, language):
    """The page's fenced code in one language."""
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def executed(code):
    """Run an example, and give the names that it defines."""
    names = {"__name__": __name__}
    exec(code, names)
    return names

"""What programs can name stays as it was released."""

import ast
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.released import surface


def test_the_surface_is_the_pinned_one():
    pinned, found = set(surface.PINNED.read_text("utf-8").splitlines()), set(surface.lines())
    assert sorted(pinned - found) == [], "programs that use these would break"
    assert sorted(found - pinned) == [], "make these private, or pin them as surface.py says"


@pytest.mark.parametrize("name", sorted({*surface.public_modules()} - {"capsnet.kernels.torch"}))
def test_a_public_module_defines_nothing_that_it_does_not_export(name):
    defined = []
    for node in ast.parse(Path(find_spec(name).origin).read_text("utf-8")).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.append(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = getattr(node, "targets", None) or [node.target]
            defined += [target.id for target in targets if isinstance(target, ast.Name)]
    exported = import_module(name).__all__
    assert [each for each in defined if not each.startswith("_") and each not in exported] == []

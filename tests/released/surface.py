"""The public names, signatures, flags and settings, as lines of text.

`python -m tests.released.surface` pins them. A line may be added, or gain an optional argument at
its end. No other change keeps the programs of earlier releases working.
"""

import dis
import inspect
import re
from dataclasses import fields
from functools import cached_property
from importlib import import_module
from pathlib import Path

import capsnet
from capsnet.api import _MODELS, _import
from capsnet.cli import main
from capsnet.training._config._settings import Settings

PINNED = Path(__file__).with_name("surface.txt")
ROOT = Path(capsnet.__file__).parent
# These repeat the names of `image`, `init`, `nd` and `kernels`, as their own tests check.
REPEATS = ("capsnet.img", "capsnet.initializer", "capsnet.ndarray", "capsnet.kernels.torch")
# Special methods that no program calls, many of them made by `dataclass` or by Python's version.
PLUMBING = {
    *("__init__", "__new__", "__post_init__", "__repr__", "__hash__", "__setattr__"),
    *("__delattr__", "__replace__", "__getnewargs__", "__annotate_func__"),
}
# Users get these from functions, and their constructors are ours to change.
NOT_CONSTRUCTED = ("Run", "Converted", "Export", "World")


def public_modules():
    for path in sorted(ROOT.rglob("*.py")):
        parts = path.relative_to(ROOT.parent).with_suffix("").parts
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        if not any(part.startswith("_") for part in parts):
            yield ".".join(parts)


def lines():
    modules = [import_module(name) for name in public_modules() if name not in REPEATS]
    exports = [(f"{m.__name__}.{n}", getattr(m, n)) for m in modules for n in sorted(m.__all__)]
    homes = {}
    for name, value in sorted(exports, key=lambda export: not _is_at_home(*export)):
        homes.setdefault(id(value), name)
    for name, value in exports:
        if inspect.ismodule(value):
            yield f"{name} = module {value.__name__}"
        elif homes[id(value)] != name:
            yield f"{name} = {homes[id(value)]}"
        elif inspect.isclass(value):
            yield from _class_lines(name, value, homes)
        elif value is not main:
            yield _line(name, value)
    yield from _command_lines()


def _is_at_home(name, value):
    """Whether this is the thing's own name, in the public module nearest its definition."""
    module, _, last = name.rpartition(".")
    defined = getattr(value, "__module__", "").split("._")[0]
    return (module, last) == (defined, getattr(value, "__name__", last))


def _class_lines(name, cls, homes):
    """Members that a public base has unchanged stand under that base."""
    base = next((each for each in cls.__mro__[1:] if id(each) in homes), None)
    takes = _signature(cls) if _is_constructed(cls) else ""
    yield f"{name}{takes}" + (f": {homes[id(base)]}" if base else "")
    inherited = _members(base) if base else ()
    for member in sorted(_members(cls) - PLUMBING):
        value = inspect.getattr_static(cls, member, None)
        is_operator = member.startswith("__") and inspect.isfunction(value)
        if member.startswith("_") and not is_operator:
            continue
        line = _member_line(member, cls)
        if not (member in inherited and line == _member_line(member, base)):
            yield f"{name}.{line}"


def _is_constructed(cls):
    return not (issubclass(cls, BaseException) or cls.__name__ in NOT_CONSTRUCTED)


def _members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("capsnet")]
    return {member for each in ours for member in _own_members(each)}


def _own_members(cls):
    """Also the attributes that `__init__` assigns."""
    init = vars(cls).get("__init__")
    code = dis.get_instructions(init) if inspect.isfunction(init) else ()
    assigned = [each.argval for each in code if each.opname == "STORE_ATTR"]
    return [*vars(cls), *inspect.get_annotations(cls), *assigned]


def _member_line(member, cls):
    value = inspect.getattr_static(cls, member, None)
    if value is None or isinstance(value, property | cached_property) or member.startswith("__"):
        return member
    return _line(member, getattr(cls, member))


def _line(name, value):
    return name + _signature(value) if callable(value) else name


def _signature(function):
    """Without annotations, which may be refined."""
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return re.sub(r"<(?:class '|function )?(?:\w+\.)*(\w+)[^>]*>", r"\1", text)


def _command_lines():
    for name, command in sorted(main.commands.items()):
        yield from (f"capsnet {name} {' '.join(each.opts)}" for each in command.params)
    for name, model in _MODELS.items():
        yield f"--model {name} = {_import(model.home).__name__}"
    for setting in sorted(fields(Settings), key=lambda each: each.name):
        yield f"--set {setting.name}={setting.default!r}"


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in lines()), encoding="utf-8")

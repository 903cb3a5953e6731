"""Results as text for people."""

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from capsnet.api import MODELS

if TYPE_CHECKING:
    from capsnet.training.run import Run

_SHARES = ("accuracy", "balanced_accuracy", "recall", "precision")


def finished(run: "Run") -> str:
    """The result of training, its pictures, and commands to try next."""
    result, model = run.result, run.settings["model"]
    name = "accuracy" if "accuracy" in result else "loss"
    lines = [
        f"{result['split']} {name} {_number(name, result[name])} on {result['count']:,} rows, "
        f"with the weights of epoch {run.epoch}, the best in validation",
        *(f"{path.stem}: {path}" for path in run.pictures),
        "",
        "Next:",
    ]
    # A leading dash would be read as a flag.
    where = f"./{run.path}" if str(run.path).startswith("-") else str(run.path)
    again = [] if model in MODELS else ["--model", model]
    commands = [["evaluate", where, *again], ["predict", where, "your-image.png", *again]]
    if run.settings["data"] == "fashion-small":
        commands.append(["train", "--data", "fashion-mnist", "--epochs", "3", *again])
    return "\n".join(lines + [f"  capsnet {shlex.join(command)}" for command in commands])


def evaluation(figures: Mapping[str, Any]) -> str:
    """The figures of `Run.evaluate`, and below them a table of the classes."""
    rows = [
        [name.replace("_", " "), _number(name, value)]
        for name, value in figures.items()
        if name != "per_class"
    ]
    if "per_class" not in figures:
        return _table(rows)
    columns = ("recall", "precision", "count")
    classes = [
        [_printable(label), *(_number(name, values[name]) for name in columns)]
        for label, values in figures["per_class"].items()
    ]
    return f"{_table(rows)}\n\n{_table([['class', *columns], *classes])}"


def installation(facts: Mapping[str, Any]) -> str:
    def explained(value: object, reason: str | None) -> str:
        return f"{value}: {reason}" if reason else str(value)

    lines = {
        "version": facts["version"],
        "CPU kernels": explained(facts["cpu_kernels"], facts["why_not_native"]),
        "threads": facts["threads"],
        "GPUs": explained(facts["gpus"] or "none", facts["why_no_gpu"]),
    }
    return "\n".join(f"{label:<13}{text}" for label, text in lines.items())


def _number(name: str, value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2%}" if name in _SHARES else f"{value:.4f}"
    return "-" if value is None else str(value)


def _printable(text: str) -> str:
    """A class name must not break a row or send the terminal commands."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _table(rows: Sequence[Sequence[str]]) -> str:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([label.ljust(first), *map(str.rjust, cells, others)]) for label, *cells in rows
    )

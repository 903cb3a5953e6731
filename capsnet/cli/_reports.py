"""Results as text for people."""

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from capsnet._text import printable
from capsnet.api import MODELS

if TYPE_CHECKING:
    from capsnet.training.run import Run

_SHARES = ("accuracy", "balanced_accuracy", "recall", "precision", "coverage90")
_HEADLINES = ("accuracy", "nll", "ece", "log_likelihood", "rmse", "coverage90", "elbo")
_BREAKDOWNS = {"per_class": "class", "per_target": "target"}


def finished(run: "Run") -> str:
    """The result of training, its pictures, and commands to try next."""
    model = run.settings["model"]
    lines = [_result(run), *(f"{path.stem}: {path}" for path in run.pictures), "", "Next:"]
    # A leading dash would be read as a flag.
    where = f"./{run.path}" if str(run.path).startswith("-") else str(run.path)
    again = [] if model in MODELS else ["--model", model]
    example = "your-table.csv" if len(run.model.spec.shape) == 1 else "your-image.png"
    rows = [] if run.result else ["--data", "held-out-data"]
    commands = [["evaluate", where, *rows, *again], ["predict", where, example, *again]]
    if run.settings["data"] == "fashion-small":
        named = [] if model == "capsnet" else ["--model", model]
        commands.append(["train", "--data", "fashion-mnist", "--epochs", "3", *named])
    return "\n".join(lines + [f"  capsnet {shlex.join(command)}" for command in commands])


def _result(run: "Run") -> str:
    if not run.result:
        return f"trained for {run.epoch} epochs, with no rows held out to measure the result on"
    names = [name for name in _HEADLINES if name in run.result] or ["loss"]
    figures = ", ".join(f"{_words(name)} {_number(name, run.result[name])}" for name in names)
    why = "the best in validation" if "valid_loss" in run.history[0] else "the last"
    return (
        f"{run.result['split']} {figures} on {run.result['count']:,} rows, "
        f"with the weights of epoch {run.epoch}, {why}"
    )


def evaluation(figures: Mapping[str, Any]) -> str:
    """The figures of `Run.evaluate`, and below them a table of the classes or the targets."""
    rows = [[_words(k), _number(k, value)] for k, value in figures.items() if k not in _BREAKDOWNS]
    tables = [_breakdown(title, figures[k]) for k, title in _BREAKDOWNS.items() if k in figures]
    return "\n\n".join([_table(rows), *tables])


def _breakdown(title: str, entries: Mapping[str, Mapping[str, object]]) -> str:
    columns = list(next(iter(entries.values())))
    rows = [
        [printable(label), *(_number(name, values[name]) for name in columns)]
        for label, values in entries.items()
    ]
    return _table([[title, *map(_words, columns)], *rows])


def on_screen(table: bytes) -> str:
    """A CSV table for a terminal, which an id or a class must not send commands to."""
    return "\n".join(map(printable, table.decode().split("\n")))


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
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    if name in _SHARES:
        return f"{value:.2%}"
    # An error in the target's units can be of any size, and a count needs no decimals.
    return f"{value:.5g}" if name == "rmse" or value.is_integer() else f"{value:.4f}"


def _words(name: str) -> str:
    return name.replace("_", " ")


def _table(rows: Sequence[Sequence[str]]) -> str:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([label.ljust(first), *map(str.rjust, cells, others)]) for label, *cells in rows
    )

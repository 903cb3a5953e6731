"""Results as text for people."""

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from capsnet._text import as_argument, printable
from capsnet.api import MODELS

if TYPE_CHECKING:
    from capsnet.training._run import Run


def finished(run: "Run") -> str:
    """The result of training, its pictures, and commands to try next."""
    from capsnet.model import Model

    model, shape = run.settings["model"], run.model.spec.shape
    lines = [_result(run), *_files(run), "", "Next:"]
    where = as_argument(run.path)
    again = [] if model in MODELS else ["--model", model]
    example = {1: "your-table.csv", 3: "your-image.png", 4: "your-videos.npy"}[len(shape)]
    rows = [] if run._held_out else ["--data", "held-out-data"]
    commands = [["evaluate", where, *rows, *again], ["predict", where, example, *again]]
    if type(run.model).embed is not Model.embed:
        commands.append(["embed", where, *again])
    if run.settings["data"] == "fashion-small":
        named = [] if model == "capsnet" else ["--model", model]
        commands.append(["train", "--data", "fashion-mnist", "--epochs", "3", *named])
    return "\n".join(lines + [f"  capsnet {shlex.join(command)}" for command in commands])


def _files(run: "Run") -> list[str]:
    return [f"{path.stem}: {path}" for path in (*run.pictures, run.report) if path]


def _result(run: "Run") -> str:
    from capsnet.export import _results

    if not run.result and run._held_out:
        return f"trained for {run.epoch} epochs, with the test rows left to evaluate"
    if not run.result:
        return f"trained for {run.epoch} epochs, with no rows held out to measure the result on"
    figures = ", ".join(map(" ".join, _results.headlines(run.result).items()))
    why = "the best in validation" if "valid_loss" in run.history[0] else "the last"
    return (
        f"{run.result['split']} {figures} on {run.result['count']:,} rows, "
        f"with the weights of epoch {run.epoch}, {why}"
    )


def evaluation(figures: Mapping[str, Any]) -> str:
    """The figures of `Run.evaluate`, and below them a table of the classes or the targets."""
    from capsnet.export import _results

    tables = [list(map(list, _results.overall(figures).items())), *_results.breakdowns(figures)]
    return "\n\n".join(_table([list(map(printable, row)) for row in rows]) for rows in tables)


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


def _table(rows: Sequence[Sequence[str]]) -> str:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([label.ljust(first), *map(str.rjust, cells, others)]) for label, *cells in rows
    )

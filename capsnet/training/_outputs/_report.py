"""What a run's report says of it."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from capsnet._text import counted
from capsnet.errors import InputError
from capsnet.export._report import Figure, Report, Setting
from capsnet.training._config._files import read_config
from capsnet.training._feeding import _memory
from capsnet.training._storage import _folder

if TYPE_CHECKING:
    from capsnet.training._run import Run


def report_of(
    run: "Run", result: Mapping[str, Any], figures: Sequence[Figure], other_data: str | None
) -> Report:
    """`result` is empty if no rows were held out. `other_data` names rows that are not its own."""
    return Report(
        title=run.path.resolve().name,
        facts=_facts(run),
        basis=_basis(result, other_data),
        result={k: value for k, value in result.items() if k not in ("split", "count", "epoch")},
        figures=figures,
        history=run.history,
        settings={
            "model": _listed(run.model.options, {}),
            "data and training": _listed(run._runner.settings, _as_trained(run)),
        },
    )


def _facts(run: "Run") -> dict[str, str]:
    model, name = run.model, run.settings["model"]
    rows = f"{model.spec.train_size:,} training rows"
    seconds = sum(row.get("seconds", 0) for row in run.history)
    epochs = counted(len(run.history), "epoch")
    facts = {
        "model": f"{name}, {_memory.count_weights(model):,} parameters",
        "": model.describe(),
        "data": f"{run.settings['data']}: {rows}, {run._runner.preprocessing.describe()}",
        "training": f"{epochs} in {_duration(seconds)}",
        "divergence": _divergence(run.history),
    }
    return {label: text for label, text in facts.items() if text}


def _divergence(history: Sequence[Mapping[str, float]]) -> str:
    first = next((row["epoch"] for row in history if row.get("recoveries")), None)
    if first is None:
        return ""
    return f"training diverged, first in epoch {first}, and went back with a lower learning rate"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _basis(result: Mapping[str, Any], other_data: str | None) -> str:
    if not result:
        return "No rows were held out to measure a result on. The pictures show training rows."
    rows = "rows" if result["split"] == "all" else f"{result['split']} rows"
    source = f" of {other_data}" if other_data else ""
    return f"On {result['count']:,} {rows}{source}, with the weights of epoch {result['epoch']}."


def _as_trained(run: "Run") -> Mapping[str, object]:
    """The best epoch's settings may be from before a resume, and loading may have changed some."""
    try:
        return read_config(run.path / _folder.CONFIG)
    except InputError:  # A checkpoint serves as a run without that file.
        return {}


def _listed(holder: Any, instead: Mapping[str, object]) -> list[Setting]:
    values = {field.name: getattr(holder, field.name) for field in fields(holder)} | dict(instead)
    return [
        Setting(field.name, values[field.name], field.metadata.get("help", ""))
        for field in fields(holder)
    ]

"""The figures of an evaluation in words, as the terminal and the report show them."""

from collections.abc import Mapping
from typing import Any

_SHARES = ("accuracy", "balanced_accuracy", "recall", "precision", "coverage90")
_HEADLINES = ("accuracy", "nll", "ece", "log_likelihood", "rmse", "coverage90", "elbo")
_BREAKDOWNS = {"per_class": "class", "per_target": "target"}


def headlines(result: Mapping[str, Any]) -> dict[str, str]:
    """The few figures that say how good a model is."""
    return overall({name: result[name] for name in _HEADLINES if name in result}) or overall(
        {"loss": result["loss"]}
    )


def overall(result: Mapping[str, Any]) -> dict[str, str]:
    """All figures but those of each class or target."""
    return {words(k): number(k, value) for k, value in result.items() if k not in _BREAKDOWNS}


def breakdowns(result: Mapping[str, Any]) -> list[list[list[str]]]:
    """Tables with a header, and a row for each class or target."""
    return [_table(title, result[key]) for key, title in _BREAKDOWNS.items() if key in result]


def _table(title: str, entries: Mapping[str, Mapping[str, object]]) -> list[list[str]]:
    columns = list(next(iter(entries.values())))
    rows = [[entry, *(number(k, values[k]) for k in columns)] for entry, values in entries.items()]
    return [[title, *map(words, columns)], *rows]


def number(name: str, value: object) -> str:
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    if name in _SHARES:
        return f"{value:.2%}"
    # An error in the target's units can be of any size, and a count needs no decimals.
    return f"{value:.5g}" if name == "rmse" or value.is_integer() else f"{value:.4f}"


def words(name: str) -> str:
    return name.replace("_", " ")

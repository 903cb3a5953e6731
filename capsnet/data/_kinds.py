"""The two kinds of preprocessing, for images and for tables, as one."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from capsnet.data._preprocessing import Preprocessing
from capsnet.data._tables.preprocessing import TablePreprocessing

AnyPreprocessing: TypeAlias = Preprocessing | TablePreprocessing
"""Both have `shape`, `value_range`, `black`, `describe`, `read`, `scale` and `to_json`."""


def preprocessing_from_json(stored: Mapping[str, Any]) -> AnyPreprocessing:
    """What either kind's `to_json` stored."""
    if stored.get("kind") == "table":
        return TablePreprocessing.from_json(stored)
    return Preprocessing.from_json(stored)

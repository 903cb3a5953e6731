"""Checksums of the rows that a run learns from, by which resuming notices changed data."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from capsnet.data._open import is_named
from capsnet.data._rows import AnyRows, in_blocks
from capsnet.errors import InputError
from capsnet.training._rows._splits import Splits


def fingerprints(splits: Splits) -> dict[str, Any]:
    """Each part's size, and checksums of its inputs and labels, under names fit for a message."""
    found: dict[str, Any] = {"class names": _checksum(np.array(splits.classes, str))}
    parts = {
        "training": splits.train,
        "validation": splits.valid,
        "calibration": splits.calibration,
    }
    for name, part in parts.items():
        found[f"{name} rows"] = len(part or ())
        if part is not None:
            # A named set was checked against its hash, and may be slow to generate.
            inputs = part.x[:1] if is_named(splits.names["data"]) else part.x
            found[f"{name} inputs"] = _checksum(inputs)
            found[f"{name} labels"] = None if part.y is None else _checksum(part.y)
    return found


def require_same(then: Mapping[str, Any], now: Mapping[str, Any], data: object) -> None:
    changed = [name for name in then if then[name] != now.get(name)]
    sizes = [f"{then[n]:,} {n} are now {now[n]:,}" for n in changed if n.endswith("rows")]
    if changed:
        what = "its " + " and its ".join(sizes) if sizes else f"its {', '.join(changed)} differ"
        raise InputError(
            f"{data} has changed since this run started: {what}. Restore it, or name a copy of the "
            "old data with --data. To go on with the new data, start a run with --set "
            "init_from=RUN."
        )


def _checksum(rows: AnyRows) -> int:
    total = 0
    for block in in_blocks(rows):
        total = zlib.crc32(np.ascontiguousarray(block).data, total)
    return total

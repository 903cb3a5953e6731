"""The rows to judge a trained run on, which must not pass for held out if it trained on them."""

import zlib
from pathlib import Path

import numpy as np

from capsnet.data import AnyPreprocessing, Part, split_validation
from capsnet.errors import InputError
from capsnet.training.data_settings import DataSettings
from capsnet.training.splits import Data, for_testing, open_like


def checksum(valid: Part | None) -> int | None:
    """What a run keeps of its validation rows, to know them again."""
    return None if valid is None else zlib.crc32(np.ascontiguousarray(valid.x).data)


def held_out(
    settings: DataSettings,
    data: Data | None,
    classes: tuple[str, ...],
    preprocessing: AnyPreprocessing,
    valid_checksum: int | None,
    *,
    needs_labels: bool = True,
) -> tuple[str, Part, tuple[str, ...]]:
    """Which rows of `data`, or of the run's own, to judge a run on; those rows; and notes.

    They are the test part, or else the validation part. Other data that has neither is taken whole.
    """
    source = open_like(preprocessing, _own(settings) if data is None else data, needs_labels)
    split, part, notes = for_testing(source, classes, preprocessing, needs_labels)
    if source.name == settings.test_data:
        return "test", part, notes
    if split != "all":
        return split, part, notes
    valid = _validation_rows(part, settings, valid_checksum)
    if source.name != settings.data:
        if valid is not None:
            notes += (f"{part.name} holds the run's training rows, so it flatters the model",)
        return "all", part, notes
    if valid is not None:
        return "validation", valid, notes
    if not settings.valid_fraction:
        if data is None:
            raise InputError("this run held out no rows to be judged on. Name some with --data.")
        return "training", part, notes
    changed = f"{source.name} has changed since training, so its validation rows cannot be found"
    if data is None:
        raise InputError(f"{changed}. Restore it, or name the rows to use with --data or data=.")
    return "all", part, (*notes, f"{changed}; all rows count, also those that were trained on")


def _own(settings: DataSettings) -> str | None:
    name = settings.test_data or settings.data
    if name and Path(name).is_absolute() and not Path(name).exists():
        raise InputError(
            f"this run's data, {name}, does not exist here, and a run keeps no rows. Name the "
            "data to use, with --data or data=."
        )
    return name


def _validation_rows(part: Part, settings: DataSettings, expected: int | None) -> Part | None:
    """The run's own, if cutting `part` as training did gives them."""
    try:
        valid = split_validation(part, settings.valid_fraction, settings.seed)[1]
    except InputError:  # The run cut none, or these rows are too few to be its own.
        return None
    return valid if checksum(valid) == expected else None

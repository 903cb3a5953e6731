"""Named arrays on disk, and the report for a set of them that does not fit."""

import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from capsnet.context import Array
from capsnet.errors import InputError
from capsnet.formats.atomic import whole_file
from capsnet.formats.npy import is_npz, npz_keys, read_npz

FileName: TypeAlias = str | os.PathLike[str]


def save_arrays(filename: FileName, arrays: Mapping[str, Array]) -> None:
    """Write a .npz file at exactly `filename`, whole or not at all."""
    # np.savez would add a suffix, and would take an array called "file" for its own argument.
    with whole_file(filename) as path, zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load_arrays(filename: FileName) -> dict[str, Array]:
    path = Path(filename)
    if not is_npz(path):
        raise InputError(f"{path} is not a .npz file. Give a file that this package has saved.")
    return {name: read_npz(path, name) for name in npz_keys(path)}


def is_numeric(array: Array) -> bool:
    return np.dtype(array.dtype).kind in "fiub"


def check_fit(
    what: str, missing: Sequence[str], extra: Sequence[str], misshapen: Sequence[str]
) -> None:
    """Raise one error that lists everything wrong."""
    kinds = {"Missing": missing, "Extra": extra, "Misshapen": misshapen}
    if report := "".join(f" {kind}: {'; '.join(names)}." for kind, names in kinds.items() if names):
        raise InputError(f"{what}, so nothing was loaded.{report}")

"""Arrays on disk: MXNet's binary format, or NumPy's. A file is known by its content."""

import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from capsnet._devices import Array, is_gpu_array, to_host
from capsnet._text import printable
from capsnet.errors import InputError
from capsnet.formats._atomic import whole_file
from capsnet.formats._mxnet import is_mxnet, read_mxnet, write_mxnet
from capsnet.formats._npy import is_npy, is_npz, npz_keys, read_npy, read_npz
from capsnet.formats._reading import open_file
from capsnet.nd._array import NDArray

FileName: TypeAlias = str | os.PathLike[str]
Stored: TypeAlias = list[Array] | dict[str, Array]

_EMPTY_ZIP_BYTES = 22
_RESAVE = "Open it in the program that wrote it, and save the arrays with np.savez(file, **arrays)."
_PICKLE = f"is a pickle, which can run code and is never opened. {_RESAVE}"
_FOREIGN = {
    b"\x80": _PICKLE,
    b"(lp": _PICKLE,
    b"(dp": _PICKLE,
    b"\x89HDF": "is an HDF5 file. For a run's checkpoint, use capsnet.load(run).model.",
    b"{": "is JSON, which holds no arrays. Of an exported model, give the .params file.",
    b"version https://git-lfs": "only points to a file in Git LFS. Fetch it with `git lfs pull`.",
}


def save(fname: FileName, data: NDArray | Sequence[NDArray] | Mapping[str, NDArray]) -> None:
    """Write an array, a list of them or a map from names to them, whole or not at all.

    The format is MXNet's, unless the name ends in .npz. A list is then `arr_0`, `arr_1` and so on.
    """
    if isinstance(data, Mapping):
        if wrong := [name for name in data if not isinstance(name, str)]:
            raise TypeError(f"expected names that are strings, got {wrong[0]!r}")
        write_arrays(fname, {name: _on_host(array) for name, array in data.items()})
    else:
        arrays = data if isinstance(data, list | tuple) else [data]
        write_arrays(fname, [_on_host(array) for array in arrays])


def load(fname: FileName) -> Any:
    """The arrays in an MXNet, .npz or .npy file: a dict if they have names, and else a list.

    They are on the CPU and keep their dtypes. A lone array comes back as a list of one.
    """
    stored = read_arrays(fname)
    if isinstance(stored, list):
        return [_wrapped(array, f"array {n + 1} in {fname}") for n, array in enumerate(stored)]
    return {name: _wrapped(array, f"{name} in {fname}") for name, array in stored.items()}


def _on_host(array: Any) -> Array:
    raw = array.raw if isinstance(array, NDArray) else array
    if not (isinstance(raw, np.ndarray) or is_gpu_array(raw)) or not is_numeric(raw):
        raise TypeError(f"expected an array of numbers, got {array!r:.60}. nd.array makes one.")
    return to_host(raw)


def _wrapped(array: Array, name: str) -> NDArray:
    if not is_numeric(array):
        raise InputError(f"{printable(name)} holds {array.dtype}, not numbers. Use np.load for it.")
    return NDArray(np.asarray(array, order="C").view(array.dtype.type))


def is_numeric(array: Array) -> bool:
    return np.dtype(array.dtype).kind in "fiub"


def write_arrays(filename: FileName, arrays: Stored) -> None:
    """Write NumPy arrays in the format that the name asks for."""
    path = Path(filename)
    if path.suffix.lower() != ".npz":
        write_mxnet(path, arrays)
    elif isinstance(arrays, list):
        write_npz(path, dict(zip(_numbered(len(arrays)), arrays, strict=True)))
    else:
        write_npz(path, arrays)


def write_npz(filename: FileName, arrays: Mapping[str, Array]) -> None:
    """Write a .npz file at exactly `filename`, whole or not at all."""
    # np.savez would add a suffix, and would take an array called "file" for its own argument.
    with whole_file(filename) as path, zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_arrays(filename: FileName) -> Stored:
    """The NumPy arrays in a file, by name or, if they have none, in order."""
    path = Path(filename)
    if is_mxnet(path):
        return read_mxnet(path)
    if is_npy(path):
        return [read_npy(path)]
    if not is_npz(path):
        raise InputError(f"{path} {_what_else(path)}")
    keys = npz_keys(path)
    if not keys and path.stat().st_size > _EMPTY_ZIP_BYTES:
        raise InputError(f"{path} is a zip archive without arrays. One from PyTorch {_PICKLE}")
    if keys and set(keys) == set(_numbered(len(keys))):
        return [read_npz(path, key) for key in _numbered(len(keys))]
    return {key: read_npz(path, key) for key in keys}


def _numbered(count: int) -> list[str]:
    """What `np.savez` calls arrays without names."""
    return [f"arr_{number}" for number in range(count)]


def _what_else(path: Path) -> str:
    with open_file(path) as file:
        start = file.read(32)
    if not start:
        return "is empty. Copy, download or save it again."
    unknown = f"is not an MXNet, .npz or .npy file: it starts with {start[:8]!r}. {_RESAVE}"
    return next((what for magic, what in _FOREIGN.items() if start.startswith(magic)), unknown)

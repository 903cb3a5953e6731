"""Sources on disk: a .npz file, a folder of IDX or CIFAR files, or CIFAR's archive."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from capsnet.data._labels import listing
from capsnet.data._source import Source, Stored, assemble
from capsnet.errors import InputError
from capsnet.formats._reading import damaged, list_folder
from capsnet.formats.cifar import find_cifar_files, is_tar, read_cifar
from capsnet.formats.idx import find_idx_files, is_idx, read_idx
from capsnet.formats.npy import is_npy, is_npz, npz_keys, read_npy, read_npz

_KEY_ENDINGS = {"train": ("_train", ""), "valid": ("_valid", "_val"), "test": ("_test",)}
_INPUT_KEYS = ("x_test", "x", "images", "x_valid", "x_val", "x_train")
# Where CIFAR's archive and torchvision put the files, below the folder that a user would name.
_SUBFOLDERS = ("", "cifar-10-batches-bin", "raw", "cifar-10-batches-py")
_KINDS = (
    "Give a table (.csv, .txt, .xlsx), a .npz file with x_train and y_train, or a folder of IDX "
    "files (train-images-idx3-ubyte, ...) or CIFAR binary files (data_batch_1.bin, ...)."
)


def open_path(path: Path, needs_labels: bool) -> Source:
    """The images at `path`. A file is known by its content, not its suffix."""
    if path.is_dir():
        return _open_folder(path, needs_labels)
    if is_npz(path):
        return open_npz(path, needs_labels=needs_labels)
    if is_tar(path):
        return open_cifar(path)
    if not needs_labels and (is_npy(path) or is_idx(path)):
        x = read_npy(path) if is_npy(path) else read_idx(path)
        return assemble(str(path), {"train": Stored(x, None, str(path), "")})
    if is_npy(path):
        raise InputError(
            f"{path} holds a single array, without labels. Save both in one file, with "
            "np.savez('data.npz', x_train=x, y_train=y)."
        )
    if is_idx(path) or path.suffix == ".bin":
        raise InputError(f"{path} is one file of a data set. Give its folder, {path.parent}.")
    if path.suffix.lower() in (".npy", ".npz"):
        raise damaged(path, f"it does not start as a {path.suffix} file does")
    raise InputError(f"{path} is not a kind of data that can be read. {_KINDS}")


def open_npz(
    path: Path, class_names: tuple[str, ...] | None = None, *, needs_labels: bool = True
) -> Source:
    stored = npz_arrays(path, needs_labels)
    return assemble(str(path), stored, class_names, needs_labels=needs_labels)


def npz_arrays(path: Path, needs_labels: bool) -> dict[str, Stored]:
    """The arrays of each part in a .npz file."""
    stored = {}
    for part, (x_key, y_key) in npz_parts(path, needs_labels).items():
        y = _labels(partial(read_npz, path, y_key), needs_labels) if y_key else None
        stored[part] = Stored(read_npz(path, x_key), y, f"{x_key} in {path}", f"{y_key} in {path}")
    return stored


def npz_parts(path: Path, needs_labels: bool) -> dict[str, tuple[str, str | None]]:
    """The keys of each part's inputs and labels in a .npz file."""
    keys = npz_keys(path)
    spelling = {key.lower(): key for key in keys}
    found = f"It holds {listing(keys) or 'no arrays'}"
    remedy = "Save it with np.savez(path, x_train=..., y_train=..., x_test=..., y_test=...)."
    parts = {}
    for part, endings in _KEY_ENDINGS.items():
        for ending in endings:
            x_key, y_key = spelling.get(f"x{ending}"), spelling.get(f"y{ending}")
            if x_key and (y_key or not needs_labels):
                parts[part] = x_key, y_key
                break
            if ending and needs_labels and (x_key or y_key):
                missing = f"y{ending}" if x_key else f"x{ending}"
                raise InputError(f"{path} has no {missing}. {found}. {remedy}")
    if len(keys) == 1 and not (parts or needs_labels):
        return {"train": (keys[0], None)}
    if not parts:
        wanted = "x_train and y_train" if needs_labels else "x_train"
        raise InputError(f"{path} has no {wanted}. {found}. {remedy}")
    return parts


def open_cifar(path: Path, class_names: tuple[str, ...] | None = None) -> Source:
    cifar = read_cifar(path)
    stored = {}
    for part, (x, y) in cifar.parts.items():
        name = str(path / ("data_batch_*.bin" if part == "train" else "test_batch.bin"))
        stored[part] = Stored(x, y, name, name)
    return assemble(str(path), stored, class_names or cifar.class_names)


def open_idx(
    folder: Path,
    files: Mapping[tuple[str, str], Path],
    class_names: tuple[str, ...] | None = None,
    *,
    needs_labels: bool = True,
) -> Source:
    stored = {}
    for part in ("train", "test"):
        images, labels = files.get((part, "images")), files.get((part, "labels"))
        if images and (labels or not needs_labels):
            y = _labels(partial(read_idx, labels), needs_labels) if labels else None
            stored[part] = Stored(read_idx(images), y, str(images), str(labels))
        elif present := images or labels:
            missing = "labels-idx1-ubyte" if images else "images-idx3-ubyte"
            raise InputError(
                f"{folder} has {present.name} but no {'train' if part == 'train' else 't10k'}-"
                f"{missing}. Put that file beside it, gzipped or not."
            )
    return assemble(str(folder), stored, class_names, needs_labels=needs_labels)


def read_array_file(path: Path) -> NDArray[Any] | None:
    """The inputs in an array file, or None if `path` is another kind of file."""
    if is_npy(path):
        return read_npy(path)
    if is_npz(path):
        return read_npz(path, _input_key(path))
    if is_idx(path):
        return read_idx(path)
    if path.suffix.lower() in (".npy", ".npz"):
        raise damaged(path, f"it does not start as a {path.suffix} file does")
    return None


def _input_key(path: Path) -> str:
    keys = npz_keys(path)
    spelling = {key.lower(): key for key in keys}
    for key in _INPUT_KEYS:
        if key in spelling:
            return spelling[key]
    if len(keys) != 1:
        raise InputError(
            f"cannot tell where the inputs are in {path}. It holds {listing(keys) or 'no arrays'}. "
            "Save them with np.savez(path, x=...)."
        )
    return keys[0]


def _labels(read: Callable[[], NDArray[Any]], needs_labels: bool) -> NDArray[Any] | None:
    try:
        return read()
    except InputError:
        if needs_labels:
            raise
        return None


def _open_folder(folder: Path, needs_labels: bool) -> Source:
    for place in (folder / name for name in _SUBFOLDERS):
        if place.is_dir():
            if files := find_idx_files(place):
                return open_idx(place, files, needs_labels=needs_labels)
            if find_cifar_files(place):
                return open_cifar(place)
    found = listing([path.name for path in list_folder(folder)]) or "nothing"
    raise InputError(f"{folder} has no IDX or CIFAR binary files. It holds {found}. {_KINDS}")

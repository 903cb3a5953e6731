"""Sources on disk: a .npz file, a folder of IDX or CIFAR files, or CIFAR's archive."""

from collections.abc import Mapping
from pathlib import Path

from capsnet.data._labels import listing
from capsnet.data._source import Source, Stored, assemble
from capsnet.errors import InputError
from capsnet.formats._reading import damaged, list_folder
from capsnet.formats.cifar import find_cifar_files, is_tar, read_cifar
from capsnet.formats.idx import find_idx_files, is_idx, read_idx
from capsnet.formats.npy import is_npy, is_npz, npz_keys, read_npz

_KEY_ENDINGS = {"train": ("_train", ""), "valid": ("_valid", "_val"), "test": ("_test",)}
# Where CIFAR's archive and torchvision put the files, below the folder that a user would name.
_SUBFOLDERS = ("", "cifar-10-batches-bin", "raw", "cifar-10-batches-py")
_KINDS = (
    "Give a .npz file with x_train and y_train, or a folder of IDX files "
    "(train-images-idx3-ubyte, ...) or CIFAR binary files (data_batch_1.bin, ...)."
)


def open_path(path: Path) -> Source:
    """The source at `path`. A file is known by its content, not its suffix."""
    if path.is_dir():
        return _open_folder(path)
    if is_npz(path):
        return open_npz(path)
    if is_tar(path):
        return open_cifar(path)
    if is_npy(path):
        raise InputError(
            f"{path} holds a single array, without labels. Save both in one file, with "
            "np.savez('data.npz', x_train=x, y_train=y)."
        )
    if is_idx(path) or path.suffix == ".bin":
        raise InputError(f"{path} is one file of a data set. Give its folder, {path.parent}.")
    if path.suffix.lower() == ".npz":
        raise damaged(path, "it does not start as a .npz file does")
    raise InputError(f"{path} is not a kind of data that can be read. {_KINDS}")


def open_npz(path: Path, class_names: tuple[str, ...] | None = None) -> Source:
    keys = npz_keys(path)
    spelling = {key.lower(): key for key in keys}
    found = f"It holds {listing(keys) or 'no arrays'}"
    remedy = "Save it with np.savez(path, x_train=..., y_train=..., x_test=..., y_test=...)."
    stored = {}
    for part, endings in _KEY_ENDINGS.items():
        for ending in endings:
            x_key, y_key = spelling.get(f"x{ending}"), spelling.get(f"y{ending}")
            if x_key and y_key:
                x, y = read_npz(path, x_key), read_npz(path, y_key)
                stored[part] = Stored(x, y, f"{x_key} in {path}", f"{y_key} in {path}")
                break
            if ending and (x_key or y_key):
                missing = f"y{ending}" if x_key else f"x{ending}"
                raise InputError(f"{path} has no {missing}. {found}. {remedy}")
    if not stored:
        raise InputError(f"{path} has no x_train and y_train. {found}. {remedy}")
    return assemble(str(path), stored, class_names)


def open_cifar(path: Path, class_names: tuple[str, ...] | None = None) -> Source:
    cifar = read_cifar(path)
    stored = {}
    for part, (x, y) in cifar.parts.items():
        name = str(path / ("data_batch_*.bin" if part == "train" else "test_batch.bin"))
        stored[part] = Stored(x, y, name, name)
    return assemble(str(path), stored, class_names or cifar.class_names)


def open_idx(
    folder: Path, files: Mapping[tuple[str, str], Path], class_names: tuple[str, ...] | None = None
) -> Source:
    stored = {}
    for part in ("train", "test"):
        images, labels = files.get((part, "images")), files.get((part, "labels"))
        if images and labels:
            stored[part] = Stored(read_idx(images), read_idx(labels), str(images), str(labels))
        elif present := images or labels:
            missing = "labels-idx1-ubyte" if images else "images-idx3-ubyte"
            raise InputError(
                f"{folder} has {present.name} but no {'train' if part == 'train' else 't10k'}-"
                f"{missing}. Put that file beside it, gzipped or not."
            )
    return assemble(str(folder), stored, class_names)


def _open_folder(folder: Path) -> Source:
    for place in (folder / name for name in _SUBFOLDERS):
        if place.is_dir():
            if files := find_idx_files(place):
                return open_idx(place, files)
            if find_cifar_files(place):
                return open_cifar(place)
    found = listing([path.name for path in list_folder(folder)]) or "nothing"
    raise InputError(f"{folder} has no IDX or CIFAR binary files. It holds {found}. {_KINDS}")

"""Sources on disk. A file is known by its content, not its suffix."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from capsnet.data._arrays.inputs import refuse_false_suffix
from capsnet.data._arrays.source import open_store
from capsnet.data._arrays.stores import is_store
from capsnet.data._folders import holds_pictures, open_pictures
from capsnet.data._labels import listing, losing_labels
from capsnet.data._reading import Reading
from capsnet.data._records import is_records, open_records
from capsnet.data._source import Source, Stored, assemble
from capsnet.errors import InputError
from capsnet.formats._cifar import find_cifar_files, is_tar, read_cifar
from capsnet.formats._idx import find_idx_files, is_idx, read_idx
from capsnet.formats._reading import list_folder
from capsnet.formats._refusals import refuse_unread_kind

# Where CIFAR's archive and torchvision put the files, below the folder that a user would name.
_SUBFOLDERS = ("", "cifar-10-batches-bin", "raw", "cifar-10-batches-py")
_MOST_FILES_TO_INSPECT = 20
_KINDS = (
    "Give a folder or an archive of pictures, a table (.csv, .txt, .xlsx), an HDF5, .npz, .npy or "
    "TFRecord file, or a folder of .npy files (x_train.npy, ...), IDX files "
    "(train-images-idx3-ubyte, ...) or CIFAR binary files (data_batch_1.bin, ...)."
)


def open_path(path: Path, needs_labels: bool, reading: Reading) -> Source:
    """The images at `path`."""
    if path.is_dir():
        return _open_folder(path, needs_labels, reading)
    if path.is_file() and is_store(path, reading):
        return open_store(path, needs_labels, reading)
    if is_records(path):
        return open_records(path, reading, needs_labels)
    refuse_unread_kind(path)
    if holds_pictures(path):
        return open_pictures(path, reading, needs_labels)
    if is_tar(path):
        return open_cifar(path)
    if is_idx(path) and not needs_labels:
        stored = {"train": Stored(read_idx(path), None, str(path), "")}
        return assemble(str(path), stored, reading=reading)
    if is_idx(path) or path.suffix == ".bin":
        raise InputError(f"{path} is one file of a data set. Give its folder, {path.parent}.")
    refuse_false_suffix(path)
    raise InputError(f"{path} is not a kind of data that can be read. {_KINDS}")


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
    reading: Reading | None = None,
) -> Source:
    stored = {}
    notes: list[str] = []
    for part in ("train", "test"):
        images, labels = files.get((part, "images")), files.get((part, "labels"))
        if images and (labels or not needs_labels):
            y = None
            with losing_labels(needs_labels, notes):
                y = read_idx(labels) if labels else None
            stored[part] = Stored(read_idx(images), y, str(images), str(labels))
        elif present := images or labels:
            missing = "labels-idx1-ubyte" if images else "images-idx3-ubyte"
            raise InputError(
                f"{folder} has {present.name} but no {'train' if part == 'train' else 't10k'}-"
                f"{missing}. Put that file beside it, gzipped or not."
            )
    return assemble(
        str(folder), stored, class_names, needs_labels=needs_labels, reading=reading, notes=notes
    )


def _open_folder(folder: Path, needs_labels: bool, reading: Reading) -> Source:
    for place in (folder / name for name in _SUBFOLDERS):
        if place.is_dir():
            if files := find_idx_files(place):
                return open_idx(place, files, needs_labels=needs_labels, reading=reading)
            if find_cifar_files(place):
                return open_cifar(place)
    if is_store(folder, reading):
        return open_store(folder, needs_labels, reading)
    if is_records(folder):
        return open_records(folder, reading, needs_labels)
    if holds_pictures(folder):
        return open_pictures(folder, reading, needs_labels)
    for path in islice(filter(Path.is_file, folder.rglob("[!.]*")), _MOST_FILES_TO_INSPECT):
        refuse_unread_kind(path)
    found = listing([path.name for path in list_folder(folder)]) or "nothing"
    raise InputError(f"{folder} has no data that can be read. It holds {found}. {_KINDS}")

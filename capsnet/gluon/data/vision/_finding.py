"""The "train" or "test" part of a standard set: from `root` if it is there, or else by name."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from capsnet._devices import Array
from capsnet.data._catalogue import NAMED_SETS, RemoteFile
from capsnet.data._named import fetch, open_named, search_folders
from capsnet.data._spool import cache_folder
from capsnet.errors import InputError
from capsnet.formats._cifar import find_cifar_files, read_cifar, read_cifar100
from capsnet.formats._idx import find_idx_files, read_idx
from capsnet.formats._reading import open_unzipped

Found = tuple[Array, Array]
"""Images (N, C, H, W) and labels (N,)."""

_CIFAR100 = RemoteFile(
    "cifar-100-binary.tar.gz",
    168_513_733,
    "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
)


def idx_set(name: str, root: Path, part: str) -> Found:
    files = find_idx_files(root) if root.is_dir() else {}
    images, labels = files.get((part, "images")), files.get((part, "labels"))
    if not images or not labels or _set_with_labels(labels, part) not in (name, None):
        return _by_name(name, part)
    x, y = read_idx(images), read_idx(labels)
    if x.ndim != 3 or y.shape != x.shape[:1]:
        raise InputError(
            f"{images} and {labels} do not belong together: their shapes are {x.shape} and "
            f"{y.shape}, for (N, H, W) and (N,). Replace or remove them."
        )
    return x[:, None], y


def cifar10(root: Path, part: str) -> Found:
    for path in (root, root / "cifar-10-batches-bin", root / NAMED_SETS["cifar10"].files[0].name):
        is_there = find_cifar_files(path) if path.is_dir() else path.is_file()
        if is_there and (found := read_cifar(path).parts.get(part)):
            return found
    return _by_name("cifar10", part)


def cifar100(root: Path, part: str, fine: bool) -> Found:
    """`--data` has no name for it, so it is looked for and fetched as its sibling is."""
    named = replace(NAMED_SETS["cifar10"], folder_names=("cifar100",), files=(_CIFAR100,))
    names = f"{part}.bin", f"cifar-100-binary/{part}.bin", _CIFAR100.name
    paths = (folder / name for folder in (root, *search_folders(named)) for name in names)
    if (path := next(filter(Path.is_file, paths), None)) is None:
        fetch("cifar100", named)
        path = cache_folder() / "cifar100" / _CIFAR100.name
    images, labels = read_cifar100(path, part)
    return images, labels[:, int(fine)]


def _by_name(name: str, part: str) -> Found:
    rows = getattr(open_named(name), part)
    return np.asarray(rows.x[:]), rows.y


def _set_with_labels(path: Path, part: str) -> str | None:
    """MNIST and Fashion-MNIST share their file names, and programs give both the same root."""
    with open_unzipped(path) as stream:
        digest = hashlib.sha256(stream.read()).hexdigest()
    official = {named.idx_sha256.get((part, "labels")): name for name, named in NAMED_SETS.items()}
    return official.get(digest)

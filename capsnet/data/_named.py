"""Finding a named data set on this computer, or fetching it."""

import hashlib
import os
import struct
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from capsnet._text import as_path
from capsnet.data._catalogue import NAMED_SETS, NamedSet
from capsnet.data._download import DownloadError, download
from capsnet.data._files import open_cifar, open_idx
from capsnet.data._source import Source
from capsnet.data._spool import cache_folder
from capsnet.errors import InputError
from capsnet.formats._cifar import find_cifar_files
from capsnet.formats._idx import find_idx_files
from capsnet.formats._reading import open_unzipped

_CIFAR10_BATCHES = {*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"}


def open_named(name: str) -> Source:
    """The whole official set: from CAPSNET_DATA, the cache or Debian's package, or downloaded."""
    named = NAMED_SETS[name]
    source = _find(name, named)
    if source is None:
        fetch(name, named)
        source = _find(name, named)
    if source is None:
        raise InputError(
            f"{cache_folder() / name} holds other data than {name}. Move that folder away."
        )
    return replace(source, name=name)


def search_folders(named: NamedSet) -> list[Path]:
    folders = []
    if setting := os.environ.get("CAPSNET_DATA"):
        root = as_path(setting)
        folders += [*(root / name for name in named.folder_names), root]
    folders += [cache_folder() / name for name in named.folder_names]
    return [*folders, named.debian_folder] if named.debian_folder else folders


def _find(name: str, named: NamedSet) -> Source | None:
    open_in = _open_idx_set if named.idx_sha256 else _open_cifar10
    for folder in search_folders(named):
        if os.access(folder, os.R_OK) and folder.is_dir() and (found := open_in(folder, name)):
            return found
    return None


def _open_idx_set(folder: Path, name: str) -> Source | None:
    named = NAMED_SETS[name]
    files = find_idx_files(folder)
    if files.keys() != named.idx_sha256.keys():
        return None
    # Hashing what was read saves unpacking the files twice. The slow way only finds the fault.
    with suppress(ValueError):  # which an InputError is too
        source = open_idx(folder, files, named.class_names)
        if all(_sha256_of(source, *key) == digest for key, digest in named.idx_sha256.items()):
            return source
    hashes = {key: _unpacked_sha256(path) for key, path in files.items()}
    if hashes == named.idx_sha256:
        return open_idx(folder, files, named.class_names)
    if any(hashes == other.idx_sha256 for other in NAMED_SETS.values()):
        return None  # MNIST and Fashion-MNIST share their file names.
    wrong = next(path for key, path in files.items() if hashes[key] != named.idx_sha256[key])
    raise _not_official(wrong, folder, name, "its SHA-256 differs")


def _open_cifar10(folder: Path, name: str) -> Source | None:
    named = NAMED_SETS[name]
    unpacked = {path.name for path in find_cifar_files(folder)} >= _CIFAR10_BATCHES
    path = folder if unpacked else folder / named.files[0].name
    if not path.exists():
        return None
    source = open_cifar(path, named.class_names)
    rows = len(source.train or ()), len(source.test or ())
    if rows != named.rows:
        cause = f"it has {rows[0]:,} training and {rows[1]:,} test images"
        raise _not_official(path, path, name, cause)
    return source


def _sha256_of(source: Source, part: str, content: str) -> str:
    """That of the IDX file of bytes which holds these images or labels."""
    rows = getattr(source, part)
    array = rows.x.squeeze(1) if content == "images" else rows.y.astype(np.uint8)
    digest = hashlib.sha256(struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape))
    digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _unpacked_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with open_unzipped(path) as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def _not_official(path: Path, source: Path, name: str, cause: str) -> InputError:
    return InputError(
        f"{path} is not the official {name}: {cause}. Replace or remove it, or use it as it is "
        f"with --data {source}."
    )


def fetch(name: str, named: NamedSet) -> None:
    folder = cache_folder() / name
    try:
        for file in named.files:
            download(file, named.mirrors, folder)
    except DownloadError as error:
        lines = [
            f"{name} is not on this computer, and the download failed:",
            *(f"  {failure}" for failure in error.args),
            f"Fetch these files from {' or '.join(named.mirrors)} in another way:",
            *(f"  {file.name}" for file in named.files),
            f"Put them in {folder}, or in a folder that CAPSNET_DATA names.",
        ]
        if setting := os.environ.get("CAPSNET_DATA"):
            lines.append(f"CAPSNET_DATA is now {setting}, which does not hold all of {name}.")
        if named.debian_folder:
            lines.append(f"On Debian or Ubuntu, `apt install dataset-{name}` also provides them.")
        raise InputError("\n".join(lines)) from error

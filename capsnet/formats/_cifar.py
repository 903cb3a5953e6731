"""CIFAR-10's binary version: records of one label byte and 32×32 red, green and blue planes."""

import json
import re
import tarfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from capsnet.errors import InputError
from capsnet.formats._reading import damaged, list_folder, open_unzipped, read_up_to

_IMAGE_SHAPE = (3, 32, 32)
_RECORD_BYTES = 1 + 3 * 32 * 32
_TRAIN_FILE = re.compile(r"data_batch_(\d+)\.bin")
_TEST_FILE = "test_batch.bin"
_NAMES_FILE = "batches.meta.txt"
_PICKLED_FILE = re.compile(r"data_batch_\d+|test_batch")


@dataclass(frozen=True)
class Cifar:
    """Images (N, 3, 32, 32) and labels (N,) under "train" and "test", as far as they exist."""

    parts: dict[str, tuple[NDArray[np.uint8], NDArray[np.uint8]]]
    class_names: tuple[str, ...] | None


def find_cifar_files(folder: Path) -> list[Path]:
    """The batches in `folder`, pickled ones too, so that `read_cifar` can say what is wrong."""
    return [path for path in list_folder(folder) if _is_batch(path.name)]


def is_tar(path: Path) -> bool:
    """Whether the file is a tar archive, gzipped or not."""
    with open_unzipped(path) as stream:
        return stream.read(262)[257:] == b"ustar"


def read_cifar(path: Path) -> Cifar:
    """The batches in a folder, or in a .tar.gz, which is read in memory and never unpacked."""
    files = _read_folder(path) if path.is_dir() else _read_archive(path)
    numbered = [(int(match[1]), name) for name in files if (match := _TRAIN_FILE.fullmatch(name))]
    names = {
        "train": [name for _, name in sorted(numbered)],
        "test": [_TEST_FILE] if _TEST_FILE in files else [],
    }
    parts = {}
    for part, batches in names.items():
        if batches:
            records = [_records(files.pop(name), path / name) for name in batches]
            images = np.concatenate([batch[:, 1:] for batch in records])
            labels = np.concatenate([batch[:, 0] for batch in records])
            parts[part] = images.reshape(-1, *_IMAGE_SHAPE), labels
    if not parts:
        raise _no_batches(path, pickled=any(map(_PICKLED_FILE.fullmatch, files)))
    if _NAMES_FILE not in files:
        return Cifar(parts, None)
    return Cifar(parts, _class_names(files[_NAMES_FILE], path / _NAMES_FILE))


def read_cifar100(path: Path, part: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Images, and (N, 2) coarse and fine labels, from "train" or "test".bin or their archive."""
    name = f"{part}.bin"
    if path.name == name:
        with open_unzipped(path) as stream:
            content = stream.read()
    else:
        content, path = _read_archive(path, also=name).get(name, b""), path / name
    records = _records(content, path, _RECORD_BYTES + 1)
    return records[:, 2:].reshape(-1, *_IMAGE_SHAPE), records[:, :2]


def _is_batch(name: str) -> bool:
    return bool(_PICKLED_FILE.fullmatch(name.removesuffix(".bin")))


def _read_folder(folder: Path) -> dict[str, bytes]:
    files = {}
    for path in list_folder(folder):
        if _is_batch(path.name) or path.name == _NAMES_FILE:
            with open_unzipped(path) as stream:
                files[path.name] = stream.read()
    return files


def _read_archive(path: Path, also: str = _NAMES_FILE) -> dict[str, bytes]:
    files = {}
    with open_unzipped(path) as stream:
        try:
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                for member in archive:
                    name = PurePosixPath(member.name).name
                    wanted = _is_batch(name) or name == also
                    if wanted and member.isfile() and (file := archive.extractfile(member)):
                        files[name] = bytes(read_up_to(file, member.size))
        except (tarfile.TarError, ValueError) as error:
            raise damaged(path, f"{error}, by byte {stream.tell():,} of its contents") from error
        # gzip compares its checksum only at the very end.
        while stream.read(1 << 20):
            pass
    return files


def _records(content: bytes, path: Path, size: int = _RECORD_BYTES) -> NDArray[np.uint8]:
    if not content or len(content) % size:
        cause = f"it holds {len(content):,} bytes, and each image takes {size:,}"
        raise damaged(path, cause)
    return np.frombuffer(content, np.uint8).reshape(-1, size)


def _class_names(content: bytes, path: Path) -> tuple[str, ...]:
    remedy = "Save it as UTF-8 with one class name on each line, or remove it to use numbers."
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not Unicode text ({error}). {remedy}") from error
    names = tuple(name for line in text.splitlines() if (name := line.strip()))
    if not names:
        raise InputError(f"{path} names no class. {remedy}")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path} names the class {name!r} {count} times. {remedy}")
    return names


def _no_batches(path: Path, *, pickled: bool) -> InputError:
    if pickled:
        return InputError(
            f"{path} holds the Python version of CIFAR. Its files are pickles, which can run code "
            "and are never opened. Use the binary version, cifar-10-binary.tar.gz."
        )
    return InputError(
        f"{path} holds no data_batch_N.bin or {_TEST_FILE}. "
        "If it holds other data, unpack it and give the folder or the .npz file."
    )

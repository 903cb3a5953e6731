"""IDX, the format of MNIST: two zero bytes, a type code, a rank, big-endian sizes, the values."""

import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsnet.errors import InputError
from capsnet.formats._reading import FETCH_AGAIN, damaged, list_folder, open_unzipped, read_array

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
# The prefix admits relatives such as emnist-letters-train-images-idx3-ubyte.
_FILE_NAME = re.compile(
    r"(?P<prefix>[^.].*[-_])?(?P<part>train|t10k|test)[-_.](?P<content>images|labels)"
    r"([-_.]idx\d?)?([-_.][a-z]+)??(\.gz)?",
    re.IGNORECASE,
)


def is_idx(path: Path) -> bool:
    """Whether the file starts as an IDX file does, gzipped or not."""
    with open_unzipped(path) as stream:
        return _is_magic(stream.read(4))


def read_idx(path: Path) -> NDArray[Any]:
    """The array in an IDX file, gzipped or not, whatever its name says."""
    with open_unzipped(path) as stream:
        magic = stream.read(4)
        if len(magic) < 4:
            raise damaged(path, "it ends inside its header")
        if not _is_magic(magic):
            raise InputError(f"{path} is not an IDX file: it starts with {magic!r}. {FETCH_AGAIN}")
        rank = magic[3]
        sizes = stream.read(4 * rank)
        if len(sizes) < 4 * rank:
            raise damaged(path, "it ends inside its header")
        shape = struct.unpack(f">{rank}I", sizes)
        return read_array(stream, path, shape, np.dtype(_DTYPES[magic[2]]))


def find_idx_files(folder: Path) -> dict[tuple[str, str], Path]:
    """The IDX files of a data set, keyed by ("train" or "test", "images" or "labels")."""
    found: dict[tuple[str, str], Path] = {}
    prefixes = set()
    for path in list_folder(folder):
        match = _FILE_NAME.fullmatch(path.name)
        if match and "idx" in path.name.lower() and path.is_file():
            part = "train" if match["part"].lower() == "train" else "test"
            # In name order an unpacked file comes before its .gz, and is quicker to read.
            found.setdefault((part, match["content"].lower()), path)
            prefixes.add(match["prefix"] or "")
    if len(prefixes) > 1:
        patterns = ", ".join(f"{prefix}train-*" for prefix in sorted(prefixes))
        raise InputError(
            f"{folder} holds the IDX files of several data sets ({patterns}). "
            "Give each set a folder of its own."
        )
    return found


def _is_magic(start: bytes) -> bool:
    return len(start) == 4 and start[:2] == b"\0\0" and start[2] in _DTYPES and start[3] > 0

"""Pictures from files and from their bytes."""

import os

import numpy as np

from capsnet._devices import Array
from capsnet._text import as_path
from capsnet.data._folders import as_eight_bits
from capsnet.formats._image import decode_image, read_content
from capsnet.nd import NDArray


def imread(filename: str | os.PathLike[str], flag: int = 1, to_rgb: bool = True) -> NDArray:
    """A file as (H, W, C) uint8: grey with `flag=0`, or else RGB, or without `to_rgb` BGR."""
    return _decoded(read_content(as_path(filename)), str(filename), flag, to_rgb)


def imdecode(buf: bytes | Array, flag: int = 1, to_rgb: bool = True) -> NDArray:
    """As `imread`, from a file's content: bytes, or a uint8 array."""
    content = buf.asnumpy() if isinstance(buf, NDArray) else buf
    if not isinstance(content, bytes | bytearray | memoryview | np.ndarray):
        raise TypeError(
            f"expected a file's bytes, got {type(buf).__name__}. Open the file with mode 'rb', "
            "or give its name to imread."
        )
    return _decoded(bytes(content), "the buffer", flag, to_rgb)


def channels_for(flag: int) -> int:
    if flag not in (0, 1):
        raise ValueError(f"flag must be 0 for grey or 1 for colour, got {flag!r}")
    return 3 if flag else 1


def _decoded(content: bytes, name: str, flag: int, to_rgb: bool) -> NDArray:
    channels = channels_for(flag)
    planes = as_eight_bits(decode_image(content, name).pixels, channels, name)
    return NDArray(np.array((planes if to_rgb else planes[::-1]).transpose(1, 2, 0), order="C"))

"""Binary data inside a page: base64 in elements that the browser keeps but does not run."""

import base64
from typing import Any, BinaryIO

from numpy.typing import NDArray


class Blocks:
    """Writes each block at once, and returns what the page's script needs to find it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._count = 0

    def add(self, content: bytes) -> str:
        name = f"block-{self._count}"
        self._count += 1
        self._file.write(f'<script type="text/plain" id="{name}">'.encode())
        self._file.write(base64.b64encode(content))
        self._file.write(b"</script>\n")
        return name

    def array(self, array: NDArray[Any]) -> dict[str, str]:
        little_endian = array.astype(array.dtype.newbyteorder("<"), copy=False)
        return {"block": self.add(little_endian.tobytes()), "type": array.dtype.name}

"""TFRecord files of `tf.train.Example`, through the `tfrecord` extra and without TensorFlow.

    record:  u64 length | u32 checksum of those 8 bytes | payload | u32 checksum of the payload

All is little-endian, and the file has no header. It may be compressed whole, with gzip or zlib.
"""

import gzip
import io
import os
import re
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import IO, Any

from capsnet.formats._atomic import whole_file
from capsnet.formats._example import Example, Values, needing_extra, parse, serialize
from capsnet.formats._reading import Stream, damaged, open_file, read_up_to

_MOST_RECORD_BYTES = 1 << 30
_HEADER = struct.Struct("<QI")
_NAME = re.compile(r".*\.(tfrec|tfrecords?|records?)(-\d+-of-\d+)?(\.gz|\.zlib)?", re.IGNORECASE)
_UNZIPPING_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)
_BLOCK_BYTES = 1 << 16


def has_tfrecord_name(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name))


def is_tfrecord(path: Path) -> bool:
    """Whether the file starts with a record that holds an Example. It needs no extra."""
    with open_file(path) as file:
        if _starts_an_example(file.read(32)):
            return True
        with suppress(*_UNZIPPING_ERRORS):
            return _starts_an_example(_unzipped(file).read(32))
    return False


def read_examples(path: Path) -> Iterator[Example]:
    """Each record of the file, with both its checksums verified."""
    for number, payload in enumerate(_payloads(path), 1):
        yield parse(payload, record_name(path, number))


def record_name(path: Path, number: int) -> str:
    return f"record {number:,} of {path}"


def write_examples(path: Path, examples: Iterable[Mapping[str, Values]]) -> None:
    """Write the file whole or not at all, and with gzip if its name ends in .gz."""
    checksum, zips = _checksum(), path.suffix.lower() == ".gz"
    with (
        whole_file(path) as partial,
        partial.open("wb") as file,
        gzip.GzipFile("", "wb", 6, file, mtime=0) if zips else nullcontext(file) as stream,
    ):
        for example in examples:
            payload = serialize(example)
            length = struct.pack("<Q", len(payload))
            stream.write(b"".join((length, checksum(length), payload, checksum(payload))))


def _checksum() -> Callable[[bytes], bytes]:
    with needing_extra():
        from google_crc32c import value

    def masked(content: bytes) -> bytes:
        crc = value(content)
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    return masked


def _starts_an_example(start: bytes) -> bool:
    """An Example is one field: a tag, then the length of the rest in bytes of seven bits."""
    if not (field := re.match(rb"\n([\x80-\xff]{0,4}[\0-\x7f])", start[_HEADER.size :])):
        return False
    rest = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(field[1]))
    return _HEADER.unpack_from(start)[0] == field.end() + rest


def _payloads(path: Path) -> Iterator[bytes]:
    checksum = _checksum()
    with open_file(path) as file:
        start = file.read(_HEADER.size)
        file.seek(0)
        # A record's length can look like the start of a compressed file.
        stream = file if start[8:] == checksum(start[:8]) else _unzipped(file)
        size, offset = os.fstat(file.fileno()).st_size if stream is file else None, 0
        for number in count(1):
            try:
                payload = _next_payload(stream, checksum, None if size is None else size - offset)
            except (_RecordError, *_UNZIPPING_ERRORS) as error:
                place = f"byte {offset:,}{' after unpacking' * (stream is not file)}"
                raise damaged(path, f"record {number:,}, at {place}: {error}") from error
            if payload is None:
                return
            yield payload
            offset += _HEADER.size + len(payload) + 4


class _RecordError(Exception):
    pass


def _next_payload(
    stream: Stream, checksum: Callable[[bytes], bytes], left: int | None
) -> bytes | None:
    """None at the end. `left` is how many bytes the file still holds, if that is known."""
    if not (header := stream.read(_HEADER.size)):
        return None
    if len(header) < _HEADER.size:
        raise _RecordError("the file ends inside its header")
    if header[8:] != checksum(header[:8]):
        raise _RecordError("its length has the wrong checksum")
    length = _HEADER.unpack(header)[0]
    cut = f"the file ends before its {length:,} bytes do"
    if left is not None and _HEADER.size + length + 4 > left:
        raise _RecordError(cut)
    if length > _MOST_RECORD_BYTES:
        raise _RecordError(f"it declares {length:,} bytes, and the limit is {_MOST_RECORD_BYTES:,}")
    payload = bytes(read_up_to(stream, length)) if left is None else stream.read(length)
    if len(stored := stream.read(4)) < 4:
        raise _RecordError(cut)
    if stored != checksum(payload):
        raise _RecordError("its content has the wrong checksum")
    return payload


def _unzipped(file: IO[bytes]) -> Stream:
    """The file from its start, unpacked if it begins as gzip or zlib does."""
    file.seek(0)
    start = file.read(2)
    file.seek(0)
    if start == b"\x1f\x8b":
        return gzip.GzipFile(fileobj=file)
    if start in (b"x\x01", b"x\x5e", b"x\x9c", b"x\xda"):
        return io.BufferedReader(_Inflated(file), _BLOCK_BYTES)
    return file


class _Inflated(io.RawIOBase):
    """A zlib stream as a file, which the standard library offers only for gzip."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._zlib = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._zlib.eof:
            packed = self._zlib.unconsumed_tail or self._file.read(_BLOCK_BYTES)
            if content := self._zlib.decompress(packed, len(buffer)):
                buffer[: len(content)] = content
                return len(content)
            if not packed:
                raise EOFError("the compressed data ends too soon")
        if self._zlib.unused_data or self._file.read(1):
            raise zlib.error("more follows the compressed data")
        return 0

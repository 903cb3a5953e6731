"""Single image files, through Pillow, which is imported on first use."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capsnet.errors import InputError
from capsnet.formats._deep_colour import has_deep_colour, mend_planes, tiff_tag, with_low_bytes
from capsnet.formats._reading import damaged, open_file, read_up_to
from capsnet.formats._silence import silence

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

# Pillow knows more, but some of its readers start other programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
IMAGE_SUFFIXES = frozenset(
    f".{name}"
    for name in ("png", "jpg", "jpeg", "jfif", "bmp", "gif", "tif", "tiff", "webp", "pgm", "ppm")
)

_MOST_BYTES = 1 << 30
_MOST_JPEG_PIXELS = 250_000_000  # Phones take 200 million, more than Pillow opens.
_MOST_PIXELS_PER_BYTE = {"raw": 8, "zip": 8 * 1032, "jpeg": 2048}
_FEW_PIXELS = 1 << 20
_GREYS = ("1", "L", "LA")
_PHOTOMETRIC, _ORIENTATION = 0x0106, 0x0112
_MIRRORED, _UPSIDE_DOWN, _SIDEWAYS = (2, 3, 6, 7), (3, 4, 7, 8), (5, 6, 7, 8)
_SEVERAL_FRAMES = "with several frames, of which only the first is read"
_ROUNDED = "with 16-bit colour in a layout that is read at 8 bits"


class Picture(NamedTuple):
    pixels: NDArray[Any]
    """Upright (C, H, W): grey or RGB, then alpha if any, in uint8, uint16, int32 or float32."""
    remark: str | None = None
    """What of the file is not in the pixels, worded to follow "3 files"."""


def read_content(path: Path) -> bytes:
    with open_file(path) as file:
        if not file.seekable():
            return bytes(read_up_to(file, _MOST_BYTES))
        check_file_size(file.seek(0, io.SEEK_END), path)
        file.seek(0)
        return file.read()


def check_file_size(size: int, name: object) -> None:
    if size > _MOST_BYTES:
        raise InputError(
            f"{name} is too large: it has {size:,} bytes, and the limit is {_MOST_BYTES:,}. "
            "Scale it down, or cut it into tiles."
        )


def image_size(content: bytes, name: str) -> tuple[int, int]:
    """The upright height and width, from the header alone."""
    with _opened(content, name) as image:
        # Pillow turns a TIFF itself, and decodes a PNG to look for EXIF after the pixels.
        is_sideways = "exif" in image.info and _orientation(image) in _SIDEWAYS
        return image.size if is_sideways else (image.height, image.width)


def decode_image(content: bytes, name: str, least_side: int | None = None) -> Picture:
    """The first picture in a file. A JPEG may come smaller, down to `least_side`, and faster."""
    with _opened(content, name) as image:
        if image.format == "PNG":
            _check_png(content)
        if least_side:
            image.draft(None, (least_side, least_side))
        if is_deep := has_deep_colour(image):
            mend_planes(image)
        image.load()
        pixels = np.atleast_3d(_pixels(image)).transpose(2, 0, 1)
        remark = _SEVERAL_FRAMES if getattr(image, "is_animated", False) else None
        if is_deep:
            pixels = with_low_bytes(pixels, _open(content))
            remark = _ROUNDED if pixels.dtype == np.uint8 else remark
        return Picture(_upright(pixels, _orientation(image)), remark)


@contextmanager
def _opened(content: bytes, name: str) -> Iterator["ImageFile"]:
    from PIL import Image, UnidentifiedImageError

    # Pillow warns of odd metadata, which says nothing about the pixels.
    with silence:
        try:
            with _open(content) as image:
                _check_declared_size(image, len(content))
                yield image
        except InputError:
            raise
        except UnidentifiedImageError as error:
            raise InputError(
                f"{name} is not an image that can be read ({', '.join(_FORMATS)}), or it is "
                "damaged. Save it again as PNG."
            ) from error
        except Image.DecompressionBombError as error:
            raise InputError(
                f"{name} is too large: the limit is {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels, "
                f"or {_MOST_JPEG_PIXELS:,} for JPEG. Scale it down, or cut it into tiles."
            ) from error
        except MemoryError as error:
            raise damaged(name, "it declares more data than fits in memory") from error
        except Exception as error:  # Pillow's parsers let a damaged file raise most anything.
            raise damaged(name, error) from error


def _open(content: bytes) -> "ImageFile":
    from PIL import Image, JpegImagePlugin

    if not content.startswith(b"\xff\xd8\xff"):
        return Image.open(io.BytesIO(content), formats=_FORMATS)
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(content))
    if image.width * image.height > _MOST_JPEG_PIXELS:
        raise Image.DecompressionBombError
    return image


def _check_declared_size(image: "ImageFile", file_size: int) -> None:
    densest = _MOST_PIXELS_PER_BYTE.get(image.tile[0][0]) if image.tile else None
    if densest and image.width * image.height > max(_FEW_PIXELS, densest * file_size):
        raise ValueError(f"{file_size:,} bytes cannot hold {image.height:,}×{image.width:,} pixels")


def _check_png(content: bytes) -> None:
    """Pillow skips the checksums of the pixels, and so may decode a flipped bit to noise."""
    place, kind = 8, b""
    while kind != b"IEND" and place + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, place)
        end = place + 8 + length
        if kind == b"IDAT":
            if end + 4 > len(content):
                raise ValueError(f"it ends at byte {len(content):,}, inside its pixels")
            if zlib.crc32(content[place + 4 : end]) != int.from_bytes(content[end : end + 4]):
                raise ValueError(f"the chunk at byte {place:,} has a wrong checksum")
        place = end + 4


def _pixels(image: "ImageFile") -> NDArray[Any]:
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        levels = np.asarray(image).astype(np.uint16)
        # Pillow inverts a TIFF whose 0 is white only up to 8 bits.
        return ~levels if tiff_tag(image, _PHOTOMETRIC) == 0 else levels
    if image.mode in ("I", "F"):
        return np.asarray(image)
    palette = image.getpalette() if image.mode in ("P", "PA") else None
    is_grey = palette[::3] == palette[1::3] == palette[2::3] if palette else image.mode in _GREYS
    mode = ("L" if is_grey else "RGB") + ("A" if image.has_transparency_data else "")
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _orientation(image: "ImageFile") -> object:
    try:
        return image.getexif().get(_ORIENTATION)
    except (SyntaxError, ValueError, struct.error):
        return None  # Viewers show a picture whose EXIF is broken as it is stored.


def _upright(pixels: NDArray[Any], orientation: object) -> NDArray[Any]:
    if orientation in _SIDEWAYS:
        pixels = pixels.transpose(0, 2, 1)
    down = -1 if orientation in _UPSIDE_DOWN else 1
    return pixels[:, ::down, :: -1 if orientation in _MIRRORED else 1]

"""Single image files, through Pillow, which is imported on first use."""

import struct
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from capsnet.errors import InputError
from capsnet.formats._reading import damaged, open_file

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = ["IMAGE_SUFFIXES", "read_image"]

# Pillow knows more, but some of its readers start other programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
IMAGE_SUFFIXES = frozenset(
    f".{name}"
    for name in ("png", "jpg", "jpeg", "jfif", "bmp", "gif", "tif", "tiff", "webp", "pgm", "ppm")
)


def read_image(path: Path) -> NDArray[Any]:
    """The first picture in a file, upright, as (C, H, W): grey or RGB, and then alpha if any.

    The dtype is uint8, except that grey pictures keep uint16, int32 or float32 values.
    """
    from PIL import Image, ImageOps, UnidentifiedImageError

    # Pillow warns of odd metadata, which says nothing about the pixels.
    with open_file(path) as file, warnings.catch_warnings(action="ignore"):
        try:
            with Image.open(file, formats=_FORMATS) as image:
                image.load()
                ImageOps.exif_transpose(image, in_place=True)
                pixels = _pixels(image)
        except UnidentifiedImageError as error:
            raise InputError(
                f"{path} is not an image that can be read ({', '.join(_FORMATS)}), or it is "
                "damaged. Save it again as PNG."
            ) from error
        except Image.DecompressionBombError as error:
            raise InputError(f"{path} is too large: {error} Scale it down.") from error
        except MemoryError as error:
            raise damaged(path, "it declares more data than fits in memory") from error
        except (OSError, ValueError, TypeError, SyntaxError, EOFError, struct.error) as error:
            raise damaged(path, error) from error
    return np.atleast_3d(pixels).transpose(2, 0, 1)


def _pixels(image: "Image") -> NDArray[Any]:
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        return np.asarray(image).astype(np.uint16)
    if image.mode in ("I", "F"):
        return np.asarray(image)
    colours = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.asarray(image.convert(colours + "A" if image.has_transparency_data else colours))

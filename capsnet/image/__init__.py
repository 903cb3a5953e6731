"""Reading, resizing and cropping single pictures, after `mxnet.image`.

A picture is an (H, W, C) NDArray, and a size is (width, height). `interp` is one of OpenCV's
codes: 0 nearest, 1 bilinear, 2 bicubic, 3 by area, 4 Lanczos. 9 is bicubic to enlarge, by area to
shrink and bilinear for a mixture, and 10 is a random one of the first five.
"""

from typing import TYPE_CHECKING

from capsnet._absent import no_attribute
from capsnet.image._colours import color_normalize
from capsnet.image._crops import center_crop, fixed_crop, random_crop, random_size_crop
from capsnet.image._files import imdecode, imread
from capsnet.image._resizing import imresize, resize_short
from capsnet.image._rotating import imrotate

__all__ = [
    "center_crop",
    "color_normalize",
    "fixed_crop",
    "imdecode",
    "imread",
    "imresize",
    "imrotate",
    "random_crop",
    "random_size_crop",
    "resize_short",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise no_attribute(__name__, name)

"""`soft_crop`: checks arguments and picks the body."""

import operator
from collections.abc import Sequence
from numbers import Real

from capsnet._devices import Array, is_gpu_array
from capsnet.kernels._backend import load_body, pick_body
from capsnet.kernels._crop.problem import Crop
from capsnet.kernels._kernel import Backward, Kernel, check_shape

_WIDEST_CUTOFF = 40.0  # beyond which a weight is 0, even in float64


@Kernel
def soft_crop(
    differentiable: bool,
    /,
    image: Array,
    location: Array,
    scale: Array,
    *,
    size: Sequence[int],
    cutoff: float = 6.0,
) -> tuple[Array, Backward]:
    """A patch (B, C, *size) from each signal, image or volume (B, C, *N), with d = 1, 2 or 3 axes.

    `location` and `scale` are (B, d), in the order of the axes: (row, column) for an image. The
    location l is in pixels, and pixel i sits at i. The scale s is patch pixels per image pixel, so
    s > 1 zooms in. Along an axis with n patch pixels, the weight of pixel i in patch pixel j is

        W[i, j] = exp(-(i - c)² / 2σ²) / (σ √2π),   c = l + (j - n/2) / s,   σ = 0.5 / min(s, 1)

    or 0 where |i - c| > cutoff σ. The offset is n/2, so patch pixel n/2 lies on l. The weights are
    not rescaled to sum to 1, and the image is 0 outside its borders. An example with a NaN location
    or with a scale that is NaN or not positive gets NaN for its patch and all its gradients.
    """
    size = checked_size(image.shape, size)
    for name, array in ("location", location), ("scale", scale):
        check_shape("soft_crop", name, array, (len(image), len(size)))
    if not (isinstance(cutoff, Real) and float(cutoff) > 0):
        raise ValueError(f"soft_crop: cutoff must be a positive number of σ, got {cutoff!r}")
    crop = Crop(image, location, scale, size, min(float(cutoff), _WIDEST_CUTOFF))
    tuned = image.size > 0 and (is_gpu_array(image) or image.flags.aligned)
    body = load_body(__package__, pick_body("soft_crop", image, tuned=tuned))
    return body.soft_crop(crop, differentiable)


def checked_size(image_shape: Sequence[int], size: Sequence[int]) -> tuple[int, ...]:
    """`size` as a tuple of ints, if it suits an image of this shape."""
    axes = len(image_shape) - 2
    if not 1 <= axes <= 3:
        raise ValueError(
            "soft_crop: image must have shape (B, C, W), (B, C, H, W) or (B, C, D, H, W), "
            f"got {tuple(image_shape)}"
        )
    try:
        sides = tuple(map(operator.index, size))
    except TypeError:
        raise TypeError(
            f"soft_crop: size must be a sequence of ints, such as {(8,) * axes}, got {size!r}"
        ) from None
    if len(sides) != axes or min(sides) < 1:
        raise ValueError(
            f"soft_crop: for an image of shape {tuple(image_shape)}, size must be {axes} positive "
            f"int{'s' * (axes > 1)}, one for each axis after (B, C), got {sides}"
        )
    return sides

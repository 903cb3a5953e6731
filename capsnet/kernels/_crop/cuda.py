"""The CUDA body of `soft_crop`: the launches. kernels/crop/crop.cu has the method."""

import math
from collections.abc import Sequence

from capsnet._devices import Array
from capsnet.kernels._crop.problem import Crop, as_volumes
from capsnet.kernels._kernel import Backward
from capsnet.kernels._launcher import WARP, CudaKernel, Strided, ceil_div, dense
from capsnet.kernels._memory import empty

_CROP = CudaKernel("crop/crop.cu", "soft_crop")
_SPREAD = CudaKernel("crop/gradients.cu", "spread_axis")
_POSE = CudaKernel("crop/gradients.cu", "pose_gradient")

_THREADS = 128
_SHARING = 8  # elements that a thread of spread_axis takes, where they have the same weights


def soft_crop(crop: Crop, differentiable: bool) -> tuple[Array, Backward]:
    crop = crop._replace(location=dense(crop.location), scale=dense(crop.scale))
    patch = empty(crop.patch_shape, crop.image)
    slopes = empty(crop.slopes_shape, crop.image) if differentiable else None
    image, flipped = _with_positive_strides(as_volumes(crop.image))
    sizes = (1, 1, *crop.size)[-3:]
    _CROP.launch(
        len(crop.size),
        differentiable,
        blocks=patch.size // sizes[2] * ceil_div(sizes[2], WARP),
        threads=WARP,
        inputs=(Strided(image), crop.location, crop.scale),
        outputs=(patch, slopes),
        scalars=(*image.shape, *sizes, flipped, crop.cutoff),
    )

    def backward(gradients: Sequence[Array], needs: Sequence[bool]) -> Sequence[Array | None]:
        g = dense(gradients[0])
        gimage = _image_gradient(crop, g) if needs[0] else None
        glocation, gscale = _pose_gradient(slopes, g) if needs[1] or needs[2] else (None, None)
        return gimage, glocation if needs[1] else None, gscale if needs[2] else None

    return patch, backward


def _with_positive_strides(image: Array) -> tuple[Array, int]:
    """A view with its backward axes reversed, and a bit for each. The launcher would copy it."""
    flipped = sum(1 << axis for axis, stride in enumerate(image.strides) if stride < 0)
    if flipped:
        image = image[tuple(slice(None, None, -1 if n < 0 else 1) for n in image.strides)]
    return image, flipped


def _image_gradient(crop: Crop, g: Array) -> Array:
    """The first axis goes last, so that the largest pass has the most elements to a weight."""
    axes = len(crop.size)
    for axis in reversed(range(axes)):
        before, n, after = g.shape[: 2 + axis], g.shape[2 + axis], g.shape[3 + axis :]
        N, inner = crop.image.shape[2 + axis], math.prod(after)
        out, each = empty((*before, N, *after), g), _SHARING if after else 1
        _SPREAD.launch(
            each,
            blocks=ceil_div(out.size // inner * ceil_div(inner, each), _THREADS),
            threads=_THREADS,
            inputs=(g, crop.location, crop.scale),
            outputs=(out,),
            scalars=(len(g), math.prod(before[1:]), n, N, inner, axis, axes, crop.cutoff),
        )
        g = out
    return g


def _pose_gradient(slopes: Array, g: Array) -> tuple[Array, Array]:
    B, axes, _, count = slopes.shape
    outputs = empty((B, axes), g), empty((B, axes), g)
    _POSE.launch(
        _THREADS,
        blocks=B * axes * 2,
        threads=_THREADS,
        inputs=(g, slopes),
        outputs=outputs,
        scalars=(axes, count),
    )
    return outputs

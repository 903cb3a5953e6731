"""The C++ body of `soft_crop`: allocates the results for kernels/crop."""

from collections.abc import Sequence

from capsnet._devices import Array
from capsnet.kernels import _backend
from capsnet.kernels._crop.problem import Crop, as_volumes
from capsnet.kernels._kernel import Backward
from capsnet.kernels._memory import contiguous, empty, exceeds_cache
from capsnet.kernels._threads import free_threads


def soft_crop(crop: Crop, differentiable: bool) -> tuple[Array, Backward]:
    native, (image, location, scale, _, cutoff) = _backend.native(), crop
    pose = contiguous(location), contiguous(scale)
    patch = empty(crop.patch_shape, image)
    slopes = empty(crop.slopes_shape, image) if differentiable else None
    native.soft_crop(as_volumes(image), *pose, as_volumes(patch), slopes, cutoff, free_threads())

    def backward(gradients: Sequence[Array], needs: Sequence[bool]) -> Sequence[Array | None]:
        g, threads = contiguous(gradients[0]), free_threads()
        gimage = glocation = gscale = None
        if needs[0]:
            gimage = empty(image.shape, image)
            native.crop_image_gradient(
                as_volumes(g), *pose, as_volumes(gimage), cutoff, exceeds_cache(gimage), threads
            )
        if needs[1] or needs[2]:
            glocation, gscale = empty(location.shape, image), empty(scale.shape, image)
            native.crop_pose_gradient(g.reshape(len(g), -1), slopes, glocation, gscale, threads)
        return gimage, glocation if needs[1] else None, gscale if needs[2] else None

    return patch, backward

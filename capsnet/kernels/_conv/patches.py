"""Overlapping patches of an image (H, W, N, ...): seen as one array, and added back up."""

from dataclasses import dataclass
from itertools import product

from capsnet._devices import Array, array_module, is_gpu_array
from capsnet.kernels._conv import cuda
from capsnet.kernels._launcher import runs_cuda
from capsnet.kernels._memory import assign
from capsnet.kernels._threads import cut, each

_TASK_ELEMENTS = 1 << 20


@dataclass(frozen=True)
class Patching:
    """Patches of `size` pixels that lie `dilation` apart, one patch at every `step`."""

    size: tuple[int, int]
    step: tuple[int, int]
    dilation: tuple[int, int] = (1, 1)

    def counts(self, image: Array) -> list[int]:
        """How many patches fit down the image, and across."""
        return [
            (image.shape[a] - (self.size[a] - 1) * self.dilation[a] - 1) // self.step[a] + 1
            for a in (0, 1)
        ]

    def view(self, image: Array) -> Array:
        """(patch row, patch column, row in the patch, column in the patch, N, ...), not a copy."""
        counts = self.counts(image)
        between = [image.strides[a] * self.step[a] for a in (0, 1)]
        within = [image.strides[a] * self.dilation[a] for a in (0, 1)]
        return array_module(image).lib.stride_tricks.as_strided(
            image, (*counts, *self.size, *image.shape[2:]), (*between, *within, *image.strides[2:])
        )

    def copy(self, image: Array, patches: Array) -> None:
        """Set `patches` to `view(image)`."""
        if runs_cuda("copy_patches", image):
            cuda.copy_patches(image, patches, self.step, self.dilation)
        else:
            assign(patches, self.view(image))

    def add_up(self, patches: Array, image: Array) -> None:
        """The transpose of `view`: set each pixel to the sum of the patch pixels that lie on it."""
        if runs_cuda("add_patches", image):
            cuda.add_patches(patches, image, self.step, self.dilation)
            return
        targets = self.view(image)
        # Neither a whole patch nor one pixel of all patches overlaps itself. Take the fewer steps.
        if patches.shape[0] * patches.shape[1] > patches.shape[2] * patches.shape[3]:
            patches, targets = (array.swapaxes(0, 2).swapaxes(1, 3) for array in (patches, targets))

        def add_examples(examples: slice) -> None:
            image[:, :, examples] = 0
            for row, column in product(*map(range, patches.shape[:2])):
                target = targets[row, column, :, :, examples]
                target += patches[row, column, :, :, examples]

        batch = image.shape[2]
        most = batch if is_gpu_array(image) else _TASK_ELEMENTS * batch // patches.size
        each(add_examples, cut(batch, most))

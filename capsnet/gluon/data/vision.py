"""Pictures in a folder for each class, one at a time and at their own sizes."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from capsnet._text import as_path
from capsnet.data._folders import as_eight_bits, files_by_class
from capsnet.formats._image import read_image
from capsnet.gluon.data._dataset import Dataset
from capsnet.nd import NDArray

__all__ = ["ImageFolderDataset"]


class ImageFolderDataset(Dataset):
    """Samples `(image, label)` from `root/<class>/...`, or what `transform` makes of those two.

    An image is (H, W, C) uint8: RGB with `flag=1`, and grey with `flag=0`. `synsets` are the
    classes, sorted as text, and `items` the path and label of each sample. For batches of one
    size, decoded once, see `SourceDataset`.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        flag: int = 1,
        transform: Callable[[NDArray, int], Any] | None = None,
    ) -> None:
        if flag not in (0, 1):
            raise ValueError(f"flag must be 0 for grey or 1 for colour, got {flag!r}")
        self._channels, self._transform = 3 if flag else 1, transform
        files = files_by_class(as_path(root))
        self.synsets = sorted(files)
        self.items = [
            (path, label) for label, name in enumerate(self.synsets) for path in sorted(files[name])
        ]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Any:
        path, label = self.items[index]
        planes = as_eight_bits(read_image(Path(path)), self._channels, path)
        image = NDArray(np.array(planes.transpose(1, 2, 0), order="C"))
        return (image, label) if self._transform is None else self._transform(image, label)

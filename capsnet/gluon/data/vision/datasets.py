"""Data sets whose samples are `(image, label)`, or what `transform` makes of those two.

An image is (H, W, C) uint8. The four standard sets hold all theirs in the NDArray `_data`, and
their labels in the int32 NumPy array `_label`. They read the files in `root`, by default MXNet's
own folder. If there are none, they find or download the set as `--data` does.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from capsnet import nd
from capsnet._text import as_path
from capsnet.data._folders import files_by_class
from capsnet.gluon.data.dataset import Dataset, _DownloadedDataset
from capsnet.gluon.data.vision._finding import Found, cifar10, cifar100, idx_set
from capsnet.image._files import channels_for, imread

__all__ = ["CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "ImageFolderDataset"]

_Folder = str | os.PathLike[str]
_Transform = Callable[[Any, Any], Any]


class _Standard(_DownloadedDataset):
    _name: str

    def __init__(
        self, root: _Folder | None = None, train: bool = True, transform: _Transform | None = None
    ) -> None:
        self._train = train
        usual = Path(os.environ.get("MXNET_HOME", "~/.mxnet"), "datasets", self._name)
        super().__init__(usual if root is None else root, transform)

    def _get_data(self) -> None:
        planes, labels = self._find(Path(self._root), "train" if self._train else "test")
        self._data = nd.array(planes.transpose(0, 2, 3, 1), dtype=planes.dtype)
        self._label = labels.astype(np.int32)

    def _find(self, root: Path, part: str) -> Found:
        return idx_set(self._name, root, part)


class MNIST(_Standard):
    """Handwritten digits, (28, 28, 1)."""

    _name = "mnist"


class FashionMNIST(MNIST):
    """Clothes of 10 kinds, (28, 28, 1)."""

    _name = "fashion-mnist"


class CIFAR10(_Standard):
    """Photographs of 10 classes, (32, 32, 3)."""

    _name = "cifar10"

    def _find(self, root: Path, part: str) -> Found:
        return cifar10(root, part)


class CIFAR100(CIFAR10):
    """Photographs of 20 classes, or with `fine_label` of 100, (32, 32, 3)."""

    _name = "cifar100"

    def __init__(
        self,
        root: _Folder | None = None,
        fine_label: bool = False,
        train: bool = True,
        transform: _Transform | None = None,
    ) -> None:
        self._fine_label = fine_label
        super().__init__(root, train, transform)

    def _find(self, root: Path, part: str) -> Found:
        return cifar100(root, part, self._fine_label)


class ImageFolderDataset(Dataset):
    """The pictures in `root/<class>/...`, at their own sizes: RGB, or grey with `flag=0`.

    `synsets` are the classes, sorted as text, and `items` the path and label of each sample.
    For batches of one size, decoded once, see `SourceDataset`.
    """

    def __init__(self, root: _Folder, flag: int = 1, transform: _Transform | None = None) -> None:
        channels_for(flag)
        self._flag, self._transform = flag, transform
        files = files_by_class(as_path(root))
        self.synsets = sorted(files)
        self.items = [
            (path, label) for label, name in enumerate(self.synsets) for path in sorted(files[name])
        ]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, idx: int) -> Any:
        path, label = self.items[idx]
        image = imread(path, self._flag)
        return (image, label) if self._transform is None else self._transform(image, label)

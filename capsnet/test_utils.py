"""What Gluon tutorials use of MXNet's `test_utils`."""

from typing import Any

import numpy as np

from capsnet._devices import num_gpus
from capsnet.gluon.data.vision import MNIST

__all__ = ["get_mnist", "list_gpus"]


def list_gpus() -> range:
    """The ids of the usable GPUs."""
    return range(num_gpus())


def get_mnist() -> dict[str, Any]:
    """`vision.MNIST` as the NumPy arrays "train_data", "train_label", "test_data", "test_label".

    The images are `(N, 1, 28, 28)` float32, from 0 to 1.
    """
    arrays = {}
    for part in ("train", "test"):
        digits = MNIST(train=part == "train")
        arrays[f"{part}_data"] = digits._data.asnumpy().transpose(0, 3, 1, 2) / np.float32(255)
        arrays[f"{part}_label"] = digits._label
    return arrays

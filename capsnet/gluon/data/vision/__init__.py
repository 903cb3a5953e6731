"""Data sets of pictures, and transforms for them."""

from typing import TYPE_CHECKING

from capsnet._absent import no_attribute
from capsnet.gluon.data.vision import datasets, transforms
from capsnet.gluon.data.vision.datasets import (
    CIFAR10,
    CIFAR100,
    MNIST,
    FashionMNIST,
    ImageFolderDataset,
)

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "FashionMNIST",
    "ImageFolderDataset",
    "datasets",
    "transforms",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise no_attribute(__name__, name)

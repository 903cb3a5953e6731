"""Data sets of pictures, and transforms for them."""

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

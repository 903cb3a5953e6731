"""Capsule layers, their losses, the capsule models, and a plain baseline for them."""

from capsnet.capsules._capsnet import CapsNet
from capsnet.capsules._cnn import CNN
from capsnet.capsules._decoder import MaskedDecoder
from capsnet.capsules._dropout import CapsuleDropout
from capsnet.capsules._efficient import EfficientCapsNet
from capsnet.capsules._layers import ConvCaps, DenseCaps
from capsnet.capsules._loss import MarginLoss, SpreadLoss
from capsnet.capsules._matrix import MatrixCapsNet
from capsnet.capsules._multiscale import MSCapsNet
from capsnet.capsules._primary import MultiScaleCaps, PrimaryCaps, PrimaryMatrixCaps

__all__ = [
    "CNN",
    "CapsNet",
    "CapsuleDropout",
    "ConvCaps",
    "DenseCaps",
    "EfficientCapsNet",
    "MSCapsNet",
    "MarginLoss",
    "MaskedDecoder",
    "MatrixCapsNet",
    "MultiScaleCaps",
    "PrimaryCaps",
    "PrimaryMatrixCaps",
    "SpreadLoss",
]

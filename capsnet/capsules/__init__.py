"""Capsule layers, their loss, and the network of Sabour, Frosst and Hinton (2017)."""

from capsnet.capsules._capsnet import CapsNet
from capsnet.capsules._decoder import MaskedDecoder
from capsnet.capsules._layers import DenseCaps, PrimaryCaps
from capsnet.capsules._loss import MarginLoss

__all__ = ["CapsNet", "DenseCaps", "MarginLoss", "MaskedDecoder", "PrimaryCaps"]

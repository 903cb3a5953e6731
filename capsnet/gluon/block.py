"""The blocks under MXNet's module path."""

from capsnet.gluon._block import Block
from capsnet.gluon._hybrid import HybridBlock

__all__ = ["Block", "HybridBlock"]

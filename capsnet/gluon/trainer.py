"""The trainer under MXNet's module path."""

from capsnet.gluon._trainer import Trainer

__all__ = ["Trainer"]

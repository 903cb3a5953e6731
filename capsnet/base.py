"""The exception that Gluon programs catch when they try for a GPU."""

from capsnet.errors import InputError

__all__ = ["MXNetError"]

MXNetError = InputError

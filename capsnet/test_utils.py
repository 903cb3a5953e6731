"""What Gluon tutorials use of MXNet's `test_utils`."""

from capsnet.context import num_gpus

__all__ = ["list_gpus"]


def list_gpus() -> range:
    """The ids of the usable GPUs."""
    return range(num_gpus())

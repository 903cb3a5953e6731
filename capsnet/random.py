"""One seed for initial weights, noise and shuffles."""

from capsnet.nd import _streams

__all__ = ["seed"]


def seed(seed_state: int) -> None:
    """Restart all random streams, on every device, from `seed_state`.

    Initial weights and shuffles are then the same on the CPU and a GPU; noise is not.
    NumPy's and Python's global generators are left alone.
    """
    _streams.reseed(seed_state)

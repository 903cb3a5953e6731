"""One seed for initial weights, noise and shuffles, and the draws of `nd.random`."""

from typing import Literal

from capsnet._devices import Context
from capsnet.nd import _streams
from capsnet.nd._creation import checked_context
from capsnet.nd.random import multinomial, normal, randint, randn, shuffle, uniform

__all__ = ["multinomial", "normal", "randint", "randn", "seed", "shuffle", "uniform"]


def seed(seed_state: int, ctx: Context | Literal["all"] = "all") -> None:
    """Restart the random streams from `seed_state`. Given a device, the others' noise goes on.

    Initial weights and shuffles are then the same on the CPU and a GPU; noise is not.
    NumPy's and Python's global generators are left alone.
    """
    _streams.reseed(seed_state, None if ctx == "all" else checked_context(ctx))

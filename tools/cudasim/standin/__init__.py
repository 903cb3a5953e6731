"""A strict stand-in for `cupy`: NumPy does the arithmetic, and the real CuPy says what is allowed.

    with standin.installed() as cupy:       # now `import cupy` gives the stand-in
        x = cupy.asarray(host_array)
        with standin.no_sync():
            y = capsnet.kernels.squash(x)   # runs squash.cu in the simulator

Code that passes here should run on CuPy. The reverse need not hold, since the stand-in also
refuses what is legal but slow or fragile. It has two devices.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from tools.cudasim.standin.modules import cupy, special
from tools.cudasim.standin.state import Launch, SyncError, largest_allocation, no_sync, recording
from tools.cudasim.standin.transfers import InFlightError, in_flight

__all__ = [
    "InFlightError",
    "Launch",
    "SyncError",
    "cupy",
    "in_flight",
    "installed",
    "largest_allocation",
    "no_sync",
    "recording",
]


@contextmanager
def installed() -> Iterator[ModuleType]:
    """Put the stand-in in `sys.modules` for the scope."""
    ours = {module.__name__: module for module in (cupy, special)}
    previous = {name: sys.modules[name] for name in ours}
    sys.modules.update(ours)
    try:
        yield cupy
    finally:
        sys.modules.update(previous)
        in_flight.clear()

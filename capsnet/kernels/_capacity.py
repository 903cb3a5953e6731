"""How much memory a device has."""

import os
from contextlib import suppress
from pathlib import Path

from capsnet._devices import Context, module_for

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_size(ctx: Context) -> int | None:
    """The bytes of memory that this process could get on `ctx`, or None if that is unknown."""
    if ctx.device_type == "gpu":
        return module_for(ctx).cuda.Device(ctx.device_id).mem_info[1]
    limits = []
    with suppress(AttributeError, ValueError):  # Windows has no sysconf
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no such controller, or the word "max"
            limits.append(int(Path(path).read_bytes()))
    return min(limits, default=None)

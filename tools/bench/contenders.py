"""Who runs: each framework, the ways to write the work in it, and the allocator settings."""

from dataclasses import dataclass, field
from typing import Any

from tools.bench.formulas import ROUTINGS
from tools.bench.workloads import Row

# By default glibc returns large blocks to the system, and every step faults them in again.
_RETAIN = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34), "MALLOC_ARENA_MAX": "1"}
ALLOCATORS = {
    "retain+hugepages": _RETAIN | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"},
    "retain": _RETAIN,
    "default": {},
}

# The choices that each peer gets, beyond the routing form and the allocator.
_CHOICES = {
    ("torch", "capsnet_step"): {"conv": ["channels_last", "channels_first", "patches"]},
    ("jax", "capsnet_step"): {"conv": ["patches", "all_patches", "native"]},
}

PEERS = {
    "PyTorch eager": ("torch", {}),
    "PyTorch compiled": ("torch", {"compiled": True}),
    "JAX": ("jax", {}),
}


@dataclass(frozen=True)
class Entry:
    """One process: `tools.bench.with_<framework>.<work>(*sizes, **options)`."""

    framework: str
    work: str
    sizes: tuple[int, ...]
    options: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)


def ours(row: Row) -> Entry:
    return Entry("capsnet", row.work, row.sizes, environment=row.environment)


def reference(row: Row) -> Entry:
    options = {name: values[0] for name, values in choices("PyTorch eager", row).items()}
    del options["allocator"]
    return Entry("torch", row.work, row.sizes, options | {"routing": "matvec", "exact": True})


def choices(peer: str, row: Row) -> dict[str, list[str]]:
    """What may vary for a peer. The first of each list is the one to start from."""
    own = _CHOICES.get((PEERS[peer][0], row.work), {})
    return {**own, "routing": [*reversed(ROUTINGS)], "allocator": [*ALLOCATORS]}


def peer_entry(peer: str, row: Row, picks: dict[str, str]) -> Entry:
    framework, fixed = PEERS[peer]
    options = {name: pick for name, pick in picks.items() if name != "allocator"}
    return Entry(framework, row.work, row.sizes, options | fixed, ALLOCATORS[picks["allocator"]])

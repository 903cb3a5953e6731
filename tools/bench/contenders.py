"""Who runs: each framework, the ways to write the work in it, and the allocator settings."""

import os
import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

from tools.bench.jobs import Job
from tools.bench.rows import CAPSNET, COMPILED, EAGER, INSTALLED, JAX, MXNET, Choices, Row, Work

# By default glibc returns large blocks to the system, and every step faults them in again.
_RETAIN = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34), "MALLOC_ARENA_MAX": "1"}
ALLOCATORS = {
    "retain+hugepages": _RETAIN | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"},
    "retain": _RETAIN,
    "default": {},
}


class _Peer(NamedTuple):
    framework: str
    options: dict[str, Any]
    allocators: tuple[str, ...] = (*ALLOCATORS,)


_PEERS = {
    INSTALLED: _Peer("torch", {}, ("default",)),
    EAGER: _Peer("torch", {}),
    COMPILED: _Peer("torch", {"compiled": True}),
    JAX: _Peer("jax", {}),
    MXNET: _Peer("mxnet", {}),
    CAPSNET: _Peer("capsnet", {}, ("default",)),
}


class Entry(NamedTuple):
    """One process."""

    framework: str
    work: Work
    options: Mapping[str, Any]
    environment: Mapping[str, str]


def python_for(framework: str) -> str | None:
    """The interpreter that has the framework, if any."""
    return os.environ.get("MXNET_PYTHON") if framework == "mxnet" else sys.executable


def installed(peer: str) -> bool:
    return bool(python_for(_PEERS[peer].framework))


def job(framework: str, work: Work, **options: Any) -> Job:
    module = import_module(f"tools.bench.{work.family}.with_{framework}")
    return getattr(module, work.function)(*work.sizes, **options)


def ours(row: Row) -> Entry:
    return Entry("capsnet", row.work, {}, row.environment)


def reference(work: Work) -> Entry:
    return Entry("torch", work, first_picks(work.choices.get("torch", {})) | {"exact": True}, {})


def choices(peer: str, work: Work) -> Choices:
    """What may vary for a peer."""
    framework, _, allocators = _PEERS[peer]
    return {**work.choices.get(framework, {}), "allocator": allocators}


def first_picks(offered: Choices) -> dict[str, Any]:
    return {choice: values[0] for choice, values in offered.items()}


def peer_entry(peer: str, work: Work, picks: Mapping[str, str]) -> Entry:
    framework, fixed, _ = _PEERS[peer]
    options = {name: pick for name, pick in picks.items() if name != "allocator"}
    return Entry(framework, work, options | fixed, ALLOCATORS[picks["allocator"]])

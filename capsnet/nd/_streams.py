"""The state behind all randomness.

Initial weights and shuffles are drawn on the host, so they are the same on every device. Noise is
drawn where it is used. Each has its own stream, so that drawing one never shifts the other.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from capsnet.context import Context, module_for

_HOST, _CPU_NOISE, _GPU_NOISE = range(3)


class _Streams:
    """Generators that depend on one key alone, each made on first use."""

    def __init__(self, key: tuple[int, ...] | None) -> None:
        if key is not None and not all(isinstance(n, int | np.integer) and n >= 0 for n in key):
            raise ValueError(f"expected whole numbers from 0 up as a seed, got {key}")
        self._key = key
        self._generators: dict[tuple[int, int], Any] = {}

    def get(self, purpose: int, device_id: int = 0) -> Any:
        name = (purpose, device_id)
        if name not in self._generators:
            # NumPy pads a short key with zeros, so its length has to be part of the seed.
            seed = np.random.SeedSequence(self._key, spawn_key=(*name, len(self._key or ())))
            self._generators.setdefault(name, self._make(purpose, device_id, seed))
        return self._generators[name]

    @staticmethod
    def _make(purpose: int, device_id: int, seed: np.random.SeedSequence) -> Any:
        if purpose != _GPU_NOISE:
            return np.random.default_rng(seed)
        # Philox is counter-based, and so cheap enough to seed at every step.
        random = module_for(Context("gpu", device_id)).random
        return random.default_rng(random.Philox4x3210(seed))


class _Current(threading.local):
    """Every thread sees the class's streams, unless it is inside `keyed`."""

    shared = _Streams(None)
    keyed: _Streams | None = None


_current = _Current()


def reseed(seed: int) -> None:
    _Current.shared = _Streams((seed,))


@contextmanager
def keyed(*key: int) -> Iterator[None]:
    """A scope in which this thread's draws depend on `key` alone, such as `(seed, step)`."""
    outer, _current.keyed = _current.keyed, _Streams(key)
    try:
        yield
    finally:
        _current.keyed = outer


def host() -> np.random.Generator:
    """The generator for initial weights and shuffles."""
    return (_current.keyed or _current.shared).get(_HOST)


def noise(ctx: Context) -> Any:
    """The NumPy or CuPy generator for noise on `ctx`, which must be the current device."""
    purpose = _GPU_NOISE if ctx.device_type == "gpu" else _CPU_NOISE
    return (_current.keyed or _current.shared).get(purpose, ctx.device_id)

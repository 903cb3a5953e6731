"""The state behind all randomness.

Initial weights and shuffles are drawn on the host, so they are the same on every device. Noise is
drawn where it is used. Each has its own stream, so that drawing one never shifts the other.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from capsnet._devices import Context, module_for

_HOST, _CPU_NOISE, _GPU_NOISE = range(3)


_Key: TypeAlias = tuple[int, ...] | None
_Name: TypeAlias = tuple[int, int]
"""A stream's purpose and its device's id."""


def _checked(key: _Key) -> _Key:
    if key is not None and not all(isinstance(n, int | np.integer) and n >= 0 for n in key):
        raise ValueError(f"expected whole numbers from 0 up as a seed, got {key}")
    return key


class _Streams:
    """Generators that depend on one key alone, each made on first use."""

    def __init__(self, key: _Key) -> None:
        self._key = _checked(key)
        self._own_keys: dict[_Name, _Key] = {}
        self._generators: dict[_Name, Any] = {}

    def get(self, name: _Name) -> Any:
        if name not in self._generators:
            key = self._own_keys.get(name, self._key)
            # NumPy pads a short key with zeros, so its length has to be part of the seed.
            seed = np.random.SeedSequence(key, spawn_key=(*name, len(key or ())))
            self._generators.setdefault(name, self._make(*name, seed))
        return self._generators[name]

    def restart(self, name: _Name, key: _Key) -> None:
        """Give one stream a key of its own."""
        self._own_keys[name] = _checked(key)
        self._generators.pop(name, None)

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


def reseed(seed: int, ctx: Context | None = None) -> None:
    """Restart all streams, or only the host's and the noise of `ctx`."""
    if ctx is None:
        _Current.shared = _Streams((seed,))
    else:
        for name in ((_HOST, 0), _noise_of(ctx)):
            _Current.shared.restart(name, (seed,))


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
    return (_current.keyed or _current.shared).get((_HOST, 0))


def noise(ctx: Context) -> Any:
    """The NumPy or CuPy generator for noise on `ctx`, which must be the current device."""
    return (_current.keyed or _current.shared).get(_noise_of(ctx))


def _noise_of(ctx: Context) -> _Name:
    return _GPU_NOISE if ctx.device_type == "gpu" else _CPU_NOISE, ctx.device_id

import numpy as np
import pytest

from capsnet.kernels import _memory
from capsnet.kernels._memory import all_finite, assign, empty
from tests.kernels.checks import LAYOUTS

LIKE = np.ones(1, np.float32)


@pytest.fixture(autouse=True)
def no_idle_blocks(monkeypatch):
    monkeypatch.setattr(_memory, "_idle", {})


def test_a_block_is_reused_only_after_its_last_view_is_gone():
    first = empty((300, 300), LIKE)
    address, corner = first.ctypes.data, first.T[5:][::2]
    del first
    second = empty((300, 300), LIKE)
    assert not np.shares_memory(second, corner)
    del corner
    assert empty((290, 300), LIKE).ctypes.data == address


def test_idle_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(_memory, "_MOST_IDLE_BYTES", 1 << 20)
    arrays = [empty((100_000 + n,), LIKE) for n in range(10)] + [empty((1 << 20,), LIKE)]
    arrays.clear()
    assert len(_memory._idle) == 2


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("shape", [(1,), (0, 3), (1, 70, 1, 9001)])
def test_assign_between_layouts(rng, shape, layout):
    source, destination = rng.random(shape), np.full(shape, np.nan)
    assign(destination, layout(source))
    assert np.array_equal(destination, source)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [0, 400_000, -1])
def test_all_finite_sees_every_piece(bad, place):
    array = np.full(700_001, 3e38, np.float32)
    assert all_finite(array)
    array[place] = bad
    assert not all_finite(array)

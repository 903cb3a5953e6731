import numpy as np
import pytest

from capsnet.kernels import _memory
from capsnet.kernels._memory import all_finite, assign, empty, empty_like, reshaped
from tests.kernels.checks import LAYOUTS

LIKE = np.ones(1, np.float32)


@pytest.fixture(autouse=True)
def no_idle_blocks(monkeypatch):
    monkeypatch.setattr(_memory, "_idle", {})


def test_a_block_is_reused_only_after_its_last_view_is_gone():
    first = empty((1000, 300), LIKE)
    address, corner = first.ctypes.data, first.T[5:][::2]
    del first
    second = empty((1000, 300), LIKE)
    assert not np.shares_memory(second, corner)
    del corner
    assert empty((990, 300), LIKE).ctypes.data == address


@pytest.mark.parametrize("rows", [33, 250, 263, 999])
def test_a_large_array_starts_a_cache_line(rows):
    for array in [empty((rows, 1001), LIKE) for _ in range(5)]:
        assert (array.shape, array.ctypes.data % 64) == ((rows, 1001), 0)
        assert array.flags.c_contiguous
        assert array.flags.writeable


def test_idle_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(_memory, "_MOST_IDLE_BYTES", 4 << 20)
    arrays = [empty((400_000 + n,), LIKE) for n in range(10)] + [empty((4 << 20,), LIKE)]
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


def strewn(rng, shape, dtype):
    """Zeros with their axes in a random order, some of them reversed or with gaps."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, 1, 2, -1], len(shape))
    whole = np.zeros((np.abs(steps) * shape)[order], dtype).transpose(np.argsort(order))
    return whole[tuple(slice(None, None, step) for step in steps)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_assign_between_random_layouts(body, rng, monkeypatch, dtype):
    monkeypatch.setattr(_memory, "_SMALL_COPY", 0)
    for _ in range(150):
        ndim = rng.integers(1, 5)
        shape = rng.choice([1, 3, 16, 19, round(1e5 ** (1 / ndim))], ndim)
        source, destination = strewn(rng, shape, dtype), strewn(rng, shape, dtype)
        source[...] = 1 + rng.random(shape)
        if rng.random() < 0.2:
            source = np.broadcast_to(source[..., :1], shape)
        assign(destination, source)
        assert np.array_equal(destination, source)
        assert np.count_nonzero(destination.base) == destination.size


@pytest.mark.parametrize("shape", [(6, -1), (24, 10, 30), (2, 3, 4, 300), (6, 4, 5, 2, 30), (-1,)])
def test_reshaped_is_a_view_whenever_numpys_is(rng, shape):
    for _ in range(20):
        array = strewn(rng, (6, 4, 10, 30), np.float32)
        array[...] = rng.random(array.shape)
        got, want = reshaped(array, shape), array.reshape(shape)
        assert np.array_equal(got, want)
        assert np.may_share_memory(got, array) == np.may_share_memory(want, array)


def test_empty_like_keeps_the_order_of_the_axes():
    made = empty_like(np.ones((2, 3, 4)).transpose(2, 0, 1), (5, 6, 7))
    assert (made.shape, made.transpose(1, 2, 0).flags.c_contiguous) == ((5, 6, 7), True)

"""The stand-in does what CuPy does. Tests on the `cupy` fixture hold a real GPU to the same."""

import sys

import numpy as np
import pytest

from capsnet._devices import context_of, gpu, module_for, to_context

HOST = np.arange(6, dtype=np.float32).reshape(2, 3)


def add_at(xp, x):
    xp.add.at(x, xp.zeros(3, np.int64), 1)
    return x


def assign(xp, x):
    x[0, 1:] = x[1, :2]
    x[1, 0] += 2
    x *= 3
    return x


ALLOWED = [
    lambda xp, x: (2 * x + 1) / np.float32(3) - x**2,
    lambda xp, x: xp.where(x > 2, -x, abs(x)),
    lambda xp, x: x.T @ x,
    lambda xp, x: xp.einsum("ij,kj->ik", x, x),
    lambda xp, x: x.sum(axis=0, keepdims=True) + x.max(),
    lambda xp, x: xp.maximum(x, 2, out=xp.empty_like(x)),
    lambda xp, x: xp.concatenate([x, x[::-1]], axis=1).reshape(-1, 4).astype(np.float64),
    lambda xp, x: x[xp.arange(2), x.argmax(axis=1)],
    lambda xp, x: xp.stack(list(x)).swapaxes(0, 1),
    lambda xp, x: xp.lib.stride_tricks.sliding_window_view(x, 2, axis=1),
    lambda xp, x: xp.linalg.norm(x, axis=1),
    lambda xp, x: xp.pad(x, ((1, 0), (0, 2))),
    lambda xp, x: x[1, 2],
    add_at,
    assign,
]


@pytest.mark.parametrize("compute", ALLOWED)
def test_results_are_numpys_and_stay_on_the_device(cupy, no_sync, compute):
    x = cupy.asarray(HOST)
    with no_sync():
        result = compute(cupy, x)
    assert isinstance(result, cupy.ndarray)
    np.testing.assert_allclose(result.get(), compute(np, HOST.copy()), rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda xp, x: x + HOST, TypeError),
        (lambda xp, x: HOST * x, TypeError),
        (lambda xp, x: xp.exp(HOST), TypeError),
        (lambda xp, x: xp.add(x, [1, 2, 3]), TypeError),
        (lambda xp, x: xp.concatenate([x, HOST]), TypeError),
        (lambda xp, x: np.asarray(x), TypeError),
        (lambda xp, x: xp.divide(x, x, where=x > 0), TypeError),
        (lambda xp, x: x.max(initial=0), TypeError),
        (lambda xp, x: xp.sum(x, where=x > 0), TypeError),
        (lambda xp, x: x.take(x.argmax(), mode="clip"), TypeError),
        (lambda xp, x: xp.einsum("ij->i", x, out=x[:, 0]), TypeError),
        (lambda xp, x: xp.errstate, AttributeError),
        (lambda xp, x: xp.vecdot, AttributeError),
        (lambda xp, x: x.ctypes, AttributeError),
        (lambda xp, x: x.flags.writeable, AttributeError),
        (lambda xp, x: xp.random.default_rng(0).normal, AttributeError),
        (lambda xp, x: xp.asarray(["text"]), ValueError),
    ],
)
def test_what_cupy_refuses_is_refused(cupy, mistake, error):
    with pytest.raises(error):
        mistake(cupy, cupy.asarray(HOST))


@pytest.mark.parametrize(
    "wait",
    [
        lambda xp, x: float(x.sum()),
        lambda xp, x: bool(x[0, 0] > 0),
        lambda xp, x: f"{x[0, 0]:.2f}",
        lambda xp, x: x[0, 0].item(),
        lambda xp, x: x.tolist(),
        lambda xp, x: x.get(),
        lambda xp, x: x.set(HOST),
        lambda xp, x: xp.asnumpy(x),
        lambda xp, x: xp.asarray(HOST),
        lambda xp, x: xp.array([1.0]),
        lambda xp, x: x[x > 0],
        lambda xp, x: x[[0, 1]],
        lambda xp, x: xp.where(x),
        lambda xp, x: xp.unique(x),
        lambda xp, x: xp.repeat(x, xp.arange(2), axis=0),
        lambda xp, x: xp.cuda.get_current_stream().synchronize(),
    ],
)
def test_a_hidden_sync_is_refused_in_the_scope_alone(standin, wait):
    x = standin.cupy.asarray(HOST)
    with standin.no_sync(), pytest.raises(standin.SyncError):
        wait(standin.cupy, x)
    wait(standin.cupy, x)


def start_copy(cupy):
    buffer = np.ndarray(HOST.shape, HOST.dtype, cupy.cuda.alloc_pinned_memory(HOST.nbytes))
    buffer[...] = HOST
    x = cupy.empty(HOST.shape, HOST.dtype)
    x.set(buffer)
    return x, buffer


def test_a_pinned_buffer_is_free_again_after_an_event_behind_its_copy(cupy, no_sync):
    with no_sync():
        x, buffer = start_copy(cupy)
        event = cupy.cuda.Event()
        event.record()
    event.synchronize()
    buffer[...] = 0
    np.testing.assert_array_equal(x.get(), HOST)


@pytest.mark.parametrize("place", ["before the copy", "on another stream", "nowhere"])
def test_reusing_a_buffer_in_flight_is_caught(standin, place):
    event = standin.cupy.cuda.Event()
    if place == "before the copy":
        event.record()
    x, buffer = start_copy(standin.cupy)
    if place == "on another stream":
        event.record(standin.cupy.cuda.Stream())
    event.synchronize()
    buffer[0, 0] = 9
    with pytest.raises(standin.InFlightError, match="overwritten"):
        x.get()


def test_an_upload_is_a_copy_and_in_place_calls_keep_the_array(cupy):
    host = HOST.copy()
    x = same = cupy.asarray(host)
    x += 1
    assert x is same
    assert cupy.asarray(x) is x
    assert cupy.exp(x, out=x) is x
    np.testing.assert_array_equal(host, HOST)


def test_an_upload_keeps_no_layout_but_c_and_fortran(cupy):
    host = np.zeros((2, 3, 4))
    assert cupy.asarray(host.T).flags.f_contiguous
    assert cupy.asarray(host.swapaxes(0, 1)).flags.c_contiguous


def test_elementwise_results_are_c_ordered_and_never_warn(cupy):
    x = cupy.zeros((2, 3, 4)).transpose(1, 0, 2)
    assert (1 / x).flags.c_contiguous


def test_the_generator_draws_on_the_device(cupy):
    draws = cupy.random.default_rng(0).standard_normal((50, 40), dtype=np.float32)
    assert (type(draws), draws.dtype) == (cupy.ndarray, np.float32)
    assert abs(float(draws.std()) - 1) < 0.1


def test_fresh_memory_is_poisoned(standin):
    fresh = standin.cupy.empty((2, 3), np.float32)
    assert np.isnan(fresh.get()).all()
    assert np.isnan(standin.cupy.empty_like(standin.cupy.zeros(3)).get()).all()


def test_work_on_another_device_needs_that_device_current(standin):
    x = to_context(HOST, gpu(1))
    assert context_of(x.T[1:].reshape(-1)) == gpu(1)
    for use in (abs, standin.cupy.asarray):
        with pytest.raises(ValueError, match="on device 1, but the current device is 0"):
            use(x)
    with x.device:
        assert context_of(x + 1) == gpu(1)
    assert context_of(to_context(x, gpu(0))) == gpu(0)


def test_the_real_cupy_comes_back(standin):
    # The monkeypatch fixture would undo this last of all, and so leave the stand-in installed.
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", real := object())
        with standin.installed() as cupy:
            assert module_for(gpu()) is cupy
        assert sys.modules["cupy"] is real

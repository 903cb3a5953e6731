"""The optimisers' CUDA bodies and their gate, against the same calls on NumPy arrays."""

from functools import partial

import numpy as np
import pytest

from capsnet.kernels._adam import adam_update
from capsnet.kernels._backend import watch_bodies
from capsnet.kernels._gate import gradient_gate, joint_length
from capsnet.kernels._sgd import sgd_update
from capsnet.kernels._updates import MOST_ARRAYS, Update
from tests.kernels.checks import assert_close

# The function, and how many arrays a parameter has.
RULES = {
    "adam": (partial(adam_update, beta1=0.8, beta2=0.999, epsilon=0.01), 4),
    "sgd": (sgd_update, 2),
    "momentum": (partial(sgd_update, momentum=0.7), 3),
}
# Either side of a quad, of an update's block and of a block of the gate's sums.
SIZES = [1, 3, 4, 5, 0, 1023, 1024, 1025, 8191, 8192, 8193]


def draw(rng, shapes, count, dtype=np.float32):
    """The arrays of each parameter. A variance must be positive."""
    draws = [rng.standard_normal] * 3 + [rng.random]
    return [[np.array(draw(shape), dtype) for draw in draws[:count]] for shape in shapes]


def step(rule, parameters, skipped=None, max_norm=None, **options):
    gate, grads = None, [arrays[1] for arrays in parameters]
    if skipped is not None or max_norm:
        with np.errstate(invalid="ignore"):
            gate = gradient_gate(grads, rescale=-0.5, max_norm=max_norm, skipped=skipped)
    updates = [Update(arrays, 0.3 + n / 10, n % 3 / 10) for n, arrays in enumerate(parameters)]
    rule(updates, rescale=-0.5, gate=gate, **options)


def upload(cupy, parameters):
    return [[cupy.asarray(array) for array in arrays] for arrays in parameters]


def assert_same(on_gpu, on_host):
    for got, want in zip(on_gpu, on_host, strict=True):
        for a, b in zip(got, want, strict=True):
            assert_close(a.get(), b, 1e-6 if b.dtype == np.float32 else None)


@pytest.mark.parametrize("options", [{}, {"clip": 0.05, "max_norm": 9}], ids=["plain", "clipped"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", RULES)
def test_ragged_sizes(cupy, no_sync, gpu_body, rng, name, dtype, options):
    rule, count = RULES[name]
    on_host = draw(rng, SIZES, count, dtype)
    on_gpu = upload(cupy, on_host)
    with no_sync(), watch_bodies() as calls:
        step(rule, on_gpu, **options)
    assert {body for _, body in calls} == {gpu_body}
    step(rule, on_host, **options)
    assert_same(on_gpu, on_host)


@pytest.mark.parametrize("count", [MOST_ARRAYS, MOST_ARRAYS + 1])
def test_many_parameters_share_a_launch(standin, rng, count):
    on_host = draw(rng, range(1, count + 1), 4)
    on_gpu = upload(standin.cupy, on_host)
    with standin.recording() as launches:
        step(RULES["adam"][0], on_gpu, max_norm=1)
    assert len(launches) == (3 if count <= MOST_ARRAYS else 5)
    step(RULES["adam"][0], on_host, max_norm=1)
    assert_same(on_gpu, on_host)


def test_layouts_and_dtypes_may_differ(cupy, no_sync, rng):
    def views(parameters):
        permuted, unlike, strided, doubles = parameters
        unlike = [unlike[0], unlike[1].T, *unlike[2:]]
        return [
            [a.transpose(2, 0, 1) for a in permuted],
            unlike,
            [a[::2] for a in strided],
            doubles,
        ]

    on_host = draw(rng, [(3, 5, 7), (6, 6), 9], 4) + draw(rng, [5], 4, np.float64)
    on_gpu = upload(cupy, on_host)
    with no_sync(), watch_bodies() as calls:
        step(RULES["adam"][0], views(on_gpu), max_norm=1)
    assert [body for name, body in calls if name == "adam_update"].count("array") == 1
    step(RULES["adam"][0], views(on_host), max_norm=1)
    assert_same(on_gpu, on_host)


@pytest.mark.parametrize("max_norm", [None, 1])
@pytest.mark.parametrize(("bad", "size"), [(np.nan, 1), (np.inf, 8193), (-np.inf, 1023)])
@pytest.mark.parametrize("name", RULES)
def test_one_bad_value_holds_back_everything(
    cupy, no_sync, gpu_body, rng, name, bad, size, max_norm
):
    rule, count = RULES[name]
    on_host = draw(rng, SIZES, count)
    on_host[SIZES.index(size)][1][-1] = bad
    on_gpu, skipped = upload(cupy, on_host), cupy.ones(1, np.int64)
    with no_sync():
        step(rule, on_gpu, skipped, max_norm, clip=1)
    assert skipped.get().tolist() == [2]
    for got, want in zip(on_gpu, on_host, strict=True):
        assert [a.get().tobytes() for a in got] == [a.tobytes() for a in want]


@pytest.mark.parametrize("name", RULES)
def test_without_a_count_nan_shows(cupy, gpu_body, rng, name):
    rule, count = RULES[name]
    on_gpu = upload(cupy, draw(rng, [9], count))
    on_gpu[0][1][7] = np.nan
    step(rule, on_gpu, clip=1)
    assert np.flatnonzero(np.isnan(on_gpu[0][0].get())).tolist() == [7]
    step(rule, on_gpu, max_norm=1)
    assert np.isnan(on_gpu[0][0].get()).all()


@pytest.mark.parametrize(("dtype", "huge"), [(np.float32, 3e38), (np.float64, 1e308)])
def test_huge_gradients_are_finite(cupy, gpu_body, dtype, huge):
    skipped = cupy.zeros(1, np.int64)
    gate = gradient_gate([cupy.full(9, huge, dtype)], rescale=1, max_norm=None, skipped=skipped)
    assert (gate.get().tolist(), skipped.get().tolist()) == ([1], [0])


def test_more_sums_than_the_gate_has_threads(cupy):
    grad = cupy.full(257 * 8192, 2.0**100, np.float32)
    length = 2.0**100 * np.sqrt(grad.size)
    assert joint_length([grad]).get() == pytest.approx([length], rel=1e-12)
    gate = gradient_gate([grad], rescale=2, max_norm=length, skipped=None)
    assert gate.get() == pytest.approx([0.5], rel=1e-12)

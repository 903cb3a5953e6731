import numpy as np
import pytest

from capsnet._devices import to_host
from capsnet.kernels._backend import watch_bodies
from capsnet.kernels._norm import native
from capsnet.kernels._norm.face import ACTIVATIONS, batch_norm
from tests.kernels.checks import LAYOUTS, assert_close

pytestmark = pytest.mark.usefixtures("poisoned")
every_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
every_activation = pytest.mark.parametrize("activation", ACTIVATIONS)
either_statistics = pytest.mark.parametrize("given", [False, True])

IMAGE_ORDER = (2, 3, 0, 1)


def expected(g, x, gamma, beta, mean=None, var=None, *, axis=1, activation=None):
    """The chain rule, step by step as in Ioffe and Szegedy (2015), in long doubles."""
    shape = np.moveaxis(x, axis, -1).shape
    g, x = (np.moveaxis(a, axis, -1).reshape(-1, len(gamma)).astype(np.longdouble) for a in (g, x))
    own = mean is None
    mean, var = (x.mean(axis=0), x.var(axis=0)) if own else (mean, np.longdouble(var))
    deviation = np.sqrt(var + 1e-5)
    z = gamma * (x - mean) / deviation + beta
    y, slope = {
        None: (z, 1),
        "relu": (np.maximum(z, 0), z > 0),
        "tanh": (np.tanh(z), np.cosh(z) ** -2),
    }[activation]
    gz = g * slope
    gx = gz * gamma / deviation
    if own:
        gvar = -0.5 * (gx * (x - mean)).sum(axis=0) / deviation**2
        gx = gx + (2 * gvar * (x - mean) - gx.sum(axis=0)) / len(x)
    y, gx = (np.moveaxis(a.reshape(shape), -1, axis) for a in (y, gx))
    return y, mean, var, gx, (gz * (x - mean) / deviation).sum(axis=0), gz.sum(axis=0)


def outcome(g, *arrays, **options):
    results, pullback = batch_norm.vjp(*arrays, **options)
    return *results, *pullback(g, None, None)[:3]


def arrays_of(rng, shape, dtype=np.float32, *, axis=1, given=False):
    """g, x, gamma and beta, and perhaps a mean and a variance."""
    C = shape[axis]
    arrays = [rng.normal(size=size) for size in (shape, shape, C, C)]
    arrays += [rng.normal(size=C), rng.uniform(0.5, 2, C)] if given else []
    return [array.astype(dtype) for array in arrays]


def check(arrays, convert=lambda array: array, **options):
    """Returns the body that ran."""
    with watch_bodies() as calls:
        got = outcome(*map(convert, arrays), **options)
    for each, want in zip(got, expected(*arrays, **options), strict=True):
        assert each.dtype == arrays[0].dtype
        assert_close(to_host(each), np.float64(want), 1e-5 if each.itemsize == 4 else 1e-10)
    ((_, body),) = calls
    return body


def as_convolved(array):
    return array.transpose(IMAGE_ORDER).copy().transpose(IMAGE_ORDER) if array.ndim == 4 else array


@every_dtype
@every_activation
@either_statistics
@pytest.mark.parametrize("shape", [(5, 1), (16, 32), (35, 19), (3, 37, 5, 7), (2101, 3)], ids=str)
def test_it_equals_the_paper(body, rng, shape, given, activation, dtype):
    arrays = arrays_of(rng, shape, dtype, given=given)
    assert check(arrays, as_convolved, activation=activation) == body


@either_statistics
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_any_axis_and_only_the_last_in_memory_is_tuned(body, rng, axis, given):
    arrays = arrays_of(rng, (4, 5, 6), axis=axis, given=given)
    assert check(arrays, axis=axis, activation="tanh") == (body if axis == -1 else "array")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(body, rng, layout):
    check(arrays_of(rng, (9, 5)), LAYOUTS[layout], activation="relu")


@pytest.mark.parametrize("order", [IMAGE_ORDER, (0, 2, 3, 1), (0, 1, 2, 3), (3, 0, 2, 1)], ids=str)
def test_results_lie_in_memory_as_the_input_does(body, rng, order):
    g, x, gamma, beta = arrays_of(rng, (2, 3, 4, 5))
    x = x.transpose(order).copy().transpose(np.argsort(order))
    check([g, x, gamma, beta])
    y, _, _, gx, _, _ = outcome(g, x, gamma, beta)
    assert y.strides == gx.strides == x.strides


def far_from_zero(rng, rows):
    g, x, gamma, beta = arrays_of(rng, (rows, 3))
    return [g, 1e4 + 0.1 * x, gamma, beta]


@pytest.mark.parametrize("rows", [7, 5000])
def test_a_large_mean_costs_no_accuracy(body, rng, rows):
    check(far_from_zero(rng, rows))


def test_an_outlier_in_the_first_row_costs_no_accuracy(body, rng):
    arrays = arrays_of(rng, (4, 3, 40, 40))
    arrays[1][0, :, 0, 0] = 1e4
    y, _, var, *_ = outcome(*map(as_convolved, arrays))
    want = expected(*arrays)
    assert_close(y, want[0], 1e-5)
    assert_close(var, want[2], 1e-6)


@pytest.mark.parametrize("rows", [1, 40])
def test_a_constant_channel_gives_beta(body, rng, rows):
    _, _, gamma, beta = arrays_of(rng, (rows, 5))
    y, _, var = batch_norm(np.full((rows, 5), 1234.567, np.float32), gamma, beta)
    assert (y == beta).all()
    assert not var.any()


@every_activation
@either_statistics
def test_nan_stays_in_its_channel_or_with_given_statistics_in_its_place(
    body, rng, given, activation
):
    _, x, *rest = arrays_of(rng, (20, 3), given=given)
    x[17, 1] = np.nan
    spoiled = np.isnan(x) if given else np.tile([False, True, False], (20, 1))
    assert (np.isnan(batch_norm(x, *rest, activation=activation)[0]) == spoiled).all()


def test_only_the_needed_gradients_come_back(body, rng):
    g, *arrays = arrays_of(rng, (6, 4))
    pullback = batch_norm.vjp(*arrays)[1]
    gx, ggamma, gbeta = pullback(g, None, None, needs=[False, True, False])
    assert gx is gbeta is None
    assert_close(ggamma, expected(g, *arrays)[4])


def test_the_bits_do_not_depend_on_the_threads(body, rng, monkeypatch):
    arrays, results = arrays_of(rng, (3000, 50)), []
    for threads in (1, 3):
        monkeypatch.setattr(native, "free_threads", lambda threads=threads: threads)
        results.append([each.tobytes() for each in outcome(*arrays, activation="relu")])
    assert results[0] == results[1]


@either_statistics
@pytest.mark.parametrize(
    ("activation", "dtype"), [(None, np.float32), ("relu", np.float32), ("tanh", np.float64)]
)
def test_the_cuda_body(cupy, rng, given, activation, dtype):
    def upload(array):
        if array.ndim == 1:
            return cupy.asarray(array)
        return cupy.asarray(array.transpose(IMAGE_ORDER).copy()).transpose(IMAGE_ORDER)

    arrays = arrays_of(rng, (5, 37, 5, 7), dtype, given=given)
    assert check(arrays, upload, activation=activation) == "cuda"


def test_a_large_mean_costs_the_cuda_body_no_accuracy(cupy, rng):
    assert check(far_from_zero(rng, 4500), cupy.asarray) == "cuda"


def test_the_array_body_runs_on_a_gpu(cupy, rng):
    assert check(arrays_of(rng, (3, 4, 5)), cupy.asarray, activation="relu") == "array"


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ([(2, 3), 4, 3], {}, r"gamma must have shape \(3,\), got \(4,\)"),
        ([(2, 3), 3, 3, 3], {}, "both mean and var"),
        ([(0, 3), 3, 3], {}, "has no statistics"),
        ([(2, 3), 3, 3], {"axis": 2}, "axis 2 is out of range"),
        ([(2, 3), 3, 3], {"activation": "elu"}, "'relu' or 'tanh', got 'elu'"),
    ],
)
def test_bad_arguments_are_refused(shapes, options, message):
    with pytest.raises(ValueError, match=message):
        batch_norm(*map(np.ones, shapes), **options)

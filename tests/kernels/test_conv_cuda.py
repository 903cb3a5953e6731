"""Convolution on a GPU: each CUDA body, and then the whole, against the same on NumPy arrays."""

import numpy as np
import pytest

from capsnet import InputError
from capsnet._devices import array_module
from capsnet.kernels._backend import watch_bodies
from capsnet.kernels._conv import WEIGHT_ORDER, convolution, cuda, deconvolution, face, plan
from capsnet.kernels._conv.epilogue import epilogue, epilogue_gradient
from capsnet.kernels._conv.geometry import Axis, Geometry
from capsnet.kernels._conv.im2col import Im2col
from capsnet.kernels._conv.patches import Patching
from capsnet.kernels._conv.toom import ToomCook
from capsnet.kernels._conv.transform import Transform
from tests.kernels.checks import assert_close
from tests.kernels.test_conv import DIRECT_CASES, TOOM_CASES, primary_layer

DIRECT_KERNELS = {"copy_patches", "add_patches", "epilogue", "epilogue_gradient"}


def outcome(kernel, arrays, g, **options):
    y, pullback = kernel.vjp(*arrays, **options)
    return y, *pullback(g)


def compare(cupy, no_sync, rng, kernel, shapes, dtype, tolerance, view=lambda a: a, **options):
    """Returns the bodies that ran on the GPU."""
    arrays = [rng.standard_normal(shape).astype(dtype) for shape in shapes]
    g = rng.standard_normal(kernel(*arrays, **options).shape).astype(dtype)
    exact = [view(array).astype(float) for array in (*arrays, g)]
    wanted = outcome(kernel, exact[:-1], exact[-1], **options, method="direct")
    *arrays, g = (view(cupy.asarray(array)) for array in (*arrays, g))
    outcome(kernel, arrays, g, **options)  # Toom-Cook uploads its matrices once
    with no_sync(), watch_bodies() as calls:
        results = outcome(kernel, arrays, g, **options)
    for got, want in zip(results, wanted, strict=True):
        assert got.dtype == dtype
        assert_close(got.get(), want, tolerance)
    return set(calls)


@pytest.fixture(params=["one block", "bands"])
def blocks(request, monkeypatch):
    if request.param == "bands":
        monkeypatch.setattr(plan, "MOST_SCRATCH_ON_GPU", 1500)


@pytest.mark.parametrize(("x", "w", "options"), DIRECT_CASES, ids=str)
def test_the_direct_method(cupy, no_sync, gpu_body, blocks, rng, x, w, options):
    calls = compare(cupy, no_sync, rng, convolution, (x, w, w[0]), np.float32, 2e-6, **options)
    assert calls == {(name, gpu_body) for name in DIRECT_KERNELS}


@pytest.mark.parametrize(("x", "w", "tile", "options"), TOOM_CASES[:3], ids=str)
def test_toom_cook(cupy, no_sync, gpu_body, force, blocks, rng, x, w, tile, options):
    force(tile)
    calls = compare(cupy, no_sync, rng, convolution, (x, w, w[0]), np.float64, 1e-12, **options)
    assert ("transform", gpu_body) in calls
    assert {body for _, body in calls} == {gpu_body}


def test_toom_cook_in_float32(cupy, no_sync, force, rng):
    force((6, 6))
    shapes = (3, 5, 20, 20), (4, 5, 9, 9), 4
    compare(cupy, no_sync, rng, convolution, shapes, np.float32, 1e-4, strides=(2, 2))


@pytest.mark.parametrize(
    ("tile", "options"),
    [
        (None, {"strides": (2, 3), "output_padding": (1, 2), "dilation": (2, 1), "groups": 2}),
        ((2, 3), {"strides": (2, 2), "output_padding": (1, 0), "padding": (1, 0)}),
    ],
)
def test_deconvolution(cupy, no_sync, gpu_body, force, rng, tile, options):
    force(tile)
    shapes = (3, 6, 4, 5), (6, 9, 3, 4), 9 * options.get("groups", 1)
    compare(cupy, no_sync, rng, deconvolution, shapes, np.float64, 1e-12, **options)


VIEWS = {
    "transposed": lambda a: a.copy("F"),
    "sliced": lambda a: a.repeat(2, axis=-1)[..., 1::2],
    "reversed": lambda a: a[::-1],
    "broadcast": lambda a: array_module(a).broadcast_to(a[:1], a.shape),
}


@pytest.mark.parametrize("tile", [None, (6, 6)])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_layout(cupy, no_sync, force, rng, view, tile):
    force(tile)
    shapes, options = ((3, 5, 20, 20), (4, 5, 9, 9), 4), {"strides": (2, 2), "relu": True}
    compare(cupy, no_sync, rng, convolution, shapes, np.float32, 1e-4, view, **options)


def test_an_empty_batch(cupy):
    arrays = cupy.ones((0, 3, 7, 7)), cupy.ones((4, 3, 3, 3)), cupy.ones(4)
    y, gx, gw, gb = outcome(convolution, arrays, cupy.ones((0, 4, 5, 5)))
    assert (y.shape, gx.shape, gw.shape) == ((0, 4, 5, 5), (0, 3, 7, 7), (4, 3, 3, 3))
    assert gw.get().ravel().tolist() + gb.get().tolist() == [0] * 112


@pytest.mark.parametrize("channels", [1, 16, 17, 256, 257])  # around a team, and a team's run
def test_patches(cupy, rng, channels):
    patching, image = Patching((1, 1), (2, 1)), rng.standard_normal((4, 3, 3, channels))
    patches, total = cupy.empty(patching.view(image).shape), cupy.empty(image.shape)
    patching.copy(cupy.asarray(image), patches)
    assert np.array_equal(patches.get(), patching.view(image))
    patching.add_up(patches, total)
    image[1::2] = 0
    assert np.array_equal(total.get(), image)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(
    "shape",
    [(1, 1, 1, 1), (1, 127, 1, 31), (4, 2, 16, 32), (3, 1, 43, 33), (11, 11, 9, 3)],
    ids=str,
)
def test_the_epilogue_and_its_gradient(cupy, rng, shape, relu):
    def run(xp):
        sums, bias, gy, gbias = map(xp.array, arrays)
        y, gsums = xp.empty(shape), xp.empty(shape)
        epilogue(sums, bias, relu, y, bypass_cache=False)
        epilogue_gradient(gy, y if relu else None, gsums, gbias)
        return y, gsums, gbias

    arrays = [rng.standard_normal(each) for each in (shape, shape[3]) * 2]
    for got, want in zip(run(cupy), run(np), strict=True):
        assert_close(got.get(), want)


def test_relu_keeps_nan(cupy):
    y = cupy.empty((1, 1, 1, 3))
    epilogue(cupy.asarray([[[[np.nan, -1, 2]]]]), None, True, y, bypass_cache=False)
    assert str(y.get().ravel().tolist()) == "[nan, 0.0, 2.0]"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sides", [(1, 1, 1, 1), (2, 5, 7, 4), (cuda.MOST_SIDE,) * 4], ids=str)
def test_a_transform(cupy, rng, sides, dtype):
    P, I, Q, J = sides
    transform = Transform(*(rng.standard_normal(s).astype(dtype) for s in [(P, I), (Q, J)]))
    for m, n in [(3, 5), (2, 8), (1, 17)]:  # around a block's columns
        stack, grid = (rng.standard_normal(s).astype(dtype) for s in [(I * J, m, n), (P, Q, m, n)])
        on_gpu = cupy.asarray(grid)
        transform.from_stack(cupy.asarray(stack), on_gpu, add=True)
        transform.from_stack(stack, grid, add=True)
        assert_close(on_gpu.get(), grid)
        got = transform.T.to_transposed_stack(on_gpu)
        assert_close(got.get(), transform.T.to_transposed_stack(grid))


@pytest.mark.parametrize("sides", [(1, 1), (32, 32), (31, 33), (65, 40)], ids=str)
def test_a_transposition(cupy, rng, sides):
    grid = rng.standard_normal((2, 4, *sides))
    got = cuda.transpose(cupy.asarray(grid)[:, 1:])
    assert np.array_equal(got.get(), grid[:, 1:].swapaxes(2, 3))


def test_the_rule_picks_toom_cook_where_it_pays_and_fits():
    assert plan.best_tile(primary_layer(100), on_gpu=True) == (6, 6)
    assert plan.best_tile(primary_layer(4), on_gpu=True) is None
    assert plan.best_tile(Geometry(*[Axis(28, 9, 1, 0, 1)] * 2, 100, 1, 256, 1), True) is None
    wide = Axis(60, 12, 3, 0, 1)
    tile = plan.best_tile(Geometry(wide, wide, 100, 256, 256, 1), on_gpu=True)
    assert cuda.MOST_SIDE - wide.stride < wide.span(max(tile)) <= cuda.MOST_SIDE


@pytest.mark.parametrize(
    ("value", "method"), [("0", ToomCook), ("-1", ToomCook), ("1", Im2col), (" 02", Im2col)]
)
def test_tf32_selects_the_direct_method(cupy, monkeypatch, value, method):
    def chosen(like):
        return type(face._convolver(primary_layer(100), like, "auto").method)

    monkeypatch.setenv("CUPY_TF32", value)
    assert chosen(cupy.empty(1, np.float32)) is method
    assert chosen(cupy.empty(1, np.float64)) is chosen(np.empty(1, np.float32)) is ToomCook
    monkeypatch.setenv("CUPY_TF32", "yes")
    with pytest.raises(InputError, match="Set it to 0 or 1"):
        chosen(cupy.empty(1, np.float32))


CAPSNET_LAYERS = {"first": ((256, 1, 9, 9), 28, 1), "second": ((256, 256, 9, 9), 20, 2)}


def launches_of(standin, layer):
    """Forward and backward at batch 100, with the layouts that the framework gives."""
    cupy, (w_shape, size, stride) = standin.cupy, CAPSNET_LAYERS[layer]
    with standin.recording(last_blocks=0) as launches:
        x = cupy.empty((size, size, 100, w_shape[1]), np.float32).transpose(2, 3, 0, 1)
        w = cupy.empty([w_shape[axis] for axis in WEIGHT_ORDER], np.float32).transpose(3, 2, 0, 1)
        y, pullback = convolution.vjp(x, w, strides=(stride, stride))
        pullback(y)
    return launches


@pytest.mark.parametrize(("layer", "launches"), [("first", 6), ("second", 13)])
def test_the_capsnet_layers_take_three_products_that_copy_nothing(
    standin, monkeypatch, layer, launches
):
    def matmul(a, b, out):
        free = [m.flags.c_contiguous or (m.ndim == 2 and m.flags.f_contiguous) for m in (a, b)]
        products.append(all(free) and out.flags.c_contiguous)

    products = []
    monkeypatch.setattr(standin.cupy, "matmul", matmul)
    assert (len(launches_of(standin, layer)), products) == (launches, [True] * 3)


@pytest.mark.parametrize(
    ("layer", "kernel", "source", "lane_axis"),
    [("first", "add_patches", 0, 4), ("second", "transform", 2, 3), ("second", "transpose", 0, 3)],
)
def test_neighbouring_lanes_load_neighbouring_values(
    standin, monkeypatch, layer, kernel, source, lane_axis
):
    def noting(*arguments):
        strides.add(arguments[source].strides[lane_axis])
        return launch(*arguments)

    strides, launch = set(), getattr(cuda, kernel)
    monkeypatch.setattr(cuda, kernel, noting)
    monkeypatch.setattr(standin.cupy, "matmul", lambda a, b, out: out)
    launches_of(standin, layer)
    assert strides == {4}


@pytest.mark.parametrize("groups", [2, 8, 32])
def test_groups_share_their_launches_and_products(standin, monkeypatch, groups):
    cupy, products = standin.cupy, []
    monkeypatch.setattr(cupy, "matmul", lambda a, b, out: products.append(len(out)))
    with standin.recording(last_blocks=0) as launches:
        x, w = (cupy.empty(s, np.float32) for s in [(4, 32, 9, 9), (32, 32 // groups, 3, 3)])
        y, pullback = convolution.vjp(x, w, groups=groups)
        pullback(y)
    assert (len(launches), products) == (6, [groups] * 3)

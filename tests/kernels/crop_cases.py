"""What every body of `soft_crop` must do.

A test file subclasses these, and defines the fixture `device`: a function from a NumPy array to one
that picks the body.
"""

import numpy as np
import pytest

from capsnet._devices import to_host
from capsnet.kernels import soft_crop
from tests.kernels.checks import assert_close
from tests.kernels.crop_oracle import dense_crop

DTYPES = [np.float32, np.float64]
# An image's shape and a patch's size. Widths lie on both sides of a vector, a strip and a warp.
SHAPES = [
    ((2, 1, 1), (1,)),
    ((3, 2, 301), (37,)),
    ((3, 2, 13, 21), (4, 7)),
    ((2, 1, 9, 150), (3, 34)),
    ((2, 1, 40, 1), (17, 2)),
    ((2, 2, 6, 9, 8), (3, 2, 5)),
    ((1, 1, 5, 7, 70), (1, 3, 9)),
]
EACH_RANK = [((3, 1, 23), (5,)), ((3, 1, 9, 19), (2, 5)), ((3, 1, 4, 5, 7), (2, 2, 3))]
VIEWS = {
    "transposed": lambda a, device: device(a.T.copy()).T,
    "sliced": lambda a, device: device(np.repeat(a, 2, axis=-1))[..., ::2],
    "reversed": lambda a, device: device(np.flip(a).copy())[(slice(None, None, -1),) * a.ndim],
    "upside down": lambda a, device: device(a[..., ::-1, :].copy())[..., ::-1, :],
    "frame": lambda a, device: device(np.stack([a + 1, a, a - 1], axis=1))[:, 1],
}


def glimpses(rng, shape, size, dtype=np.float32):
    """An image, locations on it, scales from zoomed out to zoomed in, and an upstream gradient."""
    sides, pose = np.array(shape[2:]), (shape[0], len(size))
    location = rng.uniform(0, sides - 1, pose)
    scale = np.minimum(size / sides, 1) * np.exp(rng.uniform(-0.3, 1.2, pose))
    arrays = rng.normal(size=shape), location, scale, rng.normal(size=(*shape[:2], *size))
    return [array.astype(dtype) for array in arrays]


def outcome(arrays, needs=None, **options):
    """The patch, then the gradients, on the host."""
    *inputs, g = arrays
    patch, pullback = soft_crop.vjp(*inputs, size=g.shape[2:], **options)
    return [a if a is None else to_host(a) for a in (patch, *pullback(g, needs=needs))]


def assert_all_close(got, wanted, tolerance=None):
    for each, want in zip(got, wanted, strict=True):
        assert_close(each, want, tolerance)


class EveryBody:
    @pytest.fixture
    def run(self, device):
        return lambda arrays, **options: outcome([device(a) for a in arrays], **options)

    @pytest.mark.parametrize("dtype", DTYPES)
    @pytest.mark.parametrize(("shape", "size"), SHAPES, ids=str)
    def test_it_equals_the_uncut_dense_formula(self, run, device, rng, shape, size, dtype):
        arrays = glimpses(rng, shape, size, dtype)
        got, wanted = run(arrays), dense_crop(*arrays)
        assert {each.dtype for each in got} == {np.dtype(dtype)}
        assert_all_close(got, wanted, 2e-5)
        assert_close(to_host(soft_crop(*map(device, arrays[:3]), size=size)), wanted[0], 2e-6)

    @pytest.mark.parametrize("cutoff", [0.6, 2, np.inf])
    @pytest.mark.parametrize(("shape", "size"), EACH_RANK, ids=str)
    def test_each_tap_is_cut_at_the_cutoff(self, run, rng, shape, size, cutoff):
        arrays = glimpses(rng, shape, size, np.float64)
        assert_all_close(run(arrays, cutoff=cutoff), dense_crop(*arrays, cutoff))

    def test_a_tap_exactly_at_the_cutoff_counts(self, run):
        arrays = [np.ones((1, 1, 7)), np.array([[3.5]]), np.array([[1.0]]), np.ones((1, 1, 1))]
        taps = run(arrays, cutoff=2)[1].ravel()
        np.testing.assert_allclose(taps, [0, 0, 0.108, 0.798, 0.108, 0, 0], rtol=1e-3)

    def test_a_ramp_cropped_whole_keeps_its_place_and_its_edges(self, run):
        ramp = 1.0 + np.add.outer(3 * np.arange(8), np.arange(10))[None, None]
        arrays = [ramp, np.array([[4.0, 5.0]]), np.ones((1, 2)), ramp]
        patch = run(arrays)[0]
        np.testing.assert_allclose(patch, dense_crop(*arrays)[0], rtol=1e-7)
        inner = np.s_[..., 2:-2, 2:-2]
        np.testing.assert_allclose(patch[inner], 1.0144**2 * ramp[inner], rtol=1e-4)
        assert (patch > 0.8 * ramp).all()

    @pytest.mark.parametrize("location", [0, 11, -2.5, 13.25])
    def test_the_image_is_zero_beyond_its_edges_and_does_not_smear(self, run, rng, location):
        image, l, s, g = glimpses(rng, (1, 1, 12, 12), (8, 8), np.float64)
        l[:], s[:] = location, 0.7
        padded = np.pad(image, [(0, 0), (0, 0), (20, 20), (20, 20)])
        wanted = dense_crop(padded, l + 20, s, g, cutoff=6)
        wanted[1] = wanted[1][..., 20:-20, 20:-20]
        assert_all_close(run([image, l, s, g]), wanted)

    @pytest.mark.parametrize(("shape", "size"), EACH_RANK, ids=str)
    @pytest.mark.parametrize("far", [99, 1e9, 3e38, np.inf])
    def test_a_glimpse_wholly_outside_is_zero(self, run, rng, shape, size, far):
        arrays = glimpses(rng, shape, size)
        arrays[1][0, 0], arrays[1][1, -1], arrays[1][2] = far, -far, far
        assert not any(each.any() for each in run(arrays))

    @pytest.mark.parametrize(("shape", "size"), EACH_RANK, ids=str)
    @pytest.mark.parametrize("scale", [1e-9, 1e-3, 1e3, 1e9, 3e38])
    def test_a_huge_zoom_equals_the_formula(self, run, rng, shape, size, scale):
        arrays = glimpses(rng, shape, size)
        arrays[2][:, -1] = scale
        for got, want in zip(run(arrays), dense_crop(*arrays), strict=True):
            assert abs(got - want).max() <= 1e-4 * abs(want).max() + 1e-36

    @pytest.mark.parametrize("dtype", DTYPES)
    @pytest.mark.parametrize("location", [4, 1e9, -np.inf])
    def test_the_extreme_scales_stay_finite(self, run, rng, dtype, location):
        arrays, limits = glimpses(rng, (4, 1, 9, 9), (3, 4), dtype), np.finfo(dtype)
        arrays[1][:] = location
        arrays[2][:] = [[limits.smallest_subnormal], [limits.tiny], [limits.max], [np.inf]]
        got = run(arrays)
        assert all(np.isfinite(each).all() for each in got)
        assert abs(got[0]).max() <= 1.03 * abs(arrays[0]).max()
        assert got[0][3].all() == (location == 4)

    @pytest.mark.parametrize(("shape", "size"), EACH_RANK, ids=str)
    @pytest.mark.parametrize(
        ("argument", "value"), [(1, np.nan), (2, np.nan), (2, 0), (2, -0.0), (2, -1), (2, -np.inf)]
    )
    def test_a_bad_pose_gives_nan_for_its_example_only(
        self, run, rng, shape, size, argument, value
    ):
        arrays = glimpses(rng, shape, size)
        wanted = dense_crop(*arrays)
        arrays[argument][1, 0] = value
        for got, want in zip(run(arrays), wanted, strict=True):
            assert np.isnan(got[1]).all()
            assert_close(got[::2], want[::2])

    def test_float32_is_accurate_far_along_a_long_signal(self, run, rng):
        arrays = glimpses(rng, (2, 1, 30_000), (6,))
        arrays[1][:], arrays[2][:] = [[29_900.3], [20_011.7]], [[1.7], [0.37]]
        assert_all_close(run(arrays), dense_crop(*arrays), 5e-6)

    @pytest.mark.parametrize("view", VIEWS)
    @pytest.mark.parametrize(("shape", "size"), [SHAPES[2], SHAPES[5], EACH_RANK[0]], ids=str)
    def test_any_strides(self, device, rng, shape, size, view):
        arrays = glimpses(rng, shape, size)
        assert_all_close(outcome([VIEWS[view](a, device) for a in arrays]), dense_crop(*arrays))

    @pytest.mark.parametrize("needs", [(1, 0, 0), (0, 1, 0), (0, 0, 1)])
    def test_only_what_is_needed_comes_back(self, run, rng, needs):
        arrays = glimpses(rng, *SHAPES[2])
        got, wanted = run(arrays, needs=needs)[1:], dense_crop(*arrays)[1:]
        assert [each is not None for each in got] == list(needs)
        assert_close(got[needs.index(1)], wanted[needs.index(1)])

    @pytest.mark.parametrize("shape", [(0, 2, 5, 6), (2, 0, 5, 6), (2, 1, 0, 6)], ids=str)
    def test_an_empty_image_gives_zeros(self, run, shape):
        arrays = [np.ones(shape), *np.ones((2, shape[0], 2)), np.ones((*shape[:2], 3, 4))]
        for got, like in zip(run(arrays), [arrays[3], *arrays[:3]], strict=True):
            np.testing.assert_array_equal(got, 0 * like, strict=True)


class TunedBody(EveryBody):
    @pytest.mark.parametrize(("shape", "size"), EACH_RANK, ids=str)
    def test_an_example_gets_the_same_bits_in_any_batch(self, run, rng, shape, size):
        arrays = glimpses(rng, shape, size)
        for together, alone in zip(run(arrays), run([a[1:2] for a in arrays]), strict=True):
            np.testing.assert_array_equal(together[1:2], alone)

    @pytest.mark.parametrize("axes", [1, 2, 3])
    def test_nothing_outside_the_window_is_read(self, run, rng, axes):
        arrays = glimpses(rng, (2, 1, *[16] * axes), (2,) * axes)
        arrays[1][:], arrays[2][:] = 8.5, 1
        wanted, window = dense_crop(*arrays), (..., *[slice(5, 12)] * axes)
        poisoned = np.full_like(arrays[0], np.nan)
        poisoned[window] = arrays[0][window]
        assert_all_close(run([poisoned, *arrays[1:]]), wanted)

    def test_a_nan_pixel_stays_in_its_example(self, run, rng):
        arrays = glimpses(rng, (3, 1, 9, 40), (2, 5))
        arrays[2][0] = 0.05
        wanted = dense_crop(*arrays)
        arrays[0][0] = np.nan
        got = run(arrays)
        assert np.isnan(got[0][0]).all()
        assert_all_close([each[1:] for each in got], [each[1:] for each in wanted])

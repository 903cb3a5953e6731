"""The random transforms. tools/mxnet_parity/data.py compares the others with MXNet."""

import colorsys

import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, nd
from capsnet.gluon.data.vision import transforms as T
from tests.formats.samples import pixels

PICTURE = pixels(4, 5, 3).astype(np.float32)
GREY = (PICTURE @ [0.299, 0.587, 0.114])[..., None]


def draws(transform, picture=PICTURE, count=60):
    mx.random.seed(0)
    x = nd.array(picture, dtype=picture.dtype)
    results = np.stack([transform(x).asnumpy() for _ in range(count)])
    assert results.dtype == picture.dtype
    assert np.array_equal(x, picture)
    return results


def assert_fill(values, low, high):
    margin = (high - low) / 8
    assert low - 1e-4 <= min(values) < low + margin
    assert high - margin < max(values) <= high + 1e-4


@pytest.mark.parametrize(
    ("transform", "changed", "share"),
    [
        (T.RandomFlipLeftRight(), PICTURE[:, ::-1], 0.5),
        (T.RandomFlipTopBottom(), PICTURE[::-1], 0.5),
        (T.RandomApply(lambda x: -x, 0.2), -PICTURE, 0.2),
        (T.RandomRotation((180, 180.00001), rotate_with_proba=0.8), PICTURE[:, ::-1, ::-1], 0.8),
    ],
)
def test_a_share_of_the_pictures_is_changed(transform, changed, share):
    results = draws(transform, count=200)
    is_changed = np.abs(results - changed).max(axis=(1, 2, 3)) < 0.01
    assert (results[~is_changed] == PICTURE).all()
    assert is_changed.mean() == pytest.approx(share, abs=0.1)


@pytest.mark.parametrize(("amount", "low", "high"), [(0.3, 0.7, 1.3), (2, 0, 3)])
@pytest.mark.parametrize(
    ("kind", "centre"),
    [(T.RandomBrightness, 0), (T.RandomContrast, GREY.mean()), (T.RandomSaturation, GREY)],
)
def test_one_factor_scales_the_distances_from_a_centre(kind, centre, amount, low, high):
    before, after = (PICTURE - centre).ravel(), (draws(kind(amount)) - centre).reshape(60, -1)
    factors = after @ before / (before @ before)
    np.testing.assert_allclose(after, np.outer(factors, before), atol=1e-3)
    assert_fill(factors, low, high)


def test_the_hue_turns_and_nothing_else_does():
    def hsv(picture):
        return np.apply_along_axis(lambda rgb: colorsys.rgb_to_hsv(*rgb), -1, picture.astype(float))

    change = hsv(draws(T.RandomHue(0.4))) - hsv(PICTURE)
    turns = (change[..., 0].reshape(60, -1) + 0.5) % 1 - 0.5
    assert np.abs(change[..., 1:]).max() < 1e-3
    assert np.ptp(turns, axis=1).max() < 1e-4
    assert_fill(turns[:, 0], -0.4, 0.4)


def test_lighting_adds_one_colour_mostly_along_grey():
    added = (draws(T.RandomLighting(0.1), count=200) - PICTURE).reshape(200, -1, 3)
    assert np.ptp(added, axis=1).max() < 1e-4
    _, spread, directions = np.linalg.svd(added[:, 0] / 200**0.5, full_matrices=False)
    np.testing.assert_allclose(spread, [5.546, 0.4794, 0.1148], rtol=0.15)
    np.testing.assert_allclose(np.abs(directions[0]), 3**-0.5, atol=0.02)


@pytest.mark.parametrize("channels", [1, 3])
def test_grey_pictures_have_no_hue_or_saturation(channels):
    grey = pixels(4, 5, 1).repeat(channels, axis=2)
    assert (draws(T.RandomColorJitter(saturation=0.9, hue=0.5), grey, 5) == grey).all()


def test_bytes_saturate_and_do_not_wrap():
    transform = T.RandomContrast(3)
    wanted = draws(transform).clip(0, 255)
    np.testing.assert_allclose(draws(transform, PICTURE.astype(np.uint8)), wanted, atol=0.5)


def test_a_jitter_makes_all_its_changes():
    results = draws(T.RandomColorJitter(brightness=0.2, hue=0.1))
    assert_fill(results.max(axis=(1, 2, 3)) / PICTURE.max(), 0.8, 1.2)
    assert (results.argmax(axis=3) != PICTURE.argmax(axis=2)).any()


def test_each_picture_of_a_batch_gets_an_angle_of_its_own():
    slope = np.tile(np.arange(-3, 4, dtype=np.float32), (60, 1, 7, 1))
    [turned] = draws(T.RandomRotation((-20, 70)), slope, 1)
    assert_fill(np.degrees(np.arctan2(turned[:, 0, 2, 3], turned[:, 0, 3, 4])), -20, 70)


def test_a_resized_crop_has_its_area_and_ratio():
    places = np.dstack(np.mgrid[:80, :100]).astype(np.float32)
    crops = draws(T.RandomResizedCrop((100, 80), (0.1, 0.3), (0.5, 2), interpolation=0), places)
    heights, widths = (np.ptp(crops, axis=(1, 2)) + 1).T
    assert_fill((heights * widths / 8000).round(2), 0.1, 0.3)
    assert_fill(np.log2(widths / heights).round(1), -1, 1)


def test_gradients_pass_to_tensor_but_not_a_resize():
    x, upstream = nd.array(PICTURE), nd.array(pixels(3, 4, 5, seed=1))
    x.attach_grad()
    with autograd.record():
        planes, resized = T.ToTensor()(x), T.Resize(2)(x)
    planes.backward(upstream)
    np.testing.assert_allclose(x.grad, upstream.asnumpy().transpose(1, 2, 0) / 255)
    with pytest.raises(RuntimeError, match="no gradient"):
        resized.backward()


def test_a_picture_stays_on_its_gpu(cupy):
    steps = [T.CenterCrop(3), T.Resize(5), T.RandomFlipTopBottom(), T.RandomHue(0.3), T.ToTensor()]
    pipeline = T.Compose([*steps, T.Rotate(9), T.Normalize((1, 2, 3), 4)])
    [wanted] = draws(pipeline, count=1)
    mx.random.seed(0)
    result = pipeline(nd.array(PICTURE, mx.gpu()))
    assert result.context == mx.gpu()
    np.testing.assert_allclose(result, wanted, rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: T.ToTensor()(PICTURE), "nd.array"),
        (lambda: T.ToTensor()(nd.ones((4, 4))), "channel axis"),
        (lambda: T.Normalize((1, 2, 3))(nd.array(PICTURE)), "after ToTensor"),
        (lambda: T.Normalize()(nd.ones((1, 2, 2), dtype="uint8")), "floating-point"),
        (lambda: T.Normalize(0, (1, 0, 1)), "std"),
        (lambda: T.RandomHue(0.1)(nd.ones((3, 4, 4))), "before ToTensor"),
        (lambda: T.RandomContrast(-1), "contrast"),
        (lambda: T.RandomRotation(30), "angle_limits"),
        (lambda: T.RandomApply([T.Cast()]), "Compose"),
        (lambda: T.RandomApply(T.Cast(), 2), "between 0 and 1"),
        (lambda: T.Resize(2.5), "whole pixels"),
    ],
)
def test_bad_input_is_explained(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()

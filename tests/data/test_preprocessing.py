import json

import numpy as np
import pytest

from capsnet.data._part import Part
from capsnet.data._preprocessing import Preprocessing
from capsnet.errors import InputError
from tests.formats.samples import pixels

X = pixels(20, 3, 5, 7)
X[:, 0, 0, :2] = 0, 255
UNIT = X / 255
PLAIN = {
    "uint8": X,
    "int64": X.astype(np.int64),
    "uint16": X.astype(np.uint16) * 257,
    "unit float64": UNIT,
    "unit float32": UNIT.astype(np.float32),
    "float16 to 255": X.astype(np.float16),
}
OWN_RANGE = {
    "standardised": (UNIT - 0.13) / 0.31,
    "symmetric": UNIT * 2 - 1,
    "int8": (X.astype(int) - 128).astype(np.int8),
    "12-bit": X.astype(np.uint16) * 16,
    "floats to 16": UNIT * 16,
}
FORMS = PLAIN | OWN_RANGE


def fit(x):
    return Preprocessing.fit(Part(x))


def check(actual, expected):
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("given", FORMS)
@pytest.mark.parametrize("trained", FORMS)
def test_other_forms_of_the_same_images_agree_or_are_refused(trained, given):
    preprocessing, x = fit(FORMS[trained]), FORMS[given]
    if trained == given or (trained in PLAIN and given in PLAIN):
        check(preprocessing(x), UNIT)
        check(preprocessing(x[3]), UNIT[3:4])
        check(preprocessing.scale(preprocessing.conform(Part(x)).x), UNIT)
    elif (trained, given) == ("uint16", "12-bit"):
        check(preprocessing(x), x / 65535)  # Nothing tells these from dim 16-bit images.
    else:
        with pytest.raises(InputError, match=r"test\.npz has .* but the training images are"):
            preprocessing.conform(Part(x, name="test.npz"))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
def test_zeros_and_ones_are_black_and_white(dtype):
    mask = (X > 100).astype(dtype)
    check(fit(mask)(mask), X > 100)
    check(fit(X)(mask), X > 100)
    check(fit(mask)(X), UNIT)


@pytest.mark.parametrize(
    ("trained", "dim", "white"),
    [
        ("uint8", X // 50, 255),
        ("uint8", X / 4, 255),
        ("uint8", X * 0, 255),
        ("unit float32", UNIT / 100, 1),
        ("uint16", X.astype(np.uint16), 65535),
        ("12-bit", X.astype(np.uint16), 4080),
    ],
)
def test_a_dim_image_stays_dim(trained, dim, white):
    check(fit(FORMS[trained])(dim), dim / white)


def test_overshoot_and_rare_outliers_are_clipped():
    ringing = UNIT * 1.06 - 0.03
    check(fit(ringing)(ringing), ringing.clip(0, 1))
    x = FORMS["symmetric"].copy()
    x[0, 0, 0, 1] = 50
    check(fit(FORMS["symmetric"])(x), UNIT)


def test_any_layout_of_the_training_shape_is_taken():
    check(fit(X)(X.transpose(0, 2, 3, 1)), UNIT)
    check(fit(X)(X[0].transpose(1, 2, 0)), UNIT[:1])
    check(fit(X[:, :1])(X[:, 0]), UNIT[:, :1])
    check(fit(X[:, :1])(X[0, 0].tolist()), UNIT[:1, :1])


@pytest.mark.parametrize(
    ("x", "message"),
    [(X[:, 0], "5×7 with 3 channels"), (X[..., :5], r"\(N, 3, 5, 7\)"), (UNIT * np.nan, "NaN")],
)
def test_unfit_inputs_are_refused(x, message):
    with pytest.raises(InputError, match=message):
        fit(X)(x)


@pytest.mark.parametrize("pixel", [-2.0, np.uint8(0), np.uint8(255)])
def test_constant_data_is_refused(pixel):
    """Floats below 1 that were saved as uint8 are all 0."""
    with pytest.raises(InputError, match=f"every pixel of the data is {pixel:g}"):
        fit(np.full((2, 1, 3, 3), pixel))


def test_scaling_leaves_the_batch_alone():
    batch = X.astype(np.float32)
    check(fit(X).scale(batch), UNIT)
    np.testing.assert_array_equal(batch, X)


def test_json_round_trip():
    preprocessing = fit(FORMS["standardised"].astype(np.float32))
    assert Preprocessing.from_json(json.loads(json.dumps(preprocessing.to_json()))) == preprocessing


@pytest.mark.parametrize(
    "change", [{"shape": [1, 2]}, {"white": 0}, {"black": None}, {"dtype": "?!"}]
)
def test_damaged_json_is_refused(change):
    with pytest.raises(InputError, match="damaged"):
        Preprocessing.from_json(fit(X).to_json() | change)


@pytest.mark.parametrize("stray", [200, 1e6])
@pytest.mark.parametrize("rows", [slice(3, 4), slice(None)])
def test_a_stray_pixel_does_not_darken_the_others(stray, rows):
    x = np.random.default_rng(0).random((5, 1, 19, 9))
    trained = fit((255 * x).astype(np.uint8))
    x[rows, 0, 0, 0] = stray
    with pytest.raises(InputError, match=r"pixels from 0 to 1, but row [03] has one of"):
        trained(x)


def test_a_stray_pixel_does_not_set_the_training_scale():
    x = np.random.default_rng(0).random((5, 1, 9, 9))
    x[3, 0, 0, 0] = 200
    with pytest.raises(InputError, match="row 3 has one of 200"):
        fit(x)

"""What tools/mxnet_parity/data.py cannot compare with MXNet: files, chance and bad input."""

import threading
import warnings
from itertools import product

import numpy as np
import pytest

from capsnet import image, nd, random
from capsnet.formats import _image
from tests.data.folders.files import encoded
from tests.formats.samples import pixels

RGB = pixels(4, 5, 3)
X = nd.array(RGB, dtype="uint8")


def test_a_file_gives_rgb_bgr_or_grey(tmp_path):
    (path := tmp_path / "a.png").write_bytes(encoded(RGB))
    np.testing.assert_array_equal(image.imread(str(path)).asnumpy(), RGB, strict=True)
    np.testing.assert_array_equal(image.imread(path, to_rgb=False), RGB[..., ::-1])
    np.testing.assert_allclose(image.imread(path, 0), RGB @ [[0.299], [0.587], [0.114]], atol=0.5)


def test_overlapping_decodings_leave_the_warning_filters_as_they_were(monkeypatch):
    second = threading.Thread(target=image.imdecode, args=[encoded(RGB)])
    both_inside, first_done, pixels_of = threading.Barrier(2), threading.Event(), _image._pixels

    def overlapping(picture):
        if threading.current_thread() is not second:
            second.start()
        both_inside.wait(20)
        if threading.current_thread() is second:
            first_done.wait(20)
        return pixels_of(picture)

    image.imdecode(encoded(RGB))
    before = list(warnings.filters)
    monkeypatch.setattr(_image, "_pixels", overlapping)
    image.imdecode(encoded(RGB))
    first_done.set()
    second.join()
    assert warnings.filters == before


def test_a_random_crop_is_its_box_and_reaches_every_place():
    random.seed(0)
    crops = [image.random_crop(X, (3, 2)) for _ in range(60)]
    for part, (x, y, w, h) in crops:
        np.testing.assert_array_equal(part, RGB[y : y + h, x : x + w])
    assert {box for _, box in crops} == set(product(range(3), range(3), [3], [2]))


def test_interp_10_is_any_of_the_five():
    def resized(interp):
        return image.imresize(X, 7, 9, interp).asnumpy().tobytes()

    random.seed(0)
    assert {resized(10) for _ in range(30)} == set(map(resized, range(5)))


@pytest.mark.parametrize(
    "same", [lambda x: image.imresize(x, 5, 4), lambda x: image.fixed_crop(x, 0, 0, 5, 4)]
)
def test_a_result_is_a_copy_even_if_nothing_changes(same):
    x = X.copy()
    same(x)[:] = 0
    np.testing.assert_array_equal(x, RGB)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: image.imread("no-such.png"), "no-such.png"),
        (lambda: image.imdecode(b"text"), "not an image"),
        (lambda: image.imdecode("a.png"), "imread"),
        (lambda: image.imdecode(encoded(RGB), -1), "flag"),
        (lambda: image.imresize(RGB, 2, 2), "nd.array"),
        (lambda: image.imresize(X[0], 2, 2), r"\(H, W, C\), got shape \(5, 3\)"),
        (lambda: image.imresize(X, 0, 2), "whole pixels"),
        (lambda: image.imresize(X, 2, 2, 5), "Lanczos"),
        (lambda: image.fixed_crop(X, 3, 0, 3, 2), "does not lie inside"),
        (lambda: image.random_size_crop(X, (2, 2), 0.5, (2, 1)), "ratio"),
        (lambda: image.color_normalize(X, 1), "astype"),
        (lambda: image.imrotate(X, 9), "after ToTensor"),
        (lambda: image.imrotate(nd.ones((3, 1, 2, 2)), [1, 2]), "3 of them"),
        (lambda: image.imrotate(nd.ones((1, 2, 2)), 9, True, True), "exclude"),
    ],
)
def test_bad_input_is_explained(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()

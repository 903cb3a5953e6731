import numpy as np
import pytest

from capsnet import nd
from capsnet.capsules import CapsNet, DenseCaps, _figures
from capsnet.model import Spec
from tests.training.helpers import TINY


def build(shape, classes, **spec):
    options = {k: v for k, v in TINY.items() if k in CapsNet.Options.__dataclass_fields__}
    model = CapsNet(
        Spec(shape, tuple(map(str, range(classes))), 9, **spec), CapsNet.Options(**options)
    )
    model.initialize()
    return model, nd.array(np.random.default_rng(0).random((16, *shape)))


@pytest.mark.parametrize(("channels", "classes", "shown"), [(1, 2, 2), (3, 15, 10), (4, 3, 3)])
def test_the_figures_fit_any_images_and_classes(channels, classes, shown):
    model, x = build((channels, 9, 14), classes)
    figures = model.figures(x, nd.arange(16) % classes)
    assert {name: figure.shape for name, figure in figures.items()} == {
        "reconstructions": (2, 12, channels, 9, 14),
        "perturbations": (6, 11, channels, 9, 14),
        "couplings": (shown + 1, shown + 1, 3, 9, 14),
    }
    assert figures.keys() == model.captions.keys()


def test_a_perturbation_moves_one_dimension_of_the_predicted_capsule():
    model, _ = build((1, 9, 14), 3)
    # Moving its first dimension by -0.25 makes the longest capsule the shortest.
    capsules = np.zeros((3, 6), np.float32)
    capsules[:, 0] = 0.2, 0.3, 0.1
    drawn = _figures.perturbations(
        nd.array(capsules), nd.norm(nd.array(capsules), axis=1), model.decoder
    ).asnumpy()
    for dimension, column, move in [(0, 0, -0.25), (4, 9, 0.2), (2, 5, 0)]:
        moved = np.zeros((1, 3, 6), np.float32)
        moved[0, 1] = capsules[1] + move * np.eye(6)[dimension]
        wanted = model.decoder.layers(nd.array(moved)).asnumpy().reshape(1, 9, 14)
        np.testing.assert_allclose(drawn[dimension, column], wanted, atol=1e-6)


def test_a_layers_couplings_are_those_that_gave_its_output():
    layer = DenseCaps(3, 4, use_bias=True)
    layer.initialize()
    u = nd.array(np.random.default_rng(0).normal(size=(2, 5, 6)) / 3)
    output = layer(u).asnumpy()
    couplings = layer.couplings(u).asnumpy()
    total = np.einsum("bij,ijdk,bik->bjd", couplings, layer.weight.data().asnumpy(), u.asnumpy())
    np.testing.assert_allclose(nd.squash(nd.array(total)).asnumpy(), output, atol=1e-5)
    assert couplings.std() > 0.01


def test_a_coupling_shows_at_its_input_its_class_and_its_place():
    # The second input, of class 0, gives class 2 more at the place (1, 2) of a 2x3 grid.
    coupled = np.full((2, 2, 3, 4, 3), 1 / 3)
    coupled[1, 1, 2] = 0.1, 0.1, 0.8
    x = nd.array(np.array([0.25, 0.75]).reshape(2, 1, 1, 1) * np.ones((1, 4, 6)))
    arguments = x, nd.array([2, 0]), nd.array(coupled.reshape(2, -1, 3)), (2, 3)
    table = _figures.couplings(*arguments).asnumpy()
    assert table[0, 1:, 0, 0, 0].tolist() == table[1:, 0, 0, 0, 0].tolist() == [0.75, 0.25]
    redness = table[1:, 1:, 0] - table[1:, 1:, 2]
    wanted = np.zeros((2, 2, 4, 6))
    wanted[0, 0, 2:, 4:], wanted[0, 1, 2:, 4:] = -1, 1
    assert np.array_equal(np.sign(redness.round(2)), wanted)


def test_normalisation_reaches_the_convolution_and_not_the_decoders_target():
    model, x = build((1, 9, 14), 3, pixel_mean=(0.5,), pixel_std=(0.25,))
    wanted = model.routing(model.primary(model.conv((x - 0.5) / 0.25)))
    np.testing.assert_allclose(model(x).asnumpy(), wanted.asnumpy(), atol=1e-6)
    error = np.square((model.decoder(wanted) - x).asnumpy()).sum(axis=(1, 2, 3))
    terms = model.loss(x, nd.zeros(16), 0)
    np.testing.assert_allclose(terms["reconstruction"].asnumpy(), error, rtol=1e-4)

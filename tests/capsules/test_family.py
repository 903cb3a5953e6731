"""What every capsule model does, and the baseline with them."""

from pkgutil import resolve_name

import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, capsules, gluon, nd
from capsnet.api import _MODELS
from capsnet.capsules._stem import Stem
from capsnet.kernels._backend import watch_bodies, why_not_native
from capsnet.model import Spec
from capsnet.training._feeding._memory import count_weights
from tests.small_models import SMALL
from tests.training.helpers import CLASSES, toy_images

FAMILY = [name for name, model in _MODELS.items() if model.package == "capsnet.capsules"]
WITH_CAPSULES = [name for name in FAMILY if name != "cnn"]
MNIST = Spec((1, 28, 28), tuple("0123456789"), 60_000)


def full_size(name, spec, **options):
    model = resolve_name(_MODELS[name].home)
    return model(spec, model.Options(**options))


def build(name, shape, most_labels=0, **options):
    mx.random.seed(0)
    own = resolve_name(_MODELS[name].home).Options.__dataclass_fields__
    small = {key: value for key, value in SMALL[name].items() if key in own}
    model = full_size(name, Spec(shape, CLASSES, 50, most_labels=most_labels), **small | options)
    model.initialize()
    return model, nd.random.uniform(shape=(4, *shape))


def test_efficient_capsnet_has_the_papers_parameters():
    assert count_weights(full_size("efficient-capsnet", MNIST, decoder="none")) == 161_824


@pytest.mark.skipif(why_not_native() is not None, reason=str(why_not_native()))
@pytest.mark.parametrize("name", FAMILY)
def test_a_step_at_the_default_size_runs_on_the_tuned_bodies(name):
    model = full_size(name, MNIST)
    model.initialize()
    trainer = gluon.Trainer(model.collect_params(), "adam")
    with watch_bodies() as calls:
        with autograd.record():
            loss = model.loss(nd.random.uniform(shape=(2, 1, 28, 28)), nd.array([3, 7]), 0)["loss"]
        loss.backward()
        trainer.step(2)
    assert {kernel for kernel, _ in calls} & {"dynamic_routing", "batch_norm"}
    assert {body for _, body in calls} == {"native"}


@pytest.mark.parametrize("name", FAMILY)
def test_a_model_learns_through_its_stem(name, tmp_path):
    settings = SMALL[name] | {"max_side": 12, "epochs": 1, "passes": 12, "lr": 0.03}
    run = mx.train(name, toy_images(60, size=(30, 17)), tmp_path / "run", verbose=False, **settings)
    x, y = toy_images(30, seed=1, size=(30, 17))
    assert run.model.stem.shape == (32, 8, 9)
    assert (mx.load(tmp_path / "run").predict(x)["scores"].argmax(axis=1) == y).mean() > 0.9


@pytest.mark.parametrize("name", FAMILY)
@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 20, 33), (2, 7, 101)])
def test_a_model_adapts_to_the_images(name, shape):
    model, x = build(name, shape)
    assert model.predict(x)["scores"].shape == (4, 3)
    assert np.isfinite(model.loss(x, nd.array([0, 1, 2, 0]), 0)["loss"].asnumpy()).all()
    assert model.embed(x).ndim == 2


@pytest.mark.parametrize("name", [name for name in FAMILY if name != "capsnet"])
def test_a_stem_may_leave_one_pixel(name):
    model, x = build(name, (3, 5, 7), max_side=1)
    assert np.isfinite(model.loss(x, nd.array([0, 1, 2, 0]), 0)["loss"].asnumpy()).all()


@pytest.mark.parametrize(
    ("shape", "said"),
    [
        ((3, 20, 27), "max_side=16 halves the images to 10x14, .* Raise max_side"),
        ((3, 9, 27), "after the stem, the images are 9x14, .* Use larger images"),
    ],
)
def test_capsnet_says_whether_the_stem_made_the_images_too_small(shape, said):
    with pytest.raises(mx.InputError, match=said):
        full_size("capsnet", Spec(shape, CLASSES, 50), max_side=16)


def test_a_table_is_sent_to_the_model_for_tables():
    with pytest.raises(mx.InputError, match=r"shape \(4,\). For a table, use --model dvi"):
        full_size("cnn", Spec((4,), CLASSES, 50))


def test_cnn_goes_on_pooling_one_side_when_the_other_is_a_pixel():
    model, x = build("cnn", (1, 2, 9), channels=(2, 3, 4))
    assert model.features(x).shape == (4, 4, 1, 2)
    assert model(x).shape == (4, 3)


@pytest.mark.parametrize("name", ["batch_size", "micro_batch_size"])
def test_cnn_refuses_to_train_on_single_rows(name, tmp_path):
    with pytest.raises(mx.InputError, match=f"Set {name} to 2 or more"):
        mx.train("cnn", toy_images(30), tmp_path / "run", **SMALL["cnn"] | {name: 1})


@pytest.mark.parametrize("name", FAMILY)
def test_a_photograph_needs_about_as_many_weights_as_a_thumbnail(name):
    photos, thumbnails = (Spec((3, side, side), CLASSES, 50) for side in (512, 32))
    large = full_size(name, photos)
    assert count_weights(large) < 1.3 * count_weights(full_size(name, thumbnails)) + 50_000
    assert type(large).defaults_for(photos, {}) == {"batch_size": 16}
    assert type(large).defaults_for(thumbnails, {}) == {}


def test_the_stem_shrinks_pictures_by_the_mean_and_enlarges_them_by_repeating():
    stem, x = Stem((2, 9, 5), max_side=3), np.random.default_rng(0).random((1, 2, 9, 5))
    stem.initialize()
    small = stem.shrunk(nd.array(x))
    assert stem(nd.array(x)).shape[1:] == stem.shape == (32, 3, 3)
    large = stem.enlarged(small).asnumpy()
    assert large.shape == x.shape
    for row, column in np.ndindex(9, 5):
        block = x[0, :, row // 4 * 4 :, column // 2 * 2 :][:, :4, :2]
        assert large[0, :, row, column] == pytest.approx(block.mean(axis=(1, 2)), rel=1e-5)


@pytest.mark.parametrize("name", WITH_CAPSULES)
def test_the_decoder_is_optional(name):
    y = nd.array([0, 1, 2, 0])
    model, x = build(name, (3, 60, 9), decoder="chosen")
    assert model.reconstruct(x).shape == x.shape
    assert model.decoder.layers[0].weight.shape[1] == model.embed(x).shape[1]
    assert model.figures(x, y).keys() == {"reconstructions", "perturbations", "couplings"}
    model, x = build(name, (3, 9, 9), decoder="none")
    assert "reconstruction" not in model.loss(x, y, 0)
    assert model.figures(x, y).keys() == {"couplings"}
    with pytest.raises(mx.InputError, match="decoder=masked"):
        model.reconstruct(x)


def test_the_chosen_capsule_reaches_the_decoder_alone():
    decoder = capsules.MaskedDecoder((1, 1, 2), units=(), alone=True, in_units=2)
    decoder.initialize()
    decoder.layers[0].weight.set_data(np.eye(2))
    v = np.arange(12).reshape(2, 3, 2) / 20
    drawn = decoder(nd.array(v), nd.array([1, 0])).asnumpy()
    np.testing.assert_allclose(drawn[:, 0, 0], 1 / (1 + np.exp(-v[[0, 1], [1, 0]])), rtol=1e-6)


def test_each_present_class_is_drawn_on_its_own_and_the_drawings_are_overlaid():
    model, x = build("capsnet", (1, 8, 9), most_labels=2)
    hot = np.array([[1, 0, 1], [0, 1, 1], [0, 1, 0], [0, 0, 0]])
    each = [model.decoder(model(x), nd.full((4,), j)).asnumpy() for j in range(3)]
    dark = np.prod([1 - hot[:, j, None, None, None] * each[j] for j in range(3)], axis=0)
    with autograd.train_mode():
        terms = model.loss(x, nd.array(hot), 0)
    wanted = np.square(1 - dark - x.asnumpy()).sum(axis=(1, 2, 3))
    assert terms["reconstruction"].asnumpy() == pytest.approx(wanted, rel=1e-5)
    assert model.figures(x, nd.array(hot))["reconstructions"].shape == (4, *x.shape)


@pytest.mark.parametrize("name", FAMILY)
def test_a_multi_hot_row_is_right_where_its_classes_score_highest(name):
    model, x = build(name, (1, 8, 9), most_labels=2)
    order = model.predict(x)["scores"].asnumpy().argsort(axis=1)
    left_out = np.concatenate([order[:2, 0], order[2:, 1]])
    terms = model.loss(x, nd.array(1 - np.eye(3)[left_out]), 0)
    assert terms["accuracy"].asnumpy().tolist() == [1, 1, 0, 0]


def test_the_authors_scalings():
    model, x = build("capsnet", (1, 9, 9), initial_weights="authors", primary_scale=0.25, types=40)
    for layer, sigma in ((model.conv, 0.05), (model.primary.conv, 0.1)):
        weight = layer.weight.data().asnumpy()
        assert np.abs(weight).max() <= np.float32(2 * sigma)
        assert weight.std() == pytest.approx(0.88 * sigma, rel=0.2)
        assert layer.bias.data().asnumpy() == pytest.approx(0.1)
    plain, _ = build("capsnet", (1, 9, 9), initial_weights="authors", types=40)
    plain.primary.conv.weight.set_data(plain.primary.conv.weight.data() * 0.25)
    np.testing.assert_allclose(model(x).asnumpy(), plain(x).asnumpy(), atol=1e-6, equal_nan=False)

import math

import numpy as np
import pytest

import capsnet
from capsnet import autograd, bayes, nd
from capsnet.model import Spec
from capsnet.training._feeding import _memory
from tests.bayes.helpers import assert_close

QUICK = {"verbose": False, "device": "cpu"}
TABLE = Spec((3,), (), 40, ("a", "b"), steps=100)
CLASSES = Spec((3,), ("x", "y", "z"), 40, steps=100)
IMAGES = Spec((2, 5, 6), ("x", "y", "z"), 40, steps=100)
SMALL = {"hidden": (6, 5), "initial_variance": 0.1}


def built(spec, **options):
    kind = bayes.DVICNN if len(spec.shape) == 3 else bayes.DVI
    model = kind(spec, kind.Options(**SMALL | options))
    capsnet.random.seed(0)
    model.initialize()
    return model


def batch(spec, rows=7):
    rng = np.random.default_rng(0)
    y = rng.normal(size=(rows, 2)) if spec.targets else np.arange(rows) % 3
    return nd.array(rng.normal(size=(rows, *spec.shape))), nd.array(y)


@pytest.mark.parametrize("spec", [TABLE, CLASSES, IMAGES], ids=["numbers", "classes", "images"])
@pytest.mark.parametrize("inference", ["moments", "sampling", "mean"])
def test_a_row_has_one_answer_in_any_batch_and_at_any_call(spec, inference):
    model, (x, y) = built(spec, inference=inference, eval_samples=11), batch(spec)

    def answers(x):
        return model.predict(x) | {"embedding": model.embed(x)}

    together, again, alone = answers(x), answers(x), answers(x[4:5])
    for name, values in together.items():
        assert_close(again[name], values, rtol=0, atol=0)
        assert_close(alone[name], values[4:5], rtol=1e-4, atol=1e-5)
    for name, values in model.loss_and_predictions(x, y, 0)[1].items():
        assert_close(together[name], values, rtol=0, atol=0)
    assert together["embedding"].shape == (7, 5)
    uncertain = together["model_std" if spec.targets else "mutual_information"].asnumpy() > 1e-5
    assert (uncertain == (inference != "mean")).all()


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        (TABLE, {"covariance": "diagonal"}),
        (TABLE, {"activation": "heaviside"}),
        (TABLE, {"noise": "homoscedastic"}),
        (TABLE, {"prior": "laplace"}),
        (TABLE, {"prior_variance": 0.1}),
        (TABLE, {"initial_variance": 0.2}),
        (TABLE, {"hidden": ()}),
        (TABLE, {"inference": "sampling", "train_samples": 3}),
        (TABLE, {"inference": "mean"}),
        (CLASSES, {"estimator": "taylor"}),
        (IMAGES, {"covariance": "full"}),
        (IMAGES, {"prior": "gaussian", "channels": (3,), "kernel_size": 2, "grid": 2}),
        (IMAGES, {"inference": "sampling"}),
    ],
)
def test_each_setting_changes_the_loss_and_every_weight_gets_a_gradient(spec, options):
    def loss_of(model):
        with autograd.record():
            loss = model.loss(*batch(spec), 100)["loss"]
        loss.backward()
        for parameter in model.collect_params().values():
            assert parameter.grad_req == "null" or 0 < parameter.grad().norm().asscalar() < np.inf
        return loss.asnumpy()

    assert not np.array_equal(loss_of(built(spec, **options)), loss_of(built(spec)))


@pytest.mark.parametrize(("step", "weight"), [(10, 0), (40, 0.25), (60, 0.5), (1000, 0.5)])
def test_the_terms_add_up_with_the_kl_weighed_by_the_share_of_steps_done(step, weight):
    model = built(TABLE, kl_weight=0.5, kl_delay=0.2, kl_warmup=0.5)
    evaluated = model.loss(*batch(TABLE), step)
    assert_close(evaluated["loss"], evaluated["expected_nll"] + 0.5 * evaluated["kl"], rtol=1e-6)
    with autograd.train_mode():
        terms = model.loss(*batch(TABLE), step)
    assert_close(terms["kl"], np.full(7, bayes.kl(model).asscalar() / 40), rtol=1e-6)
    assert_close(terms["loss"], terms["expected_nll"] + weight * terms["kl"], rtol=1e-6)


def test_a_model_can_start_from_an_ordinary_net():
    model, x = built(TABLE, hidden=(), noise="homoscedastic"), batch(TABLE)[0]
    trained = capsnet.gluon.nn.Dense(2, in_units=3)
    trained.initialize()
    bayes.start_from(model, trained)
    assert_close(model.predict(x)["mean"], trained(x), atol=1e-6)


def test_one_hidden_layer_needs_no_matrix_of_its_size():
    model = built(TABLE, hidden=(50,))
    x = batch(TABLE)[0]
    assert (model.body(x).cov.shape, model(x).cov.shape) == ((7, 50), (7, 4, 4))


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 7, 7), (2, 30, 45), (1, 3, 130), (1, 99, 67)])
def test_images_of_any_size_give_a_bounded_net(shape):
    spec = Spec(shape, ("x", "y"), 40)
    model = built(spec, channels=(2, 3))
    assert model.predict(batch(spec, 2)[0])["scores"].shape == (2, 2)
    assert model.body[-2].weight_mean.shape[1] <= 3 * 8 * 8


def noisy_lines(rows, seed):
    """Two targets, of which the first has noise that grows along the input."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, 1))
    noise = np.hstack([10 * np.exp(x), np.full_like(x, 0.01)])
    return x, x * [50, -0.1] + [1000, 0] + rng.normal(0, noise), noise


@pytest.mark.parametrize("inference", ["moments", "sampling"])
def test_a_90_percent_interval_covers_90_percent_of_a_noisy_line(inference, tmp_path):
    settings = {"hidden": 12, "inference": inference, "epochs": 2, "passes": 25, "batch_size": 100}
    run = capsnet.train("dvi", noisy_lines(600, 0)[:2], tmp_path, **QUICK, **settings)
    x, y, noise = noisy_lines(2000, 1)
    answers = capsnet.load(tmp_path, device="cpu").predict(x)
    covered = (answers["lower"] < y) & (y < answers["upper"])
    for half in (x[:, 0] < 0, x[:, 0] > 0):
        assert_close(covered[half].mean(axis=0), [0.9, 0.9], atol=0.05)
    assert_close(np.median(answers["noise_std"] / noise, axis=0), [1, 1], atol=0.15)
    assert (run.predict([[5.0]])["model_std"] > 3 * np.median(answers["model_std"], axis=0)).all()
    assert run.model.monitor == "log_likelihood"


def test_classes_that_overlap_get_their_true_probabilities(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 2))
    y = np.where(rng.random(1000) < 1 / (1 + np.exp(-2 * x[:, 0])), "yes", "no")
    run = capsnet.train("dvi", (x, y), tmp_path, hidden=8, epochs=2, passes=8, **QUICK)
    scores = run.predict([[-1.0, 0], [0, 0], [1, 0]])["scores"]
    assert_close(scores[:, run.classes.index("yes")], [0.12, 0.5, 0.88], atol=0.08)
    assert run.model.monitor == "nll"


@pytest.mark.parametrize("name", ["dvi", "dvi-cnn"])
def test_both_models_learn_images(name, tmp_path):
    x, y = np.random.default_rng(0).integers(0, 100, (90, 6, 7, 3), np.uint8), np.arange(90) % 3
    x[np.arange(90), :, :, y] += 150
    settings = {"hidden": 8, "epochs": 2, "passes": 8, "batch_size": 27, "kl_weight": 0.01}
    result = capsnet.train(name, (x, y), tmp_path, **QUICK, **settings).result
    assert result["accuracy"] == 1
    assert result["nll"] < 0.2


def test_a_prior_that_follows_the_posterior_is_in_the_checkpoint(tmp_path):
    kls = []

    class Watch:
        def on_step(self, run, terms):
            kls.append(terms["kl"][0].asscalar())

    settings = {"prior_every": 2, "epochs": 1, "batch_size": 8, "valid_fraction": 0}
    data = noisy_lines(40, 0)[:2]
    run = capsnet.train("dvi", data, tmp_path, callbacks=[Watch()], **QUICK, **settings)
    assert [kl == 0 for kl in kls] == [False, False, True, False, True]
    loaded = capsnet.load(tmp_path, device="cpu")
    assert loaded.model.head.weight_prior.shape == (2, 4, 50)
    assert loaded.evaluate(data) == run.evaluate(data)


@pytest.mark.parametrize("rows", [2, 50, 300, 5000, 10**5, 10**7])
@pytest.mark.parametrize("given", [{}, {"batch_size": 16}, {"passes": 3}])
def test_the_length_of_training_suits_the_table(rows, given):
    chosen = bayes.DVI.defaults_for(Spec((3,), (), rows, ("y",)), given) | given
    passes = chosen["epochs"] * chosen["passes"]
    steps = passes * math.ceil(rows / chosen["batch_size"])
    assert chosen["epochs"] <= 20
    assert "passes" in given or steps >= 8000
    assert rows >= 200 or chosen["epochs"] == 2
    assert steps <= 30_000 or passes == 3


def test_given_epochs_are_plain_passes():
    assert "passes" not in bayes.DVI.defaults_for(TABLE, {"epochs": 3})


def test_a_full_covariance_too_large_for_memory_is_refused_with_its_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(_memory, "memory_size", lambda ctx: 10**8)
    data, settings = noisy_lines(20, 0)[:2], QUICK | {"hidden": (2, 3000), "epochs": 1}
    with pytest.raises(capsnet.InputError, match="covariance=diagonal"):
        capsnet.train("dvi", data, tmp_path, **settings)
    assert not any(tmp_path.iterdir())
    assert capsnet.train("dvi", data, tmp_path, covariance="diagonal", **settings).epoch == 1


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("dvi-cnn", {}, r"needs images .* shape \(1,\). For a table, use --model dvi"),
        ("dvi", {"activation": "heaviside", "inference": "sampling"}, "has no gradient"),
        ("dvi", {"kl_warmup": 1000}, "kl_warmup must be at most 1"),
        ("dvi", {"prior_variance": 0}, "prior_variance must be above 0"),
        ("dvi", {"prior_variance": "huge"}, "wider_he or a finite number"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(name, settings, message, tmp_path):
    with pytest.raises(capsnet.InputError, match=message):
        capsnet.train(name, noisy_lines(20, 0)[:2], tmp_path, **QUICK, **settings)
    assert not any(tmp_path.iterdir())

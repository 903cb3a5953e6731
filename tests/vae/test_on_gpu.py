import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, nd
from capsnet.vae import VAE, BernoulliLoss, ConvVAE
from tests.vae.helpers import assert_close, make


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (VAE, {"free_bits": 0.4, "kl_warmup_steps": 5, "binarize": "fixed"}),
        (ConvVAE, {"importance_samples": 2, "likelihood": "gaussian", "channels": (2, 3)}),
    ],
)
def test_each_objective_gives_the_cpus_terms_and_gradients(cupy, no_sync, rng, kind, options):
    x, noise = (
        rng.random((4, 2, 5, 6)),
        rng.normal(size=(options.get("importance_samples", 1), 4, 3)),
    )

    def step(ctx):
        model = make((2, 5, 6), kind, "float32", **options)
        model.collect_params().reset_ctx(ctx)
        inputs, draws = nd.array(x, ctx), nd.array(noise, ctx)
        with no_sync():
            with autograd.record():
                terms = model.loss(inputs, None, 3, noise=draws)
            terms["loss"].backward()
        return terms | {path: each.grad() for path, each in model.params_by_path().items()}

    wanted = step(mx.cpu())
    for name, got in step(mx.gpu()).items():
        assert (got.context, got.dtype) == (mx.gpu(), np.float32)
        assert_close(got.asnumpy(), wanted[name].asnumpy(), 1e-4)


def test_the_nll_is_the_cpus_to_within_its_noise(cupy, no_sync, rng):
    model, x = make(dtype="float32", binarize="dynamic"), rng.integers(0, 2, (3, 1, 3, 5))
    wanted = model.slow_terms(nd.array(x), None)["nll"]
    model.collect_params().reset_ctx(mx.gpu())
    x = nd.array(x, mx.gpu())
    with no_sync():
        got = model.slow_terms(x, None)["nll"]
    assert_close(got.asnumpy(), wanted.asnumpy(), 0.02)


def test_scores_and_embeddings_are_the_cpus(cupy, rng):
    model, x = make(dtype="float32", binarize="dynamic"), rng.random((3, 1, 3, 5))

    def answers(ctx):
        model.collect_params().reset_ctx(ctx)
        return model.predict(nd.array(x, ctx)) | {"code": model.embed(nd.array(x, ctx))}

    wanted = answers(mx.cpu())
    for name, got in answers(mx.gpu()).items():
        assert_close(got.asnumpy(), wanted[name].asnumpy(), 1e-5)


def test_values_outside_the_unit_range_give_nan_without_a_wait(cupy, no_sync):
    logits, x = nd.zeros((1, 2), mx.gpu()), nd.array([[0, 255]], mx.gpu())
    with no_sync():
        loss = BernoulliLoss()(logits, x)
    assert np.isnan(loss.asnumpy()).all()

import numpy as np
import pytest

import capsnet as mx
from capsnet import autograd, bayes
from tests.bayes.helpers import assert_close, trained_arrays
from tests.bayes.test_models import CLASSES, IMAGES, TABLE, batch, built

FEW = {"channels": (2,), "kernel_size": 3, "grid": 2}


def results(spec, options, ctx, no_sync):
    model = built(spec, **options)
    model.collect_params().reset_ctx(ctx)
    x, y = (each.as_in_context(ctx) for each in batch(spec, 3))
    with no_sync():
        with autograd.record():
            terms = model.loss(x, y, 100)
        terms["loss"].backward()
    found = [*terms.values(), *model.predict(x).values(), model.embed(x), bayes.kl(model)]
    found += [each.grad for each in trained_arrays(model)]
    assert {(each.context, each.dtype) for each in found} == {(ctx, np.float32)}
    return [each.asnumpy() for each in found]


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        (TABLE, {"prior": "laplace", "noise_floor": 0.1}),
        (TABLE, {"noise": "homoscedastic", "activation": "heaviside", "prior_every": 1}),
        (CLASSES, {"prior": "gaussian", "estimator": "taylor"}),
        (CLASSES, {"inference": "mean"}),
        (IMAGES, FEW),
    ],
)
def test_a_step_needs_no_wait_and_agrees_with_the_cpu(cupy, no_sync, spec, options):
    on_gpu, on_cpu = (results(spec, options, ctx, no_sync) for ctx in (mx.gpu(), mx.cpu()))
    for got, wanted in zip(on_gpu, on_cpu, strict=True):
        assert_close(got, wanted, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("spec", [TABLE, CLASSES])
def test_sampling_needs_no_wait(cupy, no_sync, spec):
    options = {"inference": "sampling", "train_samples": 2, "eval_samples": 9, "hidden": (4,)}
    assert all(np.isfinite(each).all() for each in results(spec, options, mx.gpu(), no_sync))

"""The two nets as a user of capsnet writes them, and the kernel behind their BatchNorm."""

from typing import Any
from unittest import mock

import capsnet as mx
from capsnet._devices import to_context, to_host
from capsnet.capsules import EfficientCapsNet, MSCapsNet
from capsnet.kernels._norm import face
from capsnet.model import Spec
from tools.bench.capsnet_jobs import training
from tools.bench.jobs import Arrays, Job
from tools.bench.variants import inputs
from tools.bench.variants.formulas import LEAST_KEPT


def batch_norm(*shape: int, device: str = "cpu") -> Job:
    *arrays, g = (to_context(array, mx.Context(device)) for array in inputs.norm_inputs(*shape))

    def step() -> tuple[Any, ...]:
        (y, _, _), pullback = face.batch_norm.vjp(*arrays, axis=-1, activation="relu")
        return y, *pullback(g, None, None)

    names = "y", "x", "gamma", "beta"
    return Job(step, lambda: dict(zip(names, map(to_host, step()), strict=True)))


def efficient_options(sizes: inputs.Sizes) -> Any:
    return EfficientCapsNet.Options(
        channels=(sizes.maps, 2 * sizes.maps, 2 * sizes.maps),
        types=sizes.types,
        primary_dim=inputs.EFFICIENT_DIM,
        capsule_dropout=0.0,
        **_shared_options(sizes),
    )


def multiscale_options(sizes: inputs.Sizes) -> Any:
    return MSCapsNet.Options(
        channels=sizes.maps,
        kernel_size=9,
        types=sizes.types,
        capsule_dropout=inputs.DROPOUT,
        **_shared_options(sizes),
    )


def efficient_step(*numbers: int, device: str = "cpu") -> Job:
    sizes = inputs.Sizes(*numbers)
    model = EfficientCapsNet(_spec(sizes), efficient_options(sizes))
    return _steps(model, *inputs.efficient_inputs(sizes), device)


def multiscale_step(*numbers: int, device: str = "cpu") -> Job:
    sizes = inputs.Sizes(*numbers)
    model = MSCapsNet(_spec(sizes), multiscale_options(sizes))
    values, images, labels = inputs.multiscale_inputs(sizes)
    job = _steps(model, inputs.joined(values, sizes.types), images, labels, device)
    kept = (inputs.dropout_noise(sizes) >= LEAST_KEPT).reshape(sizes.batch, -1, 1)
    draws = to_context(kept.astype("float32"), mx.Context(device))

    def results() -> Arrays:
        """The steps that are checked drop the capsules that the peers do."""
        with mock.patch("capsnet.nd._draws.uniform", return_value=draws):
            return job.results()

    return Job(job.step, results)


def _shared_options(sizes: inputs.Sizes) -> dict[str, Any]:
    units = sizes.units, 2 * sizes.units
    return {"class_dim": inputs.CLASS_DIM, "decoder": "masked", "decoder_units": units}


def _spec(sizes: inputs.Sizes) -> Spec:
    classes = tuple(map(str, range(inputs.CLASSES)))
    return Spec((sizes.colours, sizes.side, sizes.side), classes, sizes.batch)


def _steps(model: Any, values: Arrays, images: Any, labels: Any, device: str) -> Job:
    x, y = (mx.nd.array(array, mx.Context(device)) for array in (images, labels))
    return training(model, values, lambda: model.loss(x, y, 0)["loss"], device)

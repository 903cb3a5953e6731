"""The workloads as a user of capsnet writes them."""

from typing import Any

import capsnet as mx
from capsnet.context import to_context, to_host
from capsnet.model import Spec
from tools.bench.workloads import (
    Arrays,
    Job,
    capsnet_inputs,
    capsule_inputs,
    squash_inputs,
    vote_inputs,
)


def _there_and_back(kernel: Any, inputs: tuple[Any, ...], names: str, device: str) -> Job:
    """A kernel on plain arrays. The last input is the upstream gradient."""
    *arrays, g = (to_context(array, mx.Context(device)) for array in inputs)

    def step() -> tuple[Any, ...]:
        v, pullback = kernel.vjp(*arrays)
        return v, *pullback(g)

    return Job(step, lambda: dict(zip(names, map(to_host, step()), strict=True)))


def squash(*sizes: int, device: str) -> Job:
    return _there_and_back(mx.kernels.squash, squash_inputs(*sizes), "vs", device)


def dynamic_routing(*sizes: int, device: str) -> Job:
    return _there_and_back(mx.kernels.dynamic_routing, capsule_inputs(*sizes), "vuw", device)


def route_votes(*sizes: int, device: str) -> Job:
    return _there_and_back(mx.kernels.route_votes, vote_inputs(*sizes), "vu", device)


def capsule_layer(B: int, I: int, J: int, D: int, K: int) -> Job:
    u, weight, g = map(mx.nd.array, capsule_inputs(B, I, J, D, K))
    layer = mx.capsules.DenseCaps(J, D, weight_initializer="zeros", in_capsules=I, in_dim=K)
    layer.initialize()
    layer.weight.set_data(weight)
    u.attach_grad()

    def step() -> mx.nd.NDArray:
        with mx.autograd.record():
            v = layer(u)
        v.backward(g)
        return v

    def results() -> Arrays:
        return {"v": step().asnumpy(), "u": u.grad.asnumpy(), "w": layer.weight.grad().asnumpy()}

    return Job(step, results)


def capsnet_step(batch: int, channels: int = 256, *, device: str = "cpu") -> Job:
    values, images, labels = capsnet_inputs(batch, channels)
    ctx = mx.Context(device)
    options = mx.capsules.CapsNet.Options(
        channels=channels, types=channels // 8, decoder_units=(2 * channels, 4 * channels)
    )
    net = mx.capsules.CapsNet(Spec((1, 28, 28), tuple("0123456789"), batch), options)
    net.initialize(ctx=ctx)
    parameters = net.params_by_path()
    for name, parameter in parameters.items():
        parameter.set_data(mx.nd.array(values.pop(name)))
    trainer = mx.gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 1e-3})
    x, y = mx.nd.array(images, ctx), mx.nd.array(labels, ctx)

    def update() -> mx.nd.NDArray:
        with mx.autograd.record():
            loss = net.loss(x, y, 0)["loss"]
        loss.backward()
        trainer.step(batch)
        return loss.mean()

    def step() -> float:
        return float(update())

    def results() -> Arrays:
        loss = step()
        gradients = {name: p.grad().asnumpy() / batch for name, p in parameters.items()}
        return {"loss": loss, **gradients, "next_loss": step()}

    return Job(step if device == "cpu" else update, results)

"""The capsule workloads as a user of capsnet writes them."""

import capsnet as mx
from capsnet.model import Spec
from tools.bench.capsnet_jobs import there_and_back, training
from tools.bench.capsules.inputs import capsnet_inputs, capsule_inputs, squash_inputs, vote_inputs
from tools.bench.jobs import Arrays, Job


def squash(*sizes: int, device: str) -> Job:
    return there_and_back(mx.kernels.squash, squash_inputs(*sizes), "vs", device)


def dynamic_routing(*sizes: int, device: str) -> Job:
    return there_and_back(mx.kernels.dynamic_routing, capsule_inputs(*sizes), "vuw", device)


def route_votes(*sizes: int, device: str) -> Job:
    return there_and_back(mx.kernels.route_votes, vote_inputs(*sizes), "vu", device)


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
    x, y = mx.nd.array(images, ctx), mx.nd.array(labels, ctx)
    return training(net, values, lambda: net.loss(x, y, 0)["loss"], device)

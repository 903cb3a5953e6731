"""The programs. `mx` is `mxnet` or `capsnet`, and they use only what both have."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from tools.bench.capsules.formulas import ITERATIONS
from tools.bench.capsules.inputs import capsnet_inputs
from tools.bench.gluon.inputs import convnet_inputs
from tools.bench.jobs import Arrays, Job

Tensor = Any


def convnet_step(mx: Any, batch: int, maps: int, *, mode: str = "imperative") -> Job:
    values, images, labels = convnet_inputs(batch, maps)
    nn = mx.gluon.nn
    net = nn.HybridSequential()
    for channels in maps, 2 * maps:
        net.add(nn.Conv2D(channels, 3, padding=1, use_bias=False), nn.BatchNorm())
        net.add(nn.Activation("relu"), nn.MaxPool2D())
    net.add(nn.Dense(4 * maps, activation="relu"), nn.Dense(10))
    x, y = mx.nd.array(images), mx.nd.array(labels)
    loss = mx.gluon.loss.SoftmaxCrossEntropyLoss()
    return _training(mx, net, values, lambda: loss(net(x), y), mode)


def raw_capsnet_step(
    mx: Any, batch: int, channels: int = 256, *, routing: str = "products", mode: str = "imperative"
) -> Job:
    """The CapsNet, with squash and routing made of `nd` ops as its published Gluon ports are."""
    values, images, labels = capsnet_inputs(batch, channels)
    nn, weight_shape = mx.gluon.nn, values["routing.weight"].shape

    class Routing(nn.HybridBlock):
        def __init__(self) -> None:
            super().__init__()
            self.weight = self.params.get("weight", shape=weight_shape)

        def hybrid_forward(self, F: Any, u: Tensor, weight: Tensor) -> Tensor:
            return ROUTINGS[routing](F, _votes(F, u, weight, weight_shape))

    class CapsNet(nn.HybridBlock):
        def __init__(self) -> None:
            super().__init__()
            self.conv = nn.Conv2D(channels, 9, activation="relu")
            self.primary = nn.HybridBlock()
            self.primary.conv = nn.Conv2D(channels, 9, strides=2)
            self.routing = Routing()
            self.decoder = nn.HybridBlock()
            self.decoder.layers = nn.HybridSequential()
            self.decoder.layers.add(*(nn.Dense(n * channels, activation="relu") for n in (2, 4)))
            self.decoder.layers.add(nn.Dense(784, activation="sigmoid"))

        def hybrid_forward(self, F: Any, x: Tensor, hot: Tensor) -> Tensor:
            maps = F.transpose(self.primary.conv(self.conv(x)), (0, 2, 3, 1))
            v = self.routing(_squash(F, maps.reshape((0, -1, 8))))
            drawn = self.decoder.layers(F.broadcast_mul(v, hot.expand_dims(2)))
            return _margin(F, v, hot) + 0.0005 * F.sum(F.square(drawn - x.flatten()), axis=1)

    net, x, hot = CapsNet(), mx.nd.array(images), mx.nd.one_hot(mx.nd.array(labels), 10)
    return _training(mx, net, values, lambda: net(x, hot), mode)


def _squash(F: Any, s: Tensor) -> Tensor:
    squared = F.sum(F.square(s), axis=-1, keepdims=True)
    return F.broadcast_mul(s, F.sqrt(squared + 1e-12) / (1 + squared))


def _margin(F: Any, v: Tensor, hot: Tensor) -> Tensor:
    lengths = F.sqrt(F.sum(F.square(v), axis=2) + 1e-12)
    short, long = F.square(F.relu(0.9 - lengths)), F.square(F.relu(lengths - 0.1))
    return F.sum(hot * short + 0.5 * (1 - hot) * long, axis=1)


def _votes(F: Any, u: Tensor, weight: Tensor, shape: tuple[int, ...]) -> Tensor:
    """(B, J, I, D)."""
    I, J, D, K = shape
    votes = F.batch_dot(F.swapaxes(u, 0, 1), weight.reshape((I, J * D, K)), transpose_b=True)
    return F.transpose(votes.reshape((I, -1, J, D)), (1, 2, 0, 3))


def _route(F: Any, votes: Tensor, agree: Callable[..., Any], mix: Callable[..., Any]) -> Tensor:
    """`agree(v)` gives logits (B, J, I, 1), and `mix(couplings)` the sums (B, J, 1, D)."""
    v, logits = _squash(F, F.sum(votes, axis=2, keepdims=True) / 10), 0
    for _ in range(ITERATIONS - 1):
        logits = logits + agree(v)
        v = _squash(F, mix(F.softmax(logits, axis=1)))
    return v.reshape((0, 0, -1))


def _by_products(F: Any, votes: Tensor) -> Tensor:
    return _route(
        F,
        votes,
        lambda v: F.batch_dot(votes, v, transpose_b=True),
        lambda couplings: F.batch_dot(couplings, votes, transpose_a=True),
    )


def _by_broadcasting(F: Any, votes: Tensor) -> Tensor:
    return _route(
        F,
        votes,
        lambda v: F.sum(F.broadcast_mul(votes, v), axis=3, keepdims=True),
        lambda couplings: F.sum(F.broadcast_mul(couplings, votes), axis=2, keepdims=True),
    )


ROUTINGS = {"products": _by_products, "broadcasting": _by_broadcasting}


def _training(mx: Any, net: Any, values: Arrays, losses: Callable[[], Tensor], mode: str) -> Job:
    """Adam steps on `losses()`, from the parameters `values`."""

    def member(owner: Any, name: str) -> Any:
        return owner[int(name)] if name.isdigit() else getattr(owner, name)

    net.initialize()
    losses()  # which settles the shapes
    parameters = {path: reduce(member, path.split("."), net) for path in values}
    for path, parameter in parameters.items():
        parameter.set_data(mx.nd.array(values.pop(path)))
    if mode == "hybridized":
        net.hybridize(static_alloc=True, static_shape=True)
    trainer = mx.gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 1e-3})

    def update() -> Tensor:
        with mx.autograd.record():
            loss = losses()
        loss.backward()
        trainer.step(len(loss))
        mx.nd.waitall()
        return loss.asnumpy()

    def results() -> Arrays:
        loss = update()
        gradients = {path: p.grad().asnumpy() / len(loss) for path, p in parameters.items()}
        return {"loss": loss.mean(), **gradients, "next_loss": update().mean()}

    return Job(update, results)

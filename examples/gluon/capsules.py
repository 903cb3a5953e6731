"""A small capsule net with dynamic routing (Sabour et al., 2017), written in raw `nd` ops.

With `mxnet` in its imports it runs on MXNet 1.9.1 and prints the same numbers, since NumPy draws
the weights and the order. The package's own `capsules` layers do this routing in one fused kernel.
"""

from pathlib import Path

import numpy as np

import capsnet as mx
from capsnet import autograd, gluon, nd
from capsnet.gluon import nn

DATA = Path(__file__).resolve().parents[2] / "capsnet/data/bundled/fashion_2000_500.npz"
BATCH_SIZE, CLASSES, ITERATIONS = 50, 10, 3
CHANNELS, TYPES, IN_DIM, OUT_DIM = 8, 2, 4, 8
CAPSULES = TYPES * 4 * 4


def squash(s, axis):
    squared = nd.sum(nd.square(s), axis=axis, keepdims=True)
    return nd.broadcast_mul(s, squared / (1 + squared) / nd.sqrt(squared + 1e-9))


class CapsNet(gluon.Block):
    """(B, 1, 28, 28) → (B, OUT_DIM, CLASSES)."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.stem = self.params.get("stem_weight", shape=(CHANNELS, 1, 6, 6))
            self.primary = self.params.get("primary_weight", shape=(TYPES * IN_DIM, CHANNELS, 6, 6))
            self.poses = self.params.get("pose_weight", shape=(CAPSULES, IN_DIM, OUT_DIM * CLASSES))

    def forward(self, x):
        options = {"kernel": (6, 6), "stride": (2, 2), "no_bias": True}
        x = nd.tanh(nd.Convolution(x, self.stem.data(), num_filter=CHANNELS, **options))
        x = nd.Convolution(x, self.primary.data(), num_filter=TYPES * IN_DIM, **options)
        u = squash(x.reshape((0, IN_DIM, -1)), axis=1)
        votes = nd.batch_dot(nd.transpose(u, axes=(2, 0, 1)), self.poses.data())
        votes = nd.swapaxes(votes, 0, 1).reshape((0, 0, OUT_DIM, CLASSES))

        logits = nd.zeros((x.shape[0], CAPSULES, 1, CLASSES), ctx=x.context)
        for _ in range(ITERATIONS):
            v = squash(nd.sum(nd.softmax(logits, axis=3) * votes, axis=1, keepdims=True), axis=2)
            logits = logits + nd.sum(nd.stop_gradient(votes) * v, axis=2, keepdims=True)
        return v.reshape((0, OUT_DIM, CLASSES))


def margin_loss(lengths, labels):
    present = nd.one_hot(labels, CLASSES)
    too_short, too_long = nd.maximum(0.9 - lengths, 0), nd.maximum(lengths - 0.1, 0)
    return nd.sum(present * too_short**2 + 0.5 * (1 - present) * too_long**2, axis=1)


ctx = mx.cpu()
rng = np.random.RandomState(0)
with np.load(DATA) as file:
    order = rng.permutation(len(file["y_train"]))
    train_set = gluon.data.ArrayDataset(
        nd.array(file["x_train"][order, None] / 255), nd.array(file["y_train"][order])
    )
    test_images = nd.array(file["x_test"][:, None] / 255, ctx=ctx)
    test_labels = nd.array(file["y_test"], ctx=ctx)

net, decoder = CapsNet(), nn.Sequential()
decoder.add(nn.Dense(32, "tanh", in_units=OUT_DIM), nn.Dense(784, "sigmoid", in_units=32))
for block in (net, decoder):
    block.initialize(ctx=ctx)
    for parameter in block.collect_params(".*weight").values():
        parameter.set_data(nd.array(rng.normal(0, 0.2, parameter.shape)))
net_trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.02})
decoder_trainer = gluon.Trainer(decoder.collect_params(), "adam", {"learning_rate": 0.01})

for step, (images, labels) in enumerate(gluon.data.DataLoader(train_set, BATCH_SIZE)):
    images, labels = images.as_in_context(ctx), labels.as_in_context(ctx)
    rows = nd.arange(len(labels), ctx=ctx)
    with autograd.record():
        out = net(images)
        margin = margin_loss(nd.norm(out, axis=1), labels)
        error = nd.sum((decoder(out[rows, :, labels]) - images.flatten()) ** 2, axis=1)
        loss = margin + 0.0005 * error
    loss.backward()
    net_trainer.step(len(labels))
    decoder_trainer.step(len(labels))
    if step % 5 == 0:
        margin, error = margin.mean().asscalar(), error.mean().asscalar()
        print(f"step {step}: margin loss {margin:.7f}, reconstruction {error:.5f}")

lengths = nd.norm(net(test_images), axis=1)
margin = margin_loss(lengths, test_labels).mean().asscalar()
accuracy = (nd.argmax(lengths, axis=1) == test_labels).mean().asscalar()
print(f"test margin loss {margin:.7f}, accuracy {accuracy:.3f}")

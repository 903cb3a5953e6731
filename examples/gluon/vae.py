"""A variational autoencoder on 2,000 Fashion-MNIST pictures. Losses are in nats per picture.

With `mxnet` in its imports it runs on MXNet 1.9.1 and prints the same numbers, since NumPy draws
the weights, the order and the noise.
"""

from pathlib import Path

import numpy as np

import capsnet as mx
from capsnet import autograd, gluon, nd
from capsnet.gluon import nn

DATA = Path(__file__).resolve().parents[2] / "capsnet/data/bundled/fashion_2000_500.npz"
EPOCHS, BATCH_SIZE, HIDDEN, LATENT, PIXELS = 2, 100, 64, 8, 28 * 28


class VAE(gluon.HybridBlock):
    """Pictures and standard normal noise → each one's reconstruction loss and KL divergence."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.encoder = nn.HybridSequential(prefix="encoder_")
            self.encoder.add(nn.Dense(HIDDEN, activation="tanh", in_units=PIXELS))
            self.encoder.add(nn.Dense(2 * LATENT, in_units=HIDDEN))
            self.expand = nn.Dense(HIDDEN, in_units=LATENT)
            self.weight = self.params.get("weight", shape=(PIXELS, HIDDEN))
            self.bias = self.params.get("bias", shape=(PIXELS,), init="zeros")

    def hybrid_forward(self, F, x, noise, weight, bias):
        x = F.flatten(x)
        mean, log_var = F.split(self.encoder(x), axis=1, num_outputs=2)
        z = mean + F.exp(0.5 * log_var) * noise
        hidden = F.Activation(self.expand(z), act_type="tanh")
        logits = F.FullyConnected(hidden, weight, bias, num_hidden=PIXELS)
        error = F.Activation(logits, act_type="softrelu") - F.broadcast_mul(x, logits)
        kl = 0.5 * F.sum(F.square(mean) + F.exp(log_var) - log_var - 1, axis=1)
        return F.sum(error, axis=0, exclude=True), kl


ctx = mx.cpu()
rng = np.random.RandomState(0)
with np.load(DATA) as file:
    train_images, test_images = file["x_train"] / 255, file["x_test"] / 255

net = VAE()
net.collect_params().initialize(ctx=ctx)
for parameter in net.collect_params(".*weight").values():
    parameter.set_data(nd.array(rng.normal(0, parameter.shape[1] ** -0.5, parameter.shape)))
net.hybridize()
trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.003})


def losses_of(batch):
    noise = nd.array(rng.standard_normal((BATCH_SIZE, LATENT)), ctx=ctx)
    return net(batch.data[0].as_in_context(ctx), noise)


test_iter = mx.io.NDArrayIter(test_images, batch_size=BATCH_SIZE)
for epoch in range(EPOCHS):
    train_iter = mx.io.NDArrayIter(rng.permutation(train_images), batch_size=BATCH_SIZE)
    for step, batch in enumerate(train_iter):
        with autograd.record():
            error, kl = losses_of(batch)
            loss = error + kl
        loss.backward()
        trainer.step(BATCH_SIZE)
        if step % 5 == 0:
            error, kl = nd.mean(error).asscalar(), nd.mean(kl).asscalar()
            print(f"epoch {epoch} step {step}: reconstruction {error:.4f}, KL {kl:.6f}")

    test_iter.reset()
    total = sum(nd.add(*losses_of(batch)).sum().asscalar() for batch in test_iter)
    print(f"epoch {epoch}: test loss {total / len(test_images):.4f}")

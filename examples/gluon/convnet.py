"""A convnet with BatchNorm on 2,000 Fashion-MNIST pictures.

With `mxnet` in its imports it runs on MXNet 1.9.1 and prints the same numbers, since NumPy draws
the weights and the order. The net is smooth: at a ReLU's kink a rounding error can switch a
gradient on, and two runs then drift apart, even on MXNet's own two CPU back ends.
"""

from pathlib import Path

import numpy as np

import capsnet as mx
from capsnet import autograd, gluon, nd
from capsnet.gluon import nn
from capsnet.gluon.data.vision import transforms

DATA = Path(__file__).resolve().parents[2] / "capsnet/data/bundled/fashion_2000_500.npz"
EPOCHS, BATCH_SIZE = 2, 125

ctx = mx.cpu()
rng = np.random.RandomState(0)


class Fashion(gluon.data.Dataset):
    def __init__(self, part):
        with np.load(DATA) as file:
            self.images = nd.array(file[f"x_{part}"][..., None], dtype="uint8")
            self.labels = file[f"y_{part}"].astype("int32")

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, idx):
        return self.images[idx], self.labels[idx]


class Shuffled(gluon.data.sampler.Sampler):
    def __init__(self, length):
        self.length = length

    def __len__(self):
        return self.length

    def __iter__(self):
        return iter(rng.permutation(self.length))


class He(mx.init.Initializer):
    def _init_weight(self, name, data):
        data[:] = nd.array(rng.normal(0, np.sqrt(2 / data[0].size), data.shape), data.context)


prepare = transforms.Compose(
    [transforms.CenterCrop(24), transforms.ToTensor(), transforms.Normalize(0.29, 0.35)]
)
train_set, test_set = (Fashion(part).transform_first(prepare) for part in ("train", "test"))
train_data = gluon.data.DataLoader(train_set, BATCH_SIZE, sampler=Shuffled(len(train_set)))
test_data = gluon.data.DataLoader(test_set, BATCH_SIZE, num_workers=2, thread_pool=True)

net = nn.HybridSequential()
with net.name_scope():
    net.add(
        nn.Conv2D(8, kernel_size=5, strides=2, padding=2, use_bias=False),
        nn.BatchNorm(),
        nn.Activation("tanh"),
        nn.AvgPool2D(pool_size=2),
        nn.Conv2D(16, kernel_size=3, use_bias=False),
        nn.BatchNorm(),
        nn.Activation("tanh"),
        nn.Flatten(),
        nn.Dense(10),
    )
net.initialize(He(), ctx=ctx)
net.hybridize()

cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
schedule = mx.lr_scheduler.FactorScheduler(step=len(train_data), factor=0.5, base_lr=0.05)
trainer = gluon.Trainer(
    net.collect_params(),
    "sgd",
    {"momentum": 0.9, "wd": 1e-4, "lr_scheduler": schedule},
)
accuracy = mx.metric.Accuracy()

for epoch in range(EPOCHS):
    for step, (images, labels) in enumerate(train_data):
        images, labels = images.as_in_context(ctx), labels.as_in_context(ctx)
        with autograd.record():
            loss = cross_entropy(net(images), labels)
        loss.backward()
        trainer.step(images.shape[0])
        if step % 4 == 0:
            print(f"epoch {epoch} step {step}: loss {loss.mean().asscalar():.6f}")

    accuracy.reset()
    total = 0.0
    for images, labels in test_data:
        output = net(images.as_in_context(ctx))
        total += cross_entropy(output, labels.as_in_context(ctx)).sum().asscalar()
        accuracy.update([labels], [output])
    print(f"epoch {epoch}: test loss {total / len(test_set):.6f}, accuracy {accuracy.get()[1]:.3f}")

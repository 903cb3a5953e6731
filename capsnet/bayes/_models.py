"""The models of "Deterministic Variational Inference for Robust Bayesian Neural Networks"
(Wu et al., 2019), for tables and for images.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, ClassVar

from capsnet import autograd, gluon, init
from capsnet.bayes._categorical import POINTS, Categorical
from capsnet.bayes._gaussian import Value, moments_of
from capsnet.bayes._layers import AvgPool2D, Heaviside, ReLU, flatten
from capsnet.bayes._likelihood import ELBOLoss, Likelihood
from capsnet.bayes._linear import Conv2D, Dense
from capsnet.bayes._modes import DRAWS_PER_PASS, at_mean, sample
from capsnet.bayes._nets import tensors_of
from capsnet.bayes._options import ImageOptions, TableOptions
from capsnet.bayes._regression import Heteroscedastic, Homoscedastic
from capsnet.bayes._weights import total_kl
from capsnet.errors import InputError
from capsnet.gluon import nn
from capsnet.model import Model, Spec
from capsnet.nd import NDArray
from capsnet.nd._op import op
from capsnet.nd._streams import keyed

# The numbers of training rows at which the defaults change.
_TINY, _LARGE, _HUGE = 200, 4000, 200_000


class _Bayesian(Model):
    """Hidden layers, an output layer and a likelihood. A subclass gives the first layers."""

    options: TableOptions

    def __init__(self, spec: Spec, options: TableOptions | None = None) -> None:
        super().__init__(spec, options)
        options = self.options
        _check_task(spec)
        self.monitor = "log_likelihood" if spec.targets else "nll"
        self.likelihood, outputs = _likelihood(spec, options)
        self.body = nn.Sequential()
        # The floats that a row's moments take in each layer so far.
        self._sizes: list[int] = []
        width = self._add_features()
        for units in options.hidden:
            # With biases of 0, all the first layer's kinks would pass through the table's centre.
            spread = "zeros" if len(self.body) or len(spec.shape) > 1 else init.Normal(1)
            self.body.add(self._dense(units, width, bias_initializer=spread), self._activation())
            width = units
        # Outputs that start near 0 say "the mean of the targets, give or take their spread".
        small = init.Xavier("gaussian", "in", magnitude=0.02)
        self.head = self._dense(outputs, width, weight_initializer=small)
        delay = round(options.kl_delay * spec.steps)
        warmup = round(options.kl_warmup * (spec.steps - delay))
        self._elbo = ELBOLoss(
            spec.train_size, kl_weight=options.kl_weight, delay_steps=delay, warmup_steps=warmup
        )
        self._tensors = tensors_of(self)

    def _add_features(self) -> int:
        """Adds the layers that come before the dense ones. Returns how many values they give."""
        return math.prod(self.spec.shape)

    def _dense(self, units: int, inputs: int, **options: Any) -> Dense:
        # The first layer's input is certain, so its outputs are independent.
        full = self.options.covariance == "full" and len(self.body) > 0
        self._sizes.append(units * (1 + units + inputs if full else 2))
        return Dense(units, full, in_units=inputs, **self._weight_options(), **options)

    def _activation(self) -> gluon.Block:
        return ReLU() if self.options.activation == "relu" else Heaviside()

    def _weight_options(self) -> dict[str, Any]:
        names = "prior", "prior_variance", "initial_variance"
        return {name: getattr(self.options, name) for name in names}

    def forward(self, x: NDArray) -> Any:
        return self.head(self.body(x))

    def loss(self, x: NDArray, y: NDArray, step: int) -> dict[str, NDArray]:
        """The negative ELBO and its terms: "expected_nll", and the row's share of the "kl"."""
        options = self.options
        if autograd.is_training():
            _check_trainable(options)
            if options.prior_every and step and step % options.prior_every == 0:
                for tensor in self._tensors:
                    tensor.posterior_to_prior()
        return self._terms(self._outputs(x), y, step)

    def predict(self, x: NDArray) -> dict[str, NDArray]:
        """The likelihood's predictive. Sampling uses the same noise at each call."""
        return self.likelihood.predictive(self._outputs(x))

    def loss_and_predictions(
        self, x: NDArray, y: NDArray, step: int
    ) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        outputs = self._outputs(x)
        return self._terms(outputs, y, step), self.likelihood.predictive(outputs)

    def embed(self, x: NDArray) -> NDArray:
        """The mean of the last hidden layer."""
        return moments_of(flatten(self._through(self.body, x)))[0]

    def embed_and_predict(self, x: NDArray) -> tuple[NDArray, dict[str, NDArray]]:
        if self.options.inference == "sampling":
            return super().embed_and_predict(x)
        hidden = self._through(self.body, x)
        outputs = self._through(self.head, hidden)
        return moments_of(flatten(hidden))[0], self.likelihood.predictive(outputs)

    def _through(self, block: gluon.Block, x: Any) -> Value:
        return at_mean(block, x) if self.options.inference == "mean" else block(x)

    def describe(self) -> str:
        options = self.options
        how = {
            "moments": f"moments with {options.covariance} covariance",
            "sampling": f"sampling ({options.train_samples} a row in training)",
            "mean": "mean weights",
        }
        parts = [how[options.inference], f"{options.prior} prior"]
        parts += [f"{options.noise} noise"] * bool(self.spec.targets)
        parts += [f"KL weight {options.kl_weight:g}"] * (options.kl_weight != 1)
        return ", ".join([*parts, f"{self.spec.steps:,} steps"])

    def bytes_per_example(self) -> int:
        # An input is certain, and so has half the moments.
        options, floats = self.options, math.prod(self.spec.shape) // 2 + sum(self._sizes)
        if options.inference == "sampling":
            floats *= max(options.train_samples, DRAWS_PER_PASS)
        # Four bytes each: before and after the activation, their gradients and two working copies.
        return 4 * (6 * floats + 3 * POINTS * len(self.spec.classes))

    def _outputs(self, x: NDArray) -> Value:
        options = self.options
        if options.inference == "moments":
            return self(x)
        if options.inference == "mean":
            return at_mean(self, x)
        with nullcontext() if autograd.is_training() else keyed(0):
            return sample(
                self, x, train_samples=options.train_samples, eval_samples=options.eval_samples
            )

    def _terms(self, outputs: Value, y: NDArray, step: int) -> dict[str, NDArray]:
        expected, kl = self.likelihood(outputs, y), total_kl(self._tensors)
        # Evaluation gives the KL its final weight, so that epochs can be compared.
        loss = self._elbo(expected, kl, step if autograd.is_training() else None)
        return {"loss": loss, **_logged(expected, kl, self.spec.train_size)}


@op
def _logged(expected: NDArray, kl: NDArray, train_size: int) -> dict[str, NDArray]:
    """The loss's terms, which need no place in the graph."""
    share = (kl.raw / train_size).repeat(len(expected))
    return {"expected_nll": NDArray(-expected.raw), "kl": NDArray(share)}


def _likelihood(spec: Spec, options: TableOptions) -> tuple[Likelihood, int]:
    """The likelihood, and the number of outputs that it takes."""
    if not spec.targets:
        return Categorical(estimator=options.estimator), len(spec.classes)
    targets = len(spec.targets)
    if options.noise == "homoscedastic":
        return Homoscedastic(targets), targets
    return Heteroscedastic(targets, noise_floor=options.noise_floor), 2 * targets


def _check_task(spec: Spec) -> None:
    if not spec.targets and len(spec.classes) < 2:
        raise InputError(
            f"the model needs numbers to predict or at least 2 classes, got {len(spec.classes)}. "
            "Check the labels, or name a table's column with --target."
        )


def _check_trainable(options: TableOptions) -> None:
    if options.activation == "heaviside" and options.inference != "moments":
        raise InputError(
            f"a step function has no gradient with inference={options.inference}. Train with "
            "inference=moments, or with activation=relu."
        )


class DVI(_Bayesian):
    """A dense Bayesian net, for regression with any number of targets or for classification.

    Calling it maps rows `(B, features)` to the Gaussian of its outputs. Images are flattened.
    """

    Options: ClassVar[type] = TableOptions
    defaults: ClassVar[Mapping[str, object]] = {
        "data": "toy-regression",
        "schedule": "cosine",
        # Where the noise is small, a limit on each element would leave only the gradient's signs.
        "clip_norm": 10.0,
    }
    gives_probabilities = True
    how_to_shrink = "set covariance=diagonal, or lower hidden"

    @classmethod
    def defaults_for(cls, spec: Spec, given: Mapping[str, Any]) -> Mapping[str, object]:
        """A small table needs about as many steps as a large one, and so more passes."""
        rows = spec.train_size
        batch_size = given.get("batch_size", 64 if rows < _LARGE else 128 if rows < _HUGE else 512)
        # A step moves a unit by the rate times the number of its inputs.
        chosen = {"batch_size": batch_size, "lr": min(0.02, 2 / math.prod(spec.shape))}
        if len(spec.shape) > 1:
            tempering = "prior", "initial_variance", "kl_weight"
            chosen |= {name: getattr(ImageOptions, name) for name in tempering}
        if "epochs" in given:
            return chosen
        steps = min(max(4 * rows, 8000), 16_000)
        needed = max(3, math.ceil(steps / math.ceil(rows / batch_size)))
        # A handful of validation rows would often pick an early, overconfident epoch.
        epochs = 2 if rows < _TINY else 20
        passes = given.get("passes", math.ceil(needed / epochs))
        return chosen | {"epochs": min(epochs, math.ceil(needed / passes)), "passes": passes}


class DVICNN(_Bayesian):
    """Bayesian convolutions and then dense layers, for images of any size and channel count."""

    Options: ClassVar[type] = ImageOptions
    defaults: ClassVar[Mapping[str, object]] = {"epochs": 10, "lr": 0.003, "schedule": "cosine"}
    gives_probabilities = True
    how_to_shrink = "set covariance=diagonal, raise strides, or lower channels, grid or hidden"

    options: ImageOptions

    @classmethod
    def defaults_for(cls, spec: Spec, given: Mapping[str, Any]) -> Mapping[str, object]:
        """Few images get several passes in each epoch."""
        return {} if "epochs" in given else {"passes": math.ceil(3000 / spec.train_size)}

    def _add_features(self) -> int:
        options = self.options
        if len(self.spec.shape) != 3:
            raise InputError(
                f"dvi-cnn needs images (channels, height, width), got inputs of shape "
                f"{self.spec.shape}. For a table, use --model dvi."
            )
        inputs, *sides = self.spec.shape
        size, stride, padding = options.kernel_size, options.strides, options.kernel_size // 2
        weights = self._weight_options()
        for channels in options.channels:
            layer = Conv2D(channels, size, stride, padding, in_channels=inputs, **weights)
            self.body.add(layer, self._activation())
            sides = [(side + 2 * padding - size) // stride + 1 for side in sides]
            self._sizes.append(math.prod(sides) * channels)
            inputs = channels
        return inputs * math.prod(self._add_pooling(sides))

    def _add_pooling(self, sides: Sequence[int]) -> Sequence[int]:
        """Keeps the first dense layer's size bounded, however large the images. Gives the sides."""
        window = [math.ceil(side / self.options.grid) for side in sides]
        if max(window) == 1:
            return sides
        # Enough padding that no row or column of the maps is left over.
        padding = [(-side % size + 1) // 2 for side, size in zip(sides, window, strict=True)]
        self.body.add(AvgPool2D(window, padding=padding))
        return [(n + 2 * pad) // size for n, pad, size in zip(sides, padding, window, strict=True)]

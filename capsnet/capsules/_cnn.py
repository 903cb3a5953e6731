"""A plain convolutional net, to compare the capsule models with."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from capsnet import gluon, nd
from capsnet.capsules._classifier import ClassifierOptions, ImageClassifier
from capsnet.capsules._stem import conv_norm_relu
from capsnet.capsules._weights import by_fan_in
from capsnet.errors import InputError
from capsnet.gluon import nn
from capsnet.model import Spec, setting
from capsnet.nd import NDArray


@dataclass(frozen=True, kw_only=True)
class _Options(ClassifierOptions):
    channels: tuple[int, ...] = setting((32, 64, 128), "feature maps of each stage", minimum=1)
    convolutions: int = setting(2, "convolutions in each stage, before its pooling", minimum=1)
    hidden: int = setting(128, "units of the hidden layer, which is the embedding", minimum=1)
    dropout: float = setting(
        0.3, "share of the hidden layer's inputs that training drops", minimum=0, below=1
    )


class CNN(ImageClassifier):
    """Stages of 3×3 convolutions with batch normalisation and 2×2 max pooling; two dense layers.

    Calling it maps images `(B, C, H, W)` to logits `(B, classes)`. The scores are their softmax,
    or with multi-hot labels their sigmoids, and the loss is the cross-entropy.
    """

    Options: ClassVar[type] = _Options
    how_to_shrink = "lower channels, hidden or max_side"

    options: _Options

    def __init__(self, spec: Spec, options: _Options | None = None) -> None:
        super().__init__(spec, options)
        options, (inputs, *sides) = self.options, self.stem.shape
        self.features, self._feature_values = nn.Sequential(), 0
        for width in options.channels:
            for _ in range(options.convolutions):
                self.features.add(*conv_norm_relu(inputs, width))
                self._feature_values += 2 * width * math.prod(sides)
                inputs = width
            rows, columns = (min(2, side) for side in sides)
            self.features.add(nn.MaxPool2D((rows, columns), ceil_mode=True))
            sides = [-(-side // 2) for side in sides]
        self.dropout = nn.Dropout(options.dropout)
        inputs *= math.prod(sides)
        self.hidden = nn.Dense(
            options.hidden, use_bias=False, weight_initializer=by_fan_in(), in_units=inputs
        )
        self.norm = nn.BatchNorm(activation="relu", in_channels=options.hidden)
        self.output = nn.Dense(
            len(spec.classes), weight_initializer=by_fan_in(1), in_units=options.hidden
        )
        losses = gluon.loss
        self._cross_entropy = (
            losses.SigmoidBinaryCrossEntropyLoss()
            if spec.most_labels
            else losses.SoftmaxCrossEntropyLoss()
        )

    @classmethod
    def defaults_for(cls, spec: Spec, given: Mapping[str, Any]) -> Mapping[str, object]:
        for name in "batch_size", "micro_batch_size":
            if given.get(name) == 1:
                raise InputError(
                    "cnn normalises its hidden layer over the batch, and so learns nothing from "
                    f"one row at a time. Set {name} to 2 or more."
                )
        return super().defaults_for(spec, given)

    def forward(self, x: NDArray) -> NDArray:
        return self.output(self.embed(x))

    def embed(self, x: NDArray) -> NDArray:
        """The hidden layer, `(B, hidden)`."""
        maps = self.features(self._stemmed(x))
        return self.norm(self.hidden(self.dropout(maps.transpose((0, 2, 3, 1)).flatten())))

    def loss(self, x: NDArray, y: NDArray, step: int) -> dict[str, NDArray]:
        return self.loss_and_predictions(x, y, step)[0]

    def predict(self, x: NDArray) -> dict[str, NDArray]:
        return self.embed_and_predict(x)[1]

    def loss_and_predictions(
        self, x: NDArray, y: NDArray, step: int
    ) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        logits = self(x)
        scores = self._scores(logits)
        terms = {"loss": self._cross_entropy(logits, y), "accuracy": self._accuracy(scores, y)}
        return terms, {"scores": scores}

    def embed_and_predict(self, x: NDArray) -> tuple[NDArray, dict[str, NDArray]]:
        hidden = self.embed(x)
        return hidden, {"scores": self._scores(self.output(hidden))}

    def _scores(self, logits: NDArray) -> NDArray:
        return nd.sigmoid(logits) if self.spec.most_labels else nd.softmax(logits)

    def _values(self) -> int:
        return self._feature_values + 2 * self.options.hidden

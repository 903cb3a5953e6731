"""A recurrent classifier that learns where to look."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from capsnet import autograd, init, nd
from capsnet.attention._crop import SoftCrop
from capsnet.attention._figures import EXAMPLES, draw_glimpses
from capsnet.attention._layers import Locator, Reader
from capsnet.attention._options import AttentionOptions, check_fit
from capsnet.gluon import nn, rnn
from capsnet.gluon.loss import SoftmaxCrossEntropyLoss
from capsnet.gluon.rnn._base import unstack
from capsnet.model import Model, Spec
from capsnet.nd import NDArray
from capsnet.nd._op import is_tracked

_EDGES = ("top", "left", "bottom", "right")
_ROWS_PER_EPOCH, _MOST_PASSES = 27_000, 20
_NUMBERS_PER_LSTM_UNIT = 12


class _Glimpse(NamedTuple):
    center: NDArray
    """As the locator chose it, without noise: from -1 to 1 across the frame."""
    location: NDArray
    scale: NDArray
    state: NDArray
    """The LSTM's output after it."""


class RecurrentAttention(Model):
    """A locator, a soft crop, an LSTM and a classifier, trained by backpropagation alone.

    Calling it maps images `(B, C, H, W)` or videos `(B, T, C, H, W)` to logits `(B, classes)`.
    A glimpse has a centre r, from -1 to 1, and spans exp(-q) of the frame along each axis. The
    first has r = q = 0. For each later one, a linear map of the LSTM's output gives q, and moves r.
    """

    Options: ClassVar[type] = AttentionOptions
    defaults: ClassVar[Mapping[str, object]] = {
        "data": "cluttered-fashion-small",
        "batch_size": 64,
        "lr": 0.003,
        "schedule": "cosine",
        "warmup_steps": 50,
        "clip_norm": 5.0,
    }
    captions: ClassVar[Mapping[str, str]] = {
        "glimpses": "A row for each input, and time from left to right. The box is where the "
        "model looked, and the patch beside it is all that it saw there.",
        "glimpses.gif": "The same inputs, one glimpse after another.",
    }
    needs_pixels = True
    takes_video = True
    gives_probabilities = True
    monitor = "accuracy"
    how_to_shrink = "lower image_size, glimpses, glimpse_size, channels or state_size"

    options: AttentionOptions

    def __init__(self, spec: Spec, options: AttentionOptions | None = None) -> None:
        super().__init__(spec, options)
        check_fit(spec)
        options, units = self.options, self.options.state_size
        self.locator = Locator(units, options.locator_clip)
        self.crop = SoftCrop(options.glimpse_size)
        self.reader = Reader(spec.shape[-3], options.glimpse_size, options.channels, options.hidden)
        self.lstm = rnn.LSTMCell(
            units,
            i2h_weight_initializer="xavier",
            h2h_weight_initializer=init.RecurrentIdentity(),
            i2h_bias_initializer=init.LSTMBias(),
            input_size=self.reader.sizes[-1],
        )
        self.classifier = nn.Dense(len(spec.classes), weight_initializer="xavier", in_units=units)
        self._cross_entropy = SoftmaxCrossEntropyLoss()

    @classmethod
    def defaults_for(cls, spec: Spec, given: Mapping[str, Any]) -> Mapping[str, object]:
        """Learning where to look takes thousands of steps, so few rows get several passes."""
        passes = min(_MOST_PASSES, math.ceil(_ROWS_PER_EPOCH / spec.train_size))
        return {} if "epochs" in given else {"passes": passes}

    def forward(self, x: NDArray) -> NDArray:
        return self.classifier(self.embed(x))

    def loss(self, x: NDArray, y: NDArray, step: int) -> dict[str, NDArray]:
        """The last cross-entropy plus the weighted terms "early" and "outside"; and accuracy."""
        noise = self.options.noise_decay**step if autograd.is_training() else 0
        return self._terms(self._look(x, noise), y)

    def predict(self, x: NDArray) -> dict[str, NDArray]:
        """Class probabilities, and with the setting `boxes` "glimpse1_top" and so on, in pixels."""
        return self._predictions(self._look(x))

    def embed(self, x: NDArray) -> NDArray:
        """The LSTM's last output, `(B, state_size)`."""
        return self._look(x)[-1].state

    def loss_and_predictions(
        self, x: NDArray, y: NDArray, step: int
    ) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        glimpses = self._look(x)
        return self._terms(glimpses, y), self._predictions(glimpses)

    def embed_and_predict(self, x: NDArray) -> tuple[NDArray, dict[str, NDArray]]:
        glimpses = self._look(x)
        return glimpses[-1].state, self._predictions(glimpses)

    def figures(self, x: NDArray, y: Any) -> dict[str, NDArray]:
        """Each frame with the glimpse's box and its patch: a row per input, and as an animation."""
        x = x[:EXAMPLES]
        frames, places = self._frames(x), [(each.location, each.scale) for each in self._look(x)]
        boxes = [self.crop.boxes(*place) for place in places]
        patches = [self.crop(frame, *place) for frame, place in zip(frames, places, strict=True)]
        return draw_glimpses(*(nd.stack(*each).asnumpy() for each in (frames, boxes, patches)))

    def describe(self) -> str:
        side = self.options.glimpse_size
        count = "one per frame" if len(self.spec.shape) == 4 else self.options.glimpses
        where = ", fixed on the whole frame" if self.options.whole_frame else ""
        return f"glimpses of {side}x{side}: {count}{where}"

    def bytes_per_example(self) -> int:
        options, shape = self.options, self.spec.shape
        steps = shape[0] if len(shape) == 4 else options.glimpses
        # Each of the reader's values, and its gradient.
        glimpse = 2 * sum(self.reader.sizes) + _NUMBERS_PER_LSTM_UNIT * options.state_size
        return 4 * (math.prod(shape) + steps * glimpse)

    def _frames(self, x: NDArray) -> list[NDArray]:
        if x.ndim != 5:
            return [x] * self.options.glimpses
        # The crop reads a view in place, where `unstack` would copy the whole video.
        return unstack(x, 1) if is_tracked(x) else [NDArray(x.raw[:, t]) for t in range(x.shape[1])]

    def _look(self, x: NDArray, noise: float = 0) -> list[_Glimpse]:
        states = self.lstm.begin_state(len(x))
        center = r = q = nd.zeros((len(x), 2), ctx=x.context, dtype=x.dtype)
        glimpses: list[_Glimpse] = []
        for frame in self._frames(self.normalize(x)):
            if glimpses and not self.options.whole_frame:
                move, q = nd.split(self.locator(states[0]), 2)
                center = r + move
                r = _shaken(center, noise * self.options.location_noise)
                q = _shaken(q, noise * self.options.zoom_noise)
            location, scale = self.crop.from_normalized(frame.shape, r, nd.exp(-q))
            features = self.reader(self.crop(frame, location, scale), nd.concat(r, q))
            state, states = self.lstm(features, states)
            glimpses.append(_Glimpse(center, location, scale, state))
        return glimpses

    def _terms(self, glimpses: list[_Glimpse], y: NDArray) -> dict[str, NDArray]:
        logits = self.classifier(glimpses[-1].state)
        centers = nd.concat(*(glimpse.center for glimpse in glimpses))
        terms = {"outside": nd.relu(nd.square(centers) - 1).mean(axis=1)}
        loss = self._cross_entropy(logits, y) + self.options.outside_weight * terms["outside"]
        # The first glimpse is not chosen, so it has nothing to learn from being judged.
        if between := [glimpse.state for glimpse in glimpses[1:-1]]:
            guesses = self.classifier(nd.concat(*between, dim=0))
            losses = self._cross_entropy(guesses, nd.tile(y, len(between)))
            terms["early"] = losses.reshape(len(between), -1).mean(axis=0)
            loss = loss + self.options.early_weight * terms["early"]
        return {"loss": loss, **terms, "accuracy": logits.argmax(axis=1) == y.astype("float32")}

    def _predictions(self, glimpses: list[_Glimpse]) -> dict[str, NDArray]:
        predictions = {"scores": nd.softmax(self.classifier(glimpses[-1].state))}
        for number, glimpse in enumerate(glimpses if self.options.boxes else (), 1):
            # In hundredths of a pixel, so that a table shows the frame's edge as 0 and not 4e-6.
            hundredths = nd.floor(self.crop.boxes(glimpse.location, glimpse.scale) * 100 + 0.5)
            edges = unstack(hundredths / 100, 1)
            predictions |= {f"glimpse{number}_{k}": v for k, v in zip(_EDGES, edges, strict=True)}
        return predictions


def _shaken(x: NDArray, deviation: float) -> NDArray:
    return x + nd.random.normal(0, deviation, x.shape, x.dtype, x.context) if deviation else x

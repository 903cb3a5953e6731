"""What every capsule model does with its class capsules: scores, losses, embeddings, pictures."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from capsnet import autograd, nd
from capsnet.capsules import _figures
from capsnet.capsules._classifier import BYTES_PER_VALUE, ClassifierOptions, ImageClassifier
from capsnet.capsules._decoder import MaskedDecoder
from capsnet.capsules._loss import MarginLoss, multi_hot
from capsnet.errors import InputError
from capsnet.model import Spec, setting
from capsnet.nd import NDArray

Decoder = Literal["masked", "chosen", "none"]
DECODER_HELP = "the decoder gets all class capsules masked, or the chosen one alone, or is left out"
_SHOWN = 12


@dataclass(frozen=True, kw_only=True)
class CapsuleOptions(ClassifierOptions):
    decoder: Decoder = setting("masked", DECODER_HELP)
    decoder_units: tuple[int, ...] = setting(
        (512, 1024), "units of each of the decoder's hidden layers", minimum=1
    )
    reconstruction_weight: float = setting(
        0.0005, "factor on the decoder's squared error in the loss", minimum=0
    )


class CapsuleModel(ImageClassifier):
    """A net that maps images to a capsule per class, `(B, classes, dim)`, with an optional decoder.

    A subclass makes its layers, then calls `_add_decoder`. It defines `_inputs`, which leads to
    the last capsule layer, `routing`, and sets `_grid` to the sides of those inputs' grid.
    """

    captions = _figures.CAPTIONS

    routing: Any
    decoder: MaskedDecoder | None
    _grid: tuple[int, ...]

    def __init__(self, spec: Spec, options: Any = None) -> None:
        super().__init__(spec, options)
        self._margin = MarginLoss()

    def _add_decoder(self, dim: int) -> None:
        """It draws at the size that the stem leaves, or it would outweigh the net."""
        options = self.options
        self._drawn_shape = (self.spec.shape[0], *self.stem.shape[1:])
        alone = options.decoder == "chosen"
        inputs = dim if alone else dim * len(self.spec.classes)
        self.decoder = None
        if options.decoder != "none":
            self.decoder = MaskedDecoder(
                self._drawn_shape, units=options.decoder_units, alone=alone, in_units=inputs
            )

    def _inputs(self, x: NDArray) -> Any:
        """The capsules that `routing` takes."""
        raise NotImplementedError

    def _classify(self, x: NDArray) -> tuple[NDArray, NDArray]:
        """The class capsules, and their scores in [0, 1]."""
        capsules = self(x)
        return capsules, nd.norm(capsules, axis=-1)

    def _class_loss(self, scores: NDArray, y: NDArray, step: int) -> tuple[str, NDArray]:
        """The name and the value of the loss on the scores."""
        return "margin", self._margin(scores, y)

    def forward(self, x: NDArray) -> NDArray:
        return self.routing(self._inputs(x))

    def loss(self, x: NDArray, y: NDArray, step: int) -> dict[str, NDArray]:
        """The loss, its terms and the accuracy. Only training masks the decoder by label."""
        return self.loss_and_predictions(x, y, step)[0]

    def predict(self, x: NDArray) -> dict[str, NDArray]:
        """Each score is below 1; they do not sum to 1."""
        return {"scores": self._classify(x)[1]}

    def loss_and_predictions(
        self, x: NDArray, y: NDArray, step: int
    ) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        capsules, scores = self._classify(x)
        name, loss = self._class_loss(scores, y, step)
        terms = {"loss": loss, name: loss}
        if self.decoder is not None:
            guide = multi_hot(y, scores) if autograd.is_training() else scores
            drawn = _overlaid(self._drawings(capsules, guide))
            error = nd.square(drawn - self.stem.shrunk(x)).flatten().sum(axis=1)
            terms["loss"] = loss + self.options.reconstruction_weight * error
            terms["reconstruction"] = error
        return terms | {"accuracy": self._accuracy(scores, y)}, {"scores": scores}

    def embed(self, x: NDArray) -> NDArray:
        """The capsule of the class that scores highest, `(B, dim)`."""
        capsules, scores = self._classify(x)
        return (capsules * multi_hot(scores.argmax(axis=1), scores).expand_dims(2)).sum(axis=1)

    def embed_and_predict(self, x: NDArray) -> tuple[NDArray, dict[str, NDArray]]:
        """Every class's capsule, `(B, classes, dim)`, and their scores."""
        capsules, scores = self._classify(x)
        return capsules, {"scores": scores}

    def reconstruct(self, x: NDArray) -> NDArray:
        """The inputs, redrawn from the predicted classes' capsules."""
        if self.decoder is None:
            raise InputError("this model has no decoder. Train one with --set decoder=masked.")
        return self.stem.enlarged(_overlaid(self._drawings(*self._classify(x))))

    def figures(self, x: NDArray, y: NDArray) -> dict[str, NDArray]:
        """Reconstructions, perturbations and couplings. The labels only lay out the last."""
        x, y = x[:_SHOWN], y[:_SHOWN]
        capsules, scores = self._classify(x)
        small, figures = self.stem.shrunk(x), {}
        if self.decoder is not None:
            drawings = self._drawings(capsules, scores)
            apart = drawings if len(drawings) > 1 else []
            figures["reconstructions"] = nd.stack(small, _overlaid(drawings), *apart)
            figures["perturbations"] = _figures.perturbations(capsules[0], scores[0], self.decoder)
        couplings = self.routing.couplings(self._inputs(x))
        labels = y.argmax(axis=1) if y.shape == scores.shape else y
        return figures | {"couplings": _figures.couplings(small, labels, couplings, self._grid)}

    def bytes_per_example(self) -> int:
        decoded = sum(self.options.decoder_units) + 2 * math.prod(self._drawn_shape)
        drawings = 0 if self.decoder is None else max(1, self.spec.most_labels)
        return super().bytes_per_example() + BYTES_PER_VALUE * drawings * decoded

    def _drawings(self, capsules: NDArray, guide: NDArray) -> list[NDArray]:
        """A picture for each class that an input may have, from the highest in `guide` down.

        Those that an input need not have are blank unless `guide`, the labels or the scores, is
        over 0.5.
        """
        assert self.decoder is not None
        if not self.spec.most_labels:
            return [self.decoder(capsules, guide.argmax(axis=1))]
        values, classes = nd.topk(guide.detach(), k=self.spec.most_labels, ret_typ="both")
        drawings = []
        for rank in range(self.spec.most_labels):
            drawn = self.decoder(capsules, classes[:, rank])
            if rank >= self.spec.fewest_labels:
                drawn = drawn * (values[:, rank] > 0.5).reshape((0, 1, 1, 1))
            drawings.append(drawn)
        return drawings


def _overlaid(drawings: list[NDArray]) -> NDArray:
    """Pictures added as light is: the sum saturates at 1, and unlike a clip keeps its gradient."""
    first, *others = drawings
    for other in others:
        first = first + other * (1 - first)
    return first

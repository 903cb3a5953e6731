"""What the capsule models share with their plain baseline."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from capsnet.capsules._stem import Stem
from capsnet.errors import InputError
from capsnet.model import Model, Spec, setting
from capsnet.nd import NDArray

BYTES_PER_VALUE = 5
"""A float32, and its share of the gradients, of which only a layer's or two exist at a time."""

_PIXELS_PER_BATCH = 16 * 512 * 512


@dataclass(frozen=True, kw_only=True)
class ClassifierOptions:
    max_side: int = setting(48, "a stem halves larger images until no side is longer", minimum=1)


class ImageClassifier(Model):
    """Classifies images of any size, by one label or several. Its own layers follow `stem`."""

    defaults: ClassVar[Mapping[str, Any]] = {
        "epochs": 15,
        "batch_size": 64,
        "lr": 0.002,
        "schedule": "cosine",
        # Adam's first steps at the full rate would push every capsule to length 1.
        "warmup_steps": 30,
        "shift": 1,
    }
    monitor = "accuracy"
    needs_pixels = True
    takes_multi_hot = True

    def __init__(self, spec: Spec, options: Any = None) -> None:
        super().__init__(spec, options)
        _check_classified_images(spec)
        self.stem = Stem(spec.shape, self.options.max_side)

    @classmethod
    def defaults_for(cls, spec: Spec, given: Mapping[str, Any]) -> Mapping[str, object]:
        """Large images get a smaller batch, whose memory then does not grow with them."""
        most = max(2, _PIXELS_PER_BATCH // math.prod(spec.shape[-2:]))
        return {"batch_size": most} if most < cls.defaults["batch_size"] else {}

    def describe(self) -> str:
        if not self.stem.values:
            return ""
        return "a stem halves the images to {1}x{2}".format(*self.stem.shape)

    def bytes_per_example(self) -> int:
        values = math.prod(self.spec.shape) + self.stem.values + self._values()
        return BYTES_PER_VALUE * values

    def _values(self) -> int:
        """About how many values an example holds in the layers after the stem."""
        raise NotImplementedError

    def _stemmed(self, x: NDArray) -> NDArray:
        return self.stem(self.normalize(x))

    def _accuracy(self, scores: NDArray, y: NDArray) -> NDArray:
        """1 where the labelled class scores highest, or all labelled ones outscore all others."""
        y = y.astype(scores.dtype)
        if y.shape != scores.shape:
            return scores.argmax(axis=1) == y.astype("float32")
        # Scores lie in [0, 1], so a step of 2 takes a class out of either comparison.
        return (scores + 2 * (1 - y)).min(axis=1) > (scores - 2 * y).max(axis=1)


def _check_classified_images(spec: Spec) -> None:
    if len(spec.shape) != 3:
        raise InputError(
            f"this model needs images (channels, height, width), got inputs of shape {spec.shape}. "
            "For a table, use --model dvi; for videos, --model attention."
        )
    if len(spec.classes) < 2:
        raise InputError(
            f"this model needs at least 2 classes, got {len(spec.classes)}. Check the labels."
        )

"""The Model contract: all that the training loop, the exports and the commands know of a family."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from capsnet import gluon
from capsnet.errors import InputError
from capsnet.nd import NDArray

__all__ = ["Model", "Spec", "setting"]

_T = TypeVar("_T")


@dataclass(frozen=True)
class Spec:
    """What a model is told about its data."""

    shape: tuple[int, ...]
    """One input, without the batch axis: `(C, H, W)` for an image."""
    classes: tuple[str, ...]
    """The class names. A label is an index into them."""
    train_size: int
    """The number of training rows."""


def setting(
    default: _T,
    help: str,
    *,
    minimum: float | None = None,
    above: float | None = None,
    below: float | None = None,
) -> _T:
    """A field of an `Options` dataclass, with a line of help and the bounds of its numbers."""
    notes = {"help": help, "minimum": minimum, "above": above, "below": below}
    return field(default=default, metadata=notes)


@dataclass(frozen=True)
class _NoOptions:
    pass


class Model(gluon.Block):
    """A network together with its loss. Subclass it, and every command works with it.

    `x` is a float32 batch with pixels in [0, 1], and `y` its class indices, also float32. `loss`
    runs in training mode while training; everything else runs in prediction mode, unrecorded.
    """

    Options: ClassVar[type] = _NoOptions
    """A dataclass of the model's own settings, each with a default."""
    defaults: ClassVar[Mapping[str, object]] = {}
    """Training settings that suit this model better than the general defaults."""
    monitor: ClassVar[str] = "loss"
    """The validation figure that picks the best epoch. It must be comparable across epochs."""
    maximize: ClassVar[tuple[str, ...]] = ("accuracy", "balanced_accuracy")
    """The figures for which higher is better. For all others lower is better."""
    how_to_shrink: ClassVar[str] = "make the model smaller"
    """The remedy to offer when the model does not fit in memory."""

    def __init__(self, spec: Spec, options: Any = None) -> None:
        super().__init__()
        self.spec = spec
        self.options = self.Options() if options is None else options

    def loss(self, x: NDArray, y: NDArray, step: int) -> dict[str, NDArray]:
        """Named terms of shape `(B,)`, after `step` updates. The one named "loss" is minimised."""
        raise self._lacks("loss(self, x, y, step)")

    def predict(self, x: NDArray) -> dict[str, NDArray]:
        """Named arrays with a row per input. A classifier gives "scores", `(B, classes)`."""
        raise self._lacks("predict(self, x)")

    def embed(self, x: NDArray) -> NDArray:
        """A vector per input, `(B, n)`."""
        raise self._lacks("embed(self, x)")

    def figures(self, x: NDArray, y: NDArray) -> dict[str, NDArray]:
        """Named pictures of a few examples, with pixels in [0, 1].

        Each is one image `(C, H, W)`, a row `(N, C, H, W)` or a grid `(rows, N, C, H, W)`.
        """
        return {}

    def loss_and_predictions(
        self, x: NDArray, y: NDArray, step: int
    ) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        """What evaluation calls. Override it where `loss` and `predict` can share a pass."""
        return self.loss(x, y, step), self.predict(x)

    def bytes_per_example(self) -> int:
        """About how much memory each row of a batch takes in a training step, if known."""
        return 0

    def _lacks(self, method: str) -> InputError:
        return InputError(f"the model {type(self).__name__} needs a method {method}. Define it.")

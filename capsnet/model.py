"""The Model contract: all that the training loop, the exports and the commands know of a family."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from capsnet import gluon, nd
from capsnet._devices import Array, Context
from capsnet.errors import InputError
from capsnet.nd import NDArray

__all__ = ["Model", "Spec", "setting"]

_T = TypeVar("_T")


@dataclass(frozen=True)
class Spec:
    """What a model is told about its data."""

    shape: tuple[int, ...]
    """One input, without the batch axis: `(C, H, W)`, `(T, C, H, W)` or a table's `(features,)`."""
    classes: tuple[str, ...]
    """The class names. A label is an index into them. Empty without classes."""
    train_size: int
    """The number of training rows."""
    targets: tuple[str, ...] = ()
    """The names of the numbers to predict. Empty unless the task is regression."""
    steps: int = 0
    """The updates that training will make."""
    value_range: tuple[float, float] = (0.0, 1.0)
    """The extremes of the training inputs before scaling. Integer pixels count as [0, 1]."""
    pixel_mean: tuple[float, ...] = ()
    """With the setting `normalize`, each channel's mean over the training rows. Else empty."""
    pixel_std: tuple[float, ...] = ()
    """The same for their standard deviations."""
    most_labels: int = 0
    """With multi-hot labels, the most classes that one training input has. 0 for single labels."""
    fewest_labels: int = 0
    """The fewest, likewise."""


def setting(
    default: _T,
    help: str,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    above: float | None = None,
    below: float | None = None,
    fixed: bool = False,
) -> _T:
    """A field of an `Options` dataclass, with a line of help and the bounds of its numbers.

    A `fixed` setting cannot be changed when a trained run is loaded.
    """
    bounds = {"minimum": minimum, "maximum": maximum, "above": above, "below": below}
    return field(default=default, metadata={"help": help, "fixed": fixed, **bounds})


@dataclass(frozen=True)
class _NoOptions:
    pass


class Model(gluon.Block):
    """A network together with its loss. Subclass it, and every command works with it.

    `x` is a float32 batch: pixels in [0, 1], or a table's standardised features. With the setting
    `normalize`, pixels are standardised too, and pictures are expected back in those units. `y` is
    float32: class indices `(B,)`, zeros and ones `(B, classes)` if `spec.most_labels`, or
    standardised targets `(B, targets)`. `loss` runs in training mode while training; everything
    else runs in prediction mode, unrecorded.
    """

    Options: ClassVar[type] = _NoOptions
    """A dataclass of the model's own settings, each with a default."""
    defaults: ClassVar[Mapping[str, object]] = {}
    """Training settings that suit this model better than the general defaults."""
    needs_labels: ClassVar[bool] = True
    """If not, the model trains on any data, and its `y` is None."""
    needs_pixels: ClassVar[bool] = False
    """If so, `x` and all pictures stay in [0, 1], and the model calls `normalize` itself."""
    takes_video: ClassVar[bool] = False
    """Whether `x` may also be `(B, T, C, H, W)`."""
    takes_multi_hot: ClassVar[bool] = False
    """Whether an input may have several classes, and so `y` may also be `(B, classes)`."""
    gives_probabilities: ClassVar[bool] = False
    """Whether "scores" are class probabilities, which adds "nll", "brier" and "ece"."""
    monitor: str = "loss"
    """The validation figure that picks the best epoch. It must be comparable across epochs."""
    maximize: ClassVar[tuple[str, ...]] = (
        "accuracy",
        "balanced_accuracy",
        "log_likelihood",
        "elbo",
    )
    """The figures for which higher is better. For all others lower is better."""
    evaluation_settings: ClassVar[tuple[str, ...]] = ()
    """The settings without which its figures cannot be compared. `evaluate` gives their values."""
    how_to_shrink: ClassVar[str] = "make the model smaller"
    """The remedy to offer when the model does not fit in memory."""
    captions: ClassVar[Mapping[str, str]] = {}
    """For each name in `figures`, a sentence on how to read that picture, for the report."""

    def __init__(self, spec: Spec, options: Any = None) -> None:
        super().__init__()
        self.spec = spec
        self.options = self.Options() if options is None else options
        self._pixel_statistics: dict[Context, NDArray] = {}

    @classmethod
    def defaults_for(cls, spec: Spec, given: Mapping[str, Any]) -> Mapping[str, object]:
        """More defaults, which depend on the data. `given` is what the user set, and it wins.

        The data is open by now, so its settings cannot change, and `spec.steps` is still 0.
        """
        return {}

    def normalize(self, x: NDArray) -> NDArray:
        """Pixels in [0, 1] as the setting `normalize` wants them. Without it, `x` itself."""
        if not self.spec.pixel_mean:
            return x
        if x.context not in self._pixel_statistics:
            statistics = nd.array([self.spec.pixel_mean, self.spec.pixel_std], ctx=x.context)
            self._pixel_statistics[x.context] = statistics.reshape(2, -1, 1, 1)
        mean, std = self._pixel_statistics[x.context]
        return (x - mean) / std

    def loss(self, x: NDArray, y: Any, step: int) -> dict[str, NDArray]:
        """Named terms of shape `(B,)`, after `step` updates. The one named "loss" is minimised."""
        raise self._lacks("loss(self, x, y, step)")

    def predict(self, x: NDArray) -> dict[str, NDArray]:
        """Named arrays with a row per input.

        A classifier gives "scores", `(B, classes)`. A regressor gives "mean", `(B, targets)`, and
        may add "std", "model_std" and "noise_std" of that shape and "cov", `(B, targets, targets)`.
        Those are standardised as `y` is, and reach the user in the targets' own units.
        """
        raise self._lacks("predict(self, x)")

    def embed(self, x: NDArray) -> NDArray:
        """A vector per input, `(B, n)`."""
        raise self._lacks("embed(self, x)")

    def figures(self, x: NDArray, y: Any) -> dict[str, NDArray]:
        """Named pictures of a few examples, in the units of `x`.

        Each is one image `(C, H, W)`, a row `(N, C, H, W)` or a grid `(rows, N, C, H, W)`. A name
        that ends in ".gif" is an animation, which has an axis for time before those.
        """
        return {}

    def reconstruct(self, x: NDArray) -> NDArray:
        """The inputs as the model redraws them."""
        raise self._lacks("reconstruct(self, x)")

    def sample(self, count: int) -> NDArray:
        """New inputs that the model makes up, `(count, *spec.shape)`."""
        raise self._lacks("sample(self, count)")

    def interpolate(self, start: NDArray, end: NDArray, steps: int) -> NDArray:
        """The way from each row of `start` to that of `end`, `(B, steps, *spec.shape)`."""
        raise self._lacks("interpolate(self, start, end, steps)")

    def loss_and_predictions(
        self, x: NDArray, y: Any, step: int
    ) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        """What evaluation calls. Override it where `loss` and `predict` can share a pass."""
        return self.loss(x, y, step), self.predict(x)

    def embed_and_predict(self, x: NDArray) -> tuple[NDArray, dict[str, NDArray]]:
        """What `capsnet embed` calls. Override it where `embed` and `predict` can share a pass.

        A classifier with a vector for each class may give them all, `(B, classes, n)`. Users then
        choose among them, and by default get the predicted class's, as from `embed`.
        """
        return self.embed(x), self.predict(x) if self.needs_labels else {}

    def slow_terms(self, x: NDArray, y: Any) -> dict[str, NDArray]:
        """Terms of shape `(B,)` that cost too much for every epoch. `evaluate` adds them."""
        return {}

    def summarize(self, predictions: Mapping[str, Array]) -> dict[str, float]:
        """Figures that are no mean over rows, from the NumPy predictions for a whole part."""
        return {}

    def describe(self) -> str:
        """A line on the choices that were made, which training shows at its start."""
        return ""

    def bytes_per_example(self) -> int:
        """About how much memory each row of a batch takes in a training step, if known."""
        return 0

    def _lacks(self, method: str) -> InputError:
        return InputError(f"the model {type(self).__name__} needs a method {method}. Define it.")

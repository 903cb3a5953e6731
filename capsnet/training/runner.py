"""Feeds a model: host rows go to its device in batches, under the run's own random stream."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from enum import IntEnum
from typing import Any

import numpy as np

from capsnet import autograd
from capsnet.context import Array, Context, array_module, to_host, using
from capsnet.data import Part, Preprocessing, evaluation_batches
from capsnet.errors import RunError
from capsnet.model import Model
from capsnet.nd import NDArray
from capsnet.nd._streams import keyed
from capsnet.training import contract, hardware
from capsnet.training.measures import Means, classification
from capsnet.training.settings import Settings
from capsnet.training.uploads import Uploader

_FIGURE_ROWS = 16


class Stream(IntEnum):
    """What random numbers are for. Each use has its own, so that none disturbs another."""

    WEIGHTS = 0
    TRAINING = 1
    EVALUATION = 2
    CONSTRUCTION = 3


class Runner:
    """A model with its device, its preprocessing and its settings."""

    def __init__(
        self, model: Model, settings: Settings, preprocessing: Preprocessing, ctx: Context
    ) -> None:
        self.model, self.settings = model, settings
        self.preprocessing, self.ctx = preprocessing, ctx
        self._to_device = Uploader(ctx)

    @contextmanager
    def scope(self, stream: Stream, number: int = 0) -> Iterator[None]:
        """Unrecorded prediction mode on the device, with noise that depends only on the key."""
        # Whatever overflows is reported by name, once it is read.
        quiet = np.errstate(over="ignore", invalid="ignore", divide="ignore")
        with (
            self.explaining_memory(training=stream != Stream.EVALUATION),
            using(self.ctx),
            keyed(self.settings.seed, stream, number),
            autograd.pause(),
            quiet,
        ):
            yield

    def explaining_memory(self, *, training: bool) -> AbstractContextManager[None]:
        """A scope in which running out of memory is a RunError that names what to lower."""
        remedy = f"Lower --batch-size (batch_size in Python) from {self.settings.batch_size}."
        if training:
            remedy += f" If that is not enough, {self.model.how_to_shrink}."
        return hardware.explaining_memory(self.ctx, remedy)

    def upload(self, batch: Part) -> tuple[NDArray, NDArray]:
        """Images and labels as a model takes them. Pixels travel in their stored dtype."""
        x, y = self._to_device(batch.x, np.asarray(batch.y, np.float32))
        return NDArray(self.preprocessing.scale(x)), NDArray(y)

    def evaluate(self, part: Part, step: int) -> dict[str, Any]:
        """The mean of each term over `part` and, where there are scores, how well they classify."""
        means, predicted = Means(), []
        for number, batch in enumerate(evaluation_batches(part, self.settings.batch_size)):
            with self.scope(Stream.EVALUATION, number):
                terms, outputs = self.model.loss_and_predictions(*self.upload(batch), step)
                contract.check_terms(self.model, terms, len(batch))
                contract.check_outputs(self.model, outputs, len(batch))
                means.add(terms)
                if "scores" in outputs:
                    predicted.append(outputs["scores"].raw.argmax(axis=1))
        with self.scope(Stream.EVALUATION):
            figures: dict[str, Any] = means.read()
            if predicted:
                joined = to_host(array_module(predicted[0]).concatenate(predicted))
                figures |= classification(joined, part.y, self.model.spec.classes)
        return figures

    def predict(self, x: Array) -> dict[str, Array]:
        """The model's outputs for preprocessed rows, led by the best class if there are scores."""

        def checked(batch: NDArray) -> Mapping[str, NDArray]:
            outputs = self.model.predict(batch)
            contract.check_outputs(self.model, outputs, len(batch))
            return outputs

        outputs = self._in_batches(checked, x)
        if "scores" in outputs:
            return {"prediction": outputs["scores"].argmax(axis=1), **outputs}
        return outputs

    def embed(self, x: Array) -> Array:
        """The model's vectors for preprocessed rows."""
        return self._in_batches(lambda batch: {"vectors": self.model.embed(batch)}, x)["vectors"]

    def figures(self, part: Part) -> dict[str, Array]:
        """The model's pictures of the first few rows of `part`, taking the classes in turn."""
        examples = part.take(_classes_in_turn(part.y)[:_FIGURE_ROWS])
        with self.scope(Stream.EVALUATION):
            figures = self.model.figures(*self.upload(examples))
            contract.check_figures(self.model, figures)
            return {name: figure.asnumpy() for name, figure in figures.items()}

    def _in_batches(
        self, function: Callable[[NDArray], Mapping[str, NDArray]], x: Array
    ) -> dict[str, Array]:
        blocks = []
        for number, batch in enumerate(evaluation_batches(Part(x), self.settings.batch_size)):
            with self.scope(Stream.EVALUATION, number):
                outputs = function(NDArray(*self._to_device(batch.x)))
                blocks.append({name: values.asnumpy() for name, values in outputs.items()})
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def require_finite(figures: Mapping[str, Any], where: str, remedy: str) -> None:
    """Stops at a figure that is NaN or infinite."""
    bad = {k: v for k, v in figures.items() if isinstance(v, float) and not math.isfinite(v)}
    if bad:
        listed = ", ".join(f"{name} is {value}" for name, value in bad.items())
        raise RunError(f"{where}: {listed}. {remedy}")


def _classes_in_turn(labels: Array) -> Array:
    """Row numbers: the first of each class, then the second of each, and so on."""
    by_class = np.argsort(labels, kind="stable")
    turn = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    return by_class[np.argsort(turn, kind="stable")]

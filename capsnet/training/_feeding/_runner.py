"""Feeds a model: host rows go to its device in batches, under the run's own random stream."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from enum import IntEnum
from typing import Any

import numpy as np

from capsnet import autograd
from capsnet._devices import Array, Context, using
from capsnet.data._folders import resized
from capsnet.data._kinds import AnyPreprocessing
from capsnet.data._part import Part
from capsnet.data._source import like_the_run
from capsnet.data._tables.preprocessing import TablePreprocessing
from capsnet.errors import InputError
from capsnet.model import Model
from capsnet.nd import NDArray
from capsnet.nd._streams import keyed
from capsnet.training._config._settings import Settings
from capsnet.training._feeding import _contract, _memory
from capsnet.training._feeding._targets import SPREADS, Targets
from capsnet.training._feeding._uploads import Uploader
from capsnet.training._rows import _multi_hot

FIGURE_ROWS = 16
"""The most rows that a model is asked to draw."""
_LEADING = ("prediction", "mean", *SPREADS, "lower", "upper")


class Stream(IntEnum):
    """What random numbers are for. Each use has its own, so that none disturbs another."""

    WEIGHTS = 0
    TRAINING = 1
    EVALUATION = 2
    CONSTRUCTION = 3
    SAMPLES = 4


class Runner:
    """A model with its device, its preprocessing and its settings."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        preprocessing: AnyPreprocessing,
        ctx: Context,
        told: tuple[str, ...] = (),
    ) -> None:
        self.model, self.settings = model, settings
        self.told = told
        """The settings that were given when a trained run was loaded."""
        self.preprocessing, self.ctx = preprocessing, ctx
        self.rows_at_once = settings.rows_at_once
        """The most rows in one pass, which under MPI is no more than a rank's share."""
        self.targets: Targets | None = None
        """The units of a regression's targets."""
        if model.needs_labels and model.spec.targets:
            assert isinstance(preprocessing, TablePreprocessing)
            self.targets = Targets(preprocessing.target_mean, preprocessing.target_std)
        elif "level" in told or settings.level != Settings.level:
            raise InputError(
                "level is the probability of a regression's intervals, and this run is no "
                "regression. Leave it out."
            )
        self.top_k = _multi_hot.classes_to_predict(model, settings.top_k)
        """With multi-hot labels, how many classes a row gets, or 0 if a threshold decides."""
        self._to_device = Uploader(ctx)

    @property
    def is_multi_hot(self) -> bool:
        return self.top_k is not None

    def decode(self, scores: Array) -> Array:
        """The predicted classes, in the form of the run's labels."""
        return _multi_hot.decode(scores, self.top_k)

    @contextmanager
    def scope(self, stream: Stream, number: int = 0, *more: int) -> Iterator[None]:
        """Unrecorded prediction mode on the device, with noise that depends only on the key."""
        with (
            self.explaining_memory(training=stream in (Stream.WEIGHTS, Stream.TRAINING)),
            self.on_device(),
            keyed(self.settings.seed, stream, number, *more),
            autograd.pause(),
        ):
            yield

    @contextmanager
    def on_device(self) -> Iterator[None]:
        # Whatever overflows is reported by name, once it is read.
        with using(self.ctx), np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            yield

    def explaining_memory(self, *, training: bool) -> AbstractContextManager[None]:
        """A scope in which running out of memory is a RunError that names what to lower."""
        remedy = f"Lower --batch-size (batch_size in Python) from {self.settings.batch_size}."
        if training:
            remedy += (
                " To keep the batch's gradient, or to resume, lower micro_batch_size instead. If "
                f"that is not enough, {self.model.how_to_shrink}."
            )
        return _memory.explaining_memory(self.ctx, remedy)

    def upload(self, batch: Part) -> tuple[NDArray, NDArray | None]:
        """Inputs and labels as a model takes them. Pixels travel in their stored dtype."""
        batch = batch.loaded()
        if batch.y is None or not self.model.needs_labels:
            return self._from_stored(*self._to_device(batch.x)), None
        labels = self.targets.standardize(batch.y) if self.targets else batch.y
        x, y = self._to_device(batch.x, np.asarray(labels, np.float32))
        return self._from_stored(x), NDArray(y)

    def read(self, raw: Any) -> tuple[Array, tuple[str, ...]]:
        """Inputs from Python as preprocessed rows, and notes on how they were read."""
        if isinstance(self.preprocessing, TablePreprocessing):
            return self.preprocessing.read(raw)
        if isinstance(raw, str | os.PathLike):
            raise InputError(
                f"the input must be an array of images, got the path {raw}. For files and folders, "
                "use predict_files([path]) or export_embeddings(data=path)."
            )
        reading = self.preprocessing.later(self.settings.reading())
        images = resized(like_the_run(raw, "the input", reading), reading)
        return self.preprocessing(images[:]), ()

    def predict(self, x: Array) -> dict[str, Array]:
        """What users get for preprocessed rows. A single target has no axis of its own."""
        answers = self.answers_from(self._in_batches(self._predict_batch, self._from_scaled, x))
        if self.targets and len(self.targets.mean) == 1:
            answers |= {name: answers[name][:, 0] for name in _LEADING[1:] if name in answers}
        return {name: answers[name] for name in _LEADING if name in answers} | answers

    def answers(self, part: Part) -> dict[str, Array]:
        """The predictions for a part's rows, in the targets' units and with an axis for them."""
        return self.answers_from(self._in_batches(self._predict_batch, self._from_stored, part.x))

    def answers_from(self, outputs: dict[str, Array]) -> dict[str, Array]:
        """The same from the model's own outputs."""
        if self.targets:
            answers = self.targets.in_units(outputs)
            return answers | self.targets.interval(answers, self.settings.level)
        if "scores" in outputs:
            return {"prediction": self.decode(outputs["scores"]), **outputs}
        return outputs

    def apply(self, method: Callable[..., NDArray], *inputs: Array) -> Array:
        """A method of the model that gives one array, on preprocessed rows."""
        return self._in_batches(lambda *x: {"": method(*x)}, self._from_scaled, *inputs)[""]

    def redraw(self, method: Callable[..., NDArray], *inputs: Array) -> Array:
        """The same for a method that gives images."""
        return self._as_pixels(self.apply(method, *inputs))

    def sample(self, count: int, seed: int) -> Array:
        size, blocks = self.rows_at_once, []
        with self.scope(Stream.SAMPLES, seed):
            for done in range(0, count, size):
                blocks.append(self.model.sample(min(size, count - done)).asnumpy())
        return self._as_pixels(np.concatenate(blocks))

    def figures(self, part: Part) -> dict[str, Array]:
        """The model's pictures of the first few rows of `part`, taking the classes in turn."""
        has_classes = part.y is not None and part.y.ndim == 1 and self.model.spec.classes
        rows = _classes_in_turn(part.y) if has_classes else np.arange(len(part))
        with self.scope(Stream.EVALUATION):
            figures = self.model.figures(*self.upload(part.take(rows[:FIGURE_ROWS])))
            _contract.check_figures(self.model, figures)
            return {name: self._as_pixels(figure.asnumpy()) for name, figure in figures.items()}

    def _from_stored(self, x: Array) -> NDArray:
        return self._from_scaled(self.preprocessing.scale(x))

    def _from_scaled(self, x: Array) -> NDArray:
        return NDArray(x) if self.model.needs_pixels else self.model.normalize(NDArray(x))

    def _as_pixels(self, images: Array) -> Array:
        """Undoes the normalisation. A picture with other channels than the input's is no input."""
        spec = self.model.spec
        if self.model.needs_pixels or images.shape[-3:-2] != (len(spec.pixel_mean),):
            return images
        mean, std = np.array([spec.pixel_mean, spec.pixel_std], np.float32)[..., None, None]
        return images * std + mean

    def _in_batches(
        self,
        function: Callable[..., Mapping[str, NDArray]],
        prepare: Callable[[Array], NDArray],
        *inputs: Array,
    ) -> dict[str, Array]:
        size, blocks = self.rows_at_once, []
        for start in range(0, len(inputs[0]), size):
            # With one key for all, a model that shares its noise among rows answers each row the
            # same way in any batch.
            with self.scope(Stream.EVALUATION):
                batches = self._to_device(*(x[start : start + size] for x in inputs))
                outputs = function(*map(prepare, batches))
                blocks.append({name: values.asnumpy() for name, values in outputs.items()})
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def _predict_batch(self, x: NDArray) -> Mapping[str, NDArray]:
        outputs = self.model.predict(x)
        _contract.check_outputs(self.model, outputs, len(x))
        return outputs


def _classes_in_turn(labels: Array) -> Array:
    """Row numbers: the first of each class, then the second of each, and so on."""
    by_class = np.argsort(labels, kind="stable")
    turn = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    return by_class[np.argsort(turn, kind="stable")]

"""A run's vectors for some rows, with its predictions, as an export's files."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from capsnet._devices import Array, array_module, to_host
from capsnet.data._batches import evaluation_batches
from capsnet.data._part import Part
from capsnet.errors import InputError, RunError
from capsnet.export._embeddings.images import Images
from capsnet.export._embeddings.points import Columns, Points
from capsnet.export._embeddings.rows import rows_at_once
from capsnet.export._embeddings.write import Choices, Export, write_export
from capsnet.model import Model
from capsnet.nd import NDArray
from capsnet.training import _progress
from capsnet.training._feeding import _contract
from capsnet.training._feeding._runner import Runner, Stream
from capsnet.training._rows._held_out import any_rows
from capsnet.training._rows._later_data import ARRAYS, Data

CAPSULES = ("predicted", "all", "true")


def export(
    runner: Runner,
    out: str | os.PathLike[str],
    *,
    data: Data | None,
    part: str | None,
    capsule: str,
    formats: str | Iterable[str],
    projection: str,
    epoch: int,
    valid_checksum: int | None,
    verbose: bool,
    kept: tuple[str, Part] | None = None,
) -> Export:
    """What `Run.export_embeddings` does. `kept` are those rows, if still in memory."""
    choices = Choices.checked(out, formats, projection)
    if capsule not in CAPSULES:
        raise InputError(f"capsule must be one of {', '.join(CAPSULES)}, got {capsule!r}")
    own = runner.settings.data if part else runner.settings.test_data or runner.settings.data
    if kept and own == ARRAYS:
        (split, rows), classes = kept, runner.model.spec.classes
    else:
        split, rows, classes, notes = any_rows(runner, data, part, valid_checksum, verbose)
        _progress.say(notes, verbose)
    if capsule == "true":
        _require_known_labels(runner.model, rows, classes)
    which = f"all {len(rows):,} rows" if split == "all" else f"the {len(rows):,} {split} rows"
    has_numbers = rows.y is not None and rows.y.dtype.kind == "f"
    points = Points(
        len(rows),
        f"{runner.settings.model} at epoch {epoch}, on {which}",
        ids=rows.ids,
        labels=None if rows.y is None else _without_lone_axis(rows.y),
        classes=() if has_numbers else classes,
        targets=runner.model.spec.targets,
        images=Images(rows.x, runner.preprocessing.scale) if rows.x.ndim > 2 else None,
        label_informed=capsule == "true",
    )
    blocks = _blocks(runner, rows, capsule, verbose)
    done = write_export(points, blocks, choices, lambda line: _progress.say([line], verbose))
    return replace(done, notes=(f"Embedded {which} ({rows.name}).", *done.notes))


def _require_known_labels(model: Model, rows: Part, classes: tuple[str, ...]) -> None:
    remedy = "Use other data, or --capsule predicted or all."
    if not (model.needs_labels and model.spec.classes):
        raise _one_vector(model, "true")
    if rows.is_multi_hot:
        raise InputError(
            f"--capsule true needs one class for each row, and {rows.name} has multi-hot labels. "
            + remedy
        )
    if rows.y is None or rows.y.min() < 0:
        raise InputError(f"--capsule true needs a label for each row of {rows.name}. {remedy}")
    if rows.y.max() >= len(model.spec.classes):
        raise InputError(
            f"the run has no capsule for the class {classes[rows.y.max()]!r} of {rows.name}. "
            + remedy
        )


def _blocks(runner: Runner, rows: Part, capsule: str, verbose: bool) -> Iterator[Columns]:
    """Some batches at a time, so that a GPU seldom waits for the host."""
    held: list[dict[str, Array]] = []
    start = stop = 0
    with _progress.rows_done(len(rows), verbose) as on_rows:
        # Without its labels, a batch cannot show them to the model.
        for batch in evaluation_batches(Part(rows.x), runner.rows_at_once):
            # With one key for all, a row's noise does not depend on its batch.
            with runner.scope(Stream.EVALUATION):
                held.append(_outputs(runner.model, runner.upload(batch)[0], capsule))
            stop += len(batch)
            on_rows(len(batch))
            if stop == len(rows) or stop - start >= rows_at_once(held[0]["vectors"].shape[1:]):
                with runner.scope(Stream.EVALUATION):
                    outputs = _joined(held)
                _require_finite(outputs, rows, start)
                labels = None if rows.y is None else rows.y[start:stop]
                yield _columns(runner, outputs, labels, capsule)
                held, start = [], stop


def _outputs(model: Model, x: NDArray, capsule: str) -> dict[str, Array]:
    """The "vectors", and a classifier's "scores" or a regressor's "mean"."""
    owner = _contract.owner_of(model, "embed_and_predict", "embed", "predict")
    vectors, predictions = owner.embed_and_predict(model, x)
    if model.needs_labels:
        _contract.check_outputs(model, predictions, len(x))
    shape = vectors.shape if isinstance(vectors, NDArray) else ()
    per_class = shape[1:-1] == (len(model.spec.classes),) and "scores" in predictions
    if not (len(shape) == 2 or per_class) or shape[0] != len(x) or 0 in shape:
        raise InputError(
            f"{type(model).__name__}.embed must return an NDArray with a vector per row, of shape "
            f"({len(x)}, n), got {shape or type(vectors).__name__}"
        )
    if capsule != "predicted" and not per_class:
        raise _one_vector(model, capsule)
    wanted = "mean" if model.spec.targets else "scores"
    kept = {wanted: predictions[wanted].raw} if model.needs_labels and wanted in predictions else {}
    return {"vectors": vectors.raw, **kept}


def _joined(batches: list[dict[str, Array]]) -> dict[str, Array]:
    xp = array_module(batches[0]["vectors"])
    joined = {name: xp.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    return {name: to_host(values).astype(np.float32, copy=False) for name, values in joined.items()}


def _require_finite(outputs: dict[str, Array], rows: Part, start: int) -> None:
    for values in outputs.values():
        if not np.isfinite(values).all():
            row = start + np.isfinite(values).reshape(len(values), -1).all(axis=1).argmin()
            raise RunError(
                f"the model gives NaN or infinity for row {rows.row_names()[row]} of {rows.name}. "
                "It overflows on this data, or its weights are damaged."
            )


def _columns(runner: Runner, outputs: dict[str, Array], labels: Array, capsule: str) -> Columns:
    vectors, columns = outputs["vectors"], {}
    if "scores" in outputs:
        scores = outputs["scores"]
        columns = {"predictions": runner.decode(scores), "confidence": scores.max(axis=1)}
    elif runner.targets:
        columns = {"predictions": _without_lone_axis(runner.targets.in_units(outputs)["mean"])}
    if vectors.ndim == 3 and capsule != "all":
        chosen = labels if capsule == "true" else outputs["scores"].argmax(axis=1)
        vectors = vectors[np.arange(len(vectors)), chosen]
    return {"vectors": vectors.reshape(len(vectors), -1), **columns}


def _without_lone_axis(targets: Array) -> Array:
    """As in `Run.predict`, a single target has no axis of its own."""
    return targets[:, 0] if targets.shape[1:] == (1,) else targets


def _one_vector(model: Model, capsule: str) -> InputError:
    return InputError(
        f"--capsule {capsule} needs a model with a vector for each class, and "
        f"{type(model).__name__} gives one for each row. Leave the option out."
    )

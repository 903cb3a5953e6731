"""The rows to judge a trained run on, which must not pass for held out if it trained on them."""

from pathlib import Path

from capsnet.data._kinds import AnyPreprocessing
from capsnet.data._part import Part
from capsnet.data._source import match_classes
from capsnet.errors import InputError
from capsnet.training._config._data_settings import DataSettings
from capsnet.training._feeding._runner import Runner
from capsnet.training._rows._cuts import Cut, cut
from capsnet.training._rows._later_data import Data, LaterData, is_named_by

Found = tuple[str, Part, tuple[str, ...]]
"""What to call some rows, those rows, and notes on them."""

_SPLITS = {"train": "training", "valid": "validation", "test": "test"}


def held_out(runner: Runner, data: Data | None, valid_checksum: int | None, verbose: bool) -> Found:
    """The test part of `data` or of the run's own, or else the validation part.

    Other data that has neither is taken whole.
    """
    settings, preprocessing, model = runner.settings, runner.preprocessing, runner.model
    asked = _own(settings.test_data or settings.data) if data is None else data
    source = LaterData(
        asked, settings, preprocessing, model.needs_labels, verbose, told=runner.told
    )
    parts = _Parts(source, settings, model.spec.classes, preprocessing, valid_checksum)
    return parts.best(is_asked=data is not None)


def any_rows(
    runner: Runner, data: Data | None, part: str | None, valid_checksum: int | None, verbose: bool
) -> tuple[str, Part, tuple[str, ...], tuple[str, ...]]:
    """The same, or the `part` "train", "valid" or "test", with labels only if there are any.

    It also gives the classes, before the notes: the run's, and then any others in the data.
    """
    settings, preprocessing = runner.settings, runner.preprocessing
    own = settings.data if part in ("train", "valid") else settings.test_data or settings.data
    asked = _own(own) if data is None else data
    # The run's data lost its rows without a label, and must do so again to be cut as it was.
    is_own = is_named_by(asked, settings.data)
    is_uncut = part == "test" and not settings.test_fraction and len(preprocessing.shape) > 1
    needs_labels = is_own and runner.model.needs_labels and not is_uncut
    source = LaterData(
        asked,
        settings,
        preprocessing,
        needs_labels,
        verbose,
        keeps_blanks=not is_own,
        part=part,
        told=runner.told,
    )
    classes = runner.model.spec.classes
    theirs, known = match_classes(source.class_names, classes)
    classes += tuple(name for name in theirs if name not in known)
    parts = _Parts(source, settings, classes, preprocessing, valid_checksum)
    split, rows, notes = parts.named(part) if part else parts.best(data is not None, or_all=True)
    return split, rows, classes, notes


class _Parts:
    """The parts of a source as the run sees them, those that it cut itself included."""

    def __init__(
        self,
        source: LaterData,
        settings: DataSettings,
        classes: tuple[str, ...],
        preprocessing: AnyPreprocessing,
        checksum: int | None,
    ) -> None:
        self._source, self._settings, self._classes = source, settings, classes
        self._scale, self._checksum = preprocessing.scale, checksum
        self._is_own = source.name == settings.data

    def best(self, is_asked: bool, *, or_all: bool = False) -> Found:
        source = self._source
        if source.name == self._settings.test_data:
            return "test", *source.part(source.best, self._classes)
        cuts_test = self._is_own and self._settings.test_fraction and "train" in source.present
        if source.best == "test" or (source.best == "valid" and not cuts_test):
            return self.named(source.best)
        rows, notes = source.part("train", self._classes)
        pieces = self._cut_again(rows)
        if not self._is_own:
            if pieces and self._checksum is not None:
                notes += (f"{rows.name} holds the run's training rows, so it flatters the model",)
            return "all", rows, notes
        if pieces is None:
            if not is_asked:
                raise self._changed()
            said = f"{source.name} has changed since training; all rows count, also those that "
            return "all", rows, (*notes, said + "were trained on")
        if held := pieces.test or pieces.valid:
            return "test" if pieces.test else "validation", held, notes
        if not (is_asked or or_all):
            raise InputError("this run held out no rows to be judged on. Name some with --data.")
        return "training", rows, notes

    def named(self, key: str) -> Found:
        source = self._source
        if key not in _SPLITS:
            raise InputError(f"the part must be train, valid or test, got {key!r}")
        if key == "test" and source.name == self._settings.test_data:
            return self.best(is_asked=True)
        if key in source.present and not (key == "train" and self._is_own):
            return _SPLITS[key], *source.part(key, self._classes)
        if self._is_own and "train" in source.present:
            rows, notes = source.part("train", self._classes)
            if (pieces := self._cut_again(rows)) is None:
                raise self._changed()
            if piece := getattr(pieces, key):
                return _SPLITS[key], piece, notes
        raise InputError(f"{source.name} has no {_SPLITS[key]} part. Choose another, or none.")

    def _cut_again(self, rows: Part) -> Cut | None:
        """The run's own pieces, if cutting `rows` as training did gives them."""
        if rows.y is not None and rows.y.ndim == 1 and rows.y.min() < 0:
            return None  # A run's own rows all have a class.
        try:
            pieces = cut(rows, self._settings, self._source.present)
        except InputError:  # These rows are too few, or of the wrong kind, to be its own.
            return None
        return pieces if pieces.checksum(self._scale) == self._checksum else None

    def _changed(self) -> InputError:
        held = "test" if self._settings.test_fraction else "validation"
        return InputError(
            f"{self._source.name} has changed since training, so its {held} rows cannot be found. "
            "Restore it, or name the rows to use with --data or data=."
        )


def _own(name: str | None) -> str | None:
    if name and Path(name).is_absolute() and not Path(name).exists():
        raise InputError(
            f"this run's data, {name}, does not exist here, and a run keeps no rows. Name the "
            "data to use, with --data or data=."
        )
    return name

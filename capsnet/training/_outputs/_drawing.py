"""Writing a run's figures and its report: on request, and when training ends."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from capsnet._devices import Array
from capsnet._text import as_path, suggest
from capsnet.data._part import Part
from capsnet.errors import InputError
from capsnet.export._figures import file_name
from capsnet.export._report import Figure, save_report
from capsnet.training import _progress
from capsnet.training._feeding._contract import TASK_FIGURES
from capsnet.training._feeding._runner import FIGURE_ROWS, Runner
from capsnet.training._outputs import _plots
from capsnet.training._outputs._report import report_of
from capsnet.training._rows._held_out import any_rows
from capsnet.training._rows._later_data import Data
from capsnet.training._rows._multi_hot import labelled_like_the_run

if TYPE_CHECKING:
    from capsnet.training._run import Run

REPORT = "report.html"

_Guard = Callable[[str], AbstractContextManager[object]]
"""Gives the scope in which the thing of that name is made."""


class Shown(NamedTuple):
    """The rows to draw. Those that the model is judged on come with their result and outputs."""

    part: Part
    result: Mapping[str, Any] = {}
    outputs: dict[str, Array] | None = None
    other_data: str | None = None
    """Their name, if they are not the run's own."""


def file_names(runner: Runner, part: Part) -> list[str]:
    """What `at_end` will write, as a few of these rows show. This tries the model's `figures`."""
    return [*map(file_name, ["curves", *_kinds_of(runner, part)]), REPORT]


def measured(run: "Run", data: Data | None) -> Shown:
    split, part = _split_and_rows(run, data)
    if not split:
        return Shown(part)
    return Shown(part, *run._measure(split, part), None if data is None else part.name)


def at_end(run: "Run", shown: Shown) -> tuple[list[Path], Path | None]:
    """The pictures and the report. The run is saved, so one that fails costs only a warning."""
    written = _everything(run, shown, run.path, run.path, _warning)
    page = run.path / REPORT
    return [path for path in written if path != page], page if page in written else None


def on_request(
    run: "Run", kinds: Sequence[str], out: str | os.PathLike[str] | None, data: Data | None
) -> list[Path]:
    """Writes the figures that `kinds` name, or without any, all of them and the report."""
    place = as_path(out) if out else _usual_place(run, data)
    named = _named(run, [kind for kind in kinds if kind != "report"], data)
    shown = measured(run, data) if not kinds or "report" in kinds else None
    try:
        place.mkdir(parents=True, exist_ok=True)
        written = list(_save(named, place, nullcontext).values())
        if shown:
            with TemporaryDirectory() if kinds else nullcontext(str(place)) as folder:
                made = _everything(run, shown, Path(folder), place, nullcontext)
            written += [path for path in made if path.parent == place]
    except OSError as error:
        raise InputError(
            f"cannot write pictures to {place}: {error.strerror}. Choose another --out."
        ) from None
    return written


def _usual_place(run: "Run", data: Data | None) -> Path:
    """Figures of other data must not take the place of the run's own."""
    if data is None:
        return run._folder
    name = as_path(data).resolve().name if isinstance(data, str | os.PathLike) else "arrays"
    return run._folder / "plots" / name.replace(".", "-")


def _everything(run: "Run", shown: Shown, pictures: Path, page: Path, guard: _Guard) -> list[Path]:
    """Writes every figure into the folder `pictures`, and the report into the folder `page`."""
    drawings = _plots.of_history(run.history)
    if shown.result:
        with guard("the predictions"):
            drawings |= _plots.of_task(run._runner, shown.part, shown.outputs)
    with guard("the model's figures"):
        drawings |= _plots.of_model(run._runner, shown.part)
    paths = _save(drawings, pictures, guard)
    written = list(paths.values())
    with guard(REPORT):
        figures = [_figure(name, drawings[name], path) for name, path in paths.items()]
        save_report(page / REPORT, report_of(run, shown.result, figures, shown.other_data))
        written.append(page / REPORT)
    return written


def _save(drawings: _plots.Drawings, place: Path, guard: _Guard) -> dict[str, Path]:
    paths = {}
    for name, drawing in drawings.items():
        path = place / file_name(name)
        with guard(path.name):
            drawing.save(path)
            paths[name] = path
    return paths


def _figure(name: str, drawing: _plots.Drawing, path: Path) -> Figure:
    content = drawing.mistakes() if drawing.mistakes else path.read_bytes()
    return Figure(name, drawing.caption, content, drawing.is_chart)


@contextmanager
def _warning(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 (a user's model may raise anything)
        problem = f"cannot draw {what} ({type(error).__name__}: {error})"
        remedy = "The run is saved, and `capsnet plot` tries again."
        _progress.say([f"Warning: {problem}. {remedy}"], verbose=True)


def _named(run: "Run", kinds: Sequence[str], data: Data | None) -> _plots.Drawings:
    """Curves need no rows, and a model's own figures no pass over them."""
    runner, offered = run._runner, _plots.of_history(run.history)
    if "curves" in kinds and not offered:
        raise InputError("this run has no figure 'curves'. It finished no epoch.")
    if wanted := set(kinds) - {"curves"}:
        if data is not None and wanted.isdisjoint(TASK_FIGURES) and _classifies(runner):
            split, part = None, _labelled_somehow(run, data)
        else:
            split, part = _split_and_rows(run, data)
        if wanted - set(TASK_FIGURES):
            offered |= _plots.of_model(runner, part)
        _require(wanted - set(TASK_FIGURES), offered, runner, part)
        if wanted := wanted & set(TASK_FIGURES):
            if not split:
                raise InputError(
                    "this run held out no rows to draw that on. Name some with --data."
                )
            offered |= _plots.of_task(runner, part)
            _require(wanted, offered, runner, part)
    return {name: offered[name] for kind in kinds for name in _meant_by(kind) if name in offered}


def _meant_by(kind: str) -> tuple[str, str]:
    """A kind names a still picture and its animation alike."""
    return kind, f"{kind}.gif"


def _require(kinds: set[str], offered: _plots.Drawings, runner: Runner, part: Part) -> None:
    for kind in sorted(kinds):
        if offered.keys().isdisjoint(_meant_by(kind)):
            known = ["curves", "report", *_kinds_of(runner, part)]
            raise InputError(f"this run has no figure {kind!r}. {suggest(kind, known)}")


def _kinds_of(runner: Runner, part: Part) -> list[str]:
    few = part.take(slice(FIGURE_ROWS))
    return [*_plots.of_task(runner, few), *_plots.of_model(runner, few)]


def _classifies(runner: Runner) -> bool:
    return runner.model.needs_labels and bool(runner.model.spec.classes)


def _labelled_somehow(run: "Run", data: Data) -> Part:
    """Unless all rows have one of the run's classes, the first few with their predicted ones."""
    runner = run._runner
    _, part, classes, notes = any_rows(runner, data, None, run._valid_checksum, run._verbose)
    _progress.say(notes, run._verbose)
    if part.is_multi_hot:
        if runner.is_multi_hot and classes == run.classes:
            return part
    elif part.y is not None and 0 <= part.y.min() <= part.y.max() < len(run.classes):
        return labelled_like_the_run(part, len(run.classes), runner.is_multi_hot)
    few = part.take(slice(FIGURE_ROWS))
    if (scores := runner.answers(Part(few.x)).get("scores")) is None:
        return run._rows(data)[1]  # Nothing can stand in, and this says what the labels lack.
    return replace(few, y=runner.decode(scores))


def _split_and_rows(run: "Run", data: Data | None) -> tuple[str | None, Part]:
    """A run that held no rows out has its training rows to show, though not to be judged on."""
    if data is not None:
        return run._rows(data)
    if run._shown:
        split, part = run._shown
    elif key := run._part_before_test:
        split, part, _, notes = any_rows(run._runner, None, key, run._valid_checksum, run._verbose)
        _progress.say(notes, run._verbose)
    elif run._valid_checksum is not None:
        split, part = run._rows(None)
    else:
        split, part = run._rows(run.settings["test_data"] or run.settings["data"])
    return None if split == "training" else split, part

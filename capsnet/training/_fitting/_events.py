"""Training's log for TensorBoard, which listens to the loop as a user's callback does."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

from capsnet._devices import using
from capsnet.data._part import Part
from capsnet.errors import InputError
from capsnet.export import _events
from capsnet.export._figures import encoded, file_name
from capsnet.nd import NDArray
from capsnet.training import _progress
from capsnet.training._config._settings import Settings
from capsnet.training._feeding._measures import Means
from capsnet.training._fitting._callbacks import Callbacks
from capsnet.training._fitting._loop import numbers
from capsnet.training._rows._splits import Splits
from capsnet.training._run import Run

_FOLDER = "tensorboard"
# Reading a figure makes the host wait for a GPU, so steps' figures queue up there for this long.
_SECONDS_BETWEEN_READS = 5
# TensorBoard keeps no more than these of each picture, and drawing them takes time.
_PICTURED_EPOCHS = 10


def check(settings: Settings) -> None:
    if settings.tensorboard and not _events.is_installed():
        raise InputError(
            "tensorboard=true needs TensorBoard, which is not installed. Install capsnet's "
            "tensorboard extra (pip install tensorboard), or leave that setting out."
        )


@contextmanager
def logging(run: Run, splits: Splits, callbacks: Callbacks) -> Iterator[None]:
    """A scope in which `callbacks` include the log, if the run is to have one."""
    if run.settings["tensorboard"] is False or not _events.is_installed():
        yield
        return
    with closing(_Log(run, splits.valid or splits.train)) as log:
        callbacks.add_first(log)
        yield


class _Log:
    """Logs by step number. The model's pictures are of the rows `shown`."""

    def __init__(self, run: Run, shown: Part) -> None:
        self._run, self._shown = run, shown
        self._queue: list[tuple[int, float, Means]] = []
        self._last_read = time.monotonic()
        self._file: _events.EventFile | None = None
        with self._never_failing():
            self._file = _events.EventFile(run.path / _FOLDER)
        self._step = run.step
        self._start_at(run.step + 1)

    def close(self) -> None:
        """What is still queued shows how a run that diverged got there."""
        self._write_queue()
        self._stop()

    def on_step(self, run: Run, terms: Mapping[str, NDArray]) -> None:
        if run.step <= self._step:  # The run has gone back, after a divergence.
            self._start_at(run.step)
        self._step = run.step
        if run.step % run.settings["log_every"] or not self._file:
            return
        means = Means()
        with using(run._runner.ctx):
            means.add(terms)
        self._queue.append((run.step, time.time(), means))
        if time.monotonic() - self._last_read > _SECONDS_BETWEEN_READS:
            self._write_queue()

    def on_epoch(self, run: Run, figures: Mapping[str, float]) -> None:
        self._write_queue()
        self._scalars({_tag(name): value for name, value in figures.items()}, run.step, time.time())
        if self._file and _is_pictured(run.epoch, run.settings["epochs"]):
            with self._never_failing():
                for name, figure in run._runner.figures(self._shown).items():
                    self._file.image(f"model/{name}", encoded(file_name(name), figure), run.step)

    def on_end(self, run: Run) -> None:
        """The result and the figures, at the step of the weights that gave them."""
        result = {f"result/{name}": value for name, value in numbers(run.result).items()}
        self._scalars(result, run.step, time.time())
        if self._file:
            with self._never_failing():
                for path in run.pictures:
                    name = path.name.removesuffix(".png")
                    self._file.image(f"result/{name}", path.read_bytes(), run.step)

    def _start_at(self, step: int) -> None:
        """Steps that are taken again replace their first try."""
        self._write_queue()
        if self._file:
            with self._never_failing():
                self._file.start_at(step)

    def _write_queue(self) -> None:
        queue, self._queue, self._last_read = self._queue, [], time.monotonic()
        with self._never_failing(), using(self._run._runner.ctx):
            for step, wall_time, means in queue:
                self._scalars({f"step/{k}": v for k, v in means.read().items()}, step, wall_time)

    def _scalars(self, values: Mapping[str, float], step: int, wall_time: float) -> None:
        if self._file and values:
            with self._never_failing():
                self._file.scalars(values, step, wall_time)

    @contextmanager
    def _never_failing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 (no log is worth a run)
            problem = f"the log for TensorBoard ends here ({type(error).__name__}: {error})"
            _progress.say([f"Warning: {problem}. The run is not affected."], verbose=True)
            self._stop()

    def _stop(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()


def _tag(name: str) -> str:
    """TensorBoard groups its charts by what comes before a slash."""
    split, _, figure = name.partition("_")
    return f"{split}/{figure}" if split in ("train", "valid") else f"progress/{name}"


def _is_pictured(epoch: int, epochs: int) -> bool:
    """True for epochs that lie evenly apart, the last among them."""
    return epoch * _PICTURED_EPOCHS // epochs > (epoch - 1) * _PICTURED_EPOCHS // epochs

"""One update: forward and backward in pieces, the sum over the ranks, and the optimiser."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from capsnet import autograd, gluon, nd, parallel
from capsnet._devices import Array, using
from capsnet.data._batches import evaluation_batches
from capsnet.data._part import Part
from capsnet.gluon._replicas import take_from_first
from capsnet.kernels._memory import all_finite
from capsnet.nd import NDArray
from capsnet.training._feeding._runner import Runner, Stream
from capsnet.training._fitting._optimizing import make_trainer


class Stepper:
    """Updates a model's weights. A step whose loss or gradient is not finite changes none."""

    def __init__(self, runner: Runner, steps_per_epoch: int, step: int, rate_factor: float) -> None:
        """Joins the schedule after `step` updates, with fresh moments and its rates so scaled."""
        self._runner, self._world = runner, parallel.world()
        settings = runner.settings
        rates = tuple(rate * rate_factor for rate in settings.rates)
        scaled = replace(settings, lr=settings.lr * rate_factor, rates=rates)
        self.trainer = make_trainer(runner.model, scaled, steps_per_epoch)
        self.trainer.optimizer.num_update = step
        self._parameters = runner.model.params_by_path()

    def step(self, batch: Part, number: int) -> dict[str, NDArray]:
        """Learns from this rank's share of a batch, and returns its terms, if it has any rows."""
        runner, rank = self._runner, self._world.rank
        # Rank 0 draws what a single process would.
        with runner.scope(Stream.TRAINING, number, *(rank,) * (rank > 0)):
            if len(batch) > runner.settings.rows_at_once:
                terms = self._in_pieces(batch, number)
            else:
                terms = self._backward(batch, number) if len(batch) else {}
            # A model may leave a layer out of some steps.
            self.trainer.step(len(batch), ignore_stale_grad=True)
        return terms

    def share_statistics(self) -> None:
        """Running statistics follow each rank's own rows. Rank 0's are validated and saved."""
        kept = (each for each in self._parameters.values() if not each._differentiable)
        take_from_first(self._world, kept)

    def bad_gradients(self) -> list[str]:
        """The parameters whose latest gradient is not finite."""
        learned = {path: p for path, p in self._parameters.items() if p.grad_req != "null"}
        with using(self._runner.ctx):
            return [path for path, each in learned.items() if not all_finite(each.grad().raw)]

    def _backward(self, batch: Part, number: int) -> dict[str, NDArray]:
        x, y = self._runner.upload(batch)
        with autograd.record():
            terms = self._runner.model.loss(x, y, number)
        # Ones, but NaN where the loss is not finite. That holds the step back, on every rank and
        # without a GPU having to tell the host, even where the gradient itself would be finite.
        loss: Array = terms["loss"].raw
        terms["loss"].backward(NDArray(loss * 0 + 1))
        # A term outside the loss would keep this step's graph alive through the next.
        return {name: term.detach() for name, term in terms.items()}

    def _in_pieces(self, batch: Part, number: int) -> dict[str, NDArray]:
        pieces: dict[str, list[NDArray]] = {}
        with _adding(self._parameters):
            for piece in evaluation_batches(batch, self._runner.settings.rows_at_once):
                for name, term in self._backward(piece, number).items():
                    pieces.setdefault(name, []).append(term)
        return {name: nd.concat(*terms, dim=0) for name, terms in pieces.items()}


@contextmanager
def _adding(parameters: Mapping[str, gluon.Parameter]) -> Iterator[None]:
    """A scope in which gradients start from zero and add up."""
    writers = {each for each in parameters.values() if each.grad_req == "write"}
    for parameter in writers:
        parameter.zero_grad()
        parameter.grad_req = "add"
    try:
        yield
    finally:
        for parameter in writers:
            parameter.grad_req = "write"

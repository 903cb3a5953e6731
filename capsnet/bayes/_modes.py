"""The three ways to run a net: by its moments, by sampling, and at its mean weights."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

from capsnet import autograd, nd
from capsnet._devices import Array, array_module
from capsnet.bayes._gaussian import Gaussian, Value
from capsnet.gluon.nn._options import whole
from capsnet.nd import NDArray
from capsnet.nd._op import not_an_array, op, track
from capsnet.nd._streams import noise

DRAWS_PER_PASS = 8
"""More draws go through the net in several passes, which bounds the memory of an evaluation."""


_Name: TypeAlias = Literal["moments", "sampling", "mean"]


class _Mode(threading.local):
    name: _Name = "moments"
    # While sampling, the batch holds so many copies of the input, one after another.
    copies = 1


mode = _Mode()


@contextmanager
def _running(name: _Name, copies: int = 1) -> Iterator[None]:
    outer = mode.name, mode.copies
    mode.name, mode.copies = name, copies
    try:
        yield
    finally:
        mode.name, mode.copies = outer


def at_mean(net: Callable[[NDArray], Any], x: NDArray) -> Any:
    """`net(x)` with every weight at its mean. The Bayesian layers then pass plain arrays."""
    with _running("mean"):
        return net(x)


def sample(
    net: Callable[[NDArray], NDArray], x: NDArray, *, train_samples: int = 1, eval_samples: int = 64
) -> NDArray:
    """Draws of `net(x)`, `(S, B, ...)`. S is `train_samples` in training mode, else `eval_samples`.

    Each layer draws its outputs in place of its weights, which is the local reparameterisation of
    Kingma et al. (2015), and passes plain arrays. In training each row has noise of its own. In
    prediction all rows share theirs, so that none depends on its place in the batch.
    """
    if not isinstance(x, NDArray):
        raise not_an_array(x)
    counts = whole("eval_samples", eval_samples, 1), whole("train_samples", train_samples, 1)
    count, passes = counts[autograd.is_training()], []
    for done in range(0, count, DRAWS_PER_PASS):
        copies = min(DRAWS_PER_PASS, count - done)
        with _running("sampling", copies):
            y = net(x if copies == 1 else nd.concat(*[x] * copies, dim=0))
        passes.append(y.reshape(-4, copies, -1, -2))
    return passes[0] if len(passes) == 1 else nd.concat(*passes, dim=0)


def deliver(output: Gaussian) -> Value:
    """A layer's output as the mode wants it: itself, or a draw from it."""
    return output if mode.name == "moments" else _draw(output.mean, output.var)


@op
def _draw(mean: NDArray, var: NDArray) -> NDArray:
    xp, (rows, *element) = array_module(mean.raw), mean.shape
    split = (mode.copies, rows // mode.copies, *element)
    drawn = split if autograd.is_training() else (mode.copies, 1, *element)
    unit = noise(mean.context).standard_normal(drawn, dtype=mean.dtype)
    unit = xp.broadcast_to(unit, split).reshape(mean.shape)
    std = xp.sqrt(var.raw)

    def pullback(g: Array, needs: Sequence[bool]) -> tuple[Array, Array]:
        # The root has no slope at 0, where nothing is uncertain.
        return g, g * unit / xp.where(std > 0, 2 * std, math.inf)

    return track(mean.raw + std * unit, (mean, var), pullback)

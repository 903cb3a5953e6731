"""`bytes_per_example` decides which batches are refused, so it must follow what a step takes."""

import tracemalloc
from pkgutil import resolve_name

import pytest

from capsnet import autograd, nd
from capsnet.api import _MODELS
from capsnet.kernels import _memory
from capsnet.kernels._backend import why_not_native
from capsnet.model import Spec

SHAPE = (1, 28, 28)
# At their default widths, scratch memory that does not grow with the batch hides a few rows.
NARROWER = {"capsnet": {"types": 2}, "dvi-cnn": {"hidden": (8,)}}


def peak_of_a_step(model, rows):
    tracemalloc.start()
    try:
        with autograd.record():
            loss = model.loss(nd.ones((rows, *SHAPE)), nd.zeros((rows,)), 0)["loss"]
        loss.backward()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


# The estimate of dvi is mostly for evaluation's points, which a step does not hold.
@pytest.mark.parametrize("name", [name for name in _MODELS if name != "dvi"])
@pytest.mark.skipif(why_not_native() is not None, reason=str(why_not_native()))
def test_it_is_near_what_a_further_row_takes(name, monkeypatch):
    monkeypatch.setattr(_memory, "_SMALLEST_BLOCK", 1 << 60)  # reused blocks would not be traced
    kind = resolve_name(_MODELS[name].home)
    options = kind.Options(**NARROWER[name]) if name in NARROWER else None
    model = kind(Spec(SHAPE, tuple("0123456789"), 100), options)
    model.initialize()
    _, fewer, more = (peak_of_a_step(model, rows) for rows in (2, 16, 32))
    assert 0.75 < model.bytes_per_example() / ((more - fewer) / 16) < 2

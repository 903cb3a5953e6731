import numpy as np
import pytest

from capsnet.kernels import _backend, _memory
from capsnet.kernels._conv import face, plan


@pytest.fixture(params=["numpy", *(_backend.extensions() or ["baseline"])])
def body(request, monkeypatch):
    """Runs a test on the array bodies and on each C++ build. Gives the body's name."""
    extension = _backend.extensions().get(request.param)
    if request.param != "numpy" and extension is None:
        pytest.skip("the C++ kernels are not built")
    monkeypatch.setattr(_backend, "native", lambda: extension)
    return "native" if extension else "array"


@pytest.fixture
def force(monkeypatch):
    """Overrules the convolution's cost rule: `force(tile)`, with None for im2col."""
    monkeypatch.setattr(plan, "implicit_wins", lambda geometry, tile: False)
    monkeypatch.setattr(face, "plan", plan.plan.__wrapped__)
    return lambda tile: monkeypatch.setattr(plan, "best_tile", lambda geometry, on_gpu: tile)


@pytest.fixture
def poisoned(monkeypatch):
    """Fills all fresh memory with NaN, so that an element left unwritten shows."""
    take = _memory._take_block

    def take_poisoned(size):
        block = take(size)
        block.fill(0xFF)
        return block

    monkeypatch.setattr(_memory, "_SMALLEST_BLOCK", 1)
    monkeypatch.setattr(_memory, "_idle", {})
    monkeypatch.setattr(_memory, "_take_block", take_poisoned)


@pytest.fixture
def rng():
    return np.random.default_rng(0)

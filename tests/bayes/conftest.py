import pytest

from capsnet.training.run import Run


@pytest.fixture(autouse=True)
def _no_pictures(monkeypatch):
    """Drawing them would take longer than these tests' training."""
    monkeypatch.setattr(Run, "plot", lambda *kinds: [])

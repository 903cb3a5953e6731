import pytest

from capsnet.export import _events
from capsnet.training._outputs import _drawing


@pytest.fixture(autouse=True)
def _no_pictures(monkeypatch):
    """Drawing them would take longer than these tests' training."""
    monkeypatch.setattr(_drawing, "at_end", lambda run, shown: ([], None))
    monkeypatch.setattr(_events, "is_installed", lambda: False)

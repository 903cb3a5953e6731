from dataclasses import replace

import pytest

from capsnet.data._catalogue import NAMED_SETS


@pytest.fixture(autouse=True)
def no_official_sources(monkeypatch, tmp_path):
    """Keep every test away from the network, the user's cache and the system's copies."""
    monkeypatch.delenv("CAPSNET_DATA", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    for name, named in NAMED_SETS.items():
        monkeypatch.setitem(NAMED_SETS, name, replace(named, mirrors=(), debian_folder=None))

import sys
import time

import pytest

from tools.gpu.lab import Lab

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*"]


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path, stand_in=True, workers=1)
    yield lab
    lab.end_children()


@pytest.fixture
def deadline():
    """Far enough that only a hang meets it."""
    return time.monotonic() + 300

import sys
from importlib import import_module

import pytest


def test_without_torch_the_import_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "capsnet.kernels.torch", raising=False)
    with pytest.raises(ModuleNotFoundError, match="needs PyTorch: pip install torch"):
        import_module("capsnet.kernels.torch")

"""Fixtures for tests of the GPU path. Each skips, with the reason, where it cannot be had.

cupy      the stand-in (marked `cudasim`), and then the real CuPy (marked `gpu`)
no_sync   a scope in which the stand-in refuses to make the host wait; no check on a real GPU
gpu_body  runs a test on the CUDA bodies and on CuPy array code, and gives that body's name
standin   the `tools.cudasim.standin` package, installed, for tests that only it can serve
nvrtc     the `tools.cudasim.nvrtc` module
"""

import sys
from contextlib import nullcontext
from importlib import import_module

import pytest

from capsnet._devices import probe_gpus
from capsnet.kernels import _backend
from tools.cudasim import build


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """So that `-m cudasim` selects a test even if its author forgot the mark."""
    for item in items:
        if {"standin", "nvrtc"} & set(getattr(item, "fixturenames", ())):
            item.add_marker("cudasim")


def _needing_cupy(module, purpose):
    try:
        import_module("cupy")
    except ImportError as error:
        pytest.skip(f"{purpose} needs CuPy, though no GPU ({error})")
    return import_module(module)


@pytest.fixture
def standin():
    if reason := build.why_unavailable():
        pytest.skip(reason)
    package = _needing_cupy("tools.cudasim.standin", "the stand-in")
    with package.installed():
        yield package


@pytest.fixture(scope="session")  # so it is set up before the stand-in hides the real CuPy
def nvrtc():
    module = _needing_cupy("tools.cudasim.nvrtc", "compiling for a GPU")
    if reason := module.why_unavailable():
        pytest.skip(reason)
    return module


@pytest.fixture(
    params=[
        pytest.param("standin", marks=pytest.mark.cudasim),
        pytest.param("gpu", marks=pytest.mark.gpu),
    ]
)
def cupy(request):
    if request.param == "standin":
        request.getfixturevalue("standin")
    elif reason := probe_gpus()[1]:
        pytest.skip(f"needs a real GPU: {reason}")
    return sys.modules["cupy"]


@pytest.fixture
def no_sync(cupy):
    package = sys.modules.get("tools.cudasim.standin")
    return package.no_sync if package and cupy is package.cupy else nullcontext


@pytest.fixture(params=["cuda", "array"])
def gpu_body(request, monkeypatch):
    _backend.native()  # it reads the variable once, and must not remember this value
    monkeypatch.setenv("CAPSNET_KERNELS", "native" if request.param == "cuda" else "numpy")
    return request.param

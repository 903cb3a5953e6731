"""Capsule networks, Bayesian layers and VAEs on a Gluon-style array framework.

`import capsnet as mx` reads like MXNet 1.x.
Members load on first use, so that `import capsnet.kernels` and `capsnet --help` stay light.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from capsnet import _absent

if TYPE_CHECKING:
    from capsnet import (
        attention,
        autograd,
        base,
        bayes,
        capsules,
        context,
        data,
        export,
        gluon,
        image,
        img,
        init,
        initializer,
        io,
        kernels,
        lr_scheduler,
        metric,
        nd,
        ndarray,
        optimizer,
        parallel,
        pictures,
        random,
        test_utils,
        vae,
    )
    from capsnet.api import load, train
    from capsnet.base import MXNetError
    from capsnet.context import Context, cpu, current_context, gpu, try_gpu
    from capsnet.errors import InputError, RunError
    from capsnet.model import Model, Spec, setting
    from capsnet.training._run import Run

__version__ = "0.1.0"

__all__ = [
    "Context",
    "InputError",
    "MXNetError",
    "Model",
    "Run",
    "RunError",
    "Spec",
    "attention",
    "autograd",
    "base",
    "bayes",
    "capsules",
    "context",
    "cpu",
    "current_context",
    "data",
    "export",
    "gluon",
    "gpu",
    "image",
    "img",
    "init",
    "initializer",
    "io",
    "kernels",
    "load",
    "lr_scheduler",
    "metric",
    "nd",
    "ndarray",
    "optimizer",
    "parallel",
    "pictures",
    "random",
    "setting",
    "test_utils",
    "train",
    "try_gpu",
    "vae",
]

# Where the members that are not modules live.
_HOMES = {
    "Context": "context",
    "InputError": "errors",
    "MXNetError": "base",
    "Model": "model",
    "Run": "training._run",
    "RunError": "errors",
    "Spec": "model",
    "cpu": "context",
    "current_context": "context",
    "gpu": "context",
    "load": "api",
    "setting": "model",
    "train": "api",
    "try_gpu": "context",
}

_absent.explain_imports()

if not TYPE_CHECKING:  # a checker that saw __getattr__ would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        if name in __all__:
            return import_module(f"{__name__}.{name}")
        raise _absent.no_attribute(__name__, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

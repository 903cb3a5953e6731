"""Capsule networks, Bayesian layers and VAEs on a Gluon-style array framework.

`import capsnet as mx` reads like MXNet 1.x.
Members load on first use, so that `import capsnet.kernels` and `capsnet --help` stay light.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from capsnet import (
        attention,
        autograd,
        bayes,
        capsules,
        context,
        data,
        export,
        gluon,
        image,
        init,
        io,
        kernels,
        lr_scheduler,
        metric,
        nd,
        optimizer,
        parallel,
        pictures,
        random,
        vae,
    )
    from capsnet.api import load, train
    from capsnet.context import Context, cpu, gpu, try_gpu
    from capsnet.errors import InputError, RunError
    from capsnet.model import Model

__version__ = "0.1.0"

__all__ = [
    "Context",
    "InputError",
    "Model",
    "RunError",
    "attention",
    "autograd",
    "bayes",
    "capsules",
    "context",
    "cpu",
    "data",
    "export",
    "gluon",
    "gpu",
    "image",
    "init",
    "io",
    "kernels",
    "load",
    "lr_scheduler",
    "metric",
    "nd",
    "optimizer",
    "parallel",
    "pictures",
    "random",
    "train",
    "try_gpu",
    "vae",
]

# Where the members that are not modules live.
_HOMES = {
    "Context": "context",
    "InputError": "errors",
    "Model": "model",
    "RunError": "errors",
    "cpu": "context",
    "gpu": "context",
    "load": "api",
    "train": "api",
    "try_gpu": "context",
}

if not TYPE_CHECKING:  # a checker that saw __getattr__ would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        if name in __all__:
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

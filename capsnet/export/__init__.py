"""What leaves a run as files for people and other programs: tables, pictures and embeddings.

Members load on first use, so that writing a table does not wait for the page and HDF5.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from capsnet.export._embeddings.arrays import embeddings
    from capsnet.export._embeddings.write import Export
    from capsnet.pictures import make_grid, save_image

__all__ = ["Export", "embeddings", "make_grid", "save_image"]

_HOMES = {
    "Export": "export._embeddings.write",
    "embeddings": "export._embeddings.arrays",
    "make_grid": "pictures",
    "save_image": "pictures",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"capsnet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""Data sets, samplers, and the loader that cuts them into batches."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from capsnet._absent import no_attribute
from capsnet.gluon.data import dataloader, dataset, sampler
from capsnet.gluon.data.dataloader import DataLoader
from capsnet.gluon.data.dataset import ArrayDataset, Dataset, SimpleDataset
from capsnet.gluon.data.sampler import (
    BatchSampler,
    FilterSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
)

if TYPE_CHECKING:
    from capsnet.gluon.data import vision
    from capsnet.gluon.data._source import SourceDataset

__all__ = [
    "ArrayDataset",
    "BatchSampler",
    "DataLoader",
    "Dataset",
    "FilterSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SimpleDataset",
    "SourceDataset",
    "dataloader",
    "dataset",
    "sampler",
    "vision",
]


def __getattr__(name: str) -> Any:
    """The readers of files take as long to import as the rest of Gluon, so they wait for a use."""
    if name == "vision":
        return import_module(f"{__name__}.vision")
    if name == "SourceDataset":
        return import_module(f"{__name__}._source").SourceDataset
    raise no_attribute(__name__, name)

"""Data sets, and the loader that cuts them into batches."""

from capsnet.gluon.data._dataset import ArrayDataset, Dataset, SimpleDataset
from capsnet.gluon.data._loader import DataLoader

__all__ = ["ArrayDataset", "DataLoader", "Dataset", "SimpleDataset"]

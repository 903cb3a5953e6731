"""Data sets and loaders."""

import numpy as np


def batches(mx):
    data = mx.gluon.data
    dataset = data.ArrayDataset(np.arange(10, dtype="uint8").reshape(5, 2), mx.nd.arange(5))
    results = []
    for last_batch in ("keep", "discard", "rollover"):
        loader = data.DataLoader(dataset, 3, last_batch=last_batch)
        for _ in range(2):
            results += [len(loader), *(labels for _, labels in loader)]
    halved = dataset.transform_first(lambda x: x / 2)
    return [*results, *next(iter(loader)), *next(iter(data.DataLoader(halved, 2)))]


CASES = {"batches": batches}

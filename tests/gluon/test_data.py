import numpy as np
import pytest

from capsnet import nd
from capsnet.gluon.data import ArrayDataset, DataLoader, SimpleDataset


@pytest.mark.parametrize("convert", [np.asarray, nd.array, list])
def test_shuffling_keeps_rows_together_and_visits_each_once(convert):
    labels = np.arange(7)
    loader = DataLoader(ArrayDataset(convert(labels[:, None] * 10), convert(labels)), 3, True)
    x, y = (np.concatenate(parts) for parts in zip(*loader, strict=True))
    assert sorted(y) == labels.tolist()
    assert x.tolist() == (y[:, None] * 10).tolist()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dataset", [ArrayDataset, SimpleDataset])
def test_a_batch_loses_the_byte_order_of_its_file(dataset, order):
    [batch] = DataLoader(dataset(np.ones((2, 1), np.dtype("float32").newbyteorder(order))), 2)
    assert (batch.raw.dtype.byteorder, batch.dtype) == ("=", np.float32)
    assert batch.asnumpy().tolist() == [[1], [1]]


def test_a_batch_is_a_copy():
    source = np.zeros((2, 2))
    for batch in DataLoader(ArrayDataset(source), 2):
        batch[:] = 1
    assert not source.any()


@pytest.mark.parametrize(("lazy", "calls"), [(True, [2, 2]), (False, [1, 2])])
def test_transforms_run_on_access_unless_told_otherwise(lazy, calls):
    seen = []
    dataset = SimpleDataset([1, 2]).transform(lambda x: seen.append(x) or -x, lazy)
    assert (dataset[1], dataset[1], seen) == (-2, -2, calls)


def test_batchify_fn_gets_the_samples():
    assert list(DataLoader(ArrayDataset(np.arange(3)), 2, batchify_fn=sum)) == [1, 2]


def test_bad_options_are_named():
    with pytest.raises(ValueError, match=r"lengths \[2, 3\]"):
        ArrayDataset([1, 2], [1, 2, 3])
    with pytest.raises(ValueError, match="batch_size"):
        DataLoader([1], 0)
    with pytest.raises(ValueError, match="last_batch"):
        DataLoader([1], 1, last_batch="pad")

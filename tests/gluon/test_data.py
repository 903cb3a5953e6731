import numpy as np
import pytest

from capsnet import nd, random
from capsnet.gluon.data import ArrayDataset, DataLoader, RandomSampler, Sampler, SimpleDataset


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


def test_a_random_sampler_follows_the_seed_whatever_passes_in_order_come_between():
    def orders(between):
        random.seed(3)
        sampler = RandomSampler(9)
        return [list(sampler), between(), list(sampler)][::2]

    first, second = orders(lambda: None)
    assert sorted(first) == sorted(second) == list(range(9))
    assert first != second
    assert orders(lambda: list(DataLoader([1, 2], 1))) == [first, second]


def test_a_sampler_needs_no_length():
    class Backwards(Sampler):
        def __iter__(self):
            return iter([2, 0])

    assert list(SimpleDataset("abc").sample(Backwards())) == ["c", "a"]
    assert list(DataLoader([4, 5, 6], 2, sampler=Backwards(), batchify_fn=tuple)) == [(6, 4)]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ArrayDataset([1, 2], [1, 2, 3]), r"lengths \[2, 3\]"),
        (lambda: SimpleDataset([1]).shard(2, 2), "below num_shards"),
        (lambda: SimpleDataset([1]).take(-1), "count"),
        (lambda: DataLoader([1]), "needs a batch_size"),
        (lambda: DataLoader([1], 0), "batch_size"),
        (lambda: DataLoader([1], 1, last_batch="pad"), "last_batch"),
        (lambda: DataLoader([1], 1, True, [0]), "Leave out shuffle"),
        (lambda: DataLoader([1], 1, batch_sampler=[[0]]), "batch_sampler decides"),
        (lambda: DataLoader([1], 1, num_workers=1.5), "num_workers"),
        (lambda: DataLoader([1], 1, timeout=0), "timeout"),
        (lambda: list(DataLoader([nd.ones(2), nd.ones(3)], 2)), r"\(2,\) and \(3,\).*Resize"),
    ],
)
def test_bad_options_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()

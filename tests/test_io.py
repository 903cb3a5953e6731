"""What tools/mxnet_parity/data.py cannot compare with MXNet: shuffles and bad input."""

import numpy as np
import pytest

from capsnet import io, nd, random


def test_a_shuffle_keeps_rows_together_and_rolls_over_the_ones_left_out():
    def passes():
        random.seed(0)
        iterator = io.NDArrayIter(np.arange(7) * 10, np.arange(7), 2, True, "roll_over")
        for _ in range(2):
            for batch in iterator:
                assert (batch.data[0] == batch.label[0] * 10).asnumpy().all()
                yield from batch.label[0].asnumpy()
            iterator.reset()

    rows = list(passes())
    assert sorted(rows[:7]) == sorted(rows[7:]) == list(range(7))
    assert rows[:7] != rows[7:]
    assert list(passes()) == rows


def test_a_subclass_may_define_next_alone():
    class Once(io.DataIter):
        def next(self):
            if not self.batch_size:
                raise StopIteration
            self.batch_size = 0
            return io.DataBatch([nd.ones(1)], pad=2)

    assert [batch.pad for batch in Once(1)] == [2]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: io.NDArrayIter(np.ones(3), np.ones(2)), r"lengths \[3, 2\]"),
        (lambda: io.NDArrayIter(None), "expected data"),
        (lambda: io.NDArrayIter([1, 2]), "nd.array"),
        (lambda: io.NDArrayIter(np.ones(3), batch_size=0), "batch_size"),
        (lambda: io.NDArrayIter(np.ones(3), last_batch_handle="keep"), "roll_over"),
        (lambda: io.DataBatch(nd.ones(1)), "list of arrays"),
        (io.MXDataIter, "NDArrayIter"),
    ],
)
def test_bad_input_is_explained(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("from capsnet import recordio", "no RecordIO"),
        ("mx.io.ImageRecordIter", "no RecordIO"),
        ("mx.gluon.data.RecordFileDataset", "no RecordIO"),
        ("from capsnet.gluon.data.vision import ImageRecordDataset", "no RecordIO"),
        ("mx.gluon.data.vision.ImageRecordDataset", "no RecordIO"),
        ("mx.image.ImageIter", "DataLoader"),
    ],
)
def test_what_is_left_out_says_so(statement, words):
    with pytest.raises((AttributeError, ImportError), match=words):
        exec(f"import capsnet as mx; {statement}", {})

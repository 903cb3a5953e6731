"""Which results share memory with their input. Each case was observed on MXNet 1.9.1."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from capsnet import gluon, nd

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
COPIES = {
    "reshape": lambda x: nd.reshape(x, (2, 3, 2, 2)),
    "reshape_like": lambda x: x.reshape_like(x),
    "expand_dims": lambda x: x.expand_dims(0),
    "squeeze": lambda x: x[:1].squeeze(),
    "slice": lambda x: nd.slice(x, 0, 1),
    "slice_axis": lambda x: x.slice_axis(0, 0, 1),
    "slice_like": lambda x: x.slice_like(x[:1]),
    "column": lambda x: x[:, 0],
    "Dropout": lambda x: gluon.nn.Dropout(0.5)(x),
    "copy.copy": copy.copy,
}


@pytest.fixture(params="CF")
def x(request):
    """Convolutions' weights and results are not in C order."""
    return nd.NDArray(VALUES.copy(order=request.param))


@pytest.mark.parametrize("name", COPIES)
def test_writing_into_a_copy_leaves_the_input(x, name):
    COPIES[name](x)[:] = -1
    assert_array_equal(x.asnumpy(), VALUES)


@pytest.mark.parametrize("key", [1, np.s_[1, 2], np.s_[0, 1:], np.s_[1, 1, 1], np.s_[:, :], None])
def test_an_unbroken_run_is_a_view(x, key):
    x[key][:] = -1
    expected = VALUES.copy()
    expected[key] = -1
    assert_array_equal(x.asnumpy(), expected)


def test_writes_into_the_reshape_methods_result_reach_the_input(x):
    expected = VALUES.copy()
    for array in (x, expected):
        flat = array.reshape(-1)
        flat *= 2
        array[1] = 7
        flat[1:6] += 100
    assert_array_equal(x.asnumpy(), expected)

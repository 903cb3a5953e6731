import numpy as np
import pytest

from capsnet import autograd, capsules, nd

LENGTHS = [[0.5, 0.3, 0.05], [0.2, 0.6, 0.95]]


def margin(labels, *arguments, **options):
    return capsules.MarginLoss(**options)(nd.array(LENGTHS), labels, *arguments).asnumpy().tolist()


@pytest.mark.parametrize(
    "labels",
    [
        nd.array([0, 2]),
        nd.array([0, 2], dtype="int64"),
        nd.array([[0], [2]]),
        nd.array([[1, 0, 0], [0, 0, 1]]),
    ],
)
def test_the_terms_are_squared_and_summed_over_classes(labels):
    assert margin(labels) == pytest.approx([0.4**2 + 0.2**2 / 2, (0.1**2 + 0.5**2) / 2])


def test_several_classes_can_be_present():
    assert margin(nd.array([[1, 1, 0], [0, 0, 0]])) == pytest.approx(
        [0.4**2 + 0.6**2, (0.1**2 + 0.5**2 + 0.85**2) / 2]
    )


def test_margins_and_weights_can_be_set():
    found = margin(nd.array([0, 2]), nd.array([[2], [1]]), present=1, absent=0.25, absent_weight=2)
    assert found == pytest.approx([2 * (0.5**2 + 2 * 0.05**2), 2 * 0.35**2 + 0.05**2], rel=1e-5)


def test_the_gradient_pulls_the_labelled_length_up_and_the_others_down():
    lengths = nd.array(LENGTHS)
    lengths.attach_grad()
    with autograd.record():
        loss = capsules.MarginLoss()(lengths, nd.array([0, 2]))
    loss.backward(nd.array([1, 3]))
    np.testing.assert_allclose(lengths.grad.asnumpy(), [[-0.8, 0.2, 0], [0.3, 1.5, 0]], atol=1e-6)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 3], "from 0 to 2 as labels, got 3"),
        ([-1, 0], "got -1"),
        ([0.5, 1], "got 0.5"),
        ([np.nan, 1], "got nan"),
        ([[0, 2, 0], [1, 0, 0]], "multi-hot labels from 0 to 1, got 2"),
        ([0, 1, 2], r"labels of shape \(2,\) or \(2, 3\)"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        margin(nd.array(labels))


def test_capsules_in_place_of_lengths_are_refused():
    with pytest.raises(ValueError, match=r"nd\.norm"):
        capsules.MarginLoss()(nd.ones((2, 3, 4)), nd.array([0, 1]))


def test_a_flat_sample_weight_is_one_for_each_row():
    lengths, labels = nd.array([[0.5, 0.3], [0.2, 0.6]]), nd.array([0, 1])
    weighted = capsules.MarginLoss()(lengths, labels, nd.array([2, 0]))
    assert weighted.asnumpy() == pytest.approx([2 * (0.4**2 + 0.5 * 0.2**2), 0])

import math

import pytest

from capsnet import metric, nd


def test_accuracy_is_weighted_by_sample_and_resets():
    accuracy = metric.Accuracy()
    accuracy.update(nd.array([0, 1, 1]), nd.array([[9, 0], [0, 9], [0, 9]]))
    accuracy.update(nd.array([[0]]), nd.array([1]))
    assert accuracy.get_name_value() == [("accuracy", 0.75)]
    accuracy.reset()
    assert math.isnan(accuracy.get()[1])


def test_labels_must_match_predictions():
    with pytest.raises(ValueError, match=r"\(1,\) do not match .* \(3, 2\)"):
        metric.Accuracy().update(nd.zeros(1), nd.zeros((3, 2)))

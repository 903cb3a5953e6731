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


def test_top_k_accuracy_with_k_of_one_is_the_accuracy_even_in_a_tie():
    both = metric.create(["acc", metric.TopKAccuracy(1)])
    both.update(nd.array([0, 1, 2]), nd.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]]))
    assert both.get() == (["accuracy", "top_k_accuracy_1"], [2 / 3, 2 / 3])
    assert both.get_metric(1).top_k == 1


def test_perplexity_takes_sequences_and_a_padding_label_outside_the_classes():
    perplexity = metric.Perplexity(ignore_label=-1, axis=1)
    perplexity.update(nd.array([[1, -1, 0]]), nd.array([[[0.5, 0.1, 0.125], [0.5, 0.9, 0.875]]]))
    assert perplexity.get()[1] == pytest.approx(4)


def test_a_custom_metric_may_ignore_outputs_and_cannot_change_them():
    def doubled(label, pred):
        pred *= 2
        return pred.sum()

    custom, pred = metric.np(doubled, allow_extra_outputs=True), nd.ones(2)
    custom.update([pred], [pred, nd.zeros(1)])
    assert (custom.get(), float(pred.sum())) == (("doubled", 4), 2)


@pytest.mark.parametrize(
    ("name", "labels", "shape", "message"),
    [
        ("acc", [0], (3, 2), r"\(1,\) do not match .* \(3, 2\)"),
        ("mse", [0, 0], (2, 2), "do not match"),
        ("ce", [0, 0], (2,), "do not match"),
        ("ce", [0, -1], (2, 2), "from 0 to 1, got -1"),
        ("f1", [0, 2], (2, 2), "labels of 0 and 1"),
        ("auc", [0], (1,), "one of acc, accuracy"),
    ],
)
def test_bad_input_is_named(name, labels, shape, message):
    with pytest.raises(ValueError, match=message):
        metric.create(name).update(nd.array(labels), nd.zeros(shape))

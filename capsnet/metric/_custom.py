"""Metrics that are made from functions, names and other metrics."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from capsnet._devices import Array
from capsnet.metric._base import BY_NAME, EvalMetric, Names, listed, register


class CustomMetric(EvalMetric):
    """The mean of `feval(label, pred)`, which gets NumPy arrays.

    It returns a number for the batch, or a sum and a count. With `allow_extra_outputs`, the
    predictions beyond the last array of labels are left out.
    """

    def __init__(
        self,
        feval: Callable[[Array, Array], Any],
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if name is None:
            name = getattr(feval, "__name__", "custom")
            name = f"custom({name})" if name == "<lambda>" else name
        super().__init__(str(name), output_names, label_names)
        self._feval, self._allow_extra_outputs = feval, allow_extra_outputs

    def update(self, labels: Any, preds: Any) -> None:
        if self._allow_extra_outputs:
            preds = listed(preds)[: len(listed(labels))]
        super().update(labels, preds)

    def _measure(self, label: Array, pred: Array) -> tuple[float, int]:
        # The function may write to its arguments.
        result = self._feval(label.copy(), pred.copy())
        return result if isinstance(result, tuple) else (result, 1)


@register
class CompositeEvalMetric(EvalMetric):
    """Several metrics, each anything that `create` takes. `get` gives two lists."""

    def __init__(
        self,
        metrics: Iterable[Any] | None = None,
        name: str = "composite",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.metrics: list[EvalMetric] = []
        super().__init__(name, output_names, label_names)
        self.metrics += map(create, metrics or ())

    def add(self, metric: Any) -> None:
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        return self.metrics[index]

    def reset(self) -> None:
        for metric in self.metrics:
            metric.reset()

    def update(self, labels: Any, preds: Any) -> None:
        for metric in self.metrics:
            metric.update(labels, preds)

    def update_dict(self, label: Mapping[str, Any], pred: Mapping[str, Any]) -> None:
        labels = {name: label[name] for name in self.label_names or label}
        preds = {name: pred[name] for name in self.output_names or pred}
        for metric in self.metrics:
            metric.update_dict(labels, preds)

    def get(self) -> tuple[list[str], list[float]]:
        figures = [figure for metric in self.metrics for figure in metric.get_name_value()]
        return [name for name, _ in figures], [value for _, value in figures]


BY_NAME["composite"] = CompositeEvalMetric


def np(
    numpy_feval: Callable[[Array, Array], Any],
    name: str | None = None,
    allow_extra_outputs: bool = False,
) -> CustomMetric:
    """The `CustomMetric` of a function of NumPy arrays."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)


def create(metric: Any, *args: Any, **kwargs: Any) -> EvalMetric:
    """A metric from its name, a function or a list of those, made with the other arguments."""
    if isinstance(metric, EvalMetric) and not (args or kwargs):
        return metric
    if isinstance(metric, list):
        return CompositeEvalMetric([create(each, *args, **kwargs) for each in metric])
    if callable(metric) and not isinstance(metric, type):
        return CustomMetric(metric, *args, **kwargs)
    if not isinstance(metric, str) or metric.lower() not in BY_NAME:
        raise ValueError(
            f"expected a metric alone, a function, or one of {', '.join(sorted(BY_NAME))}, "
            f"got {metric!r}"
        )
    return BY_NAME[metric.lower()](*args, **kwargs)

"""Running figures over batches, with MXNet's definitions. Each `update` waits for a GPU."""

from capsnet.metric._base import EvalMetric, check_label_shapes, register
from capsnet.metric._classes import (
    F1,
    Accuracy,
    CrossEntropy,
    NegativeLogLikelihood,
    Perplexity,
    TopKAccuracy,
)
from capsnet.metric._custom import CompositeEvalMetric, CustomMetric, create, np
from capsnet.metric._values import MAE, MSE, RMSE, Loss

__all__ = [
    "F1",
    "MAE",
    "MSE",
    "RMSE",
    "Accuracy",
    "CompositeEvalMetric",
    "CrossEntropy",
    "CustomMetric",
    "EvalMetric",
    "Loss",
    "NegativeLogLikelihood",
    "Perplexity",
    "TopKAccuracy",
    "check_label_shapes",
    "create",
    "np",
    "register",
]

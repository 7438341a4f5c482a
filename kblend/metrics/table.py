"""One record for each metric."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from kblend.errors import KblendError, unknown
from kblend.metrics import formulas as f
from kblend.metrics.losses import Loss, Quantile, Squared
from kblend.task import Array

Formula = Callable[[Array, Array, Array | None], float]
Tally = Callable[[Array, Array, Array], Array]
# What a submission holds. It also selects the decision rule.
Takes = Literal["ranking", "probabilities", "labels", "grades", "lists", "numbers", "scores"]


@dataclass(frozen=True)
class Metric:
    name: str
    takes: Takes
    higher_is_better: bool
    formula: Formula | None = None
    tally: Tally | None = None  # in place of a formula, for a metric of the confusion matrix
    over_labels: bool = False  # on a multilabel task, the labels stand in for the tally's classes
    two_classes_only: bool = False
    whole_table: bool = False  # the formula takes all targets at once, and is not a mean over them
    top: int = 0  # the length of a submitted list
    loss: Loss = field(default_factory=Squared)  # the stand-in on numbers; classes always use log loss
    relative: int = 0  # the stand-in divides each row's loss by |label| to this power
    mse_power: float = 0  # the score is the mean squared error to this power
    logarithmic: bool = False  # errors count in log1p space
    loose: bool = False  # the stand-in fits badly, so choices go by the metric itself
    order_only: bool = False  # any increasing function of the predictions scores the same


_METRICS = (
    Metric("auc", "ranking", True, f.auc, order_only=True),
    Metric("gini", "ranking", True, f.gini, order_only=True),
    Metric("average_precision", "ranking", True, f.average_precision, order_only=True),
    Metric("logloss", "probabilities", False, f.logloss),
    Metric("brier", "probabilities", False, f.brier),
    Metric("accuracy", "labels", True, tally=f.accuracy),
    Metric("balanced_accuracy", "labels", True, tally=f.balanced_accuracy),
    Metric("f1", "labels", True, tally=f.f1, two_classes_only=True),
    Metric("f1_macro", "labels", True, tally=f.f1_macro, over_labels=True),
    Metric("f1_micro", "labels", True, tally=f.f1_micro, over_labels=True),
    Metric("f1_weighted", "labels", True, tally=f.f1_weighted, over_labels=True),
    Metric("mcc", "labels", True, tally=f.mcc),
    Metric("qwk", "grades", True, f.qwk),
    Metric("rmse", "numbers", False, f.rmse, mse_power=0.5),
    Metric("mse", "numbers", False, f.mse, mse_power=1),
    Metric("rmsle", "numbers", False, f.rmsle, logarithmic=True),
    Metric("mae", "numbers", False, f.mae, loss=Quantile()),
    Metric("medae", "numbers", False, f.medae, loss=Quantile(), loose=True),
    Metric("mape", "numbers", False, f.mape, loss=Quantile(), relative=1),
    Metric("smape", "numbers", False, f.smape, loss=Quantile(), relative=1, loose=True),
    Metric("rmspe", "numbers", False, f.rmspe, relative=2),
    Metric("r2", "numbers", True, f.r2),
    Metric("pearson", "numbers", True, f.pearson),
    Metric("spearman", "numbers", True, f.spearman, loose=True, order_only=True),
)
METRICS = {metric.name: metric for metric in _METRICS}
NAMES = (*METRICS, "map@K", "pinball@Q")

_SPELLINGS = {
    "roc_auc": "auc",
    "roc_auc_ovr": "auc",
    "log_loss": "logloss",
    "brier_score_loss": "brier",
    "matthews_corrcoef": "mcc",
    "quadratic_weighted_kappa": "qwk",
    "root_mean_squared_error": "rmse",
    "mcrmse": "rmse",
    "mean_squared_error": "mse",
    "root_mean_squared_log_error": "rmsle",
    "mean_absolute_error": "mae",
    "median_absolute_error": "medae",
    "mean_absolute_percentage_error": "mape",
}


def named(name: str) -> Metric:
    """The metric with this name, in kblend's spelling or scikit-learn's."""
    key = name.strip().lower().replace("-", "_").removeprefix("neg_").removesuffix("_score")
    family, _, parameter = key.partition("@")
    if family == "map":
        if not parameter.isdecimal() or int(parameter) < 1:
            raise KblendError(f"{name} needs the length of the lists, as in map@3.")
        return Metric(key, "lists", True, f.mean_average_precision, top=int(parameter))
    if family == "pinball":
        if not parameter.replace(".", "", 1).isdecimal() or not 0 < float(parameter) < 1:
            raise KblendError(f"{name} needs a quantile between 0 and 1, as in pinball@0.9.")
        quantile = float(parameter)
        return Metric(key, "numbers", False, partial(f.pinball, quantile=quantile), loss=Quantile(quantile))
    key = _SPELLINGS.get(key, key)
    if key not in METRICS:
        raise unknown("metric", name, NAMES)
    return METRICS[key]

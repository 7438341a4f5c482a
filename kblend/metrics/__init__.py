"""Metrics: the table of records, and the choice of one for a task."""

from collections.abc import Callable
from typing import Any

from kblend.errors import KblendError
from kblend.metrics.custom import custom
from kblend.metrics.scorer import Scorer
from kblend.metrics.table import METRICS, NAMES, Metric, named
from kblend.task import Task

__all__ = ["METRICS", "NAMES", "Metric", "MetricLike", "Scorer", "assumed", "check_fits", "chosen", "resolve"]

OF_CLASSES = ("labels", "lists", "probabilities", "ranking")
MetricLike = str | Callable[..., Any] | Metric


def chosen(metric: MetricLike | None, direction: str | None, takes: str | None) -> Metric | None:
    """The metric that the user named, if any."""
    if metric is None and (direction or takes):
        raise KblendError(
            "--direction and --metric-takes describe your own function. Add --metric module:function."
        )
    return None if metric is None else resolve(metric, direction, takes)


def resolve(metric: MetricLike, direction: str | None = None, takes: str | None = None) -> Metric:
    """The record for a name, for 'module:function' or for a function."""
    if callable(metric) or (isinstance(metric, str) and ":" in metric):
        return custom(metric, direction, takes)
    record = named(metric) if isinstance(metric, str) else metric
    if takes is not None or (
        direction is not None and direction.startswith("max") != record.higher_is_better
    ):
        raise KblendError(
            f"--direction and --metric-takes are for your own function. Drop them for {record.name}."
        )
    return record


def assumed(task: Task, sample_holds: str, hard_labels: bool = False) -> Metric:
    """The metric to use when none is named, provided that the sample submission can hold its values."""
    if sample_holds != "anything":
        choices = "map@3" if sample_holds == "lists" else "accuracy, f1, f1_macro, qwk or auc"
        raise KblendError(
            f"The sample submission holds {sample_holds}, so the contest's metric cannot be assumed. "
            f"Name it with --metric, such as {choices}."
        )
    if hard_labels:
        raise KblendError(
            "The models give labels, not probabilities, so the contest's metric cannot be assumed. "
            "Name it with --metric, such as accuracy, f1_macro or map@3."
        )
    return METRICS[{"multiclass": "logloss", "regression": "rmse"}.get(task.kind, "auc")]


def check_fits(metric: Metric, task: Task) -> None:
    """Refuse a metric that means nothing on this task."""
    if metric.takes == "lists" and task.kind != "multiclass":
        need = "a column for each class, or top-K lists"
    elif metric.takes in ("ranking", "probabilities") and task.kind == "regression":
        need = "two classes, or a column for each class"
    elif metric.takes == "numbers" and task.kind == "multiclass":
        need = "one number for each target"
    elif metric.takes == "numbers" and any(c not in (0, 1) for c in task.classes if not isinstance(c, str)):
        need = "amounts, or two classes coded as 0 and 1"
    elif metric.two_classes_only and len(task.classes) != 2:
        need = "two classes (with more, use f1_macro, f1_micro or f1_weighted)"
    else:
        return
    raise KblendError(
        f"{metric.name} needs {need}, but the labels and predictions make this a {task.kind} task. "
        "Choose another --metric, or check --target and --pred."
    )

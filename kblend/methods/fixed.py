"""Fusers with weights that the user fixes: set up from the options, with labels or without."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kblend.batches import Source
from kblend.errors import KblendError, some, unknown
from kblend.methods import FUSERS
from kblend.methods.base import Fitted
from kblend.methods.fusers import Average, Meaning, meaning_of
from kblend.methods.voting import TIES, VOTES, ByPosition, Vote
from kblend.metrics import Metric
from kblend.spaces import Quantiles
from kblend.task import Array, Label, Task

_MOST_FRACTIONAL_LABELS = 20


@dataclass(frozen=True)
class Fusion:
    """A fuser, ready for predictions of one kind."""

    method: str
    fitted: Fitted
    task: Task  # it gains a class when rejected rows get a label of their own


def fusion(
    method: str,
    values: Array,
    names: tuple[str, ...],
    task: Task,
    weights: Array | None,
    metric: Metric | None,
    seed: int,
    batch: bool = True,
    **options: Any,
) -> Fusion:
    """Set up `method` for these (models, rows, columns) values, or refuse it. "auto" goes by them."""
    if method == "auto":
        method = _obvious_method(values, names, task, metric)
    weights = _shares(weights, names, method)
    if task.kind == "lists":
        if method not in ("rank", "vote"):
            raise KblendError(
                f"The files hold top-K lists, which have no {method}. Drop --method to fuse by position."
            )
        return Fusion(
            "rank", ByPosition(weights, metric.top if metric and metric.top else values.shape[2]), task
        )
    if method in VOTES:
        return _vote(
            method, values, names, task, weights, seed, **({} if batch else {"ties": "first"}) | options
        )
    if task.kind == "labels":
        raise KblendError(
            f"The files hold labels ({some(task.classes, 3)}), which have no {method}. Use --method vote."
        )
    if method == "rank" and metric and metric.takes in ("numbers", "probabilities") and not metric.order_only:
        raise KblendError(f"Ranks lose the scale that {metric.name} measures. Use --method mean or log.")
    power = float(options.get("power", 2.0))
    if not np.isfinite(power):
        raise KblendError(f"--power is {power}. Give a finite number, such as 2.")
    quantiles = Quantiles.of(values) if method == "rank" and not batch else None
    average = Average(method, weights, meaning(task, values), power, quantiles)
    average.check(values, names)
    return Fusion(method, average, task)


def meaning(task: Task, values: Array) -> Meaning:
    known: dict[str, Meaning] = {"multiclass": "classes", "regression": "numbers", "labels": "numbers"}
    if task.kind == "scores":
        return meaning_of(values)
    return known.get(task.kind, "probabilities")


def fuse(
    predictions: Sequence[Any],
    method: str = "mean",
    weights: Sequence[float] | None = None,
    *,
    seed: int = 0,
    **options: Any,
) -> Array:
    """Fuse plain arrays of one shape, row by row, into an array of that shape.

    Options: `power` for "power"; `ties` ("random" or "first") for "vote"; for "majority", `reject` (a label)
    or `fallback` (the position of an array).
    """
    if method not in FUSERS:
        raise unknown("fuser", method, FUSERS)
    check_options(method, options, FUSERS[method])
    arrays = [np.asarray(array) for array in predictions]
    shapes = {array.shape for array in arrays}
    if len(shapes) != 1 or not arrays[0].size or not arrays[0].ndim:
        raise KblendError(f"fuse needs arrays of one shape, with rows, but got {some(shapes) or 'none'}.")
    indexes = [p.index for p in predictions if hasattr(getattr(p, "index", None), "equals")]
    if any(not index.equals(indexes[0]) for index in indexes):
        raise KblendError(
            "The pandas indexes differ, and fuse goes by position. Use kblend.Pool, which aligns them."
        )
    stacked = np.stack(arrays).reshape(len(arrays), len(arrays[0]), -1)
    if stacked.dtype.kind in "OUS" and np.any(
        (stacked != stacked) | np.equal(stacked.astype(object), np.array(None))
    ):
        raise KblendError("The predictions hold missing labels. Fill them, or drop those rows.")
    task, values = Task("scores"), stacked
    if stacked.dtype.kind in "OUS" or (stacked.dtype.kind == "b" and method in VOTES):
        classes, values = np.unique(stacked, return_inverse=True)
        task, values = Task("labels", classes=tuple(classes.tolist())), values.reshape(stacked.shape)
    elif not np.isfinite(stacked).all():
        raise KblendError("The predictions hold NaN or infinity. Fill them, or drop those rows.")
    names = tuple(f"array {at}" for at in range(len(arrays)))
    if options.get("fallback") is not None:
        options["fallback"] = f"array {options['fallback']}"
    given = None if weights is None else np.asarray(weights, float)
    values = values.astype(float)
    ready = fusion(method, values, names, task, given, None, seed, **options)
    fused = np.vstack([ready.fitted.predict(batch) for batch in Source(values).batches()])
    if task.kind == "labels":
        fused = ready.task.labels_at(fused)
    elif method in VOTES and stacked.dtype.kind in "iu" and not (fused % 1).any():
        fused = fused.astype(np.int64)
    return fused.reshape(arrays[0].shape)


def check_options(method: str, given: dict[str, Any], accepted: Sequence[str]) -> None:
    """Refuse an option that the method would ignore."""
    for name in given:
        if name not in accepted:
            takes = (
                ", ".join("--" + option.replace("_", "-") for option in accepted) or "no options of its own"
            )
            raise KblendError(
                f"--{name.replace('_', '-')} means nothing to the {method} method, which takes {takes}."
            )


def _shares(weights: Array | None, names: tuple[str, ...], method: str) -> Array:
    if weights is None:
        return np.full(len(names), 1 / len(names))
    if weights.shape != (len(names),):
        raise KblendError(f"There are {weights.size} weights for {len(names)} models. Give one for each.")
    if not np.isfinite(weights).all() or weights.sum() <= 0:
        raise KblendError(f"The weights are {some(weights)}. Give finite numbers whose sum is above 0.")
    if weights.min() < 0 and method not in ("mean", "rank", "log"):
        raise KblendError(f"The {method} method takes no negative weight. Use --method mean, rank or log.")
    return weights / weights.sum()


def _obvious_method(values: Array, names: tuple[str, ...], task: Task, metric: Metric | None) -> str:
    if task.kind in ("labels", "lists"):
        return "vote"
    if metric is not None and metric.order_only:
        return "rank"
    whole = [not (model % 1).any() for model in values]
    if all(whole) and (metric is None or metric.takes in ("labels", "grades")):
        if metric is not None or (values.min() >= 0 and values.max() <= 1):
            return "vote"
        raise KblendError(
            f"{some(names, 3)} hold whole numbers, which may be classes or amounts. "
            "Add --method vote for classes, or --method mean for amounts."
        )
    # Mean sizes, and not spreads: a cautious model is on the same scale as a bold one.
    sizes = np.array([np.abs(model).mean() for model in values])
    within = np.array([model.min() >= 0 and model.max() <= 1 for model in values])
    beyond = np.array([model.min() < -0.5 or model.max() > 1.5 for model in values])
    if sizes.max() > 3 * sizes.min() or (within.any() and beyond.any()):
        low, high = (
            (within.argmax(), beyond.argmax())
            if within.any() and beyond.any()
            else (sizes.argmin(), sizes.argmax())
        )
        spans = (f"{names[m]} runs from {values[m].min():.4g} to {values[m].max():.4g}" for m in (low, high))
        raise KblendError(
            f"The files are on different scales: {' and '.join(spans)}. "
            "Add --method rank if only the order counts, or --method mean to average them as they are."
        )
    return "mean"


def _vote(
    method: str,
    values: Array,
    names: tuple[str, ...],
    task: Task,
    weights: Array,
    seed: int,
    ties: str = "random",
    reject: Label | None = None,
    fallback: str | None = None,
) -> Fusion:
    if ties not in TIES:
        raise unknown("tie rule", ties, TIES)
    if reject is not None and fallback is not None:
        raise KblendError("A rejected row gets --reject's label or --fallback's, not both. Drop one.")
    if fallback is not None and fallback not in names:
        raise unknown("model", fallback, names)
    if task.kind in ("scores", "regression"):
        for name, model in zip(names, values, strict=True):
            if (model % 1).any() and len(np.unique(model)) > min(_MOST_FRACTIONAL_LABELS, len(model) / 2 + 2):
                raise KblendError(f"{name} holds scores, and a vote needs labels. Use --method mean or rank.")
    code = None
    if reject is not None:
        code, task = _rejection_code(reject, task)
    kind = "numbers" if task.kind == "scores" else meaning(task, values)
    stand_in = None if fallback is None else names.index(fallback)
    return Fusion(method, Vote(weights, seed, ties, method == "majority", code, stand_in, kind), task)


def _rejection_code(label: Label, task: Task) -> tuple[float, Task]:
    if not task.classes:
        try:
            return float(np.asarray_chkfinite(float(label))), task
        except ValueError:
            raise KblendError(
                f"--reject is {label!r}, but the labels are numbers. Give a number, such as -1."
            ) from None
    spellings = [str(known) for known in task.classes]
    if str(label) in spellings:
        return spellings.index(str(label)), task
    if task.kind != "labels":
        raise unknown("class", str(label), spellings)
    return len(spellings), replace(task, classes=(*task.classes, label))

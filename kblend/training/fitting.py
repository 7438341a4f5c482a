"""Fit one base model on each fold's training rows, and predict the rows that it did not see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from threadpoolctl import ThreadpoolController

from kblend import parallel
from kblend.errors import KblendError
from kblend.metrics import formulas
from kblend.task import Array, Kind, Task
from kblend.training.encoding import encoder
from kblend.training.models import BaseModel
from kblend.training.probabilities import Probabilities
from kblend.training.splits import Split


@dataclass(frozen=True)
class Data:
    features: Any  # a pandas frame, an array or a sparse matrix
    y: Array  # (rows, targets): numbers, or positions in `classes`
    classes: Array | None  # None for regression
    test: Any = None

    def task(self, targets: Sequence[str] = ("target",)) -> Task:
        if self.classes is None:
            return Task("regression", tuple(targets))
        kind: Kind = (
            "multilabel" if len(targets) > 1 else "binary" if len(self.classes) == 2 else "multiclass"
        )
        return Task(kind, tuple(targets), tuple(self.classes.tolist()))

    def loss(self, predictions: Array, rows: Array) -> float:
        """Log loss or squared error of the predictions for `rows`."""
        y = self.y[rows]
        if self.classes is not None and len(self.classes) > 2:
            return formulas.logloss(y[:, 0], predictions, None)
        formula = formulas.mse if self.classes is None else formulas.logloss
        return formula(y.ravel(), predictions.ravel(), None)


@dataclass(frozen=True)
class Fit:
    """A base model with its preprocessing, fitted to some rows."""

    encoder: Any
    estimators: list[Any]  # one for each target
    classes: Array | None

    def predict(self, features: Any) -> Array:
        """(rows, columns): a column for each target, or for each of three or more classes."""
        table = features if self.encoder is None else self.encoder.transform(features)
        values = np.column_stack([self._of_target(estimator, table) for estimator in self.estimators])
        if not np.isfinite(values).all():
            raise KblendError("It predicted NaN or infinity. Check its parameters.")
        return values

    def _of_target(self, estimator: Any, table: Any) -> Array:
        if self.classes is None:
            return np.asarray(estimator.predict(table), float)
        # A rare class may be absent from the fitted rows.
        probabilities = np.zeros((table.shape[0], len(self.classes)))
        columns = [self.classes.tolist().index(label) for label in estimator.classes_.tolist()]
        probabilities[:, columns] = estimator.predict_proba(table)
        return probabilities[:, 1] if len(self.classes) == 2 else probabilities


@dataclass(frozen=True)
class Scheme:
    """How the fits are made, and how their test predictions become one."""

    refit: bool = False
    fold_weights: str | Sequence[float] | None = None  # "loss", or a number for each fold
    hard: bool = False
    keep_fits: bool = False

    def check(self, split: Split) -> None:
        weights = self.fold_weights
        if weights is None:
            return
        if self.refit:
            raise KblendError("A refit has no folds to weigh. Drop --fold-weights, or use --no-refit.")
        if isinstance(weights, str):
            usable = weights == "loss"
        else:
            usable = len(weights) == len(split.held) and min(weights) >= 0 and 0 < sum(weights) < np.inf
        if not usable:
            raise KblendError(
                f"--fold-weights is {weights}. Give loss, or {len(split.held)} non-negative number(s), "
                "one for each fold model."
            )


@dataclass(frozen=True)
class CrossFit:
    oof: Array  # NaN in rows that are never held out
    test: Array | None
    fits: list[Fit]  # those that predict new rows, if kept
    weights: Array  # of each of those


def cross_fit(
    model: BaseModel, data: Data, split: Split, scheme: Scheme, advance: Callable[[], None] = lambda: None
) -> CrossFit:
    refit = scheme.refit and (data.test is not None or scheme.keep_fits)
    folds: list[int | None] = [*split.held, None] if refit else [*split.held]
    results = []
    for result in parallel.run(_fit_fold, _Job(model, data, split, scheme), folds):
        results.append(result)
        advance()
    rows = [split.folds == fold for fold in split.held]
    held_out = [values for values, _, _ in results if values is not None]
    oof = np.full((len(data.y), held_out[0].shape[1]), np.nan)
    for mask, values in zip(rows, held_out, strict=True):
        oof[mask] = values
    if refit:
        results = results[-1:]
    if isinstance(scheme.fold_weights, str):
        weights = 1 / np.array([max(data.loss(oof[mask], mask), 1e-15) for mask in rows])
    else:
        weights = (
            np.ones(len(results)) if scheme.fold_weights is None else np.array(scheme.fold_weights, float)
        )
    tests = [values for _, values, _ in results if values is not None]
    test = np.average(tests, 0, weights) if tests else None
    return CrossFit(oof, test, [fit for _, _, fit in results if fit is not None], weights)


@dataclass(frozen=True, eq=False)
class _Job:
    model: BaseModel
    data: Data
    split: Split
    scheme: Scheme


def _fit_fold(job: _Job, fold: int | None) -> tuple[Array | None, Array | None, Fit | None]:
    """Held-out predictions, test predictions and the fit. Fold None is all rows."""
    data, scheme = job.data, job.scheme
    seen = np.arange(len(data.y)) if fold is None else job.split.training(fold)
    # OpenMP's limit is per thread, so it has to be set in the thread that fits.
    with ThreadpoolController().limit(limits=1, user_api="openmp"):
        fit = _fit(job.model, _rows(data.features, seen), data.y[seen], data.classes, scheme.hard)
        held_out = None
        if fold is not None:
            held_out = fit.predict(_rows(data.features, np.flatnonzero(job.split.folds == fold)))
        for_new_rows = fold is None or not scheme.refit
        test = fit.predict(data.test) if for_new_rows and data.test is not None else None
    return held_out, test, fit if for_new_rows and scheme.keep_fits else None


def _fit(model: BaseModel, features: Any, y: Array, classes: Array | None, hard: bool) -> Fit:
    prepare = None if model.style is None or issparse(features) else encoder(model.style, model.takes_nan)
    table = features if prepare is None else prepare.fit_transform(features)
    if classes is None:
        return Fit(prepare, [clone(model.estimator).fit(table, target) for target in y.T], None)
    return Fit(
        prepare, [Probabilities(model.estimator, hard).fit(table, classes[codes]) for codes in y.T], classes
    )


def _rows(features: Any, rows: Array) -> Any:
    return features.iloc[rows] if hasattr(features, "iloc") else features[rows]

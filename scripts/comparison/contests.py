"""A table, a metric and a pool size: one contest to blend for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import kblend
from comparison.tables import TABLES
from kblend.metrics import Scorer, resolve
from kblend.task import Array

SCORE_METRICS = ("auc", "logloss", "rmse", "mae")
_METRICS = {
    "binary": ("auc", "logloss", "accuracy", "f1"),
    "multiclass": ("logloss", "accuracy", "balanced_accuracy"),
    "regression": ("rmse", "mae"),
    "graded": ("rmse", "mae", "qwk"),
}
SIZES = {"16 models": (None, None), "3 models": (("lgbm", "xgb", "mlp"), None), "400 rows": (None, 400)}


@dataclass
class Contest:
    table: str
    size: str
    metric: str
    names: list[str]
    oof: Array  # (models, rows[, classes])
    test: Array
    y: Array
    y_test: Array
    folds: Array

    @property
    def kind(self) -> str:
        return TABLES[self.table][0].replace("graded", "regression")

    @cached_property
    def labels(self) -> Array:
        return np.union1d(self.y, self.y_test)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(resolve(self.metric), self.kind == "multiclass", tuple(self.labels.tolist()))

    @cached_property
    def oof_errors(self) -> list[float]:
        return [self.error(self.y, self.untuned(values)) for values in self.oof]

    def pool(self) -> kblend.Pool:
        oof, test = (dict(zip(self.names, values, strict=True)) for values in (self.oof, self.test))
        return kblend.Pool(oof=oof, test=test, y=self.y, folds=self.folds)

    def lift(self, test_error: float) -> float:
        single = self.error(self.y_test, self.untuned(self.test[np.argmin(self.oof_errors)]))
        return 100 * (1 - test_error / single)

    def untuned(self, scores: Array) -> Array:
        """The submission for these scores, with no fitted decision rule."""
        if self.metric in SCORE_METRICS:
            return scores.clip(1e-15, 1 - 1e-15) if self.metric == "logloss" else scores
        return scores.argmax(1) if scores.ndim == 2 else scores.round().clip(self.y.min(), self.y.max())

    def error(self, y: Array, submitted: Array) -> float:
        """How far the score is from perfect."""
        y, submitted = np.asarray(y), np.asarray(submitted)
        if self.metric not in SCORE_METRICS:
            y, submitted = np.searchsorted(self.labels, y), np.searchsorted(self.labels, submitted)
        return self.as_error(self.scorer(y[:, None], submitted.reshape(len(y), -1)))

    def as_error(self, score: float) -> float:
        return 1 - score if self.scorer.metric.higher_is_better else score


def contests(table: str, arrays: dict[str, Array]) -> Iterator[Contest]:
    names = arrays["names"].tolist()
    for size, (models, rows) in SIZES.items():
        at = [names.index(name) for name in models or names]
        for metric in _METRICS[TABLES[table][0]]:
            yield Contest(
                table,
                size,
                metric,
                [names[i] for i in at],
                arrays["oof"][at, :rows].astype(float),
                arrays["test"][at].astype(float),
                arrays["y"][:rows],
                arrays["y_test"],
                arrays["folds"][:rows],
            )

"""Aligned predictions: the one thing that every method takes."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from kblend.task import Array, Task


@dataclass(frozen=True)
class Finding:
    """Something that the user should know about the inputs."""

    kind: str
    message: str
    models: tuple[str, ...] = ()
    level: Literal["note", "warning"] = "warning"


@dataclass(frozen=True)
class Model:
    """A model that was read, whether or not it takes part in the fit."""

    name: str
    oof_source: str | None = None
    test_source: str | None = None
    left_out: str | None = None  # why it is not among Pool.names
    # Only for a model that is left out: its (rows, columns) values, on the pool's rows. `oof` may hold NaN.
    oof: Array | None = None
    test: Array | None = None


class Pool:
    """Predictions of many models, aligned, finite and read-only."""

    task: Task
    models: tuple[Model, ...]  # every model read, in the order given
    names: tuple[str, ...]  # the models that can be blended, sorted: the first axis of `oof` and `test`
    oof: Array | None  # (models, rows, columns); None without labels
    test: Array | None  # (models, test rows, columns), in the submission's row order
    y: Array | None  # (rows, targets)
    folds: Array | int | None = None  # each row's fold as 0..K-1, or how many folds to draw
    groups: Array | None = None  # whole-number codes
    time: Array | None = None  # numbers that sort as the times do
    sample_weight: Array | None = None
    features: Array | None = None  # (rows, features), float32, NaN where missing
    test_features: Array | None = None
    findings: tuple[Finding, ...] = ()
    understood: tuple[str, ...] = ()  # short lines on what was read: columns, labels, pairs, rows left out
    layout: Any = None

    def __init__(self, oof: Any = None, test: Any = None, y: Any = None, *, folds: Any = None) -> None:
        self.models = tuple(Model(name) for name in oof)
        self.names = tuple(sorted(oof))

        def stacked(arrays: Any) -> Array:
            return np.stack([np.reshape(arrays[name], (len(arrays[name]), -1)) for name in self.names])

        self.oof, self.test = stacked(oof), None if test is None else stacked(test)
        classes, codes = np.unique(y, return_inverse=True)
        if self.oof.shape[2] > 1 or len(classes) == 2:
            self.task = Task("binary" if len(classes) == 2 else "multiclass", classes=tuple(classes.tolist()))
            self.y = codes.reshape(-1, 1).astype(float)
        else:
            self.task, self.y = Task("regression"), np.asarray(y, float).reshape(-1, 1)
        self.folds = None if folds is None else np.unique(folds, return_inverse=True)[1]

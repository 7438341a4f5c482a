"""A user's own function as a metric."""

import importlib
import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kblend.errors import KblendError, unknown
from kblend.metrics.table import Metric, Takes
from kblend.task import Array

_DIRECTIONS = {
    "max": True,
    "maximize": True,
    "maximise": True,
    "min": False,
    "minimize": False,
    "minimise": False,
}
_TAKES: dict[str, Takes] = {"scores": "scores", "labels": "labels"}


@dataclass(frozen=True)
class UserFormula:
    """Calls `function(y_true, y_pred)`, and turns whatever goes wrong into a message."""

    name: str
    function: Callable[..., Any]

    def __call__(self, y: Array, predicted: Array, weights: Array | None) -> float:
        extra = {} if weights is None else {"sample_weight": weights.copy()}
        try:
            # Copies, because metric code that sorts or clips in place is common.
            return float(self.function(y.copy(), predicted.copy(), **extra))
        except Exception as error:
            raise KblendError(
                f"The metric {self.name} failed: {type(error).__name__}: {error}. It is called as "
                f"f(y_true, y_pred{', sample_weight=w' if extra else ''}) with arrays of shape "
                f"{np.shape(y)} and {np.shape(predicted)}, and must return one number. "
                "If it scores labels, add --metric-takes labels."
            ) from error


def custom(function: str | Callable[..., Any], direction: str | None, takes: str | None) -> Metric:
    """A metric from a function, or from 'module:function'."""
    name = function if isinstance(function, str) else getattr(function, "__name__", "custom")
    if direction is None:
        raise KblendError(f"Is a higher or a lower {name} better? Add --direction maximize or minimize.")
    if direction not in _DIRECTIONS:
        raise unknown("direction", direction, ("maximize", "minimize"))
    if takes is not None and takes not in _TAKES:
        raise unknown("metric input", takes, _TAKES)
    formula = UserFormula(name, _imported(function) if isinstance(function, str) else function)
    return Metric(
        name, _TAKES[takes or "scores"], _DIRECTIONS[direction], formula, whole_table=True, loose=True
    )


def _imported(reference: str) -> Callable[..., Any]:
    module, _, function = reference.rpartition(":")
    folder = os.getcwd()
    if module.endswith(".py"):
        folder, module = str(Path(module).resolve().parent), Path(module).stem
    sys.path.insert(0, folder)
    try:
        members = dict(inspect.getmembers(importlib.import_module(module), callable))
    except Exception as error:
        raise KblendError(
            f"Cannot import {module} for the metric {reference}: {type(error).__name__}: {error}. "
            "Give module:function or path/to/file.py:function."
        ) from error
    finally:
        sys.path.remove(folder)
    if function not in members:
        raise unknown(f"function in {module} named", function, (name for name in members if name[0] != "_"))
    return members[function]

"""Models that are too good to be out of fold."""

from collections.abc import Mapping

import numpy as np

from kblend.correlation import correlations, tamed
from kblend.errors import some
from kblend.inputs.options import Log
from kblend.metrics.formulas import auc
from kblend.task import Array, Task

Samples = Mapping[str, tuple[Array, Array]]  # for each model: some of its values, and their labels


def _mistakes(values: Array, y: Array, task: Task) -> float:
    """An error from 0 for a perfect model to 1 for a useless one, which calibration does not change."""
    if task.kind == "regression":
        fit = np.diagonal(correlations(tamed(values.T), tamed(y.T)))
        return float(np.sqrt(max(1 - np.mean(fit.clip(0) ** 2), 0)))
    truth = task.as_columns(y).astype(bool)
    if task.kind == "multiclass":
        chance = 1 - truth.mean(0).max()
        return float((values.argmax(1) != y[:, 0]).mean() / chance) if chance else 1.0
    areas = [auc(positive, scores, None) for scores, positive in zip(values.T, truth.T, strict=True)]
    misses = [2 * (1 - area) for area in areas if not np.isnan(area)]
    return float(np.mean(misses)) if misses else 1.0


def leaks(samples: Samples, task: Task, log: Log) -> list[str]:
    """The models that are too good to be out of fold. Those that are only suspiciously good get a warning."""
    errors = {name: _mistakes(*sample, task) for name, sample in samples.items() if len(sample[1]) >= 20}
    copies = [
        name
        for name in errors
        if np.allclose(samples[name][0], task.as_columns(samples[name][1]), 1e-6, 1e-9)
    ]
    order = sorted(errors, key=lambda name: (errors[name], name))
    # Leaks are a minority far ahead of every other model. If the next best is near perfect too, the problem
    # is easy.
    for count in range(len(order) // 2, 0, -1):
        ahead, behind = errors[order[count - 1]], errors[order[count]]
        y = samples[order[count]][1]
        rarer = (
            len(y) if task.kind == "regression" else len(y) - np.unique(y[:, 0], return_counts=True)[1].max()
        )
        if behind < 0.03 or behind * rarer < 4 or order[count] in copies:
            continue
        # Beside nothing but useless models, a good one proves nothing.
        if ahead < behind / 8 and (
            ahead < 0.01 or (ahead < 0.1 and behind < 0.85 and len(order) > 2 * count)
        ):
            return sorted({*order[:count], *copies})
        if ahead < behind / 2.5 and behind < 0.85 and len(order) > 2 * count and count <= 2:
            log.warn(
                "too_good",
                f"{some(order[:count])}: the error is {ahead / behind:.0%} of the next best model's. "
                "Check that these predictions are out of fold.",
                order[:count],
            )
            break
    soft = [name for name in order if name not in copies]
    return copies if soft and (errors[soft[0]] > 0.001 or task.kind == "regression") else []

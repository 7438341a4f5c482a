"""Rows without an OOF prediction, and the rows and models that remain."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from kblend.ranks import run_starts
from kblend.task import Array

_FEWEST_ZEROS = 8
_LEAST_KEPT = 0.75  # a model that would leave the others less than this share of their rows is left out


def unfilled(values: Array, y: Array, folds: Array | None, places: Array | None) -> Array | None:
    """The rows whose zeros were never overwritten, if any. A forest's real zeros stay.

    `y` is one column of labels; `places` lists the rows in the order in which they were saved.
    """
    zero: Any = values[:, 0] == 0 if values.shape[1] == 1 else ~values.any(1)
    count = np.count_nonzero(zero)
    if count < _FEWEST_ZEROS or count == len(zero):
        return None
    found = np.zeros(len(zero), bool)
    stretches = []
    if folds is not None:
        filled = np.bincount(folds[~zero] + 1, minlength=folds.max() + 2)
        stretches += [np.flatnonzero(folds == fold - 1) for fold in np.flatnonzero(filled == 0)]
    for order in (np.arange(len(zero)), *([] if places is None else [places])):
        starts = run_starts(zero[order])
        lengths = np.diff(starts, append=len(zero))
        long = zero[order[starts]] & (lengths >= max(_FEWEST_ZEROS, len(zero) // 100))
        stretches += [
            order[start : start + length] for start, length in zip(starts[long], lengths[long], strict=True)
        ]
    stretches = [rows for rows in stretches if len(rows) >= _FEWEST_ZEROS]
    outside = zero.copy()
    for rows in stretches:
        found[rows], outside[rows] = True, False
    share = (outside.sum() + 0.5) / (np.count_nonzero(~found) + 1)  # how often the model says 0 elsewhere
    found[:] = False
    least = _least_label(values[:, 0], y, zero) if stretches else 0.0
    for rows in stretches:
        improbable = len(rows) * np.log(share) < np.log(1e-6 / len(zero))
        found[rows] |= improbable and np.nansum(np.abs(y[rows])) > least * len(rows)
    if found.any():
        return found
    return zero if _are_scattered_gaps(values[:, 0], y, zero) else None


def _least_label(values: Array, y: Array, zero: Array) -> float:
    """The mean label above which zeros are no prediction. In a sorted file, a long run can be right."""
    rest = np.flatnonzero(~np.isnan(values + y) & ~zero)
    if not len(rest):
        return 0.0
    sizes, labels = np.abs(values[rest]), np.abs(y[rest])
    if sizes.min() > np.median(sizes) / 2:  # a model that never comes near zero did not mean it
        return 0.05 * labels.mean()
    return max(0.3 * labels.mean(), 0.7 * labels[sizes <= np.quantile(sizes, 0.25)].mean())


def _are_scattered_gaps(values: Array, y: Array, zero: Array) -> bool:
    """A real zero is the lowest prediction, so its labels are no higher than those of the next lowest."""
    known = ~np.isnan(values + y)
    rest, at_zero = np.flatnonzero(known & ~zero)[:50_000], y[known & zero]
    if len(at_zero) < len(y) / 20 or len(rest) < 25 or len(np.unique(values[rest])) < min(len(rest) / 4, 50):
        return False
    if np.quantile(values[rest], 0.1) < 0 < np.quantile(values[rest], 0.9):
        return bool(at_zero.std() > y[rest].std() / 2)
    lowest = y[rest[np.argsort(np.abs(values[rest]))[: len(rest) // 4]]]
    error = np.sqrt(np.nanvar(y) * (1 / len(at_zero) + 1 / len(lowest)))
    usual = abs(y[rest].mean())
    return bool(abs(at_zero.mean()) - abs(lowest.mean()) > 3.5 * error and abs(at_zero.mean()) > usual / 2)


def common_rows(
    present: Mapping[str, Array | None], labelled: Array, keep: Collection[str]
) -> tuple[Array, list[str]]:
    """The rows that the models share, and the models that are too sparse to share them.

    `present` marks each model's rows with a prediction; None stands for all.
    """
    masks = {name: labelled if mask is None else mask & labelled for name, mask in present.items()}
    counts = {name: np.count_nonzero(mask) for name, mask in masks.items()}
    order = sorted((name for name in masks if counts[name]), key=lambda name: (-counts[name], name))
    sparse = [name for name in masks if not counts[name]]
    if not order:
        return np.zeros_like(labelled), sparse
    typical = order[(len(order) - 1) // 2]
    shared = masks[typical].copy()
    for name in order:
        both = shared & masks[name]
        if name in keep or np.count_nonzero(both) >= _LEAST_KEPT * counts[typical]:
            shared = both
        else:
            sparse.append(name)
    return shared, sparse


def compacted(values: Array, models: list[int], rows: Array | None) -> Array:
    """`values[models][:, rows]` for ascending models, in the same memory: a copy could be too much."""
    if rows is None and len(models) == len(values):
        return values
    shape = (len(models), values.shape[1] if rows is None else len(rows), values.shape[2])
    kept = values.reshape(-1)[: np.prod(shape)].reshape(shape)
    for at, model in enumerate(models):
        kept[at] = values[model] if rows is None else values[model].take(rows, 0)
    return kept.copy() if kept.size < values.size / 4 else kept

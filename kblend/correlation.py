"""Correlations that are safe on constant and on huge values."""

import numpy as np

from kblend.task import Array


def correlations(one: Array, other: Array | None = None) -> Array:
    """Pearson's r between the rows of two matrices; 0 for a constant row."""

    def standard(rows: Array) -> Array:
        rows = rows / np.maximum(np.abs([rows.min(1), rows.max(1)]).max(0), 1e-30, dtype=float)[:, None]
        rows -= rows.mean(1, keepdims=True)
        norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
        rows /= np.where(norms > 1e-11, norms, np.inf)
        return rows

    ours = standard(one)
    return ours @ (ours if other is None else standard(other)).T


def tamed(values: Array) -> Array:
    """A float64 copy with the extremes along the second axis clipped, so that none decides a correlation."""
    ordered = np.sort(values[:, :: max(1, values.shape[1] // 500)], 1)
    cut = 1 + ordered.shape[1] // 500 if ordered.shape[1] >= 50 else 0
    low, high = ordered[:, [cut]], ordered[:, [-1 - cut]]
    return np.where(low < high, values.clip(low, high), values).astype(float, copy=False)


def between_models(values: Array) -> Array:
    """Of (models, rows, columns) values. Columns are centred, so class priors do not count as agreement."""
    centred = values - values.mean(1, keepdims=True, dtype=float)
    centred *= np.ptp(values, axis=1, keepdims=True) > 0
    return correlations(centred.reshape(len(values), -1)).clip(-1, 1)

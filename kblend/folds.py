"""Split rows into folds."""

import numpy as np

from kblend.errors import KblendError
from kblend.task import Array


def draw_folds(
    rows: int,
    count: int,
    *,
    seed: int,
    strata: Array | None = None,
    groups: Array | None = None,
    time: Array | None = None,
) -> Array:
    """Each row's fold, from 0. Groups stay whole; times give consecutive blocks, with ties kept together."""
    if count < 2:
        raise KblendError(f"--folds is {count}, but a held-out score needs 2 folds or more.")
    random = np.random.default_rng(seed)
    if time is not None:
        if groups is not None:
            raise KblendError(
                "Folds follow --time or --groups, not both. Drop one, or give --folds a column."
            )
        folds = _consecutive(np.unique(time, return_inverse=True)[1], count)
    elif groups is not None:
        codes = np.unique(groups, return_inverse=True)[1]
        folds = _consecutive(random.permutation(codes.max() + 1)[codes], count)
    else:
        order = random.permutation(rows)
        if strata is not None:
            order = order[np.argsort(strata[order], kind="stable")]
        folds = np.empty(rows, np.intp)
        folds[order] = np.arange(rows) % count
    if not folds.any():
        unit = "time" if time is not None else "group" if groups is not None else "row"
        raise KblendError(f"There is only one {unit}, so nothing can be held out. Give more than one.")
    return folds


def _consecutive(codes: Array, count: int) -> Array:
    """Cut the codes, in order, into about equal shares of the rows."""
    sizes = np.bincount(codes)
    middles = (np.cumsum(sizes) - sizes / 2) / len(codes)
    return np.unique((middles * count).astype(np.intp), return_inverse=True)[1][codes]

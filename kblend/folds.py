"""Split rows into folds."""

import numpy as np

from kblend.errors import KblendError
from kblend.parallel import threaded
from kblend.pool import Pool
from kblend.task import Array

DEFAULT_FOLDS = 5
_MOST_FOLDS = 25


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
        for fold in range(count):
            folds[order[fold::count]] = fold
    if not folds.any():
        unit = "time" if time is not None else "group" if groups is not None else "row"
        raise KblendError(f"There is only one {unit}, so nothing can be held out. Give more than one.")
    return folds


def _consecutive(codes: Array, count: int) -> Array:
    """Cut the codes, in order, into about equal shares of the rows."""
    sizes = np.bincount(codes)
    middles = (np.cumsum(sizes) - sizes / 2) / len(codes)
    return np.unique((middles * count).astype(np.intp), return_inverse=True)[1][codes]


def folds_of(pool: Pool, strata: Array | None, seed: int) -> tuple[Array, str]:
    """Each row's fold, and how the folds came about, in words."""
    assert pool.y is not None
    given = pool.folds
    if (
        isinstance(given, np.ndarray)
        and given.any()
        and pool.time is None
        and (pool.groups is None or not splits_groups(given, pool.groups))
    ):
        count = int(given.max()) + 1
        if count <= _MOST_FOLDS:
            return given, f"the models' own {count} folds"
        return given % 10, f"the models' own {count} folds, merged into 10"
    count = given if isinstance(given, int) else DEFAULT_FOLDS
    if count > _MOST_FOLDS:
        raise KblendError(
            f"--folds is {count}. Give at most {_MOST_FOLDS}: more take longer and tell no more."
        )
    folds = draw_folds(len(pool.y), count, seed=seed, strata=strata, groups=pool.groups, time=pool.time)
    count = int(folds.max()) + 1
    if pool.time is not None:
        return folds, f"{count} blocks of time, each predicted from the earlier ones"
    kind = "grouped" if pool.groups is not None else "random" if strata is None else "stratified"
    unusable = ""
    if isinstance(given, np.ndarray):
        unusable = f", as the models' own {'split groups' if given.any() else 'are a single holdout'}"
    return folds, f"{count} {kind} folds{unusable}"


def shuffled_by_fold(folds: Array, seed: int) -> tuple[Array, Array]:
    """The rows, sorted by fold and shuffled within each, and the edges between the folds."""
    small = folds.astype(np.uint8)

    def shuffled(fold: int) -> Array:
        return np.random.default_rng([seed, fold]).permutation(np.flatnonzero(small == fold))

    parts = threaded(shuffled, range(int(small.max()) + 1))
    return np.concatenate(parts), np.cumsum([0, *map(len, parts)])


def splits_groups(folds: Array, groups: Array) -> bool:
    """Whether some group lies in two folds. Groups are codes from 0."""
    fold_of_group = np.empty(groups.max() + 1, folds.dtype)
    fold_of_group[groups] = folds
    return bool((fold_of_group[groups] != folds).any())

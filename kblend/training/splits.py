"""Which rows each fit learns from, and which it predicts."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kblend.errors import KblendError
from kblend.folds import DEFAULT_FOLDS, draw_folds, splits_groups
from kblend.task import Array
from kblend.training.saving import NO_FOLD


@dataclass(frozen=True, eq=False)
class Split:
    folds: Array  # each row's fold; NO_FOLD for rows that are only learned from
    description: str
    forward: bool = False  # a fold learns only from earlier ones

    @property
    def held(self) -> list[int]:
        return [fold for fold in np.unique(self.folds).tolist() if fold != NO_FOLD]

    def training(self, fold: int) -> Array:
        return np.flatnonzero(self.folds < fold if self.forward else self.folds != fold)


def make_split(
    rows: int,
    folds: int | Array | None = None,
    holdout: float | None = None,
    *,
    seed: int,
    strata: Array | None = None,
    groups: Array | None = None,
    time: Array | None = None,
) -> Split:
    """K folds, given folds or one holdout; stratified, by whole groups, or forward in time."""
    if holdout is not None and folds is not None:
        raise KblendError("--holdout makes one split and --folds makes several. Drop one of them.")
    if groups is not None and time is not None:
        raise KblendError("Folds follow --time or --groups, not both. Drop one, or give --folds a column.")
    if isinstance(folds, np.ndarray):
        return _given(folds, groups, time)
    manner = "by time" if time is not None else "by group" if groups is not None else "at random"
    manner = "stratified" if manner == "at random" and strata is not None else manner
    if holdout is not None:
        held = _holdout(rows, holdout, seed, strata, groups, time)
        return Split(np.where(held, 0, NO_FOLD), f"a holdout of {held.sum():,} rows, {manner}")
    count = DEFAULT_FOLDS if folds is None else folds
    if time is None:
        drawn = draw_folds(rows, count, seed=seed, strata=strata, groups=groups)
    else:
        # One more block than folds: the first has no past to learn from.
        drawn = draw_folds(rows, count + (count > 1), seed=seed, time=time) - 1
    return Split(drawn, f"{drawn.max() + 1} folds, {manner}", time is not None)


def split_from(pairs: Iterable[tuple[Array, Array]], rows: int) -> Split:
    """A scikit-learn splitter's (training rows, held-out rows), which must hold no row out twice."""
    pairs, folds = list(pairs), np.full(rows, NO_FOLD)
    for fold, (_, held) in enumerate(pairs):
        folds[held] = fold
    for forward in (False, True):
        split = Split(folds, f"{len(pairs)} given folds", forward)
        once = sum(len(held) for _, held in pairs) == (folds != NO_FOLD).sum() > 0
        if once and all(
            np.array_equal(np.sort(seen), split.training(k)) for k, (seen, _) in enumerate(pairs)
        ):
            return split
    raise KblendError(
        "cv must hold each row out at most once, and train on all other rows or all earlier ones. "
        "Use a count, or a splitter such as KFold, GroupKFold or TimeSeriesSplit."
    )


def blend_folds(folds: Array) -> Array | None:
    """The held-out rows' folds, from 0. None for a single holdout, within which the blend draws its own."""
    codes = np.unique(folds[folds != NO_FOLD], return_inverse=True)[1]
    return codes if codes.any() else None


def _given(folds: Array, groups: Array | None, time: Array | None) -> Split:
    if folds.dtype.kind not in "iuf" or (folds % 1).any() or folds.min() < NO_FOLD:
        folds = np.unique(folds, return_inverse=True)[1]
    folds = folds.astype(np.intp)
    distinct = np.unique(folds)
    if len(distinct) < 2:
        raise KblendError("--folds puts every row in one fold, so nothing can be held out. Give two or more.")
    if len(distinct) == len(folds) > 100:
        raise KblendError("--folds puts each row in a fold of its own. Name a column of fold numbers.")
    if groups is not None and splits_groups(folds, groups):
        raise KblendError(
            "--folds puts one group's rows in several folds, which leaks. Drop --folds or --groups."
        )
    if time is not None:
        if (np.diff(folds[np.lexsort((-folds, time))]) < 0).any() or splits_groups(folds, time):
            raise KblendError("--folds does not follow --time, which leaks. Drop one of them.")
        folds = np.where(folds == distinct[0], NO_FOLD, folds)
    return Split(folds, f"{len(np.unique(folds[folds != NO_FOLD]))} given folds", time is not None)


def _holdout(
    rows: int, share: float, seed: int, strata: Array | None, groups: Array | None, time: Array | None
) -> Array:
    if not 0 < share < 1:
        raise KblendError(f"--holdout is {share}. Give the share of rows to hold out, such as 0.3.")
    random = np.random.default_rng(seed)
    if (units := groups if time is None else time) is not None:
        codes = np.unique(units, return_inverse=True)[1]
        codes = codes if time is not None else random.permutation(codes.max() + 1)[codes]
        sizes = np.bincount(codes)
        held = (np.cumsum(sizes) - sizes / 2 > (1 - share) * rows)[codes]
    else:
        order = random.permutation(rows)
        if strata is not None:
            order = order[np.argsort(strata[order], kind="stable")]
        held = np.empty(rows, bool)
        held[order] = np.diff(np.round(np.arange(rows + 1) * share)) > 0
    if held.all() or not held.any():
        raise KblendError(f"--holdout {share} leaves no rows on one side. Give a share nearer 0.5.")
    return held

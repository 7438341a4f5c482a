"""Keep the folds of the models that a folder already holds."""

import os

import numpy as np
import pandas as pd

from kblend.errors import KblendError
from kblend.folds import splits_groups
from kblend.task import Array
from kblend.training.saving import FOLD, NO_FOLD, paths_of
from kblend.training.splits import Split
from kblend.training.tables import Table, table_of


def earlier_file(directory: str | os.PathLike[str], replaced: list[str]) -> Table | None:
    """The oldest OOF file with a fold column that this run leaves in place."""
    pattern = paths_of("any", directory)[0]
    going = {paths_of(name, directory)[0] for name in replaced}
    staying = [path for path in pattern.parent.glob(pattern.name.replace("any", "*")) if path not in going]
    staying.sort(key=lambda path: (path.stat().st_mtime, path))
    return next((table for path in staying if FOLD in (table := table_of(path, "OOF")).frame), None)


def shared_split(
    earlier: Table,
    train: Table,
    ids: list[str],
    targets: list[str],
    asked: Split,
    how: str,
    groups: Array | None,
) -> Split:
    """The earlier file's split, provided that it is one that the options could have drawn.

    `how` is "any" without options, "drawn" for a random split, and "exact" for given folds or times.
    """
    folds = _folds_on_rows(earlier, train, ids, targets, asked)
    found = Split(folds, f"the folds of {earlier.name}", asked.forward)
    unheld, asked_unheld = folds == NO_FOLD, asked.folds == NO_FOLD
    if how == "any":
        agrees = not unheld.any()
    elif how == "exact":
        ours, theirs = (np.unique(each, return_inverse=True)[1] for each in (folds, asked.folds))
        same_parts = not splits_groups(ours, theirs) and not splits_groups(theirs, ours)
        agrees = same_parts and bool((unheld == asked_unheld).all())
        found = asked
    else:
        slack = 0 if groups is None or not asked_unheld.any() else np.bincount(groups).max()
        agrees = len(found.held) == len(asked.held) and abs(unheld.sum() - asked_unheld.sum()) <= slack
        agrees = agrees and (groups is None or not splits_groups(folds, groups))
    if not agrees:
        raise KblendError(
            f"{earlier.name} has {len(np.unique(folds[~unheld]))} fold(s) on {(~unheld).sum():,} rows, "
            f"unlike the split asked for ({asked.description}). Repeat that run's --folds, --holdout, "
            "--groups or --time, or choose another --dir."
        )
    return found


def _folds_on_rows(earlier: Table, train: Table, ids: list[str], targets: list[str], asked: Split) -> Array:
    if ids and all(name in earlier.frame for name in ids):
        ours, theirs = (
            pd.MultiIndex.from_arrays([table.as_written(name).astype(str) for name in ids])
            for table in (train, earlier)
        )
        rows = ours.get_indexer(theirs)
    else:
        whole = len(earlier.frame) == len(train.frame)
        rows = np.arange(len(train.frame)) if whole else np.flatnonzero(asked.folds != NO_FOLD)
    same = len(rows) == len(earlier.frame) and rows.min() >= 0
    # A file may come without labels, but one with another target's belongs to another problem.
    others = [
        name for name in earlier.frame.columns if name not in (*ids, FOLD) and not name.startswith("pred")
    ]
    if same and any(name in earlier.frame for name in targets):
        shared = [name for name in targets if name in earlier.frame]
        same = all(_alike(earlier.frame[name], train.frame[name].iloc[rows]) for name in shared)
    elif same and others:
        same = any(_alike(earlier.frame[name], train.frame[targets[0]].iloc[rows]) for name in others)
    if not same:
        raise KblendError(
            f"{earlier.name} has other rows or labels than this run, so their models could not be blended. "
            "Choose another --dir, or repeat that run's table, --seed and split."
        )
    folds = np.full(len(train.frame), NO_FOLD)
    given = earlier.whole(FOLD, "--folds")
    folds[rows] = given if given.dtype.kind == "i" else np.unique(given, return_inverse=True)[1]
    return folds


def _alike(first: pd.Series, second: pd.Series) -> bool:
    if first.dtype.kind in "iuf" and second.dtype.kind in "iuf":
        return bool(np.allclose(first.to_numpy(float), second.to_numpy(float), rtol=1e-6, atol=0))
    return bool((np.asarray(first).astype(str) == np.char.strip(np.asarray(second).astype(str))).all())

"""Tell a training table's columns apart: ids, targets, folds and features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kblend.errors import KblendError, some, unknown
from kblend.inputs.table import MISSING
from kblend.inputs.words import names_fold, names_id, names_index, plain
from kblend.task import Array
from kblend.training.tables import Table

TASKS = ("classification", "regression")
_MOST_NUMBERED_CLASSES = 20
_MEASURED = re.compile(r"[\W\d]+|(\d\d?\W)?[A-Za-z]{3,9}\W(\d\d?\W+)?\d{4}")


@dataclass(frozen=True)
class Roles:
    targets: list[str]
    ids: list[str]
    features: list[str]
    fold: str | None  # a column that holds folds by its name
    warnings: list[str]


def roles_of(
    train: Table, test: Table | None, targets: list[str], ids: list[str], set_aside: Sequence[str]
) -> Roles:
    """`set_aside` are the columns of --drop, --folds, --groups and --time."""
    columns = list(train.frame.columns)
    folds = [name for name in columns if names_fold(name) and name not in targets]
    free = [name for name in columns if name not in (*targets, *ids, *folds)]
    like_ids = [name for name in free if _is_id(train, name)]
    free = [name for name in free if name not in (*like_ids, *set_aside)]
    absent = [] if test is None else [name for name in free if name not in test.frame]
    if not targets:
        if len(absent) != 1:
            raise KblendError(
                f"Name the column of {train.name} to predict with --target: {some(absent or free, 12)}."
            )
        targets = absent
    if both := set(targets) & set(ids):
        raise KblendError(f"{some(both)} cannot be both --target and --id. Check the two options.")
    warnings = []
    if test is not None and (missing := [name for name in absent if name not in targets]):
        warnings.append(f"{test.name} lacks {some(missing)}, so no model uses it.")
    features = [name for name in free if name not in absent]
    if not features:
        raise KblendError(
            f"{train.name} has no column left to learn from. Check the test table, --id and --drop."
        )
    tables = [train] if test is None else [train, test]
    if not ids:
        usable = [name for name in like_ids if all(_identifies(table, [name]) for table in tables)]
        ids = sorted(usable, key=names_index)[:1]
    if unused := [name for name in like_ids if name not in (*ids, *set_aside)]:
        warnings.append(
            f"{some(map(repr, unused))} looks like an id, so no model uses it. Rename it if it is a feature."
        )
    for table in tables:
        for name in ids:
            table.whole(name, "--id")
        if ids and not _identifies(table, ids):
            raise KblendError(
                f"{table.name} repeats values of {some(ids)}. Repeat --id until the rows differ."
            )
    return Roles(targets, ids, features, folds[0] if folds else None, warnings)


def _is_id(table: Table, name: str) -> bool:
    if names_index(name) or plain(name) in ("id", "rowid"):
        return True
    column, first = table.frame[name], name == table.frame.columns[0]
    if not (first or names_id(name)) or not _identifies(table, [name]):
        return False
    if names_id(name):
        return True
    if column.dtype.kind in "iu":
        return bool((np.diff(column) == 1).all())
    return column.dtype.kind == "O" and not column.astype(str).str.contains(" ").any()


def _identifies(table: Table, names: list[str]) -> bool:
    if any(name not in table.frame for name in names):
        return False
    keys = pd.DataFrame({name: table.as_written(name) for name in names})
    return not (keys.duplicated().any() or keys.isna().to_numpy().any())


def labels_of(train: Table, targets: list[str], task: str | None) -> tuple[Array, Array | None]:
    """(rows, targets) numbers and None, or positions in the sorted classes and those classes."""
    if task not in (None, *TASKS):
        raise unknown("task", str(task), TASKS)
    columns = [train.whole(name, "--target") for name in targets]
    numeric = all(column.dtype.kind in "iuf" for column in columns)
    unspelled = numeric or all(column.dtype.kind == "b" for column in columns)
    values = np.column_stack(columns if unspelled else [column.astype(str) for column in columns])
    classes, codes = np.unique(values, return_inverse=True)
    culprit = f"{some(targets)} in {train.name}"
    if numeric and not np.isfinite(values).all():
        raise KblendError(f"{culprit} holds infinity. Fix or remove those rows.")
    if len(classes) < 2:
        raise KblendError(f"{culprit} is always {classes[0]}, so there is nothing to learn. Check --target.")
    if task is None and numeric and len(classes) > 2:
        few = len(classes) <= min(_MOST_NUMBERED_CLASSES, len(values) / 2) and not (classes % 1).any()
        task = "classification" if few and len(targets) == 1 else "regression"
    if task == "regression":
        if not unspelled:
            raise KblendError(f"{culprit} holds text ({_first_text(values[:, 0])}). Fix it, or drop --task.")
        return values.astype(float), None
    if len(targets) > 1 and len(classes) > 2:
        raise KblendError(
            f"Several targets must be numbers, or share two classes. Train {some(targets)} apart."
        )
    if task is None and len(classes) > max(_MOST_NUMBERED_CLASSES, len(values) / 2):
        raise KblendError(
            f"{culprit} has {len(classes):,} values, some of them text ({_first_text(values[:, 0])}). "
            "Fix those cells, or add --task classification."
        )
    return codes.reshape(values.shape), classes


def features_of(train: Table, test: Table | None, names: list[str]) -> tuple[Any, Any, list[str]]:
    """Both tables' features, each column of one type in both, and warnings."""
    features, warnings = train.frame[names], []
    test_columns = {}
    for name, column in features.items():
        is_text = column.dtype.kind == "O"
        if is_text and train.spelled is not None and _looks_measured(column):
            warnings.append(
                f"{name} is read as categories, because it holds {_first_text(column.dropna())}. "
                "Write numbers as -1234.5 and dates as 2024-01-31."
            )
        if test is None:
            continue
        other = test.frame[name]
        if is_text and other.dtype.kind != "O" and test.spelled is not None:
            other = pd.Series(test.as_written(str(name)), dtype=object).str.strip()
        elif not is_text and other.isna().all():
            other = column.iloc[:0].reindex(other.index)
        elif column.dtype.kind in "iuf" and other.dtype.kind == "O":
            if (pd.to_numeric(other, errors="coerce").isna() & other.notna()).any():
                raise KblendError(
                    f"{name} is numeric in {train.name}, but {test.name} has "
                    f"{_first_text(other.dropna())}. Fix that cell, or leave the column out with --drop."
                )
            other = pd.to_numeric(other)
        elif not is_text and (column.dtype.kind == "M") != (other.dtype.kind == "M"):
            raise KblendError(
                f"{name} holds dates in only one of {train.name} and {test.name}. "
                "Write them all as 2024-01-31, or leave the column out with --drop."
            )
        test_columns[name] = other
    return features, None if test is None else pd.DataFrame(test_columns), warnings


def _looks_measured(column: pd.Series) -> bool:
    """Whether text seems to be numbers or dates, with a stray word or in a spelling that is not read."""
    distinct = pd.Series(column.dropna().unique())
    if len(distinct) <= _MOST_NUMBERED_CLASSES or pd.to_numeric(distinct, errors="coerce").notna().all():
        return False
    return bool(np.mean([bool(_MEASURED.fullmatch(text)) for text in distinct[:1000]]) > 0.9)


def _first_text(values: Any) -> str:
    series = pd.Series(np.asarray(values, object))
    words = pd.to_numeric(series, errors="coerce").isna() & ~series.astype(str).str.lower().isin(MISSING)
    return repr(str(series.iloc[int(words.argmax())]))

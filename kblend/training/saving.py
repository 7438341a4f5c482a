"""Save one model's OOF and test predictions in the standard layout."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kblend.atomic import replacing
from kblend.errors import KblendError, some
from kblend.task import Array, Label

FOLD = "fold"
NO_FOLD = -1  # of a row that was never held out
Columns = list[tuple[str, Array]]


def paths_of(name: str, directory: str | os.PathLike[str]) -> tuple[Path, Path]:
    """Where a model's OOF and test predictions go."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.+-]{0,150}", name):
        raise KblendError(f"{name!r} cannot name a model's files. Use letters, digits and _ . + - only.")
    return Path(directory, "oof", f"oof_{name}.csv"), Path(directory, "submissions", f"test_{name}.csv")


def check_free(name: str, directory: str | os.PathLike[str], has_test: bool, overwrite: bool) -> None:
    """Refuse to replace a model's files unasked, or to pair new OOF values with an old test file."""
    oof_path, test_path = paths_of(name, directory)
    if not overwrite and (taken := [path for path in (oof_path, test_path) if path.exists()]):
        raise KblendError(
            f"{taken[0]} exists. Give the model another name, or replace it with --overwrite "
            "(overwrite=True in Python)."
        )
    if not has_test and test_path.exists():
        raise KblendError(
            f"{test_path} would be paired with the OOF values of another fit. "
            "Give test rows too, or remove that file."
        )


def save_predictions(
    name: str,
    oof: Any,
    test: Any = None,
    *,
    y: Any = None,
    folds: Any = None,
    ids: Any = None,
    test_ids: Any = None,
    classes: Sequence[Label] | None = None,
    target: str | Sequence[str] | None = None,
    directory: str | os.PathLike[str] = ".",
    overwrite: bool = False,
) -> tuple[Path, ...]:
    """Write `oof/oof_<name>.csv` and `submissions/test_<name>.csv`, both or neither, and return their paths.

    `oof` and `test` are (rows,), (rows, classes) or (rows, targets). `classes` names the class columns; by
    default they are the sorted labels, as in scikit-learn. `folds` is each row's fold, and a row in fold -1
    has no OOF prediction and is left out, as is a first fold that is all NaN. `ids` and `test_ids` are
    arrays, Series or frames. Everything is matched by position.
    """
    paths = paths_of(name, directory)
    values = _numbers(oof, f"The OOF predictions of {name}")
    labels = _columns(y, "y", "target", [target] if isinstance(target, str) else target)
    keys = _columns(ids, "ids", "id")
    fold = _columns(folds, "folds", FOLD, [FOLD])
    for what, columns in (("y", labels), ("ids", keys), ("folds", fold)):
        _check_rows(columns, what, len(values), f"the OOF predictions of {name}")
    held = _held(fold[0][1], values) if fold else np.ones(len(values), bool)
    if not held.any():
        raise KblendError(f"Every row of {name} is in fold -1, so there is nothing to save. Check folds.")
    _check_finite(
        values, held, f"The OOF predictions of {name}", " If they were never held out, give them fold -1."
    )
    targets = [key for key, _ in labels] or ([target] if isinstance(target, str) else list(target or ()))
    headers = _prediction_headers(name, values[held], labels, targets, classes)

    tables = [_table(keys + fold + labels, values, headers, keys, "ids").filter(held)]
    if test is not None:
        test_values = _numbers(test, f"The test predictions of {name}")
        if test_values.shape[1] != values.shape[1]:
            raise KblendError(
                f"{name} has {values.shape[1]} OOF column(s) and {test_values.shape[1]} test column(s). "
                "Give the same columns in both; average the folds' test predictions first."
            )
        _check_finite(test_values, np.ones(len(test_values), bool), f"The test predictions of {name}")
        test_keys = _columns(test_ids, "test_ids", "id", [key for key, _ in keys] or None)
        _check_rows(test_keys, "test_ids", len(test_values), f"the test predictions of {name}")
        tables.append(_table(test_keys, test_values, headers, test_keys, "test_ids"))
    elif test_ids is not None:
        raise KblendError(f"{name} has test_ids and no test predictions. Pass test too, or drop test_ids.")

    check_free(name, directory, test is not None, overwrite)
    # The OOF file is published last, so a model that has one is complete.
    with ExitStack() as stack:
        for table, path in zip(tables, paths, strict=False):
            table.write_csv(stack.enter_context(replacing(path)))
    return paths[: len(tables)]


def _held(folds: Array, values: Array) -> Array:
    """The rows with an OOF prediction. A split by time leaves its whole first fold without one."""
    first = folds == np.sort(folds)[0]
    if np.isnan(values[first]).all() and not first.all():
        return ~first
    return folds != NO_FOLD


def _numbers(values: Any, what: str) -> Array:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise KblendError(f"{what} are not numbers ({error}). Save probabilities, not labels.") from error
    if array.ndim not in (1, 2) or not array.size:
        raise KblendError(f"{what} have shape {array.shape}. Give (rows,) or (rows, columns).")
    return array.reshape(len(array), -1)


def _columns(data: Any, what: str, default: str, names: Sequence[str] | None = None) -> Columns:
    """An array, Series, index or frame as named columns."""
    if data is None:
        return []
    if hasattr(data, "to_frame") and hasattr(data, "levels"):  # a pandas MultiIndex
        data = data.to_frame(index=False)
    if hasattr(data, "columns"):
        found = [(str(column), np.asarray(data[column])) for column in data.columns]
    elif (array := np.asarray(data)).ndim == 1:
        found = [(str(getattr(data, "name", None) or default), array)]
    elif array.ndim == 2:
        many = array.shape[1] > 1
        found = [(f"{default}{at}" if many else default, column) for at, column in enumerate(array.T)]
    else:
        raise KblendError(f"{what} has shape {array.shape}. Give one value for each row.")
    if names is None:
        return found
    if len(names) != len(found):
        raise KblendError(f"{what} has {len(found)} column(s), but should hold: {some(names)}.")
    return [(key, column) for key, (_, column) in zip(names, found, strict=True)]


def _check_rows(columns: Columns, what: str, rows: int, against: str) -> None:
    for _, column in columns:
        if len(column) != rows:
            raise KblendError(
                f"{what} has {len(column):,} rows, but {against} have {rows:,}. Give one value for each row."
            )
        if len(gaps := np.flatnonzero(_series("", column).is_null().to_numpy())):
            raise KblendError(f"{what} is missing at position(s) {some(gaps)}. Fill or drop those rows.")


def _check_finite(values: Array, held: Array, what: str, hint: str = "") -> None:
    if len(bad := np.flatnonzero(held & ~np.isfinite(values).all(1))):
        raise KblendError(
            f"{what} hold NaN or infinity at position(s) {some(bad)}. Predict those rows.{hint}"
        )


def _prediction_headers(
    name: str, values: Array, labels: Columns, targets: list[str], classes: Sequence[Label] | None
) -> dict[str, int]:
    """Each prediction column's header, and its position in the array."""
    width = values.shape[1]
    if len(targets) > 1:
        if width != len(targets):
            raise KblendError(f"{name} has {width} column(s) for {len(targets)} targets. Give one for each.")
        return {f"pred_{target}": at for at, target in enumerate(targets)}
    seen = np.unique(labels[0][1]).tolist() if labels and (width > 1 or classes is not None) else []
    known = list(classes) if classes is not None and len(classes) else None
    if known is None:
        if width == 1:
            return {"pred": 0}
        known = seen or list(range(width))
    elif strangers := [label for label in seen if label not in known]:
        raise KblendError(f"y holds {some(strangers)}, but classes is {some(known)}. List every class.")
    if len(known) == 2 and width == 1:
        # A bare `pred` is read as the score of the label that sorts last.
        return {"pred" if known == sorted(known) else f"pred_{known[1]}": 0}
    if len(known) != width or len(set(known)) != width:
        raise KblendError(
            f"{name} has {width} column(s) for {len(set(known)):,} classes ({some(known)}). "
            "Give a column for each class, and name them in order with classes=."
        )
    if width == 2 and np.allclose(values.sum(1), 1, atol=1e-4):
        return {"pred": known.index(max(known))}
    return {f"pred_{label}": at for at, label in enumerate(known)}


def _table(
    columns: Columns, values: Array, headers: dict[str, int], keys: Columns, what: str
) -> pl.DataFrame:
    columns = columns + [(header, values[:, at]) for header, at in headers.items()]
    if twice := [key for key, count in Counter(key for key, _ in columns).items() if count > 1]:
        raise KblendError(f"Two columns would be named {twice[0]!r}. Rename the id or target column.")
    table = pl.DataFrame([_series(key, column) for key, column in columns])
    if keys and (repeated := (key_table := table.select(table.columns[: len(keys)])).is_duplicated()).any():
        first = some(key_table.filter(repeated).row(0))
        raise KblendError(f"{what} repeats {first}. Give each row its own id, with more columns if need be.")
    return table


def _series(name: str, column: Array) -> pl.Series:
    """A column as it will be spelled, with null where a value is missing."""
    if column.dtype.kind in "iuf":
        return pl.Series(name, column, nan_to_null=True)
    if column.dtype.kind == "M":
        return pl.Series(name, np.datetime_as_string(column, unit="auto")).replace("NaT", None)
    return pl.Series(
        name, [None if _is_missing(value) else str(value) for value in column.tolist()], pl.String
    )


def _is_missing(value: Any) -> bool:
    # pandas.NA is told by its text, so that pandas need not be imported.
    return value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>", "NaT"))

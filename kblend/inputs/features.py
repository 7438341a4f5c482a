"""The rows' original features as numbers, encoded alike for training rows and for any test rows."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from kblend.errors import KblendError, some
from kblend.inputs.ids import id_columns
from kblend.inputs.options import Options
from kblend.inputs.rows import Rows
from kblend.inputs.table import Table, Type
from kblend.inputs.words import names_fold, names_id, names_index, names_label, plain
from kblend.task import Array

Encoding = dict[str, list[str] | None]  # each feature's categories, or None for a number
_MOST_CATEGORIES = 250


def _ids(table: Table, rows: Rows, options: Options) -> list[str]:
    """A feature can be unique by chance, so only a column that is named as an id counts as one."""
    known = [] if rows.ids is None else rows.ids.columns
    found = id_columns(table, options, known)
    named = table.find_all(known) == found or all(
        names_id(n) or names_index(n) or n in table.index for n in found
    )
    return found if named else []


def training_features(
    table: Table, rows: Rows, used: Array, targets: Collection[str], options: Options
) -> tuple[Array, Encoding]:
    ids = _ids(table, rows, options)
    aside = {*ids, *table.index, *filter(None, map(table.find, targets))}
    if isinstance(options.folds, str):
        aside.add(table.find(options.folds) or "")
    names = [
        name for name in table.names if name not in aside and not (names_fold(name) or names_index(name))
    ]
    if options.test_features is not None:  # labels under another name are absent from the test rows
        names = [n for n in names if options.test_features.find(n) or not names_label(n)]
    elif not any(plain(name) in map(plain, targets) for name in table.names):
        names = [name for name in names if not names_label(name)]
    if not names:
        raise KblendError(f"{table.label} has no features, only {some(table.names)}. Check --features.")
    cells = _cells(table, ids, rows, dict.fromkeys(names, "any"), used)
    encoding = {name: None if cells[name].dtype.is_numeric() else _categories(cells[name]) for name in names}
    return _encoded(cells, encoding), encoding


def test_features(table: Table, rows: Rows, encoding: Encoding, options: Options) -> Array:
    if missing := [name for name in encoding if table.find(name) is None]:
        raise KblendError(
            f"{table.label} lacks the features {some(missing)}. Give the training and test rows the same "
            "columns."
        )
    theirs = dict(zip(encoding, table.find_all(encoding), strict=True))
    types: dict[str, Type] = {
        theirs[name]: "number" if kinds is None else "text" for name, kinds in encoding.items()
    }
    cells = _cells(table, _ids(table, rows, options), rows, types, np.arange(rows.size))
    return _encoded({name: cells[theirs[name]] for name in encoding}, encoding)


def _cells(
    table: Table, ids: Sequence[str], rows: Rows, types: dict[str, Type], used: Array
) -> dict[str, pl.Series]:
    aligned = rows.align(table, ids, types, extra=True)
    if len(absent := aligned.absent(used)):
        raise KblendError(
            f"{table.label} has no features for {rows.describe(absent)}. Give them for every row."
        )
    return {name: aligned.series(name).gather(used) for name in types}


def _categories(cells: pl.Series) -> list[str]:
    counts = cells.drop_nulls().alias("cell").value_counts().sort(["count", "cell"], descending=[True, False])
    return sorted(counts["cell"].head(_MOST_CATEGORIES))


def _encoded(cells: dict[str, pl.Series], encoding: Encoding) -> Array:
    """Rare and unseen categories count as missing."""
    columns = []
    for name, kinds in encoding.items():
        column = cells[name]
        if kinds is not None:
            column = column.replace_strict(kinds, range(len(kinds)), default=None, return_dtype=pl.Int32)
        columns.append(column.cast(pl.Float32).to_numpy())
    values = np.column_stack(columns)
    values[np.isinf(values)] = np.nan
    return values

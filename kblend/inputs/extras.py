"""Folds, groups, times and weights of rows: from a column that is named, or from a table of their own."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from kblend.errors import KblendError, some, suggestion
from kblend.inputs.ids import id_columns
from kblend.inputs.options import Options
from kblend.inputs.rows import Rows
from kblend.inputs.table import Table, as_numbers
from kblend.inputs.words import names_fold, names_index, plain
from kblend.task import Array


def row_values(
    option: str, given: Table | str, rows: Rows, ids: Mapping[Table, Sequence[str]], options: Options
) -> pl.Series:
    """The column that an option names, on the rows."""
    known = [] if rows.ids is None else rows.ids.columns
    if isinstance(given, Table):
        own = id_columns(given, options, known)
        name = _own_column(option, given, own)
        return rows.align(given, own, {name: "any"}, extra=True).series(name)
    tables = [*filter(None, [options.labels]), *ids, *filter(None, [options.features])]
    found = None
    for table in dict.fromkeys(tables):
        if column := table.find(given):
            own = list(ids[table]) if table in ids else id_columns(table, options, known)
            aligned = rows.align(table, own, {} if column in own else {column: "any"}, extra=True)
            cells = aligned.series(column)
            found = cells if found is None or found.dtype != cells.dtype else found.fill_null(cells)
            if not found.has_nulls():
                break
    if found is None:
        names = list(dict.fromkeys(name for table in tables for name in table.names))
        raise KblendError(
            f"{option} is {given!r}, but there is no such file, and no such column in the labels or the OOF "
            f"files.{suggestion(given, names)} Their columns are: {some(names, 12)}."
        )
    return found


def _own_column(option: str, table: Table, ids: Sequence[str]) -> str:
    free = [
        name for name in table.names if name not in ids and name not in table.index and not names_index(name)
    ]
    word = option.split("-")[-1].rstrip("s")
    named = [name for name in free if (names_fold(name) if word == "fold" else word in plain(name))]
    for names in (free, named):
        if len(names) == 1:
            return names[0]
    raise KblendError(
        f"{option}: cannot tell which column of {table.label} to use: {some(free, 12)}. "
        "Give a file with the ids and that one column."
    )


def codes(cells: pl.Series) -> Array:
    """Whole numbers from 0 that sort as the cells do; -1 where missing."""
    return (cells.rank("dense").cast(pl.Int64) - 1).fill_null(-1).to_numpy()


def fold_codes(cells: pl.Series) -> Array:
    """Like `codes`, with -1 also for a negative fold, which marks rows that were not used."""
    if not cells.dtype.is_numeric():
        return codes(cells)
    values = (cells.cast(pl.Float64).fill_null(-1) if cells.has_nulls() else cells).to_numpy()
    with np.errstate(invalid="ignore"):
        small = values.astype(np.int16)
    if np.array_equal(small, values):
        return np.where(small < 0, np.int16(-1), small)
    return codes(pl.Series(np.where(values < 0, np.nan, values)).fill_nan(None))


def complete(option: str, cells: pl.Series, rows: Rows, used: Array) -> pl.Series:
    """The cells of the rows that are used, none of them missing."""
    if len(missing := used[cells.gather(used).is_null().to_numpy()]):
        raise KblendError(f"{option} has no value for {rows.describe(missing)}. Give one for every row.")
    return cells.gather(used)


def times(cells: pl.Series) -> Array:
    if cells.dtype.is_numeric():
        return cells.to_numpy()
    # Only with the year first is there one way to read a date.
    if not (dated := cells.str.contains(r"^\d{4}[-/.]?(\d|[QW]\d)")).all():
        raise KblendError(
            f"--time holds {cells.filter(~dated)[0]!r}, whose order is not certain. "
            "Give numbers, or dates with the year first, as 2024-01-31."
        )
    if cells.str.contains(r":\d\d(\.\d+)?[-+]\d\d:?\d\d$").all():
        zoned = cells.str.to_datetime(time_zone="UTC", strict=False)
        cells = cells if zoned.has_nulls() else zoned
    if cells.dtype == pl.String:
        cells = cells.str.replace_all(r"(\D)(\d)\b", "${1}0${2}").str.replace(r"([T ])(\d):", "${1}0${2}:")
    return codes(cells)


def weights(cells: pl.Series) -> Array:
    numbers, unread = as_numbers(cells)
    values = numbers.to_numpy()
    if len(unread) or not np.isfinite(values).all() or values.min() < 0 or not values.any():
        seen = (
            repr(unread[0]) if len(unread) else f"values from {np.nanmin(values):g} to {np.nanmax(values):g}"
        )
        raise KblendError(f"--sample-weight holds {seen}. Give finite numbers from 0 up, not all 0.")
    return values

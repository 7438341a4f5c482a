"""One order of rows, into which every table is brought: by id, by pandas' row number, or by position."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from kblend.errors import KblendError, some
from kblend.inputs.index import Index
from kblend.inputs.table import Table, Type
from kblend.inputs.words import names_index
from kblend.task import Array


class UnknownIds(KblendError):
    """A table has ids that the rows do not."""


@dataclass(frozen=True)
class Aligned:
    """A table's columns, and the row that each of its lines belongs to (None: they are in order)."""

    cells: dict[str, pl.Series]
    places: Array | None
    size: int
    by_id: bool
    same_order: bool  # its lines come in the order of the table that set the rows

    def spread(self, values: Array) -> Array:
        """Floats that follow the table's lines, on all rows: NaN where the table has none."""
        if self.places is None:
            return values
        spread = np.full((self.size, *values.shape[1:]), np.nan, values.dtype)
        spread[self.places] = values
        return spread

    def absent(self, among: Array | None = None) -> Array:
        """The rows that the table has no line for."""
        if self.places is None or len(self.places) == self.size:
            return np.empty(0, np.intp)
        return np.setdiff1d(np.arange(self.size) if among is None else among, self.places)

    def series(self, name: str) -> pl.Series:
        if self.places is None:
            return self.cells[name]
        lines = self.spread(np.arange(len(self.places), dtype=float))
        return self.cells[name].gather(pl.Series(lines).fill_nan(None).cast(pl.Int64))


class Rows:
    """The rows of one table, in its own order or sorted by id."""

    def __init__(self, label: str, ids: pl.DataFrame | None, size: int, *, sort: bool) -> None:
        self.label, self.size, self.ids = label, size, ids
        self.places: Array | None = None  # the row of each of the table's own lines
        self.numbered = ids is not None and ids.width == 1 and names_index(ids.columns[0])
        if ids is None:
            return
        _refuse_missing(label, ids.get_columns())
        self._keys = _frame([_whole_if_distinct(column) for column in ids])
        if self._keys.n_unique() < size:
            raise _repeated(label, ids)
        if self.numbered and _counts_up(self._keys.to_series()):
            self.ids = None  # row numbers say nothing that the order does not
        elif sort and not np.array_equal(self.ranks, np.arange(size)):
            self.places = self.ranks
            self.ids = ids[np.argsort(self.places)]

    @classmethod
    def of(cls, table: Table, ids: Sequence[str], *, sort: bool) -> "Rows":
        cells = _without_blank_lines(table.read(dict.fromkeys(ids or table.names, "text")))
        size = len(next(iter(cells.values())))
        if not ids and table.path is None:
            size = table.rows
        if not size:
            raise KblendError(f"{table.label} has no values. Save it again, or leave it out.")
        return cls(table.label, pl.DataFrame(cells) if ids else None, size, sort=sort)

    @classmethod
    def union(cls, tables: Sequence[tuple[Table, Sequence[str]]]) -> "Rows":
        """The ids that are in any of the tables, sorted."""
        frames = [Rows.of(table, ids, sort=False).ids for table, ids in tables]
        found = [frame for frame in frames if frame is not None]
        alike = [_frame(f.get_columns()) for f in found if f.width == found[0].width]
        ids = (
            pl.concat(alike).select(pl.all().str.replace(r"^(-?\d+)\.0+$", "$1")).unique(maintain_order=True)
        )
        ids.columns = found[0].columns
        return cls("the OOF files together", ids, ids.height, sort=True)

    @cached_property
    def ranks(self) -> Array:
        """The place of each of the table's lines among its sorted ids."""
        order = self._keys.select(pl.arg_sort_by(self._keys.columns)).to_series().to_numpy()
        ranks = np.empty(self.size, np.intp)
        ranks[order] = np.arange(self.size)
        return ranks

    def describe(self, rows: Array) -> str:
        """A few of these rows, for a message."""
        if self.ids is None:
            return "rows " + _few([str(row + 1) for row in rows[:5]], len(rows))
        return "ids " + _few(["/".join(row) for row in self.ids[rows[:5]].rows()], len(rows))

    def align(
        self, table: Table, ids: Sequence[str], types: Mapping[str, Type], *, extra: bool = False
    ) -> Aligned:
        """Read columns of a table and find its lines' rows. With `extra`, other ids are dropped."""
        numbered = len(ids) == 1 and names_index(ids[0])
        if self.ids is None and not numbered:
            ids = []
        whole = self.ids is None or all(dtype.is_integer() for dtype in self._keys.dtypes)
        key: Type = "key" if whole else "text"
        cells = table.read({**dict.fromkeys(ids, key), **types})
        if ids or len(next(iter(cells.values()))) != self.size:
            cells = _without_blank_lines(cells)
        count = len(next(iter(cells.values())))
        if count < self.size and table.unterminated:
            raise KblendError(
                f"{table.label} stops in mid-line after {count:,} rows, and {self.label} has {self.size:,}. "
                "It looks cut short: save it again."
            )
        keys = [cells[name] for name in ids]
        lines = self._by_number(table, keys[0]) if numbered else self._by_id(table, keys) if ids else None
        if lines is None:
            self._check_count(table, count, bool(ids))
            return Aligned(cells, self.places, self.size, bool(ids) and not numbered, True)
        if (unknown := lines < 0).any():
            if not extra:
                listed = _few(
                    ["/".join(map(str, r)) for r in _frame(keys).filter(unknown).head(5).rows()],
                    unknown.sum(),
                )
                raise UnknownIds(
                    f"{table.label} has ids that {self.label} lacks: {listed}. "
                    "Check that both are for the same rows, or name the id column with --id."
                )
            cells, lines = {name: column.filter(~unknown) for name, column in cells.items()}, lines[~unknown]
        seen = np.zeros(self.size, bool)
        seen[lines] = True
        if seen.sum() < len(lines):
            raise _repeated(table.label, pl.DataFrame({name: cells[name] for name in ids}))
        return Aligned(cells, lines if self.places is None else self.places[lines], self.size, True, False)

    def _check_count(self, table: Table, count: int, has_ids: bool) -> None:
        if count != self.size:
            lacking = "" if has_ids or self.ids is None else " and no id column"
            others = " and no id column" if self.ids is None else ""
            raise KblendError(
                f"{table.label} has {count:,} rows{lacking}, but {self.label} has {self.size:,}{others}. "
                "Without ids in both, rows are matched by position. Add ids, or give the same rows in each."
            )

    def _by_number(self, table: Table, index: pl.Series) -> Array | None:
        """An index without a name: ids if the rows have such an index too, else row numbers."""
        numbers = _whole(index)
        counts_up = numbers is not None and _counts_up(numbers)
        if self.ids is not None and self.numbered:
            lines = self._by_id(table, [index])
            return None if counts_up and lines is not None and (lines < 0).any() else lines
        if counts_up:
            return None
        if numbers is not None and numbers.is_between(0, self.size - 1).all() and not numbers.has_nulls():
            return numbers.to_numpy()
        return None if self.ids is None else self._by_id(table, [index])

    def _by_id(self, table: Table, columns: list[pl.Series]) -> Array | None:
        """For each line, the line with that id in the table that set the rows, or -1. None if all agree."""
        _refuse_missing(table.label, columns)
        if len(columns) != self._keys.width:
            assert self.ids is not None
            raise KblendError(
                f"{table.label} has {len(columns)} id columns, but {self.label} has "
                f"{some(self.ids.columns)}. Name the columns that both have with --id."
            )
        pairs = zip(columns, self._keys.dtypes, strict=True)
        keys = _frame([_integers(c) if dtype.is_integer() else c.cast(pl.String) for c, dtype in pairs])
        if keys.equals(self._keys):
            return None
        return self._index.find(keys)

    @cached_property
    def _index(self) -> Index:
        return Index(self._keys)


def _frame(columns: Sequence[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({str(at): column for at, column in enumerate(columns)})


def _integers(column: pl.Series) -> pl.Series:
    """Null where a cell is no whole number. Ids that went through a float column end in '.0'."""
    numbers = column.cast(pl.Int64, strict=False)
    if numbers.has_nulls() and column.dtype == pl.String:
        return column.str.replace(r"\.0+$", "").cast(pl.Int64, strict=False)
    return numbers


def _whole(column: pl.Series) -> pl.Series | None:
    if _integers(column.head(20)).has_nulls():
        return None
    numbers = _integers(column)
    return None if numbers.has_nulls() else numbers


def _whole_if_distinct(column: pl.Series) -> pl.Series:
    """Ids as numbers, which match and sort faster, unless that would merge two of them, as 7 and 007."""
    numbers = _whole(column)
    if numbers is None:
        return column
    return numbers if (count := numbers.n_unique()) == len(column) or count == column.n_unique() else column


def _counts_up(column: pl.Series) -> bool:
    return column.dtype.is_integer() and np.array_equal(column.to_numpy(), np.arange(len(column)))


def _without_blank_lines(cells: dict[str, pl.Series]) -> dict[str, pl.Series]:
    if not all(column.has_nulls() for column in cells.values()):
        return cells
    filled = np.logical_or.reduce([column.is_not_null().to_numpy() for column in cells.values()])
    return {name: column.filter(filled) for name, column in cells.items()}


def _refuse_missing(label: str, columns: Sequence[pl.Series]) -> None:
    for column in columns:
        if column.has_nulls():
            raise KblendError(
                f"{label} has no id in {column.null_count():,} of its rows, first in row "
                f"{column.is_null().arg_true()[0] + 1:,}. Fill them in, or remove those rows."
            )


def _repeated(label: str, ids: pl.DataFrame) -> KblendError:
    twice = ids.filter(ids.is_duplicated()).unique(maintain_order=True)
    listed = _few(["/".join(map(str, row)) for row in twice.head(5).rows()], twice.height)
    return KblendError(
        f"{label} has repeated ids in column {some(map(repr, ids.columns))}: {listed}. "
        "Keep one row for each id, or name all the columns that identify a row with --id."
    )


def _few(shown: list[str], count: int) -> str:
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")

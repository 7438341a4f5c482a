"""A table of named columns: a sample to tell their roles by, and a typed read of the ones that matter."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from kblend.errors import KblendError, some, suggestion
from kblend.inputs.words import is_boolean, plain
from kblend.task import Array

# "key" gives whole numbers where every cell is one, else text; "any" does so for real numbers.
Type = Literal["text", "number", "key", "any"]
SAMPLE_ROWS = 1000
MISSING = ["", "na", "nan", "-nan", "n/a", "#n/a", "null", "none", "<na>"]


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Boolean:
        return cells.cast(pl.String).str.to_titlecase()
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    text = cells.cast(pl.String).str.strip_chars()
    return text.replace("", None) if (text == "").any() else text


def as_numbers(cells: pl.Series, decimal_comma: bool = False) -> tuple[pl.Series, pl.Series]:
    """The cells as floats, null where missing, and the cells that are neither numbers nor missing."""
    if cells.dtype.is_numeric() or cells.dtype == pl.Null or (cells.dtype == pl.String and not decimal_comma):
        numbers = cells.cast(pl.Float64, strict=False).rechunk()  # so that no later to_numpy copies
        if numbers.null_count() == cells.null_count():  # the usual case, in as few polars calls as can be
            has_nan = not cells.dtype.is_integer() and np.isnan(numbers.to_numpy()).any()
            return numbers.fill_nan(None) if has_nan else numbers, pl.Series(dtype=pl.String)
    text = as_text(cells)
    # Beside decimal commas a point separates thousands or nothing, so it must not parse.
    spelled = text.str.replace_many([".", ","], ["?", "."]) if decimal_comma else text
    numbers = spelled.cast(pl.Float64, strict=False)
    unread = text.filter(numbers.is_null()).drop_nulls()
    return numbers.fill_nan(None), unread.filter(~unread.str.to_lowercase().is_in(MISSING))


class Column:
    """What a sample of a column's cells shows."""

    def __init__(self, cells: pl.Series, decimal_comma: bool = False) -> None:
        self.cells = cells
        numbers, unread = as_numbers(cells, decimal_comma)
        self.values: Array = numbers.to_numpy()
        self.finite: Array = self.values[np.isfinite(self.values)]
        # A few unreadable cells do not make text of a column: reading it in full will name them.
        self.numeric = len(unread) <= len(self.finite) / 4
        self.fractional = self.numeric and bool((self.finite != np.round(self.finite)).any())
        self.empty = self.numeric and not len(self.finite)

    @cached_property
    def distinct(self) -> list[str]:
        return as_text(self.cells).drop_nulls().unique().sort().to_list()

    @property
    def unique(self) -> bool:
        return not self.empty and self.repeats == 0

    @property
    def repeats(self) -> float:
        """The share of filled cells that repeat an earlier one."""
        return 1 - len(self.distinct) / max(1, as_text(self.cells).count())

    @property
    def boolean(self) -> bool:
        return not self.numeric and all(is_boolean(cell) for cell in self.distinct)

    @property
    def lists(self) -> bool:
        """Whether cells are ranked lists, as 'a c b', and not labels with spaces, as 'Very High'."""
        if self.numeric:
            return False
        split = [cell.split() for cell in self.distinct]
        firsts, later = {items[0] for items in split}, {item for items in split for item in items[1:]}
        long = [len(items) for items in split if len(items) > 1]
        if len(split) == 1:  # a sample submission repeats one list
            return bool(long) and long[0] > 2
        return len(long) >= 0.6 * len(split) and (len(firsts & later) > len(firsts) / 2 or min(long) > 4)


class Table:
    """Columns in memory. Files override `_sampled` and `_cells`."""

    path: Path | None = None
    decimal_comma = False
    unterminated = False  # a text file whose last line has no line end

    def __init__(
        self, label: str, columns: Mapping[str, Array | pl.Series], *, unnamed: bool = False
    ) -> None:
        self.label = label
        self.names = list(columns)
        self.unnamed = unnamed  # the names are only positions
        self.index: list[str] = []  # the columns that were a pandas index
        self.rows = max((len(cells) for cells in columns.values()), default=0)  # estimated for large files
        self.single = {name for name, cells in columns.items() if str(cells.dtype).lower() == "float32"}
        self._columns = columns
        self._seen: dict[str, Column] = {}

    def __getitem__(self, name: str) -> Column:
        if name not in self._seen:
            self._seen[name] = Column(self._sampled(name), self.decimal_comma)
        return self._seen[name]

    def find(self, name: str) -> str | None:
        """The column with this name, in any case and punctuation."""
        if name in self.names:
            return name
        alike = [column for column in self.names if plain(column) == plain(name)]
        return alike[0] if len(alike) == 1 else None

    def find_all(self, names: Iterable[str]) -> list[str]:
        """The columns with these names, or none unless all are there."""
        found = [self.find(name) for name in names]
        return [] if None in found else [name for name in found if name is not None]

    def require(self, name: str, option: str) -> str:
        if (found := self.find(name)) is None:
            raise KblendError(
                f"{self.label} has no column {name!r}.{suggestion(name, self.names)} "
                f"Give {option} one of: {some(self.names, 12)}."
            )
        return found

    def filled(self, names: Iterable[str]) -> Array:
        """The sampled rows of numeric columns, without those that are missing, absurd or all zeros."""
        values = np.column_stack([self[name].values for name in names])
        return values[(np.abs(values) < 1e100).all(1) & values.any(1)]

    def read(self, types: Mapping[str, Type]) -> dict[str, pl.Series]:
        """Whole columns, with null for missing cells."""
        return {name: self._typed(name, cells, types[name]) for name, cells in self._cells(types).items()}

    def _sampled(self, name: str) -> pl.Series:
        cells = self._columns[name]
        if len(cells) <= SAMPLE_ROWS:
            return pl.Series(cells)
        # Drawn at random, since a stride can fall in step with folds or stores.
        # A very long column is likely mapped from disk, where runs of rows cost far fewer reads.
        run = 1 if len(cells) < 2_000_000 else 50
        starts = np.random.default_rng(0).choice(len(cells) // run, SAMPLE_ROWS // run, replace=False)
        drawn = (run * np.sort(starts)[:, None] + np.arange(run)).ravel()
        return pl.Series(cells[drawn])

    def _cells(self, types: Mapping[str, Type]) -> dict[str, pl.Series]:
        return {name: pl.Series(self._columns[name]) for name in types}

    def _typed(self, name: str, cells: pl.Series, type: Type) -> pl.Series:
        if type == "key" and cells.dtype.is_integer():
            return cells
        if type in ("text", "key"):
            return as_text(cells)
        numbers, unread = as_numbers(cells, self.decimal_comma)
        if unread.is_empty():
            return numbers
        if type == "any":
            return as_text(cells)
        raise KblendError(
            f"{self.label}: column {name!r} holds numbers, but also "
            f"{some(map(repr, unread.unique().sort()), 3)}. Correct those cells, or leave them empty."
        )


def unique_names(label: str, header: Iterable[object]) -> list[str]:
    """Column names without padding. Nameless columns are told apart as pandas does it."""
    names = [str(name).strip() for name in header]
    names = [name or (f"Unnamed: {at}" if at else "") for at, name in enumerate(names)]
    if len(set(names)) < len(names):
        twice = sorted({name for name in names if names.count(name) > 1})
        raise KblendError(
            f"{label} has more than one column named {some(map(repr, twice))}. Rename or drop one."
        )
    return names

"""A training or test table, from a file or a frame."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from kblend.errors import KblendError, some, suggestion
from kblend.files.read import open_table
from kblend.inputs.table import MISSING, as_numbers
from kblend.inputs.words import names_index
from kblend.task import Array


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    frame: pd.DataFrame  # numbers, dates and text, as a model sees them
    spelled: pl.DataFrame | None = None  # a file's cells as they were written

    def check_has(self, column: str, option: str) -> None:
        if column not in self.frame:
            names = list(self.frame.columns)
            raise KblendError(
                f"{self.name} has no column {column!r}.{suggestion(column, names)} "
                f"Give {option} one of: {some(names, 12)}."
            )

    def as_written(self, column: str) -> Array:
        return np.asarray((self.frame if self.spelled is None else self.spelled)[column])

    def whole(self, column: str, option: str) -> Array:
        """A column that may have no gaps."""
        self.check_has(column, option)
        if len(gaps := np.flatnonzero(self.frame[column].isna())):
            raise KblendError(
                f"{self.name} has no {column} in data row(s) {some(gaps + 1)}. Fill or remove those rows."
            )
        return np.asarray(self.frame[column].infer_objects())


def table_of(source: Any, role: str) -> Table:
    if isinstance(source, str | os.PathLike):
        table = _from_file(Path(source))
    elif isinstance(source, pl.DataFrame):
        table = Table(f"The {role} table", to_pandas(source))
    elif isinstance(source, pd.DataFrame):
        named = [name for name in source.index.names if name is not None and name not in source]
        frame = (source.reset_index(named) if named else source).reset_index(drop=True).rename(columns=str)
        if len(twice := frame.columns[frame.columns.duplicated()]):
            raise KblendError(f"The {role} table has two columns named {twice[0]!r}. Rename one.")
        table = Table(f"The {role} table", frame)
    else:
        raise KblendError(
            f"The {role} table is a {type(source).__name__}. Give a path, or a pandas or polars frame."
        )
    if table.frame.empty:
        raise KblendError(f"{table.name} has no rows. Check that it is the right table.")
    return table


def to_pandas(frame: pl.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {column.name: column.to_numpy() for column in frame}
    )  # the polars method needs pyarrow


def _from_file(path: Path) -> Table:
    file = open_table(path)
    read = file.read(dict.fromkeys(file.names, "text"))
    # A separator at the end of each line makes a column with no name and no values.
    read = {name: column for name, column in read.items() if column.count() or not names_index(name)}
    cells = pl.DataFrame({name or "Unnamed: 0": column for name, column in read.items()})
    cells = cells.filter(pl.any_horizontal(pl.all().is_not_null()))  # blank lines
    return Table(
        str(path), to_pandas(pl.DataFrame([_typed(each, file.decimal_comma) for each in cells])), cells
    )


def _typed(cells: pl.Series, decimal_comma: bool) -> pl.Series:
    """Numbers or ISO dates if every filled cell is one, else text. Codes such as 007 stay text."""
    numbers, unread = as_numbers(cells, decimal_comma)
    if unread.is_empty():
        if cells.str.contains(r"^0\d+$").any():
            return cells
        whole = cells.cast(pl.Int64, strict=False)
        return numbers if whole.has_nulls() else whole
    if unread.str.contains(r"^\d{4}-\d\d-\d\d").all():
        with suppress(pl.exceptions.PolarsError):
            gaps = cells.str.to_lowercase().is_in(MISSING).fill_null(False)
            return cells.set(gaps, None).str.to_datetime()
    return cells

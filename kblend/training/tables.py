"""A training or test table, from a file or a frame."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from kblend.errors import KblendError, some, suggestion
from kblend.task import Array

GAPS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?"]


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
        cells = pl.read_csv(source, infer_schema=False, glob=False)
        table = Table(os.fspath(source), to_pandas(pl.DataFrame([_typed(each) for each in cells])), cells)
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


def _typed(cells: pl.Series) -> pl.Series:
    """Numbers or ISO dates if every filled cell is one, else text. Codes such as 007 stay text."""
    if cells.dtype != pl.String:
        return cells
    cells = cells.str.strip_chars().replace("", None)
    filled = cells.set(cells.str.to_lowercase().is_in(GAPS).fill_null(True), None)
    if filled.str.contains(r"^0\d+$").any():
        return cells
    readings = [lambda: filled.cast(pl.Int64), lambda: filled.cast(pl.Float64)]
    if filled.str.contains(r"^\d{4}-\d\d-\d\d").all():
        readings.append(filled.str.to_datetime)
    for reading in readings:
        try:
            return reading()
        except pl.exceptions.PolarsError:
            continue
    return cells

"""Tables from arrays, lists, and pandas or polars objects. Nothing here writes to them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from kblend.errors import KblendError
from kblend.inputs.table import Table, unique_names
from kblend.task import Array


def as_table(label: str, data: Any) -> Table:
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.Series):
        data = data.to_frame(data.name or "0")
    if isinstance(data, pl.DataFrame):
        table = _named(label, data.columns, data.get_columns())
    elif hasattr(data, "iloc"):
        table = _from_pandas(label, data)
    elif isinstance(data, Mapping):
        table = _named(label, list(data), [_array(label, cells) for cells in data.values()])
    else:
        array = _array(label, data)
        array = array[:, :, 0] if array.shape[2:] == (1,) else array
        if array.dtype.names:
            table = _named(label, list(array.dtype.names), [array[name] for name in array.dtype.names])
        elif array.ndim in (1, 2):
            columns = [array] if array.ndim == 1 else list(array.T)
            table = _named(label, list(range(len(columns))), columns)
        else:
            raise KblendError(f"{label} has the shape {array.shape}. Give (rows,) or (rows, columns).")
    if not table.rows:
        raise KblendError(f"{label} has no rows. Save it again, or leave it out.")
    return table


def _array(label: str, data: Any) -> Array:
    try:
        return np.asarray(data)
    except (ValueError, TypeError) as error:
        raise KblendError(f"{label} is not a rectangular array. Give every row the same length.") from error


def _named(label: str, header: list[Any], columns: list[Any]) -> Table:
    if (
        len({len(cells) if np.ndim(cells) else -1 for cells in columns if not isinstance(cells, pl.Series)})
        > 1
    ):
        raise KblendError(f"The columns of {label} differ in length. Give each one value a row.")
    names = unique_names(label, header)
    flat: dict[str, Array | pl.Series] = {}
    for name, cells in zip(names, columns, strict=True):
        if isinstance(cells, pl.Series) and cells.dtype in (pl.List, pl.Array):
            cells = _array(label, cells.to_list())
        if isinstance(cells, np.ndarray) and cells.ndim == 2:  # a row's class probabilities in one cell
            flat |= {f"{name}_{at}": _plain(label, part) for at, part in enumerate(cells.T)}
        else:
            flat[name] = _plain(label, cells)
    return Table(label, flat, unnamed=names == [str(at) for at in range(len(names))])


def _plain(label: str, cells: Array | pl.Series) -> Array | pl.Series:
    """Cells of a type that polars takes as numbers, booleans, times or text."""
    if isinstance(cells, pl.Series):
        if cells.dtype in (pl.Struct, pl.Binary, pl.Duration):
            raise KblendError(f"{label}: column {cells.name!r} holds {cells.dtype}. Give numbers or text.")
        return _plain(label, cells.to_numpy()) if cells.dtype == pl.Object else cells
    kind = cells.dtype.kind
    if cells.ndim != 1 or kind in "cV":
        raise KblendError(
            f"{label} holds {cells.dtype} of shape {cells.shape}. Give one number or label a cell."
        )
    if kind == "f" and cells.itemsize not in (4, 8):
        return cells.astype(np.float32 if cells.itemsize < 4 else float)
    if kind in "biuf":
        return cells if cells.dtype.isnative else cells.astype(cells.dtype.newbyteorder("="))
    if kind == "M":
        return pl.Series(np.datetime_as_string(cells, unit="auto")).replace("NaT", None)
    if kind == "O":
        missing = (None, "nan", "<NA>", "NaT")
        texts = [
            c if isinstance(c, str) else None if c is None or str(c) in missing else str(c) for c in cells
        ]
        return pl.Series(texts, dtype=pl.String)
    return pl.Series(cells.astype(str))


def _from_pandas(label: str, data: Any) -> Table:
    frame = data.to_frame(0 if data.name is None else data.name) if data.ndim == 1 else data
    header = ["_".join(map(str, name)) if isinstance(name, tuple) else name for name in frame.columns]
    table = _named(label, header, [_numpy(frame.iloc[:, at]) for at in range(frame.shape[1])])
    levels = {}
    for at, name in enumerate(frame.index.names):
        name = (f"level_{at}" if frame.index.nlevels > 1 else "") if name is None else str(name)
        if name not in table.names:
            levels[name] = _plain(label, _numpy(frame.index.get_level_values(at)))
    indexed = Table(label, levels | dict(table._columns), unnamed=table.unnamed)
    indexed.index = list(levels)
    return indexed


def _numpy(series: Any) -> Array:
    if not isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiu" and series.hasnans:
        return series.to_numpy(dtype=float, na_value=np.nan)
    return series.to_numpy()

"""Open a file as a table."""

import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from kblend.errors import KblendError, some
from kblend.files.text import TextTable
from kblend.inputs.limits import precision
from kblend.inputs.memory import as_table
from kblend.inputs.table import SAMPLE_ROWS, Table, Type
from kblend.inputs.words import OOF, PREDICTION, TEST, names_fold, names_id, names_label, words

_TEXT = (".csv", ".tsv", ".txt")
_PACKED = (".gz", ".zip")
_PARQUET = (".parquet", ".pq")
SUFFIXES = (*_TEXT, *_PACKED, *_PARQUET, ".npy", ".npz")
_REFUSED = (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".xls", ".xlsx", ".feather", ".json", ".h5")


def stem(path: Path) -> str:
    """The name without the suffixes of its format. Other dots stay: oof_0.912.csv.gz gives oof_0.912."""
    while path.suffix.lower() in SUFFIXES:
        path = path.with_suffix("")
    return path.name


def open_table(path: Path, *, header: bool | None = True, side: str = "oof") -> Table:
    """With `header` None, the first row decides. `side` picks from an .npz that holds OOF and test arrays."""
    suffix = path.suffix.lower()
    if suffix in _REFUSED:
        raise KblendError(f"{path}: kblend does not read {suffix} files. Save it as CSV, Parquet or .npy.")
    try:
        if not path.stat().st_size:
            raise KblendError(f"{path} is empty. Save it again, or leave it out.")
        if suffix in _PARQUET:
            table: Table = _Reopened(lambda: _from_parquet(path))
        elif suffix == ".npy":
            table = _Reopened(lambda: _from_array(path))
        elif suffix == ".npz":
            table = _Reopened(lambda: _from_archive(path, side))
        else:
            table = TextTable(path, header)
    except KblendError:
        raise
    except (
        OSError,
        ValueError,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
        pl.exceptions.PolarsError,
    ) as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            raise KblendError(
                f"{path} holds pickled objects, which can run code, or is no NumPy file. "
                "Save plain values: np.save(path, values.astype(float)), or astype(str) for text."
            ) from error
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise KblendError(f"Cannot read {path}: {cause}. Check the path, or save the file again.") from error
    table.path = path
    return table


def holds_both_sides(path: Path) -> bool:
    """Whether this is an .npz with OOF and test arrays."""
    if path.suffix.lower() != ".npz" or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        keys = [Path(name).stem for name in archive.namelist()]
    return {_is_test(key, keys) for key in keys if not _is_aside(key)} == {True, False}


def _is_test(key: str, keys: list[str]) -> bool:
    """Beside `oof`, and with no array named for the test rows, a bare `pred` is theirs."""
    names = [set(words(other)) for other in keys]
    has_oof = any(OOF & name and name <= OOF | PREDICTION for name in names)
    implied = has_oof and not any(TEST & name for name in names) and PREDICTION.issuperset(words(key))
    return implied or bool(TEST.intersection(words(key)))


def _is_aside(key: str) -> bool:
    return names_id(key) or names_fold(key) or (names_label(key) and not OOF.intersection(words(key)))


def _from_archive(path: Path, side: str) -> Table:
    with np.load(path, allow_pickle=False) as archive:
        keys = list(archive)
        if holds_both_sides(path):
            keys = [key for key in keys if _is_test(key, list(archive)) == (side == "test")]
        arrays = {key: array for key in keys if (array := archive[key]).ndim}
    if len(arrays) == 1:
        return as_table(str(path), *arrays.values())
    # Class names and fold scores are often saved beside the rows.
    rows = max((len(array) for array in arrays.values()), default=0)
    columns = {
        key: array
        for key, array in arrays.items()
        if len(array) > rows / 10 and len(array) > min(rows - 1, 20)
    }
    if len({len(array) for array in columns.values()}) > 1:
        shapes = some(f"{key} {array.shape}" for key, array in columns.items())
        raise KblendError(f"{path} holds arrays of different lengths: {shapes}. Name them oof and test.")
    return as_table(str(path), columns)


def _from_array(path: Path) -> Table:
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    # A short array is its own sample, which must not keep the file open.
    return as_table(str(path), np.array(array) if not array.ndim or len(array) <= SAMPLE_ROWS else array)


def _from_parquet(path: Path) -> Table:
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    # A small Parquet file can hold more than fits in memory.
    precision(1, scan.select(pl.len()).collect().item(), len(scan.collect_schema()), single=False)
    return as_table(str(path), scan.collect())


class _Reopened(Table):
    """A binary file that is open only while it is read, so that a thousand need no memory and no handles."""

    def __init__(self, open_: Callable[[], Table]) -> None:
        whole = open_()
        super().__init__(whole.label, {}, unnamed=whole.unnamed)
        self.names, self.rows, self.single = whole.names, whole.rows, whole.single
        self._open = open_
        self._sample = {name: whole._sampled(name) for name in whole.names}

    def _sampled(self, name: str) -> pl.Series:
        return self._sample[name]

    def _cells(self, types: Mapping[str, Type]) -> dict[str, pl.Series]:
        return self._open()._cells(types)

"""Delimited text: find the separator and the header, then read typed columns with polars."""

import csv
import gzip
import io
import re
import zipfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from kblend.errors import KblendError
from kblend.inputs.table import SAMPLE_ROWS, Column, Table, Type, unique_names

_HEAD_BYTES = 2**15
_TAIL_BYTES = 2**12
_PIECES = 12  # a long file is sampled in this many places, since it may be sorted by fold or label
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_TOTAL = r"(?i:(grand )?totals?|sum):?"
_ENDS_IN_TOTALS = re.compile(rf'[\r\n]"?{_TOTAL}"? *[,;|\t][^\r\n]*[\s,;]*\Z'.encode())
_DECIMAL_COMMA = r"^\s*[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,})|\d{4,},\d+|\d,\d+[eE][-+]?\d+)\s*$"


class TextTable(Table):
    path: Path

    def __init__(self, path: Path, header: bool | None) -> None:
        super().__init__(str(path), {})
        self.path = path
        self._packed = path.suffix.lower() in (".gz", ".zip")
        self._old_line_ends = False
        with io.BytesIO(self._bytes()) if self._packed else path.open("rb") as file:
            size = file.seek(0, io.SEEK_END)
            file.seek(max(0, size - _TAIL_BYTES))
            tail = file.read()
            self.unterminated = tail[-1:] not in (b"\n", b"\r")
            file.seek(0)
            head = file.read(_HEAD_BYTES) + file.readline() + file.readline()
            self._old_line_ends = b"\r" in head and b"\n" not in head.rstrip()
            lines = io.StringIO(self._decoded(head), newline=None).readlines()
            records = self._records(lines, header is not False, whole=len(head) == size)
            self.rows = round(len(records) * size / len(head))
            if len(head) < size:
                records = records[: SAMPLE_ROWS // 4] + self._pieces(file, len(head), size, len(records[0]))
        # A spreadsheet's last row of totals. Under a column of text, "Total" could be a real row's name.
        self._totalled = bool(_ENDS_IN_TOTALS.search(tail) and _NUMBER.fullmatch(records[-2:][0][0].strip()))
        if self._totalled and len(head) == size:
            records.pop()
            self.rows -= 1
        self._take_header(records, header)

    def _bytes(self) -> bytes:
        data = self.path.read_bytes()
        if self.path.suffix.lower() == ".gz":
            data = gzip.decompress(data)
        elif self._packed:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                members = [m for m in archive.namelist() if not m.startswith("__MACOSX") and m[-1] != "/"]
                if len(members) != 1:
                    raise KblendError(
                        f"{self.label} holds {len(members)} files. Unzip it, and name the ones to read."
                    )
                data = archive.read(members[0])
        return data.replace(b"\r", b"\n") if self._old_line_ends else data

    def _decoded(self, data: bytes) -> str:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise KblendError(
                f"{self.label} is not UTF-8 text. Save it as a UTF-8 CSV, as Parquet or as .npy."
            )
        return text

    def _records(self, lines: list[str], titled: bool, whole: bool) -> list[list[str]]:
        """The filled rows from the header on. Sets the separator, and how many lines lie above the header."""
        filled = [line for line in lines if line.strip()][:50]
        widths = {s: self._width(filled, s) if s in "".join(filled) else 1 for s in "\t;|,"}
        # Commas come last: beside another separator they are decimal commas.
        self._separator = next((separator for separator, width in widths.items() if width > 1), ",")
        width = widths[self._separator]
        if (
            len(filled) > 2
            and "," not in filled[0]
            and re.fullmatch(r"-?\d+,\d+\s*", filled[-1])
            and all(re.match(r"-?0,\d\d", line) for line in filled[1:])
        ):
            self._separator, width = ";", 1  # one column with decimal commas
        self._skipped = 0
        for line in lines:
            cells = [cell.strip() for cell in self._split([line], self._separator)[0]] or [""]
            alone = width > 1 and not any(cells[1:]) and not _NUMBER.fullmatch(cells[0])
            if any(cells) and not line.startswith("#") and not (titled and alone):
                break
            if line.startswith("#") and len(cells) == width and not alone:  # np.savetxt's header
                break
            self._skipped += 1
        records = [r for r in self._split(lines[self._skipped :], self._separator) if "".join(r).strip()]
        if not records:
            raise KblendError(f"{self.label} has no rows. Save it again, or leave it out.")
        for record in records[1 : None if whole else -1]:
            if len(record) > len(records[0]):
                raise KblendError(
                    f"{self.label} has a row of {len(record)} cells ({self._separator.join(record)[:60]}), "
                    f"but its first row has {len(records[0])}. Start with a header that names every column, "
                    "and quote cells that hold the separator."
                )
        return records

    def _split(self, lines: list[str], separator: str) -> list[list[str]]:
        try:
            return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise KblendError(f"{self.label} is not valid CSV: {error}. Check its quotes.") from error

    def _width(self, lines: list[str], separator: str) -> int:
        counts = Counter(map(len, self._split(lines, separator)))
        return max(counts, key=lambda width: (counts[width], width), default=1)

    def _pieces(self, file: BinaryIO, start: int, size: int, width: int) -> list[list[str]]:
        records = []
        for piece in range(_PIECES):
            end = start + (size - start) * (piece + 1) // _PIECES
            file.seek(at := start + (size - start) * piece // _PIECES)
            data = file.read(min(end - at, max(2**11, 400 * width)))
            lines = data.split(b"\n")[1:-1]
            if b'"' in data:
                lines = [line for line in lines if line.count(b'"') % 2 == 0]
            split = self._split(self._decoded(b"\n".join(lines)).splitlines(), self._separator)
            records += [record for record in split if len(record) == width][: SAMPLE_ROWS // _PIECES]
        return records

    def _take_header(self, records: list[list[str]], header: bool | None) -> None:
        first, width = [cell.strip() for cell in records[0]], len(records[0])
        padded = [(record + [""] * width)[:width] if len(record) != width else record for record in records]
        columns = [pl.Series(cells, dtype=pl.String) for cells in zip(*padded, strict=True)]
        self.decimal_comma = self._separator != "," and any(
            c.str.contains(_DECIMAL_COMMA).any() for c in columns
        )
        below = [Column(cells[1:], self.decimal_comma) for cells in columns]
        is_data = _is_data(first, below)
        shown = self._separator.join(first)[:60]
        if header and is_data:
            raise KblendError(
                f"{self.label} starts with values ({shown}), or repeats its header further down. "
                "Pass --no-header if the files have no header; else give each just one."
            )
        names_numbers = any(
            c.numeric and not c.empty and re.match(r"(?!nan?$)[a-z_]", cell.lower())
            for cell, c in zip(first, below, strict=True)
        )
        if header is False and names_numbers and not is_data:
            raise KblendError(f"{self.label} starts with a header ({shown}). Drop --no-header.")
        self._header = (
            names_numbers or not (is_data or all(map(_NUMBER.fullmatch, first))) if header is None else header
        )
        if self._header and len(records) == 1:
            raise KblendError(f"{self.label} has a header and no rows. Save it again, or leave it out.")
        positions = [str(at) for at in range(width)]
        self.names = (
            unique_names(self.label, [first[0].lstrip("# "), *first[1:]]) if self._header else positions
        )
        self.unnamed = [name for name in self.names if name] == positions[: width - (not self.names[0])]
        self.rows -= self._header
        seen = below if self._header else [Column(cells, self.decimal_comma) for cells in columns]
        self._seen = dict(zip(self.names, seen, strict=True))

    def _cells(self, types: Mapping[str, Type]) -> dict[str, pl.Series]:
        def dtype(name: str) -> Any:
            if types[name] == "text" or not self[name].numeric or self.decimal_comma or self._totalled:
                return pl.String
            whole = types[name] == "key" or (
                types[name] == "any" and all(map(str.isdecimal, self[name].cells.head(50)))
            )
            return pl.Int64 if whole else pl.Float64

        try:
            try:
                return self._parse({name: dtype(name) for name in types})
            except pl.exceptions.ComputeError:  # padding, NA or a stray word: sort it out as text
                return self._parse(dict.fromkeys(types, pl.String))
        except (pl.exceptions.PolarsError, OSError) as error:
            cause = str(error).partition("\n")[0][:120]
            raise KblendError(
                f"Cannot read {self.label}: {cause}. Save it as a UTF-8 CSV with the same cells in every row."
            ) from error

    def _parse(self, dtypes: Mapping[str, Any]) -> dict[str, pl.Series]:
        # Columns go by position, under the names that polars itself gives them, which vary by version.
        source = self._bytes() if self._packed or self._old_line_ends else self.path
        options: dict[str, Any] = {
            "separator": self._separator,
            "has_header": self._header,
            "skip_lines": self._skipped,
            "infer_schema": False,
            "glob": False,
        }
        theirs = dict(zip(self.names, pl.scan_csv(source, **options).collect_schema(), strict=False))
        if len(theirs) < len(self.names):
            raise KblendError(
                f"{self.label} has a first row that cannot be split into cells. Check its quotes."
            )
        scan = pl.scan_csv(source, schema_overrides={theirs[n]: t for n, t in dtypes.items()}, **options)
        if self._totalled:
            scan = scan.filter(~pl.nth(0).str.contains(rf"^\s*{_TOTAL}\s*$").fill_null(False))
        # polars overlooks a row with too many cells in a partial read, so that is kept for when it saves
        # much.
        partial = len(self.names) > len(dtypes) + 1
        frame = (
            scan.select(pl.nth([self.names.index(name) for name in dtypes])) if partial else scan
        ).collect()
        return {name: _unquoted(frame[theirs[name]]).alias(name) for name in dtypes}


def _unquoted(cells: pl.Series) -> pl.Series:
    """polars keeps the quotes of a cell that has padding before them."""
    if cells.dtype == pl.String and cells.head(100).str.starts_with(" ").any():
        return cells.str.replace(r'^\s+"(.*)"\s*$', "$1")
    return cells


def _is_data(first: list[str], below: list[Column]) -> bool:
    """Whether the first row looks like the rows below it, and not like their names."""
    pairs = list(zip(first, below, strict=True))
    if any(not column.numeric and cell in column.distinct for cell, column in pairs):
        return True
    numbers = [(cell, column) for cell, column in pairs if _NUMBER.fullmatch(cell)]
    if not numbers or any(
        column.numeric and not _NUMBER.fullmatch(cell) for cell, column in pairs if not column.empty
    ):
        return False
    if any(not re.fullmatch(r"-?\d+(\.0)?", cell) for cell, _ in numbers):
        return True
    # Whole numbers are also the names of class columns, and of the columns that pandas numbers itself.
    if first == ["0"] or (all(column.fractional for _, column in numbers) and len(set(first)) == len(first)):
        return False
    return len(numbers) == len(first) or any(
        re.search(r"\d", cell) for cell, column in pairs if not column.numeric
    )

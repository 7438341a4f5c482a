"""The files of one run."""

import os
from pathlib import Path
from typing import Any

from kblend.files.paths import one_file
from kblend.files.read import SUFFIXES, holds_both_sides, open_table
from kblend.inputs.memory import as_table
from kblend.inputs.table import Table


class Files:
    """Opens each file once, and remembers which."""

    def __init__(self, no_header: bool) -> None:
        self.no_header = no_header
        self.seen: dict[Path, None] = {}
        self.beside: set[Path] = set()  # those that an option names: the labels, the sample and so on
        self._tables: dict[tuple[Path, bool | None, str], Table] = {}

    def open(self, path: Path, side: str = "oof", *, header: bool | None = True) -> Table:
        header = header and not self.no_header
        self.seen[path.resolve()] = None
        known = (path.resolve(), header, side if holds_both_sides(path) else "")
        if known not in self._tables:
            self._tables[known] = open_table(path, header=header, side=side)
        return self._tables[known]

    def aside(self, given: Any, option: str) -> Table | None:
        """A table beside the predictions. All but the sample can have a header where they have none."""
        if given is None:
            return None
        if not isinstance(given, str | os.PathLike):
            return as_table(option.lstrip("-"), given)
        path = one_file(given, option)
        self.beside.add(path.resolve())
        return self.open(path, header=True if option == "--sample" else None)

    def column_or_file(self, given: Any, option: str) -> Table | str | None:
        if isinstance(given, str) and not os.path.isfile(given) and not given.lower().endswith(SUFFIXES):
            return given
        return self.aside(given, option)

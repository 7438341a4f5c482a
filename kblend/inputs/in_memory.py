"""A pool from dicts, arrays and frames."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from kblend.errors import KblendError, some
from kblend.inputs.build import Builder
from kblend.inputs.memory import as_table
from kblend.inputs.options import Log, Options
from kblend.inputs.parts import TestTables
from kblend.inputs.predictions import Part
from kblend.inputs.table import Table
from kblend.pool import Pool


def named_tables(label: str, data: Any) -> dict[str, Table]:
    """A table for each model of a dict or list. A wide frame is one table, named ''."""
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        raise KblendError(f"{label} is a path. Read files with kblend.load.")
    if isinstance(data, list | tuple) and len(data) and all(np.ndim(item) for item in data[:2]):
        data = {f"model_{at}": item for at, item in enumerate(data)}
    if not isinstance(data, Mapping):
        return {"": as_table(label, data)}
    tables = {str(name): as_table(f"{label}[{name!r}]", item) for name, item in data.items()}
    if not tables or len(tables) < len(data) or "" in tables:
        raise KblendError(f"{label} needs at least one model, and a different name for each.")
    return tables


def row_option(label: str, given: Any) -> Any:
    """Nothing, a count, a column's name, or a table."""
    if given is None or isinstance(given, str):
        return given
    return int(given) if label == "folds" and isinstance(given, Integral) else as_table(label, given)


def fill(pool: Pool, oof: Any, test: Any, options: Options) -> None:
    log = Log()
    builder = Builder(pool, options, log)
    tests = {} if test is None else named_tables("test", test)
    if oof is None:
        if not tests or options.labels is not None:
            raise KblendError(
                "Give oof with y, or test alone, as a dict of predictions by model or as a wide frame."
            )
        builder.unlabelled(tests)
        return
    tables = named_tables("oof", oof)

    def find_tests(parts: Sequence[Part]) -> TestTables:
        if "" in tests:
            shared = {table: tests[""] for table in tables.values() if "" in tables or len(tables) == 1}
            return TestTables(shared=shared, spare=[tests[""]])
        names = {part.name for part in parts}
        shared = {table: tests[name] for name, table in tables.items() if name in tests}
        own = {name: table for name, table in tests.items() if name in names}
        if not own and not shared and tests:
            raise KblendError(
                f"The models in test ({some(tests)}) are not those in oof ({some(sorted(names))}). Name "
                "them alike."
            )
        fixed = {name: table for name, table in tests.items() if name not in names and name not in tables}
        if fixed:
            log.warn(
                "unused_test",
                f"{some(fixed)}: no OOF predictions, so in the blend only at a weight that you fix.",
                fixed,
            )
        return TestTables(own, shared, fixed=fixed)

    builder.labelled(tables, find_tests)
    if tests and pool.test is None:
        raise KblendError(
            f"test has no column for any of {some(pool.names)}. Name its columns after the models."
        )

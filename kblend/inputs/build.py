"""Fill a pool from tables. Files and arrays in memory both come this way."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from kblend.errors import KblendError, some, suggestion, unknown
from kblend.inputs import extras
from kblend.inputs.features import training_features
from kblend.inputs.findings import Checks, sample_rows
from kblend.inputs.gaps import compacted
from kblend.inputs.layout import Layout, Shape, spelling
from kblend.inputs.limits import precision
from kblend.inputs.meaning import Meaning
from kblend.inputs.oof import Oof
from kblend.inputs.options import Log, Options
from kblend.inputs.parts import TestColumns, TestTables, split
from kblend.inputs.predictions import Part
from kblend.inputs.repairs import Repair, test_repair
from kblend.inputs.roles import Roles
from kblend.inputs.rows import UnknownIds
from kblend.inputs.selection import select
from kblend.inputs.submission import TestSide
from kblend.inputs.table import Table
from kblend.inputs.targets import is_own_vote
from kblend.inputs.truth import Truth
from kblend.inputs.unlabelled import submissions
from kblend.inputs.words import names_label
from kblend.pool import Model, Pool
from kblend.task import Array

FindTests = Callable[[Sequence[Part]], TestTables]


class Builder:
    meaning: Meaning

    def __init__(self, pool: Pool, options: Options, log: Log, *, headed: bool = True) -> None:
        self.pool, self.options, self.log, self.headed = pool, options, log, headed
        self.tests: dict[str, Part] = {}
        self.reading: dict[str, Any] = {"id": options.id, "pred": options.pred, "models": {}}
        pool.layout = Layout(Shape(headed=headed))

    def labelled(
        self, tables: Mapping[str, Table], find_tests: FindTests, roles: Roles | None = None
    ) -> None:
        pool, options = self.pool, self.options
        roles = roles or Roles([tables[name] for name in sorted(tables)], options)
        if not roles.targets:
            raise _no_labels(roles)
        precision(len(tables), max(table.rows for table in tables.values()), 1, single=True)
        try:
            parts, oof, fixed = self._read_oof(tables, find_tests, roles, union=False)
        except UnknownIds as error:
            if options.labels is not None and roles.ids[options.labels]:
                raise
            parts, oof, fixed = self._read_oof(tables, find_tests, roles, union=True, cause=error)
        left_out, used = select(oof, self.tests, options, self.log)
        aside = {p.name: oof.values[at, used] for at, p in enumerate(oof.parts) if p.name in left_out}
        self._set_oof(oof, used, left_out)
        assert pool.oof is not None and pool.y is not None
        self._row_values(oof, used)
        self.reading["models"] = {name: {"repair": asdict(repair)} for name, repair in oof.repairs.items()}
        blended = pool.oof.take(sample_rows(len(used), 1000), 1).astype(float)
        likes = dict(zip(pool.names, blended, strict=True))
        likes |= {name: values[np.isfinite(values).all(1)][:2000] for name, values in aside.items()}

        def repair(part: Part, values: Array) -> Repair:
            like = likes[part.name] if part.name in likes else np.median(blended, 0)
            known = oof.repairs.get(part.name, Repair(options.scale))
            if known.order and self.meaning.names_columns(part.columns):
                source = next(own for own in parts if own.name == part.name)
                known = known if self.meaning.names_columns(source.columns) else replace(known, order=())
            tested = values[sample_rows(len(values), 1000)].astype(float)
            return test_repair(part.name, known, tested, like, pool.task, options.scale, self.log)

        table, columns = next(iter(roles.labels.items()))
        side = TestSide(pool, self.meaning, options, self.reading, self.log, repair, pool.oof.dtype)
        side.fill(self.tests, [spelling([table[name] for name in columns])])
        sources = {name: part.source for name, part in self.tests.items()}
        apart = side.apart([self.tests[name] for name in left_out if name in self.tests], fixed)
        pool.models = tuple(
            Model(name, part.source, sources.get(name), left_out.get(name), aside.get(name), apart.get(name))
            for name, part in ((part.name, part) for part in parts)
        ) + tuple(Model(p.name, None, p.source, "no OOF predictions", None, apart[p.name]) for p in fixed)
        positional = np.array([name in oof.positional for name in pool.names])
        checks = Checks(pool.names, pool.task, self.log, options.keep)
        checks.labelled(pool.oof, pool.test, pool.y, positional)
        self._describe(oof)
        self._finish()

    def unlabelled(self, tables: Mapping[str, Table]) -> None:
        pool, options = self.pool, self.options
        for name in ("folds", "groups", "time", "sample_weight", "features", "test_features"):
            if getattr(options, name) is not None:
                raise KblendError(
                    f"--{name.replace('_', '-')} needs OOF predictions and labels, but these are test "
                    "predictions only. Drop it, or give the OOF files and --labels."
                )
        precision(len(tables), max(table.rows for table in tables.values()), 1, single=True)
        parts, self.meaning = submissions(tables, options, self.log)
        if options.scale and self.meaning.task.kind != "scores":
            raise KblendError("--scale is for numbers, but the files hold labels. Drop it.")
        pool.task, pool.oof, pool.y = self.meaning.task, None, None
        pool.names = tuple(sorted(part.name for part in parts))
        pool.models = tuple(Model(part.name, None, part.source) for part in parts)
        self.tests = {part.name: part for part in parts}
        single = all(part.single for part in parts)
        dtype = precision(len(parts), parts[0].table.rows, self.meaning.width, single=single)
        side = TestSide(
            pool, self.meaning, options, self.reading, self.log, lambda *_: Repair(options.scale), dtype
        )
        side.fill(self.tests, [])
        assert pool.test is not None
        Checks(pool.names, pool.task, self.log, options.keep).unlabelled(pool.test)
        self.log.understood.insert(0, f"predictions: {_listed_columns(parts)}; no labels")
        self._finish()

    def _read_oof(
        self,
        tables: Mapping[str, Table],
        find_tests: FindTests,
        roles: Roles,
        *,
        union: bool,
        cause: Exception | None = None,
    ) -> tuple[list[Part], Oof, list[Part]]:
        log = Log()  # so that a second attempt repeats nothing
        truth = Truth.of(roles, union=union)
        if cause and truth.rows.size > 1.9 * max(table.rows for table in tables.values()):
            raise KblendError(f"{cause} If each file holds one fold, join a model's folds into one file.")
        self.meaning, self.pool.task = truth.meaning, truth.meaning.task
        free = {table: roles.free(table) for table in tables.values()}
        parts = split(tables, roles.ids, free, self.meaning, self.options, log)
        found = find_tests(parts)
        columns = TestColumns(self.meaning, self.options, roles.id_names)
        self.tests = columns.pair(parts, found)
        self._check_guessed_labels(roles)
        fixed = [
            part for name, table in found.fixed.items() if (part := columns.find(name, (), table, alone=True))
        ]
        rows = truth.rows.size + max((part.table.rows for part in self.tests.values()), default=0)
        single = all(part.single for part in (*parts, *self.tests.values()))
        dtype = precision(len(parts), rows, self.meaning.width, single=single)
        oof = Oof.read(sorted(parts, key=lambda part: part.name), roles, truth, dtype, log)
        self.log.findings += log.findings
        self.log.understood += log.understood
        return parts, oof, fixed

    def _check_guessed_labels(self, roles: Roles) -> None:
        """A column that the test rows have too, beside their predictions, is a feature."""
        name = roles.targets[0]
        if self.options.labels is not None or self.options.target or names_label(name):
            return
        for part in self.tests.values():
            column = part.table.find(name)
            if column and column not in part.columns and not part.table.unnamed:
                cells = part.table[column]
                if len(cells.distinct) > 1 and not is_own_vote(part.table, [column], part.columns):
                    raise KblendError(
                        f"The column {name!r} could hold the labels, but {part.table.label} has it too. "
                        "Pass the training table with --labels, or name the labels' column with --target."
                    )

    def _set_oof(self, oof: Oof, used: Array, left_out: Collection[str]) -> None:
        pool, truth = self.pool, oof.truth
        blended = [at for at, part in enumerate(oof.parts) if part.name not in left_out]
        every_row = len(used) == truth.rows.size
        pool.names = tuple(oof.parts[at].name for at in blended)
        pool.oof = compacted(oof.values, blended, None if every_row else used)
        pool.y = truth.y if every_row else truth.y[used]
        pool.ids = truth.rows.ids if every_row or truth.rows.ids is None else truth.rows.ids[used]
        if (pool.y == pool.y[0]).all():
            raise KblendError(
                f"The {len(used):,} rows with predictions all have the same label in {truth.source.label}, "
                "so nothing can be fitted. Check --labels and --target."
            )

    def _row_values(self, oof: Oof, used: Array) -> None:
        pool, options, rows = self.pool, self.options, oof.truth.rows
        if isinstance(options.folds, int):
            pool.folds = options.folds
        elif oof.folds is not None:
            codes = oof.folds[used]
            pool.folds = (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
        for name, convert in (
            ("groups", extras.codes),
            ("time", extras.times),
            ("sample_weight", extras.weights),
        ):
            if (given := getattr(options, name)) is not None:
                option = f"--{name.replace('_', '-')}"
                cells = extras.row_values(option, given, rows, oof.roles.ids, options)
                setattr(pool, name, convert(extras.complete(option, cells, rows, used)))
        if options.features is not None:
            labels = [
                *oof.roles.targets,
                *(name for names in oof.roles.labels.values() for name in names if not name.isdigit()),
            ]
            pool.features, self.reading["features"] = training_features(
                options.features, rows, used, labels, options
            )
        if (options.features is None) != (options.test_features is None) and (
            self.tests or options.features is None
        ):
            raise KblendError("--features and --test-features go together. Give both, or neither.")

    def _describe(self, oof: Oof) -> None:
        truth, task = oof.truth, self.pool.task
        labels = f"labels: {some(oof.roles.targets)} in {truth.source.label}"
        if task.kind == "binary":
            labels += f"; the positive class is {task.classes[1]}"
        elif task.kind == "multiclass":
            labels += f"; {len(task.classes)} classes: {some(task.classes, 3)}"
        ids = oof.roles.id_names
        by_position = sum(not part.ids or truth.rows.ids is None for part in oof.parts)
        matched = f"by {some(ids)}" if ids else "by position"
        if ids and by_position:
            matched = (
                "by position" if by_position == len(oof.parts) else f"{matched}, or by position without ids"
            )
        self.log.understood[:0] = [
            labels,
            f"predictions: {_listed_columns(oof.parts)}; rows matched {matched}",
        ]

    def _finish(self) -> None:
        pool = self.pool
        for name in self.options.keep:
            if name not in (names := [model.name for model in pool.models]):
                raise unknown("model to --keep named", name, names)
        for values in (*vars(pool).values(), *(v for model in pool.models for v in (model.oof, model.test))):
            if isinstance(values, np.ndarray):
                values.flags.writeable = False
        pool.layout = replace(pool.layout, codes=self.meaning.codes, reading=self.reading)
        pool.findings, pool.understood = tuple(self.log.findings), tuple(self.log.understood)


def _listed_columns(parts: Sequence[Part]) -> str:
    names = dict.fromkeys(name for part in parts if not part.table.unnamed for name in part.columns)
    return some(names, 3 if len(names) > 4 else 4) or "unnamed columns"


def _no_labels(roles: Roles) -> KblendError:
    table, wanted = roles.tables[0], roles.options.target
    held = "" if table.unnamed else f" (it has {some(table.names, 12)})"
    missing = [name for name in wanted if not table.find(name)]
    close = suggestion(missing[0], table.names) if missing else ""
    return KblendError(
        f"{table.label} has no column of "
        f"labels{f' named {some(wanted)} beside its predictions' if wanted else ''}{held}.{close} Pass the "
        "training table with --labels, and name the labels' column with --target. In Python, pass y."
    )

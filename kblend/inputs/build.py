"""Fill a pool from tables. Files and arrays in memory both come this way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from kblend.errors import KblendError, some, unknown
from kblend.findings import Inspection, sample_rows
from kblend.inputs import extras
from kblend.inputs.features import test_features, training_features
from kblend.inputs.gaps import compacted
from kblend.inputs.ids import sample_ids
from kblend.inputs.layout import Layout, Shape, spelling
from kblend.inputs.limits import precision
from kblend.inputs.meaning import Meaning
from kblend.inputs.oof import Oof
from kblend.inputs.options import Log, Options
from kblend.inputs.parts import TestColumns, TestTables, split
from kblend.inputs.predictions import Part
from kblend.inputs.repairs import Repair, is_log_of, test_repair
from kblend.inputs.roles import Roles
from kblend.inputs.rows import UnknownIds
from kblend.inputs.selection import select
from kblend.inputs.submitted import TestRows, usual_range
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
        names = [part.name for part in oof.parts]
        aside = {name: oof.values[names.index(name), used] for name in left_out}
        pool.names = tuple(name for name in names if name not in left_out)
        every_row = len(used) == oof.truth.rows.size
        pool.oof = compacted(
            oof.values, [names.index(name) for name in pool.names], None if every_row else used
        )
        pool.y = oof.truth.y[used]
        pool.ids = None if oof.truth.rows.ids is None else oof.truth.rows.ids[used]
        self.reading["models"] = {name: {"repair": asdict(repair)} for name, repair in oof.repairs.items()}
        self._check_labels(oof.truth)
        self._row_values(oof, used)
        labels = [
            spelling([table[name] for name in columns]) for table, columns in list(roles.labels.items())[:1]
        ]
        sample = pool.oof.take(sample_rows(len(used), 1000), 1)

        def repair(part: Part, values: Array) -> Repair:
            if part.name in aside:
                like = aside[part.name][np.isfinite(aside[part.name]).all(1)][:2000]
            else:
                like = sample[pool.names.index(part.name)] if part.name in names else np.median(sample, 0)
            known = oof.repairs.get(part.name, Repair(options.scale))
            tested = values[sample_rows(len(values), 1000)].astype(float)
            return test_repair(
                part.name, known, tested, like.astype(float), pool.task, options.scale, self.log
            )

        apart = self._read_tests([*filter(self.tests.get, left_out)], fixed, pool.oof.dtype, repair, labels)
        pool.models = (
            *(
                Model(
                    p.name,
                    p.source,
                    self._test_source(p.name),
                    left_out.get(p.name),
                    aside.get(p.name),
                    apart.get(p.name),
                )
                for p in parts
            ),
            *(Model(p.name, None, p.source, "it has no OOF predictions", None, apart[p.name]) for p in fixed),
        )
        positional = np.array([name in oof.positional for name in pool.names])
        Inspection(pool.names, pool.task, self.log, options.keep).labelled(
            pool.oof, pool.test, pool.y, positional
        )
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
        self._read_tests([], [], dtype, lambda part, values: Repair(options.scale), [])
        assert pool.test is not None
        Inspection(pool.names, pool.task, self.log, options.keep).unlabelled(pool.test)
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

    def _check_labels(self, truth: Truth) -> None:
        assert self.pool.y is not None
        if not np.ptp(self.pool.y, 0).any():
            raise KblendError(
                f"The {len(self.pool.y):,} rows with predictions all have the same label in "
                f"{truth.source.label}, so nothing can be fitted. Check --labels and --target."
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

    def _test_source(self, name: str) -> str | None:
        return self.tests[name].source if name in self.tests else None

    def _read_tests(
        self,
        left_out: list[str],
        fixed: list[Part],
        dtype: Any,
        repair: Callable[[Part, Array], Repair],
        spellings: list[list[str]],
    ) -> dict[str, Array]:
        """Set the pool's test side and layout. Returns the test values of the models that stand apart."""
        pool, options = self.pool, self.options
        parts = [self.tests[name] for name in pool.names if name in self.tests]
        if not parts:
            pool.test = None
            if fixed:
                raise KblendError(
                    f"{fixed[0].source} can only join models that have test predictions. Give them with "
                    "--test."
                )
            if (sample := options.sample) is not None:
                pool.layout = Layout(
                    Shape.of_sample(sample, sample_ids(sample, options), self.meaning, spellings, self.headed)
                )
            return {}
        order = TestRows.of(parts, options.sample, options)

        def read(chosen: list[Part]) -> Array:
            values = order.read(chosen, self.meaning, dtype)
            for part, own in zip(chosen, values, strict=True):
                (found := repair(part, own)).apply(own)
                if found.link:
                    order.check_finite(part, own)
                self.reading["models"][part.name] = _recipe(part, found, own)
            return values

        pool.test = read(parts)
        apart = {part.name: read([part])[0] for part in fixed}
        for name in left_out:
            try:
                apart[name] = read([self.tests[name]])[0]
            except KblendError as error:
                self.log.note(
                    "unread_test", f"{name} is left out, and its test file is faulty too: {error}", [name]
                )
        pool.test_ids, pool.test_id_ranks = order.rows.ids, order.id_ranks
        ids = [] if order.rows.ids is None else order.rows.ids.columns
        spellings = [spelling([part.table[name] for name in part.columns]) for part in parts[:1]] + spellings
        if options.sample is not None:
            ids = ids if order.from_sample else []
            shape = Shape.of_sample(options.sample, ids, self.meaning, spellings, self.headed)
            self._check_sample_scale(options.sample, shape)
        else:
            shape = Shape.of_tests(parts, order.table, ids, spellings, self.headed)
        if options.test_features is not None:
            pool.test_features = test_features(
                options.test_features, order.rows, self.reading["features"], options
            )
            self.reading["test_features"] = options.test_features.path
        self.reading |= {
            "order": order.table.path,
            "dtype": np.dtype(dtype).name,
            "from_sample": order.from_sample,
        }
        pool.layout = Layout(shape, order.rows.ids if ids else None)
        source = f"ids {some(ids)} in the order of {order.table.label}" if ids else "no ids"
        self.log.understood.append(f"test: {order.rows.size:,} rows, {source}")
        if not ids and order.table.path is not None and options.sample is None:
            self.log.warn(
                "no_ids",
                "The test files have no ids, so the submission has none. To add them, pass --sample.",
            )
        return apart

    def _check_sample_scale(self, sample: Table, shape: Shape) -> None:
        assert self.pool.test is not None
        wanted = sample[shape.columns[0]].finite[:, None]
        if self.pool.task.kind in ("regression", "scores") and len(wanted) and wanted.min() > 0:
            ours = self.pool.test[0, :2000, :1].astype(float)
            if np.median(wanted) > 20 * abs(np.median(ours)) and (
                is_log_of(ours, wanted) or ours.min() < np.log1p(np.median(wanted)) < ours.max()
            ):
                self.log.warn(
                    "scale",
                    f"The predictions are around {np.median(ours):.4g}, but the values in {sample.label} "
                    f"around {np.median(wanted):.6g}. If the predictions are logs, pass --scale log1p.",
                )

    def _describe(self, oof: Oof) -> None:
        truth, task = oof.truth, self.pool.task
        labels = f"labels: {some(oof.roles.targets)} in {truth.source.label}"
        if task.kind == "binary":
            labels += f"; the positive class is {task.classes[1]}"
        elif task.kind == "multiclass":
            labels += f"; classes {some(task.classes, 8)}"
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


def _recipe(part: Part, repair: Repair, values: Array) -> dict[str, Any]:
    """How one model's test predictions were read, and what they were like."""
    found = {
        "path": part.table.path,
        "columns": part.columns,
        "wide": part.wide,
        "range": usual_range(values),
    }
    return found | {"repair": asdict(repair)}


def _listed_columns(parts: Sequence[Part]) -> str:
    names = dict.fromkeys(name for part in parts if not part.table.unnamed for name in part.columns)
    return some(names, 6) or "unnamed columns"


def _no_labels(roles: Roles) -> KblendError:
    table, wanted = roles.tables[0], roles.options.target
    held = "" if table.unnamed else f" (it has {some(table.names, 12)})"
    return KblendError(
        f"{table.label} has no column of "
        f"labels{f' named {some(wanted)} beside its predictions' if wanted else ''}{held}. Pass the "
        "training table with --labels, and name the labels' column with --target. In Python, pass y."
    )

"""Read new test predictions the way that a saved blend's were read."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from kblend.errors import KblendError, some, suggestion
from kblend.files.opened import Files
from kblend.files.pairing import best, key, model_names, side, stray
from kblend.files.paths import expand, named_and_plain, without_outputs
from kblend.files.read import holds_both_sides, stem
from kblend.inputs.features import test_features as encoded_features
from kblend.inputs.ids import id_columns
from kblend.inputs.in_memory import named_tables
from kblend.inputs.layout import Layout, Shape
from kblend.inputs.limits import are_sane
from kblend.inputs.meaning import Meaning
from kblend.inputs.options import Log, Options, several
from kblend.inputs.parts import TestColumns
from kblend.inputs.predictions import Part
from kblend.inputs.repairs import Repair, chance_link
from kblend.inputs.rows import Rows
from kblend.inputs.submission_rows import TestRows, usual_range
from kblend.inputs.table import Table
from kblend.pool import Finding
from kblend.task import Array, Task


@dataclass(frozen=True)
class NewTest:
    values: Array  # (models, rows, columns), in the order of the names that were asked for
    features: Array | None
    id_ranks: Array | None
    layout: Layout
    sources: tuple[str, ...]
    findings: tuple[Finding, ...]


def load_test(
    source: Any,
    *,
    saved: dict[str, Any],
    relative_to: Path,
    task: Task,
    names: Sequence[str],
    sample: Any = None,
    test_features: Any = None,
) -> NewTest:
    """The test predictions of the named models, from files or from a dict or frame.

    `saved` is from `Layout.to_json(relative_to)`, and `task` is that of the pool that was fitted.
    """
    replay = _Replay(saved, relative_to, task)
    parts = replay.parts(source, names)
    same_files = all(
        part.table.path and part.table.path.resolve() == replay.path(part.name) for part in parts
    )
    given = replay.files.aside(sample, "--sample")
    order, values = replay.read(parts, given, same_files)
    features, encoding = None, replay.reading.get("features")
    if test_features is None and same_files:
        test_features = replay.existing("test_features")
    if (table := replay.files.aside(test_features, "--test-features")) is not None:
        if encoding is None:
            raise KblendError("This blend was fitted without features. Drop --test-features.")
        features = encoded_features(table, order.rows, encoding, replay.options)
    layout = replay.layout(parts, order, given, table)
    return NewTest(
        values, features, order.id_ranks, layout, tuple(p.source for p in parts), tuple(replay.log.findings)
    )


class _Replay:
    def __init__(self, saved: dict[str, Any], relative_to: Path, task: Task) -> None:
        try:
            self.shape, self.reading = Shape(**saved["shape"]), _anchored(saved["reading"], relative_to)
            self.meaning = Meaning(task, tuple(saved["codes"]))
            self.options = Options(id=tuple(self.reading["id"]), pred=tuple(self.reading["pred"]))
            self.recipes = {name: _anchored(own, relative_to) for name, own in self.reading["models"].items()}
        except (KeyError, TypeError, AttributeError) as error:
            raise KblendError(
                "The saved blend does not say how to read test files. Save it again."
            ) from error
        self.log = Log()
        self.files = Files(no_header=not self.shape.headed)

    def existing(self, key: str) -> Path | None:
        path = self.reading.get(key)
        return path if path and path.is_file() else None

    def path(self, name: str) -> Path | None:
        """The file that a model's test predictions were first read from."""
        return self.recipes.get(name, {}).get("path")

    def parts(self, source: Any, names: Sequence[str]) -> list[Part]:
        items = list(source.values()) if isinstance(source, Mapping) else [source]
        items = list(source) if isinstance(source, list | tuple) else items
        if all(isinstance(item, str | os.PathLike) for item in items):
            own, spare, offered = self._files(source, names)
        else:
            tables = named_tables("the test predictions", source)
            own = {name: table for name, table in tables.items() if name in names}
            spare = [table for name, table in tables.items() if name not in names]
            offered = {name or "the frame": table.label for name, table in tables.items()}
        columns = TestColumns(self.meaning, self.options, self.shape.ids)
        parts = []
        for name in names:
            recipe = self.recipes.get(name, {})
            wide, known = recipe.get("wide", False), recipe.get("columns", ())
            if table := own.get(name):
                part = (columns.find(name, known, table, alone=False) if wide else None) or columns.find(
                    name, known, table, alone=True
                )
            else:
                part = columns.search(name, known if wide else (), spare)
                if (
                    part is None
                    and len(spare) == 1
                    and not own
                    and (wide or (len(names) == 1 and spare[0].path is None))
                ):
                    part = columns.find(name, known, spare[0], alone=not wide)
            if part is None:
                raise KblendError(
                    f"The blend uses {name}, but there are no test predictions with that name among "
                    f"{some(offered, 10)}.{suggestion(name, offered)} Add them, or name the file as "
                    f"{name}=PATH."
                )
            parts.append(part)
        used = {part.table.label for part in parts}
        if unused := [label for label in offered.values() if label not in used]:
            self.log.note("unused_test", f"Not used, as the blend has no such model: {some(unused, 10)}.")
        return parts

    def _files(
        self, source: Any, names: Sequence[str]
    ) -> tuple[dict[str, Table], list[Table], dict[str, str]]:
        named, plain = named_and_plain(source)
        paths = without_outputs(expand(several(plain)), names, self.log)
        self.files.seen |= {path.resolve(): None for path in paths}
        paths = [
            p
            for p in paths
            if side(p) != "oof" or holds_both_sides(p) or p.resolve() in map(self.path, names)
        ] or paths
        titles = model_names(paths)
        chosen = {name: path for name, path in named.items() if name in names}
        real = {path.resolve(): path for path in paths}
        for name in names:
            if name not in chosen and (
                found := real.get(self.path(name) or Path()) or self._by_name(name, titles)
            ):
                chosen[name] = found
        spare = (
            []
            if len(chosen) == len(names)
            else [path for path in paths if not stray(path) and path not in chosen.values()]
        )
        offered = {title: str(path) for path, title in titles.items()} | {
            name: str(path) for name, path in named.items()
        }
        opened = {name: self.files.open(path, "test") for name, path in chosen.items()}
        return opened, [self.files.open(path, "test") for path in spare], offered

    def _by_name(self, name: str, titles: Mapping[Path, str]) -> Path | None:
        """The file that has the model's name, or the name that its first test file had."""
        first = self.path(name)
        rivals = [
            path for other in self.recipes if other != name and (path := self.path(other)) and path != first
        ]
        wanted = key(Path(name.replace("/", "_") + ".csv"))

        def like_first(path: Path, depth: int) -> bool:
            assert first is not None
            return (
                key(path) == key(first)
                and path.resolve().parent.parts[::-1][:depth] == first.parent.parts[::-1][:depth]
            )

        choices = [[p for p, title in titles.items() if name in (title, stem(p)) or key(p) == wanted]]
        if first is not None:
            depth = next((d for d in range(8) if not any(like_first(rival, d) for rival in rivals)), None)
            choices += [] if depth is None else [[path for path in titles if like_first(path, depth)]]
        choices.append(
            [
                p
                for p in titles
                if f"/{p.resolve().parent.as_posix()}/{key(p)}".rstrip("/")
                .lower()
                .endswith(f"/{name.lower()}")
            ]
        )
        return next((best(name, found, (), first or found[0]) for found in choices if found), None)

    def read(self, parts: list[Part], sample: Table | None, same_files: bool) -> tuple[TestRows, Array]:
        dtype = self.reading.get("dtype", "float64")
        order = self._first_order(same_files) if sample is None else None
        try:
            values = None if order is None else order.read(parts, self.meaning, dtype)
        except KblendError:  # other rows than the first time, or a fault that the next attempt names
            values = None
        if order is None or values is None:
            order = TestRows.of(parts, sample, self.options)
            values = order.read(parts, self.meaning, dtype)
        elif order.from_sample and not same_files and not all(part.ids for part in parts):
            self.log.warn(
                "old_ids",
                f"The files have no ids, so their rows took those of {order.table.label}, as when the blend "
                "was fitted. If these are other rows, pass their own --sample.",
            )
        for part, own in zip(parts, values, strict=True):
            self._repair(part, own)
            order.check_finite(part, own)
        return order, values

    def _first_order(self, same_files: bool) -> TestRows | None:
        """The rows of the file that set the order the first time, if it is still there."""
        path, from_sample = self.existing("order"), self.reading.get("from_sample", False)
        if path is None or not (from_sample or same_files) or not self.shape.ids:
            return None
        try:
            table = self.files.open(path, "test")
            ids = table.find_all(self.shape.ids) or id_columns(table, self.options)
            return TestRows(Rows.of(table, ids, sort=False), table, from_sample)
        except KblendError:
            return None

    def _repair(self, part: Part, values: Array) -> None:
        recipe = self.recipes.get(part.name, {})
        saved = recipe.get("repair", {})
        repair = Repair(saved.get("link"), tuple(saved.get("flipped", ())), tuple(saved.get("order", ())))
        low, high = recipe.get("range", (-np.inf, np.inf))
        if self.meaning.task.kind in ("binary", "multilabel"):
            unit = values.min() >= 0 and values.max() <= 1
            link = (
                None
                if unit
                else repair.link or (chance_link(values[:2000]) if low >= 0 and high <= 1 else None)
            )
            repair = replace(repair, link=link)
        repair.apply(values)
        if len(values) >= 30 and self.meaning.task.kind not in ("labels", "lists") and are_sane(values):
            now = usual_range(values)
            if now[0] > high + (high - low) / 2 or now[1] < low - (high - low) / 2:
                self.log.warn(
                    "drift",
                    f"{part.name}: most values lie from {now[0]:g} to {now[1]:g}, but when the blend was "
                    f"fitted from {low:g} to {high:g}. Check that {part.source} is that model's, on the "
                    "same scale.",
                    [part.name],
                )

    def layout(
        self, parts: list[Part], order: TestRows, sample: Table | None, features: Table | None
    ) -> Layout:
        shape, ids = self.shape, order.rows.ids
        names = [] if ids is None else ids.columns
        if sample is not None:
            names = names if order.from_sample else []
            shape = Shape.of_sample(
                sample, names, self.meaning, shape.spellings[shape.sample is not None :], shape.headed
            )
        elif not shape.header or (len(names) != len(shape.ids) and shape.sample is None):
            shape = replace(shape, header=[*names, *shape.columns], ids=names)
        elif len(names) != len(shape.ids):
            if shape.ids:
                raise KblendError(
                    f"The submission needs the ids {some(shape.ids)}, which {parts[0].table.label} lacks. "
                    "Pass the sample submission for these rows with --sample."
                )
            names = []
        models = self.recipes | {p.name: self.recipes.get(p.name, {}) | {"path": p.table.path} for p in parts}
        reading = self.reading | {
            "models": models,
            "order": order.table.path,
            "from_sample": order.from_sample,
        }
        reading["test_features"] = features and features.path
        return Layout(shape, ids if names else None, self.meaning.codes, tuple(self.files.seen), reading)


def _anchored(saved: dict[str, Any], folder: Path) -> dict[str, Any]:
    paths = (key for key in ("path", "order", "test_features") if saved.get(key))
    return saved | {key: (folder / saved[key]).resolve() for key in paths}

"""Read OOF predictions onto the labelled rows, and repair them."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kblend.errors import KblendError, some
from kblend.inputs.extras import fold_codes, row_values
from kblend.inputs.findings import sample_rows
from kblend.inputs.gaps import unfilled
from kblend.inputs.limits import LARGEST, are_sane
from kblend.inputs.options import SCALES, Log
from kblend.inputs.parts import Group, each_table
from kblend.inputs.predictions import Part, values_of
from kblend.inputs.repairs import Repair, labels_are_logs, oof_repairs
from kblend.inputs.roles import Roles
from kblend.inputs.table import Table, Type
from kblend.inputs.truth import Truth, label_types
from kblend.inputs.words import names_fold
from kblend.parallel import threaded
from kblend.task import Array


@dataclass
class Oof:
    """Every model's values on every row, with NaN for gaps."""

    parts: Sequence[Part]
    roles: Roles
    truth: Truth
    values: Array
    folds: Array | None = None  # -1 for a row in no fold
    positional: set[str] = field(default_factory=set)  # matched by position, with no labels to check that by
    present: dict[str, Array | None] = field(default_factory=dict)  # each model's rows, where it lacks some
    repairs: dict[str, Repair] = field(default_factory=dict)

    @classmethod
    def read(cls, parts: Sequence[Part], roles: Roles, truth: Truth, dtype: Any, log: Log) -> "Oof":
        oof = cls(parts, roles, truth, np.empty((len(parts), truth.rows.size, truth.meaning.width), dtype))
        splits = _Splits()
        in_order = each_table(lambda group: oof._fill(group, splits), parts).values()
        labels = roles.options.labels
        if not all(in_order) and (labels is None or truth.rows.label != labels.label):
            oof._refuse_guessing()
        checked = [part.name for part in parts if part.table in roles.labels]
        truth.settle(checked, log, vote=labels is None)
        oof._choose_folds(splits, log)
        oof._find_gaps(log)
        oof._repair(log)
        return oof

    def _fill(self, group: Group, splits: "_Splits") -> bool:
        table, ids = group[0][1].table, group[0][1].ids
        labels = self.roles.labels.get(table, [])
        types: dict[str, Type] = {name: type for _, part in group for name, type in part.types.items()}
        types |= label_types(table, labels)
        if fold := self._fold_column(table):
            types[fold] = "any"
        aligned = self.truth.rows.align(table, ids, types)
        if labels:
            self.truth.compare([part.name for _, part in group], table, labels, aligned)
        elif not aligned.by_id:
            self.positional.update(part.name for _, part in group)
        unused = None
        if fold:
            codes = fold_codes(aligned.series(fold))
            splits.add(codes, [part.name for _, part in group])
            unused = codes < 0 if codes.max() >= 0 else None
        for at, part in group:
            with np.errstate(over="ignore"):
                self.values[at] = aligned.spread(values_of(part, aligned.cells, self.truth.meaning))
            if unused is not None:
                self.values[at, unused] = np.nan
        return aligned.same_order or not ids or self.truth.rows.ids is None or self.truth.rows.numbered

    def _fold_column(self, table: Table) -> str | None:
        given = self.roles.options.folds
        named = table.find(given) if isinstance(given, str) else None
        return named or next(filter(names_fold, table.names), None)

    def _refuse_guessing(self) -> None:
        """Files with ids differ in their order, so a position can mean either."""
        labels = self.roles.options.labels
        unsure = [part.table.label for part in self.parts if part.name in self.positional]
        if labels is not None and not any(part.table in self.roles.labels for part in self.parts):
            unsure = [labels.label]
        if unsure:
            raise KblendError(
                f"{some(dict.fromkeys(unsure))}: there are no ids, and the OOF files with ids differ in "
                "their order of rows. Add ids, or pass --labels with ids in the order that these rows "
                "follow."
            )

    def _choose_folds(self, splits: "_Splits", log: Log) -> None:
        options, labels = self.roles.options, self.roles.options.labels
        given, known = options.folds, splits.ranked()
        if given is None and not known and labels is not None:
            given = self._fold_column(labels)
        if isinstance(given, str | Table):
            self.folds = fold_codes(row_values("--folds", given, self.truth.rows, self.roles.ids, options))
            if self.folds.max() < 0:
                raise KblendError("--folds puts no row in a fold. Number the folds from 0 up.")
            log.understood.append(f"folds: {given.label if isinstance(given, Table) else given}")
            known.insert(0, (self.folds, []))
        elif known and known[0][0].max() >= 0:
            self.folds = known[0][0].copy()
            for codes, _ in known[1:]:  # a row that most files lack can be in another file's folds
                if np.array_equal(codes[both := (codes >= 0) & (self.folds >= 0)], self.folds[both]):
                    self.folds = np.maximum(self.folds, codes)
            log.understood.append("folds: the fold column of the OOF files")
        if odd := sorted(name for codes, names in known[1:] if _differ(codes, known[0][0]) for name in names):
            log.warn(
                "folds_differ",
                f"{some(odd)}: trained on other folds than the ones used here. Blending them is fine, "
                "but the held-out score can be a little optimistic.",
                odd,
            )

    def _find_gaps(self, log: Log) -> None:
        y, meaning = self.truth.y, self.truth.meaning

        def gaps(at: int) -> tuple[Array | None, int]:
            values, zeros = self.values[at], None
            if meaning.task.kind != "multiclass":  # there a row of zeros is NaN already
                zeros = unfilled(values, y[:, 0], self.folds, self.truth.rows.places)
            if zeros is not None:
                values[zeros] = np.nan
            if are_sane(values):
                return None, 0
            present = np.isfinite(values).all(1)
            if len(huge := np.flatnonzero((np.abs(values) >= LARGEST).any(1))):
                where = self.truth.rows.describe(huge)
                raise KblendError(
                    f"{self.parts[at].source} has an infinite or absurd prediction for {where}. "
                    "Clip or empty those values, or leave that model out."
                )
            values[~present] = np.nan
            return present, 0 if zeros is None else int(zeros.sum())

        found = dict(
            zip((part.name for part in self.parts), threaded(gaps, range(len(self.parts))), strict=True)
        )
        self.present = {name: present for name, (present, _) in found.items()}
        if zeros := {name: count for name, (_, count) in found.items() if count}:
            listed = some(f"{name} ({count:,} rows)" for name, count in zeros.items())
            log.warn(
                "zeros", f"Zeros that look like rows never predicted were taken as gaps: {listed}.", zeros
            )

    def samples(self) -> dict[str, tuple[Array, Array]]:
        """For each model, some of its predictions and their labels."""
        labelled = ~np.isnan(self.truth.y[:, 0])
        size = len(self.parts) * self.values.shape[2]

        def drawn(usable: Array) -> tuple[Array, Array]:
            rows = np.flatnonzero(usable)
            rows = rows[sample_rows(len(rows), size)]
            return rows, self.truth.y[rows]

        usual, samples = drawn(labelled), {}
        for at, part in enumerate(self.parts):
            present = self.present[part.name]
            rows, y = usual if present is None else drawn(present & labelled)
            samples[part.name] = self.values[at, rows].astype(float, copy=False), y
        return samples

    def _repair(self, log: Log) -> None:
        options, task = self.roles.options, self.truth.meaning.task
        samples = {name: sample for name, sample in self.samples().items() if len(sample[1])}
        if not samples:
            raise KblendError(
                f"{some(self.present)}: no row has both a prediction and a label. Check the files."
            )
        if options.scale and task.kind == "regression" and labels_are_logs(samples, options.scale):
            self.truth.y = SCALES[options.scale](self.truth.y)
            samples = {name: (values, SCALES[options.scale](y)) for name, (values, y) in samples.items()}
            log.warn(
                "scale",
                f"The labels in {self.truth.source.label} are on the predictions' scale, so --scale "
                f"{options.scale} was undone for them too. If both were raw, drop --scale.",
            )
        self.repairs = dict.fromkeys(self.present, Repair()) | oof_repairs(samples, task, options, log)

        def repair(at: int) -> None:
            found = self.repairs[self.parts[at].name]
            found.apply(self.values[at])
            if found.link and (np.abs(self.values[at]) >= LARGEST).any():
                raise KblendError(
                    f"{self.parts[at].source} has values too large to be {found.link}. Check --scale."
                )

        threaded(repair, [at for at, part in enumerate(self.parts) if self.repairs[part.name] != Repair()])


class _Splits:
    """The distinct fold columns among the files, each kept once."""

    def __init__(self) -> None:
        self._found: dict[bytes, tuple[Array, list[str]]] = {}
        self._lock = threading.Lock()

    def add(self, codes: Array, names: list[str]) -> None:
        key = codes.tobytes()
        with self._lock:
            self._found.setdefault(key, (codes, []))[1].extend(names)

    def ranked(self) -> list[tuple[Array, list[str]]]:
        """The commonest first."""
        return sorted(self._found.values(), key=lambda found: (-len(found[1]), min(found[1])))


def _differ(one: Array, other: Array) -> bool:
    """Whether two fold columns split the rows differently, however they number the folds."""
    both = np.flatnonzero((one >= 0) & (other >= 0))
    both = both[sample_rows(len(both))]
    pairs = Counter(zip(one[both].tolist(), other[both].tolist(), strict=True))
    return not len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})

"""The labels, the rows that they define, and the task that they and the predictions imply."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from kblend.errors import KblendError, some
from kblend.inputs.limits import LARGEST
from kblend.inputs.meaning import UNKNOWN, Meaning, arranged, column_sets, distinct_labels
from kblend.inputs.options import SCALES, Log
from kblend.inputs.predictions import class_columns, sum_to_one
from kblend.inputs.roles import Roles
from kblend.inputs.rows import Aligned, Rows
from kblend.inputs.table import Table, Type, as_numbers
from kblend.inputs.words import names_index, token
from kblend.task import Array, Kind, Label, Task

MOST_CLASSES = 10_000
_STRAY_SHARE = 0.01


@dataclass
class Truth:
    rows: Rows
    meaning: Meaning
    y: Array  # (rows, targets): positions in the classes, or numbers. NaN for a row without a label.
    source: Table
    scale: str | None
    strays: dict[str, tuple[Array, Array]] = field(
        default_factory=dict
    )  # by model: rows, and its labels there

    @classmethod
    def of(cls, roles: Roles, *, union: bool) -> "Truth":
        """Rows are those of --labels, or of the longest OOF table, or with `union` of all of them."""
        options = roles.options
        most = max(table.rows for table in roles.tables)  # an estimate, so near ties go by name
        longest = sorted(roles.tables, key=lambda table: table.rows < 0.9 * most)
        sources = [options.labels] if options.labels else [t for t in longest if t in roles.labels]
        keyed = [
            table
            for table in (*sources[: bool(options.labels)], *longest)
            if _has_ids(table, roles.ids[table])
        ]
        first = keyed[0] if keyed else sources[0]
        if union:
            rows = Rows.union([(table, roles.ids[table]) for table in keyed])
        else:
            rows = Rows.of(first, roles.ids[first] if keyed else [], sort=True)
        columns: list[pl.Series] = []
        for table in sorted(sources, key=lambda table: table is not first):
            aligned = rows.align(table, roles.ids[table], label_types(table, roles.labels[table]))
            found = [aligned.series(name) for name in roles.labels[table]]
            columns = [_filled(a, b) for a, b in zip(columns, found, strict=True)] if columns else found
            if not any(column.has_nulls() for column in columns):
                break
        source = first if first in sources else sources[0]
        targets = tuple(roles.targets)
        if _is_one_hot(columns, source, roles):
            columns, targets = [_named_by_column(columns, targets, source.unnamed)], ("target",)
        meaning = _meaning(columns, targets, source, roles)
        truth = cls(rows, meaning, np.empty(0), source, options.scale)
        truth.y = np.column_stack([truth.encoded(column) for column in columns])
        if len(huge := np.flatnonzero((np.abs(truth.y) >= LARGEST).any(1))):
            raise KblendError(
                f"{source.label} has an infinite or absurd label for {rows.describe(huge)}. Correct it."
            )
        truth.y[np.isnan(truth.y).any(1)] = np.nan
        return truth

    def encoded(self, cells: pl.Series) -> Array:
        if self.meaning.task.kind != "regression":
            return self.meaning.positions(cells)
        return as_numbers(cells)[0].to_numpy().clip(-LARGEST, LARGEST)

    def compare(self, names: Sequence[str], table: Table, columns: Sequence[str], aligned: Aligned) -> None:
        """Check a table's own labels. A few strays are kept for `settle`; any more are refused."""
        if len(columns) != self.y.shape[1]:
            return
        found = [aligned.spread(self.encoded(aligned.cells[c])) for c in columns]
        if all(map(np.array_equal, found, self.y.T)):
            return
        theirs = np.column_stack(found)
        both = np.flatnonzero(~np.isnan(theirs + self.y).any(1))
        differ = self._differs(theirs[both], self.y[both])
        if differ.sum() <= max(_STRAY_SHARE * len(both), len(both) >= 20) and not self._is_reordering(
            theirs[both], self.y[both], differ
        ):
            if differ.any():
                self.strays |= dict.fromkeys(names, (both[differ], theirs[both[differ]]))
            return
        if self.meaning.task.kind == "regression":
            if self._is_rescaling(table, theirs[both], self.y[both]):
                return
        elif len(columns) == 1 and _is_recoding(
            aligned.series(columns[0]).gather(both), self.y[both, 0], theirs[both]
        ):
            return
        shuffled = self._is_reordering(theirs[both], self.y[both], differ)
        cause = (
            "Its rows are in a different order. Save an id column in every file, or save the rows in one "
            "order."
            if shuffled and not aligned.by_id
            else "Its labels are in a different order than its ids. Check how the file was saved, or --id."
            if shuffled
            else "It is for other rows, another order or another target. Check it, --target and --id."
        )
        raise KblendError(
            f"The labels in {table.label} ({some(columns)}) differ from those in {self.source.label} "
            f"in {differ.sum():,} of {len(both):,} rows. {cause}"
        )

    def _differs(self, theirs: Array, ours: Array) -> Array:
        if self.meaning.task.kind != "regression" or not len(ours):
            return (theirs != ours).any(1)
        noise = 1e-3 * np.median(np.abs(ours - np.median(ours, 0)), 0) + 1e-5 * np.abs(ours) + 1e-12
        # Labels that were saved with fewer decimals are off by up to half of their last place.
        for places in range(1, 7):
            if any(
                np.array_equal(side, side.round(places)) and (side != side.round(places - 1)).mean() > 0.5
                for side in (theirs, ours)
            ):
                noise = noise + 0.51 * 10.0**-places
                break
        return (np.abs(theirs - ours) > noise).any(1)

    def _is_reordering(self, theirs: Array, ours: Array, differ: Array) -> bool:
        """The same labels in other rows. With a rare class, even a full shuffle changes few of them."""
        if differ.sum() < 4:
            return False
        theirs, ours = theirs[differ], ours[differ]
        return bool(np.abs(np.sort(theirs, 0) - np.sort(ours, 0)).sum() < 0.05 * np.abs(theirs - ours).sum())

    def _is_rescaling(self, table: Table, theirs: Array, ours: Array) -> bool:
        for scale, undo in SCALES.items():
            if theirs.max() < 700 and self._differs(undo(theirs), ours).mean() <= _STRAY_SHARE:
                if self.scale is None:
                    raise KblendError(
                        f"The labels in {table.label} are the {scale} of those in {self.source.label}. "
                        f"If its predictions are on that scale too, pass --scale {scale}."
                    )
                return True
        return False

    def settle(self, voters: Sequence[str], log: Log, *, vote: bool) -> None:
        """Where tables disagree on a row's label, take the commonest, unless --labels has the last word."""
        if not self.strays:
            return
        disputed = np.unique(np.concatenate([rows for rows, _ in self.strays.values()]))
        ballots = {name: self.y[disputed].copy() for name in sorted(voters)}
        for name, (rows, labels) in self.strays.items():
            ballots[name][np.searchsorted(disputed, rows)] = labels
        for at, row in enumerate(disputed if vote else ()):
            votes = Counter(tuple(ballot[at]) for ballot in ballots.values())
            if self.meaning.task.kind != "regression":
                votes = Counter({label: count for label, count in votes.items() if UNKNOWN not in label})
            self.y[row] = max(votes, key=votes.__getitem__, default=self.y[row])
        odd = [name for name, ballot in ballots.items() if self._differs(ballot, self.y[disputed]).any()]
        log.warn(
            "labels_differ",
            f"The labels saved with {some(odd)} differ from the others in {len(disputed):,} of "
            f"{len(self.y):,} rows ({self.rows.describe(disputed)}). "
            + ("The commonest label is used." if vote else f"{self.source.label} is used."),
            odd,
        )


def label_types(table: Table, columns: Sequence[str]) -> dict[str, Type]:
    """Labels are numbers only if they are spelled as numbers are: 007 and NA can be the names of classes."""

    def is_text(name: str) -> bool:
        cells = table[name].cells
        return not table[name].numeric or (cells.dtype == pl.String and cells.str.contains(r"^0\d").any())

    return {name: "text" if is_text(name) else "any" for name in columns}


def _has_ids(table: Table, ids: Sequence[str]) -> bool:
    """An index that counts up from 0 is no id."""
    if len(ids) == 1 and names_index(ids[0]):
        numbers = table[ids[0]].finite
        return not len(numbers) or bool((np.diff(numbers) <= 0).any() or numbers[-1] >= 1.01 * table.rows)
    return bool(ids)


def _filled(ours: pl.Series, theirs: pl.Series) -> pl.Series:
    return ours.zip_with(ours.is_not_null(), theirs) if ours.dtype == theirs.dtype else ours


def _is_one_hot(columns: list[pl.Series], source: Table, roles: Roles) -> bool:
    if len(columns) < 2 or not all(column.dtype.is_float() for column in columns):
        return False
    values = np.column_stack([column.to_numpy() for column in columns])
    if not (((values == 0) | (values == 1)).all() and (values.sum(1) == 1).all()):
        return False
    scores = [(t, [name for name in roles.free(t) if t[name].fractional]) for t in roles.tables]
    return any(len(names) == len(columns) and sum_to_one(table, names) for table, names in scores)


def _named_by_column(columns: list[pl.Series], names: Sequence[str], unnamed: bool) -> pl.Series:
    chosen = np.column_stack([column.to_numpy() for column in columns]).argmax(1)
    return pl.Series(chosen.astype(float)) if unnamed else pl.Series(list(names)).gather(chosen)


def _is_recoding(cells: pl.Series, ours: Array, theirs: Array) -> bool:
    """Whether a table's labels are ours under other names, as after a label encoder."""
    pairs = pl.DataFrame({"theirs": cells, "ours": ours}).unique()
    return UNKNOWN in theirs and pairs.height == pairs["theirs"].n_unique() == pairs["ours"].n_unique()


def _meaning(columns: list[pl.Series], targets: tuple[str, ...], source: Table, roles: Roles) -> Meaning:
    options = roles.options
    numeric = all(column.dtype.is_float() for column in columns)
    where = f"{source.label} ({some(targets)})"
    many = any(column.head(3 * MOST_CLASSES).n_unique() > MOST_CLASSES for column in columns)
    if not numeric:
        _refuse_stray_text(columns, where, many)
    found = () if many else distinct_labels(columns)
    if not many and len(found) < 2 and not options.classes:
        held = f"are all {found[0]}" if found else "are all missing"
        raise KblendError(
            f"The labels in {where} {held}, so nothing can be fitted. Check --labels and --target."
        )
    regression = Meaning(Task("regression", targets))
    if many or not found:
        if options.classes or options.positive is not None:
            raise KblendError(f"The labels in {where} are not classes. Drop --classes and --positive.")
        return regression
    positive = options.positive
    if positive is None and not options.classes and len(targets) == 1:
        positive = _scored_class(found, roles)
    named = arranged(found, options.classes, positive, where)

    def as_kind(kind: Kind, classes: tuple[Label, ...] = named.task.classes) -> Meaning:
        return replace(named, task=Task(kind, targets, classes))

    if len(targets) == 1 and all(isinstance(label, int | str) for label in found):
        named = as_kind("multiclass", _with_unseen(as_kind("multiclass"), roles))
    if len(named.task.classes) == 2:
        if numeric and not options.classes and options.positive is None and _are_amounts(found, roles):
            return regression
        return as_kind("binary" if len(targets) == 1 else "multilabel")
    if len(targets) > 1:
        if numeric:
            return regression
        raise KblendError(
            f"The labels in {where} have more than two classes in several targets. Blend one --target at a "
            "time."
        )
    multiclass = as_kind("multiclass", named.task.classes)
    if not numeric or options.classes:
        return multiclass
    if all(isinstance(label, int) for label in found):
        for table in roles.tables:
            free = roles.free(table)
            if class_columns(table, free, multiclass, chosen=False) or any(
                table[name].lists for name in free[-1:]
            ):
                return multiclass
    return regression


def _scored_class(labels: tuple[Label, ...], roles: Roles) -> Label | None:
    """The one of two classes that all columns of scores are named after. In pred_0, the 0 says too little."""
    if len(labels) != 2 or not isinstance(labels[0], str):
        return None
    scores = {name for table in roles.tables for name in roles.free(table) if table[name].fractional}
    longest_first = sorted(labels, key=lambda label: -len(str(label)))  # not_spam ends in spam
    named = {
        next((label for label in longest_first if column_sets([name], [label])), None) for name in scores
    }
    return labels[0] if named == {labels[0]} else None


def _are_amounts(labels: tuple[Label, ...], roles: Roles) -> bool:
    """Whether predictions lie between two labels, such as 1 and 2, and not between 0 and 1."""
    low, high = float(labels[0]), float(labels[-1])
    table = roles.tables[0]
    scores = [table[name].finite for name in roles.free(table) if table[name].fractional]
    return high > 1 and bool(scores) and all(max(low, 1) < np.median(values) < high for values in scores)


def _refuse_stray_text(columns: list[pl.Series], where: str, many: bool) -> None:
    for column in columns:
        numbers, unread = as_numbers(column)
        if many or (len(unread) and numbers.n_unique() > 20 + 4 * unread.n_unique()):
            raise KblendError(
                f"The labels in {where} are neither all numbers nor a few classes: they include "
                f"{some(map(repr, unread.unique().sort()), 3)}. Correct those cells, or check --target."
            )


def _with_unseen(meaning: Meaning, roles: Roles) -> tuple[Label, ...]:
    """The classes, with any that have a column of probabilities although no row has them."""
    classes = meaning.task.classes
    table = roles.tables[0]
    scores = [name for name in roles.free(table) if table[name].numeric]
    if roles.options.classes or len(scores) <= len(classes) or not sum_to_one(table, scores):
        return classes
    sets: Mapping[str, list[str]] = meaning.by_class(scores)
    if len(sets) != 1:
        return classes
    [(rest, columns)] = sets.items()
    unseen = [name.removeprefix(rest).lstrip("_ ") for name in scores if name not in columns]
    if isinstance(classes[0], str):
        return tuple(sorted({*map(str, classes), *unseen}))
    if all(token(name).isdecimal() for name in unseen):
        return tuple(sorted({*map(int, classes), *(int(token(name)) for name in unseen)}))
    return classes

"""Which columns hold a model's predictions, and their cells as numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from kblend.correlation import correlations
from kblend.errors import KblendError, some
from kblend.inputs.meaning import UNKNOWN, Meaning, column_sets, in_natural_order
from kblend.inputs.options import Options
from kblend.inputs.table import Table, Type
from kblend.inputs.words import names_label, names_prediction, plain, unmarked, words
from kblend.metrics.losses import softmax
from kblend.task import Array


@dataclass(frozen=True, eq=False)
class Part:
    """One model's columns in one table, in the order of the task's classes or targets."""

    name: str
    table: Table
    ids: Sequence[str]
    columns: Sequence[str]
    wide: bool = False  # the table holds other models too

    @property
    def source(self) -> str:
        return f"{self.table.label}[{some(self.columns, 3)}]" if self.wide else self.table.label

    @property
    def types(self) -> dict[str, Type]:
        return {name: "number" if self.table[name].numeric else "text" for name in self.columns}

    @property
    def single(self) -> bool:
        return self.table.single.issuperset(self.columns)


def model_columns(
    table: Table, free: Sequence[str], meaning: Meaning, options: Options, *, lone: bool = False
) -> dict[str, list[str]]:
    """The columns of each model in a table, by the part of their names that tells the models apart.

    A `lone` table, with no others beside it, is expected to hold several models.
    """
    chosen = [found for name in options.pred if (found := table.find(name))]
    names = chosen or list(free)
    task = meaning.task
    if not names:
        raise KblendError(
            f"{table.label} has no column of predictions, only {some(table.names, 12)}. Name it with --pred."
        )
    if len(task.targets) > 1:
        return _by_target(table, names, meaning, bool(chosen))
    if task.kind in ("binary", "multiclass") and (sets := class_columns(table, names, meaning, bool(chosen))):
        return sets
    names = names if chosen else likeliest(table, names, meaning, lone)
    if task.kind == "multiclass" and any(table[name].fractional for name in names):
        raise KblendError(
            f"{table.label} has scores in {some(names, 12)}, but there are {len(task.classes)} classes: "
            f"{some(task.classes, 12)}. Give a column for each class; name them with --pred, or list "
            "classes that no row has with --classes."
        )
    return {name: [name] for name in names}


def class_columns(table: Table, names: Sequence[str], meaning: Meaning, chosen: bool) -> dict[str, list[str]]:
    """Sets of columns with one for each class. Columns that are models, as model_0 and model_1, are not."""
    numeric = [name for name in names if table[name].numeric]
    count = len(meaning.task.classes)
    if len(numeric) < count:
        return {}
    if table.unnamed and 2 < len(numeric) == count and _compete(table, numeric):
        return {"": numeric}  # 0, 1, 2 are positions here, whatever the classes are called
    sure = any(isinstance(label, str) for label in meaning.task.classes)
    named = meaning.by_class(numeric)
    if found := {rest: columns for rest, columns in named.items() if sure or _compete(table, columns)}:
        return found
    if chosen:
        return {"": numeric} if len(numeric) == count and _compete(table, numeric) else {}
    numbered: dict[str, list[str]] = {}
    for name in in_natural_order(numeric):
        if match := re.fullmatch(r"(.*?)[\W_]*\d+", name):
            numbered.setdefault(match[1], []).append(name)
    scores = in_natural_order([name for name in numeric if table[name].fractional])
    for sets in (numbered, {"": scores}):
        if found := {rest: c for rest, c in sets.items() if len(c) == count and _compete(table, c)}:
            return found
    return {}


def sum_to_one(table: Table, names: Sequence[str]) -> bool:
    values = table.filled(names)
    return len(values) > 0 and bool((np.abs(values.sum(1) - 1) < 0.02).mean() > 0.95)


def _compete(table: Table, names: Sequence[str]) -> bool:
    """Scores of classes rise at each other's cost, where models' scores rise together."""
    values = table.filled(names)
    if len(values) < 3 or sum_to_one(table, names):
        return True
    together = correlations(values.T)
    mean = (together.sum() - np.trace(together)) / (len(names) * (len(names) - 1))
    return bool(
        mean < (-0.98 if len(names) == 2 and values.min() >= 0 else -0.5 if len(names) == 2 else 0.15)
    )


def _by_target(table: Table, names: list[str], meaning: Meaning, chosen: bool) -> dict[str, list[str]]:
    targets = meaning.task.targets
    if sets := column_sets(names, targets):
        return sets
    names = names if chosen else [name for name in names if table[name].fractional] or names
    numbered = all(re.search(r"\d$", name) for name in names)
    if len(names) == len(targets) and (
        chosen or numbered or all(re.fullmatch(r"(target_)?\d+", t) for t in targets)
    ):
        return {"": names if chosen or not numbered else in_natural_order(names)}
    raise KblendError(
        f"{table.label} has the columns {some(names, 12)}, but one is needed for each of "
        f"{some(targets, 12)}. Rename them, or name them in that order with --pred."
    )


def likeliest(table: Table, names: list[str], meaning: Meaning, lone: bool = False) -> list[str]:
    """Among columns that could each be a model, those that are no feature and no by-product."""
    task = meaning.task

    def hard(name: str) -> bool:
        cells = table[name].distinct
        known = (meaning.position(c) != UNKNOWN or meaning.position(c.split()[0]) != UNKNOWN for c in cells)
        return sum(known) > len(cells) / 2

    def named(name: str) -> bool:
        return (
            names_prediction(name)
            or names_label(name)
            or "score" in words(name)
            or plain(name) == plain(task.targets[0])
        )

    if len(names) == 1:
        return names
    if task.kind not in ("labels", "lists"):
        names = [name for name in names if table[name].numeric or (task.classes and hard(name))] or names
    scores = [name for name in names if table[name].fractional or table[name].empty]
    if task.kind == "multiclass":
        names = scores if sum(map(names_prediction, scores)) > 1 else [n for n in names if hard(n)] or names
    several = lone and all(unmarked(name) and not names_label(name) for name in scores)
    if scores and task.kind != "multiclass" and (any(map(named, scores)) or not any(map(named, names))):
        # Whole numbers beside scores are features, or a model's own rounded scores. In a table of models they
        # can be one.
        twins = {plain(unmarked(name)) for name in scores} | {"", "class", "label"}
        voters = [
            n
            for n in names
            if several and not twins & {plain(unmarked(n)), *words(n)[-1:]} and _follows(table, n, scores[0])
        ]
        names = [name for name in names if name in scores or name in voters]
    chances = [
        name
        for name in names
        if task.kind == "binary" and table[name].numeric and _within_unit(table[name].finite)
    ]
    anchors = [name for name in names if named(name) or (several and name in chances)] or chances
    if len(anchors) in (0, len(names)):
        return names
    return [
        name
        for name in names
        if name in anchors or any(_follows(table, name, anchor) for anchor in anchors[:5])
    ]


def _within_unit(values: Array) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())


def _follows(table: Table, name: str, anchor: str) -> bool:
    """Whether a column is as like a column of predictions as another model's would be."""
    if not table[name].numeric or len(values := table.filled([name, anchor])) < 3:
        return False
    ours, theirs = values.T
    alike = abs(ours.mean() - theirs.mean()) < theirs.std() / 2 and 0.5 < ours.std() / (theirs.std() or 1) < 2
    logits = _within_unit(theirs) and ours.min() < 0 and not names_prediction(anchor)
    return bool((alike or logits) and correlations(values.T)[0, 1] > 0.6)


def values_of(part: Part, cells: Mapping[str, pl.Series], meaning: Meaning) -> Array:
    """(lines, columns) floats, with NaN where a line has no prediction."""
    task, columns = meaning.task, [cells[name] for name in part.columns]
    if task.kind == "multiclass" and len(columns) == 1:
        return _as_class_columns(part, columns[0], meaning)
    if task.kind == "lists":
        return _list_positions(part, columns[0], meaning)
    if task.kind == "binary" and len(columns) == 2:
        return _shares(np.column_stack([column.to_numpy() for column in columns]))[:, 1:]
    numbers = [_numbers(part, name, cells[name], meaning) for name in part.columns]
    values = numbers[0][:, None] if len(numbers) == 1 else np.column_stack(numbers)
    return _shares(values) if task.kind == "multiclass" else values


def _numbers(part: Part, name: str, cells: pl.Series, meaning: Meaning) -> Array:
    task, seen = meaning.task, part.table[name]
    if task.kind == "labels" or (task.kind in ("binary", "multilabel") and not seen.numeric):
        return _known(part, cells, meaning.positions(cells), meaning)
    if not seen.numeric:
        if task.kind == "scores" and seen.boolean:
            return (cells.str.to_lowercase() == "true").cast(pl.Float64).to_numpy()
        raise KblendError(
            f"{part.table.label}: column {name!r} holds text ({some(seen.distinct, 3)}) where numbers are "
            "needed. Name the column of predictions with --pred, or leave the file out."
        )
    votes = task.kind in ("binary", "multilabel") and not seen.fractional and not seen.empty
    if votes and UNKNOWN not in (positions := meaning.positions(cells)):
        return positions
    return cells.to_numpy()


def _known(part: Part, cells: pl.Series, positions: Array, meaning: Meaning) -> Array:
    if (strange := positions == UNKNOWN).any():
        raise KblendError(
            f"{part.source} predicts {some(cells.filter(strange).unique().sort(), 3)}, but the classes are "
            f"{some(meaning.task.classes, 12)}. Spell them alike, or list them all with --classes."
        )
    return positions


def _shares(scores: Array) -> Array:
    """Class scores as probabilities. A row of zeros was never filled in."""
    filled = np.isfinite(scores).all(1) & scores.any(1)
    if filled.all():
        rows = scores
    else:
        scores, rows = np.full_like(scores, np.nan), scores[filled]
    if len(rows) and rows.min() < -1e-3 and np.abs(rows.sum(1) - 1).mean() > 0.1:
        rows = softmax(rows)  # logits, or logs of probabilities
    rows = np.maximum(rows, 0)
    rows[~rows.any(1)] = 1
    rows /= rows.sum(1, keepdims=True)
    if filled.all():
        return rows
    scores[filled] = rows
    return scores


def _list_positions(part: Part, cells: pl.Series, meaning: Meaning) -> Array:
    items = cells.cast(pl.String).str.extract_all(r"\S+")
    depth = int(items.list.len().fill_null(0).to_numpy().max(initial=1))
    places = [items.list.get(at, null_on_oob=True) for at in range(depth)]
    positions = np.column_stack([_known(part, place, meaning.positions(place), meaning) for place in places])
    return np.nan_to_num(positions, nan=-1)


def _as_class_columns(part: Part, cells: pl.Series, meaning: Meaning) -> Array:
    """A hard label as a certain class; a top-K list as shares that fall with the place in it."""
    positions = meaning.positions(cells)
    lists = cells.dtype == pl.String and UNKNOWN in positions and cells.str.contains(" ").any()
    ranked = (
        _list_positions(part, cells, meaning) if lists else _known(part, cells, positions, meaning)[:, None]
    )
    scores = np.zeros((len(cells), meaning.width))
    for place in reversed(range(ranked.shape[1])):
        rows = np.flatnonzero(ranked[:, place] >= 0)
        scores[rows, ranked[rows, place].astype(np.intp)] = 1 / (place + 1)
    return _shares(scores)

"""What the labels are, and how columns and cells that name them are spelled."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from kblend.errors import KblendError, some
from kblend.inputs.table import as_numbers, as_text
from kblend.inputs.words import is_boolean, natural, plain, token, unmarked
from kblend.task import Array, Label, Task

UNKNOWN = -2  # a cell that names no class; -1 pads lists


@dataclass(frozen=True)
class Meaning:
    task: Task
    codes: tuple[Label, ...] = ()  # the labels' own values, where --classes gave them other names

    @property
    def width(self) -> int:
        return len(self.task.classes if self.task.kind == "multiclass" else self.task.targets)

    @cached_property
    def _positions(self) -> dict[str, int]:
        spellings = [*enumerate(self.codes), *enumerate(self.task.classes)]
        return {token(label): at for at, label in spellings} | {str(label): at for at, label in spellings}

    def position(self, cell: object) -> int:
        return self._positions.get(str(cell), self._positions.get(token(cell), UNKNOWN))

    def positions(self, cells: pl.Series) -> Array:
        """Each cell's position in the classes, as floats: NaN where missing, UNKNOWN for any other value."""
        if cells.dtype.is_float() and self.task.classes == (0, 1):
            values = cells.to_numpy()
            if ((values == 0) | (values == 1)).all():
                return values
        distinct = cells.drop_nulls().unique()
        if distinct.is_empty():
            return np.full(len(cells), np.nan)
        found = [self.position(cell) for cell in distinct]
        return cells.replace_strict(distinct, found, default=None, return_dtype=pl.Float64).to_numpy()

    def names_columns(self, names: Sequence[str]) -> bool:
        """Whether columns say by their names, not by numbers, which class or target each is for."""
        labels = self.task.targets if self.task.targets[1:] else self.task.classes
        return not all(str(label).isdecimal() for label in labels) and bool(column_sets(names, labels))

    def by_class(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Complete sets of columns that are named after the classes, by what else their names say."""
        for classes in (self.task.classes, self.codes):
            if classes and (found := column_sets(names, classes)):
                return found
        return {}


def column_sets(names: Sequence[str], labels: Sequence[Label]) -> dict[str, list[str]]:
    """['a_x', 'a_y', 'b_y', 'b_x'] with labels x and y gives {'a': ['a_x', 'a_y'], 'b': ['b_x', 'b_y']}."""
    texts = [str(label) for label in labels]
    if set(texts) <= set(names):
        return {"": texts}
    # Longest first, so that 'prob_Very High' is not taken for 'High'.
    order = sorted(range(len(texts)), key=lambda at: -len(texts[at]))
    spelled = {at: _pattern(labels[at]) for at in order}
    for form in (r"(?:(.*?)[\W_]+|(.*[a-z])(?=\d))??(?:{})\W*", r"(?:{})[\W_]+(.*)"):
        patterns = {at: re.compile(form.format(pattern), re.IGNORECASE) for at, pattern in spelled.items()}
        sets: dict[str, dict[int, str]] = {}
        for name in names:
            for at, pattern in patterns.items():
                if match := pattern.fullmatch(name):
                    sets.setdefault("".join(filter(None, match.groups())), {})[at] = name
                    break
        complete = {rest: [s[at] for at in sorted(s)] for rest, s in sets.items() if len(s) == len(texts)}
        if complete:
            return complete
    return {}


def _pattern(label: Label) -> str:
    same = token(label)
    if re.fullmatch(r"-?\d+", same):
        return rf"{same}(?:\.0)?" + {"0": "|false", "1": "|true"}.get(same, "")
    return r"[\W_]*".join(map(re.escape, re.findall(r"[^\W_]+|[+<>=]|-$", str(label)))) or re.escape(
        str(label)
    )


def distinct_labels(columns: Iterable[pl.Series]) -> tuple[Label, ...]:
    """The sorted labels of some columns, as booleans or numbers if all of them are."""
    cells = pl.concat([as_text(column.unique()) for column in columns]).drop_nulls().unique()
    numbers, unread = as_numbers(cells)
    if unread.is_empty() and not numbers.has_nulls() and not cells.str.contains(r"^0\d").any():
        return tuple(int(n) if n.is_integer() else n for n in numbers.unique().sort())
    texts = sorted(cells)
    if any(map(is_boolean, texts)) and {token(text) for text in texts} <= {"0", "1"}:
        return tuple(sorted({token(text) == "1" for text in texts}))
    return tuple(texts)


def arranged(found: tuple[Label, ...], given: Sequence[Label], positive: Label | None, where: str) -> Meaning:
    """The classes in the order of --classes, with --positive last. The caller sets the kind and targets."""
    seen = Meaning(Task("labels", classes=found))
    classes, codes = found, ()
    if given:
        places = [seen.position(label) for label in given]
        if len({str(label) for label in given}) < len(given) or len(set(places) - {UNKNOWN}) < len(
            places
        ) - places.count(UNKNOWN):
            raise KblendError(f"--classes names a class twice: {some(given, 12)}. Name each once.")
        if set(places) >= set(range(len(found))):
            absent = _like(
                found[0], [label for label, at in zip(given, places, strict=True) if at == UNKNOWN]
            )
            classes = tuple(absent.pop(0) if at == UNKNOWN else found[at] for at in places)
        elif set(places) == {UNKNOWN} and len(given) == len(found) and not isinstance(found[0], str):
            classes, codes = tuple(given), found  # type: ignore[assignment]
        else:
            raise KblendError(
                f"--classes is {some(given, 12)}, but the labels in {where} are {some(found, 12)}. "
                "Name every label once, in the order of the prediction columns."
            )
    if positive is not None:
        at = Meaning(Task("labels", classes=classes), codes).position(positive)
        if len(classes) != 2 or at == UNKNOWN:
            raise KblendError(
                f"--positive is {positive}, but the labels in {where} are {some(classes, 12)}. "
                + ("Give one of the two." if len(classes) == 2 else "Drop it: it is for two classes.")
            )
        if at == 0:
            classes, codes = classes[::-1], codes[::-1]
    return Meaning(Task("labels", classes=classes), codes)


def _like(example: Label, labels: list[Label]) -> list[Label]:
    """Classes that no row has, as numbers if the others are."""
    if isinstance(example, str):
        return [str(label) for label in labels]
    return [int(token(label)) if re.fullmatch(r"-?\d+", token(label)) else label for label in labels]


def in_natural_order(names: Sequence[str]) -> list[str]:
    return sorted(names, key=natural)


def same_model(one: str, other: str) -> bool:
    return plain(unmarked(one) or one) == plain(unmarked(other) or other)

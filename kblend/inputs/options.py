"""What the user said about the inputs, and what the reading has to say back."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kblend.errors import unknown
from kblend.inputs.table import Table
from kblend.pool import Finding

SCALES = {"log1p": np.expm1, "log": np.exp}  # how each is undone


@dataclass(frozen=True)
class Options:
    labels: Table | None = None
    sample: Table | None = None
    target: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    pred: tuple[str, ...] = ()
    classes: tuple[Any, ...] = ()
    positive: Any = None
    # Each of these is a column's name or a table of its own. Folds can also be a count.
    folds: Table | str | int | None = None
    groups: Table | str | None = None
    time: Table | str | None = None
    sample_weight: Table | str | None = None
    features: Table | None = None
    test_features: Table | None = None
    scale: str | None = None
    keep: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.scale is not None and self.scale not in SCALES:
            raise unknown("--scale", self.scale, SCALES)

    def claimed(self, table: Table) -> set[str]:
        """The table's columns that an option names as folds, groups, times or weights."""
        given = (self.folds, self.groups, self.time, self.sample_weight)
        return {found for name in given if isinstance(name, str) and (found := table.find(name))}


@dataclass
class Log:
    findings: list[Finding] = field(default_factory=list)
    understood: list[str] = field(default_factory=list)

    def warn(self, kind: str, message: str, models: Iterable[str] = ()) -> None:
        self.findings.append(Finding(kind, message, tuple(models)))

    def note(self, kind: str, message: str, models: Iterable[str] = ()) -> None:
        self.findings.append(Finding(kind, message, tuple(models), "note"))


def several(given: Any) -> tuple[Any, ...]:
    """A repeatable option as a tuple, whether it was given as nothing, one value or a sequence."""
    if given is None:
        return ()
    return (
        (given,) if isinstance(given, str | os.PathLike) or not isinstance(given, Iterable) else tuple(given)
    )


def class_list(given: Any) -> tuple[Any, ...]:
    if isinstance(given, str):
        return tuple(name.strip() for name in given.split(","))
    return tuple(label.item() if isinstance(label, np.generic) else label for label in several(given))

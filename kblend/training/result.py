"""What a training run leaves."""

import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import kblend
from kblend.errors import KblendError
from kblend.task import Array
from kblend.training.saving import NO_FOLD

_WIDTH = 80


@dataclass(repr=False, eq=False)
class Trained:
    """Predictions of the models that this run fitted. Rows are in the order of the tables."""

    y: Any  # a frame with a column for each target
    classes: tuple[Any, ...]  # empty for regression
    folds: Array  # -1 for rows that are never held out
    metric: str
    understood: list[str]
    warnings: list[str]
    groups: Array | None = None
    time: Array | None = None
    oof: dict[str, Array] = field(default_factory=dict)  # (rows, columns), NaN in fold -1
    test: dict[str, Array] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)  # over all held-out rows
    seconds: dict[str, float] = field(default_factory=dict)
    paths: dict[str, tuple[Path, ...]] = field(default_factory=dict)
    kept: list[str] = field(default_factory=list)  # their files were there, so they were not fitted
    failed: dict[str, str] = field(default_factory=dict)
    next_step: str = ""

    def pool(self) -> "kblend.Pool":
        """The models of this run, ready for `kblend.combine`."""
        if self.kept:
            raise KblendError(
                f"{self.kept[0]} comes from an earlier run. Read every model with kblend.load('oof/*.csv')."
            )
        return pool_of(self.oof, self.test, self.y, self.classes, self.folds, self.groups, self.time)

    def __repr__(self) -> str:
        lines = [textwrap.fill(line, _WIDTH, subsequent_indent="  ") for line in self.understood]
        rows = [("model", f"OOF {self.metric}", "seconds")]
        rows += [(name, f"{score:.6g}", f"{self.seconds[name]:.1f}") for name, score in self.scores.items()]
        rows += [(name, "kept", "") for name in self.kept] + [(name, "failed", "") for name in self.failed]
        width = min(max(len(name) for name, _, _ in rows), _WIDTH - 24)
        lines.append("")
        for name, score, seconds in rows:
            name = name if len(name) <= width else f"{name[: width - 3]}..."
            lines.append(f"{name:<{width}}  {score:>12}  {seconds:>8}".rstrip())
        return "\n".join([*lines, "", self.next_step]).rstrip()


class TrainingFailed(KblendError):
    """Some models failed. The others were finished and saved, and are in `trained`."""

    def __init__(self, message: str, trained: Trained | None = None) -> None:
        super().__init__(message)
        self.trained = trained


def pool_of(
    oof: dict[str, Array],
    test: dict[str, Array],
    y: Any,
    classes: Any,
    folds: Array,
    groups: Array | None,
    time: Array | None,
) -> "kblend.Pool":
    """A pool of the rows that were held out."""
    held = folds != NO_FOLD
    return kblend.Pool(
        oof={name: values[held] for name, values in oof.items()},
        test=test or None,
        y=y[held],
        folds=folds[held] if len(np.unique(folds[held])) > 1 else None,
        groups=None if groups is None else groups[held],
        time=None if time is None else time[held],
    )

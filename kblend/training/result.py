"""What a training run leaves."""

import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

import kblend
from kblend.errors import KblendError
from kblend.task import Array
from kblend.training.saving import NO_FOLD
from kblend.training.splits import blend_folds

_WIDTH = 80


@dataclass(repr=False, eq=False)
class Trained:
    """Predictions of the models that this run fitted. Rows are in the order of the tables."""

    y: pd.DataFrame  # a column for each target
    classes: tuple[Any, ...]  # empty for regression
    folds: Array  # -1 for rows that are never held out
    metric: str
    understood: list[str]
    warnings: list[str]
    groups: Array | None = None
    time: Array | None = None
    ids: pd.DataFrame | None = None
    test_ids: pd.DataFrame | None = None
    oof: dict[str, Array] = field(default_factory=dict)  # (rows, columns), NaN in fold -1
    test: dict[str, Array] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)  # over all held-out rows
    seconds: dict[str, float] = field(default_factory=dict)
    paths: dict[str, tuple[Path, ...]] = field(default_factory=dict)
    kept: list[str] = field(default_factory=list)  # their files were there, so they were not fitted
    failed: dict[str, str] = field(default_factory=dict)
    next_step: str = ""

    def _repr_html_(self) -> str:
        from kblend.report.html import notebook_html

        return notebook_html(self)

    def pool(self) -> "kblend.Pool":
        """The models of this run, ready for `kblend.combine`."""
        if self.kept:
            raise KblendError(
                f"{self.kept[0]} comes from an earlier run. Read every model with kblend.load('oof/*.csv')."
            )
        held, labels = self.folds != NO_FOLD, self.y.set_axis(_index(self.ids, len(self.y)))
        return kblend.Pool(
            oof={name: self._frame(values, self.ids)[held] for name, values in self.oof.items()},
            test={name: self._frame(values, self.test_ids) for name, values in self.test.items()} or None,
            y=labels[held],
            folds=blend_folds(self.folds),
            groups=None if self.groups is None else self.groups[held],
            time=None if self.time is None else self.time[held],
            classes=self.classes,
        )

    def _frame(self, values: Array, ids: pd.DataFrame | None) -> pd.DataFrame:
        names = self.classes if len(self.classes) > 2 else self.y.columns
        return pd.DataFrame(values, _index(ids, len(values)), [f"pred_{name}" for name in names])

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


def _index(ids: pd.DataFrame | None, rows: int) -> pd.Index:
    return pd.RangeIndex(rows) if ids is None else ids.set_index(list(ids.columns)).index

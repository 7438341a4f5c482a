"""Aligned predictions: the one thing that every method takes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from kblend.task import Array, Task

if TYPE_CHECKING:
    import polars as pl

    from kblend.inputs.layout import Layout


@dataclass(frozen=True)
class Finding:
    """Something that the user should know about the inputs."""

    kind: str
    message: str
    models: tuple[str, ...] = ()
    level: Literal["note", "warning"] = "warning"


def messages(findings: Iterable[Finding], level: str) -> tuple[str, ...]:
    return tuple(finding.message for finding in findings if finding.level == level)


@dataclass(frozen=True)
class Model:
    """A model that was read, whether or not it takes part in the fit."""

    name: str
    oof_source: str | None = None
    test_source: str | None = None
    left_out: str | None = None  # why it is not among Pool.names
    # Only for a model that is left out: its (rows, columns) values, on the pool's rows. `oof` may hold NaN.
    oof: Array | None = None
    test: Array | None = None


class Pool:
    """Predictions of many models, aligned, finite and read-only.

    `oof` and `test` are each a dict of arrays, Series or frames by model, or one wide pandas or polars frame.
    Rows are matched by pandas index or id column where there is one, else by position.
    `folds`, `groups`, `time` and `sample_weight` give each row a value or name a column.
    `folds` can also be a count.
    `keep` names models to blend although a check would leave them out. To read files, use `kblend.load`.
    """

    task: Task
    models: tuple[Model, ...]  # every model read, in the order given
    names: tuple[str, ...]  # the models that can be blended, sorted: the first axis of `oof` and `test`
    oof: Array | None  # (models, rows, columns); None without labels
    test: Array | None  # (models, test rows, columns), in the submission's row order
    y: Array | None  # (rows, targets)
    folds: Array | int | None = None  # each row's fold as 0..K-1, or how many folds to draw
    groups: Array | None = None  # whole-number codes
    time: Array | None = None  # numbers that sort as the times do
    sample_weight: Array | None = None
    features: Array | None = None  # (rows, features), float32, NaN where missing
    test_features: Array | None = None
    findings: tuple[Finding, ...] = ()
    understood: tuple[str, ...] = ()  # short lines on what was read: columns, labels, pairs, rows left out
    ids: "pl.DataFrame | None" = None  # the id columns as text, in the order of the rows
    test_ids: "pl.DataFrame | None" = None
    test_id_ranks: Array | None = None  # each test row's place among the sorted ids
    layout: "Layout"

    def __init__(
        self,
        oof: Any = None,
        test: Any = None,
        y: Any = None,
        *,
        folds: Any = None,
        groups: Any = None,
        time: Any = None,
        sample_weight: Any = None,
        features: Any = None,
        test_features: Any = None,
        classes: Any = None,
        positive: Any = None,
        scale: str | None = None,
        keep: Any = (),
    ) -> None:
        # Imported here because the reading modules import this one.
        from kblend.inputs.in_memory import fill, row_option
        from kblend.inputs.options import Options, class_list, several

        options = Options(
            labels=None if isinstance(y, str) else row_option("y", y),
            target=(y,) if isinstance(y, str) else (),
            classes=class_list(classes),
            positive=positive,
            folds=row_option("folds", folds),
            groups=row_option("groups", groups),
            time=row_option("time", time),
            sample_weight=row_option("sample_weight", sample_weight),
            features=row_option("features", features),
            test_features=row_option("test_features", test_features),
            scale=scale,
            keep=several(keep),
        )
        fill(self, oof, test, options)

    def _repr_html_(self) -> str:
        from kblend.report.html import notebook_html

        return notebook_html(self)

    def __repr__(self) -> str:
        sides = {"OOF": self.oof, "test": self.test}
        facts = [self.task.kind, f"{len(self.names):,} of {len(self.models):,} models"]
        facts += [f"{values.shape[1]:,} {side} rows" for side, values in sides.items() if values is not None]
        return f"<Pool: {', '.join(facts)}, findings: {len(self.findings)}>"

"""A pool, a metric and folds: what a method is fitted to."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kblend.batches import Batch, Memo, Source
from kblend.errors import KblendError
from kblend.folds import folds_of, shuffled_by_fold
from kblend.metrics import Metric, Scorer, check_fits
from kblend.metrics.losses import Logistic, Loss, Softmax, Squared
from kblend.pool import Pool
from kblend.spaces import LogOdds, Space, Values
from kblend.task import Array, Task

_MOST_GRADES = 1000


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows are sorted by fold and shuffled within it, so a fold is a slice and its head is a fair sample."""

    source: Source
    names: tuple[str, ...]
    task: Task
    scorer: Scorer
    y: Array  # (rows, targets), as in the pool
    truth: Array  # y as the scorer takes it
    weights: Array | None
    groups: Array | None
    edges: Array  # fold k is the rows from edges[k] to edges[k + 1]
    by_time: bool
    folding: str  # how the folds came about, in words
    seed: int
    row_wise: bool = False  # a row's result may not depend on the other rows
    among_labels: bool = False  # this is one label of a multilabel task
    memo: Memo = field(default_factory=Memo)

    @classmethod
    def of(cls, pool: Pool, oof: Array, task: Task, metric: Metric, seed: int) -> "Problem":
        """`oof` and `task` are the pool's own, unless its hard labels were recast as classes."""
        assert pool.y is not None
        check_fits(metric, task)
        y = pool.y if task == pool.task else np.searchsorted(task.classes, pool.y)
        labels, truth = task.classes, y.astype(float if task.kind == "regression" else np.intp, copy=False)
        if task.kind == "regression" and metric.takes in ("labels", "grades"):
            grades = np.unique(y)
            if len(grades) > _MOST_GRADES or (len(y) > 20 and len(grades) > len(y) / 2):
                raise KblendError(
                    f"{metric.name} scores classes or grades, but the labels take {len(grades):,} values. "
                    "Choose a --metric for numbers, such as rmse, or check --target."
                )
            labels = tuple(int(grade) if grade.is_integer() else grade for grade in grades.tolist())
            truth = np.searchsorted(grades, y)
        if metric.logarithmic and y.min() < 0:
            raise KblendError(
                f"{metric.name} needs labels from 0 up, but one is {y.min():g}. Use --metric rmse."
            )
        folds, folding = folds_of(pool, truth[:, 0] if labels else None, seed)
        order, edges = shuffled_by_fold(folds, seed)
        ordered = y.take(order, 0).astype(float, copy=False)
        weights = (
            None if pool.sample_weight is None else pool.sample_weight[order] / pool.sample_weight.mean()
        )
        return cls(
            Source(oof, pool.features, order),
            pool.names,
            task,
            Scorer(metric, task.kind == "multiclass", labels),
            ordered,
            truth.take(order, 0) if labels else ordered,
            weights,
            None if pool.groups is None else pool.groups[order],
            edges,
            pool.time is not None,
            folding,
            seed,
        )

    @property
    def metric(self) -> Metric:
        return self.scorer.metric

    @property
    def models(self) -> int:
        return len(self.source.values)

    @property
    def columns(self) -> int:
        return self.source.values.shape[2]

    @property
    def numeric(self) -> bool:
        return self.task.kind == "regression"

    @property
    def loose(self) -> bool:
        """Whether the stand-in loss is a poor guide to the metric."""
        return self.metric.loose or not (self.numeric or isinstance(self.metric.loss, Squared))

    @property
    def loss(self) -> Loss:
        return self.metric.loss if self.numeric else Softmax() if self.scorer.multiclass else Logistic()

    @property
    def raw_space(self) -> Values:
        return self.memo("raw", lambda: Values.of(self.source.values, self.metric.logarithmic))

    @property
    def space(self) -> Space:
        """The space in which the stand-in loss is fitted."""
        return (
            self.raw_space if self.numeric else self.memo("log-odds", lambda: LogOdds.of(self.source.values))
        )

    @cached_property
    def goal(self) -> Array:
        """y as the stand-in loss takes it."""
        return (self.space.forward(self.y, 0) if self.numeric else self.y).astype(np.float32)

    @cached_property
    def loss_weights(self) -> Array:
        """(rows, 1) weights of the stand-in loss, for a problem with one target."""
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        if self.metric.relative and self.numeric and self.y.any():
            sizes = np.abs(self.y[:, 0])
            least = sizes[sizes > 0].min()
            weights = weights * (least / np.maximum(sizes, least)) ** self.metric.relative
        return (weights / weights.mean()).astype(np.float32)[:, None]

    def target(self, column: int) -> "Problem":
        """The problem of one target."""
        if self.y.shape[1] == 1:
            return self
        task = Task(
            "regression" if self.numeric else "binary", (self.task.targets[column],), self.task.classes
        )
        y, truth = self.y[:, column : column + 1], self.truth[:, column : column + 1]
        source = self.source.target(column)
        return self.memo(
            ("target", column),
            lambda: replace(self, source=source, task=task, y=y, truth=truth, among_labels=True, memo=Memo()),
        )

    def rows(self, folds: Sequence[int] | None = None) -> "Rows":
        """The rows of some folds, or of all."""
        chosen = range(len(self.edges) - 1) if folds is None else folds
        return Rows(self, tuple(slice(int(self.edges[k]), int(self.edges[k + 1])) for k in chosen))

    @property
    def scored_folds(self) -> range:
        """The folds that get held-out predictions. By time, the first has nothing before it."""
        return range(int(self.by_time), len(self.edges) - 1)

    def release(self) -> None:
        """Free the transformed copies, each target's too. They are half the pool's size again."""
        self.source.memo.clear()
        self.memo.clear()

    def scored(self) -> "Rows":
        return self.memo("scored", lambda: self.rows(self.scored_folds))

    def by_fold(self, values: Array) -> list[Array]:
        """Values for the scored rows, split into their folds."""
        edges = self.edges[self.scored_folds[0] :]
        return np.split(values, edges[1:-1] - edges[0])

    def sample_values(self, most: int) -> Array:
        """The models' predictions for a sample of the rows, as a float64 copy."""
        assert self.source.order is not None
        return self.source.values[:, self.rows().sample(most).of(self.source.order)].astype(float, order="C")

    def training(self, held_out: int | None) -> "Rows":
        """The rows that the fit for a held-out fold may see; with None, all rows."""
        if held_out is None:
            return self.rows()
        return self.rows(
            [k for k in range(held_out if self.by_time else len(self.edges) - 1) if k != held_out]
        )


@dataclass
class Clock:
    """Tells a fit that works in rounds when its share of the time limit is spent."""

    stop_at: float | None = None
    rang: bool = False

    def is_up(self) -> bool:
        self.rang = self.stop_at is not None and time.monotonic() > self.stop_at
        return self.rang


@dataclass(frozen=True, eq=False)
class Rows:
    """Some of a problem's rows. Its memo lets the candidates fitted on them share work."""

    problem: Problem
    spans: tuple[slice, ...]
    clock: Clock = field(default_factory=Clock)
    memo: Memo = field(default_factory=Memo)

    def __len__(self) -> int:
        return sum(span.stop - span.start for span in self.spans)

    def batches(self, times: int = 1) -> list[Batch]:
        return [b for span in self.spans for b in self.problem.source.batches(span.start, span.stop, times)]

    def of(self, values: Array) -> Array:
        """These rows of an array that follows the problem's rows."""
        return np.concatenate([values[span] for span in self.spans])

    @cached_property
    def truth(self) -> Array:
        truth = self.problem.truth
        return truth if len(self) == len(truth) else self.of(truth)

    @cached_property
    def weights(self) -> Array | None:
        return None if self.problem.weights is None else self.of(self.problem.weights)

    def score(self, submitted: Array) -> float:
        return self.problem.scorer(self.truth, submitted, self.weights)

    def merit(self, submitted: Array) -> float:
        return self.problem.scorer.merit(self.truth, submitted, self.weights)

    def sample(self, most: int) -> "Rows":
        """A random sample of about `most` rows, or all if there are no more."""
        if len(self) <= most:
            return self
        share = most / len(self)
        heads = (slice(s.start, s.start + max(1, round((s.stop - s.start) * share))) for s in self.spans)
        return self.memo(("sample", most), lambda: Rows(self.problem, tuple(heads)))

    def narrowed(self, values: Array, sample: "Rows") -> Array:
        """From values for these rows, those for a sample of them."""
        if sample is self:
            return values
        starts = np.cumsum([0] + [span.stop - span.start for span in self.spans[:-1]])
        return np.concatenate(
            [values[at : at + s.stop - s.start] for at, s in zip(starts, sample.spans, strict=True)]
        )

    def target(self, column: int) -> "Rows":
        problem = self.problem.target(column)
        return (
            self
            if problem is self.problem
            else self.memo(("target", column), lambda: Rows(problem, self.spans, self.clock))
        )

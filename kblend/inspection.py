"""`inspect`: the models' scores, correlations and findings, and on request which models earn their place."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from kblend import metrics, store
from kblend.ablation import Ablation, ablate
from kblend.assessment import model_scores
from kblend.correlation import between_models
from kblend.errors import KblendError
from kblend.metrics import MetricLike
from kblend.parallel import one_blas_thread, workers
from kblend.pipeline import problem_of
from kblend.pool import Pool, messages
from kblend.problem import Problem
from kblend.summary import ModelRow
from kblend.task import Array

_SAMPLE_VALUES = 4_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    task: str
    models: tuple[ModelRow, ...]
    understood: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    names: tuple[str, ...]  # of the rows and columns of the correlations
    correlation: Array  # of predictions; for labels and lists, the share on which two models agree
    error_correlation: Array | None = None
    metric: str | None = None
    metric_assumed: bool = False
    higher_is_better: bool | None = None
    rows: int = 0
    folding: str | None = None
    fold_scores: dict[str, tuple[float | None, ...]] = field(default_factory=dict)
    ablation: Ablation | None = None
    pool: Any = None

    def table(self, kind: str = "models", library: str = "pandas") -> Any:
        """The models, folds, correlations or ablation, as a pandas or polars frame."""
        from kblend.report.frames import frame

        return frame(self, kind, library)

    def plot(self, kind: str = "correlation") -> Any:
        """One of the report's plots, as a Matplotlib figure."""
        from kblend.report.plots import figure

        return figure(self, kind)

    def report(self, path: store.PathLike) -> Path:
        """Write one HTML page that opens offline."""
        from kblend.report.html import write_report

        return write_report(self, store.report_path(path, self.pool.layout.inputs))

    def _repr_html_(self) -> str:
        from kblend.report.html import notebook_html

        return notebook_html(self)

    def __repr__(self) -> str:
        from kblend.report.terminal import inspection_text

        return inspection_text(self)


def inspect(
    pool: Pool,
    metric: MetricLike | None = None,
    *,
    ablation: bool = False,
    direction: str | None = None,
    metric_takes: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Inspection:
    """Look at a pool. Nothing is fitted unless `ablation` asks what the blend loses without each model."""
    named = metrics.chosen(metric, direction, metric_takes)
    if ablation and pool.y is None:
        raise KblendError("--ablation scores blends on OOF rows, and there are no labels. Add --labels.")
    if scheduler is not None and not ablation:
        raise KblendError(
            "inspect fits nothing without --ablation, so it has no work for --scheduler. Drop it."
        )
    with workers(jobs, scheduler), one_blas_thread(solving=ablation):
        unscored = _unscored(pool)
        if pool.y is None:
            return unscored
        problem = problem_of(pool, named or metrics.assumed(pool.task, "anything"), seed)
        scores = model_scores(pool, problem.scored())
        by_fold = [model_scores(pool, problem.rows([fold])) for fold in problem.scored_folds]
        return replace(
            unscored,
            models=tuple(replace(row, score=scores.get(row.name)) for row in unscored.models),
            error_correlation=_error_correlation(problem),
            metric=problem.metric.name,
            metric_assumed=named is None,
            higher_is_better=problem.metric.higher_is_better,
            rows=len(problem.y),
            folding=problem.folding,
            fold_scores={name: tuple(fold.get(name) for fold in by_fold) for name in scores},
            ablation=ablate(problem) if ablation else None,
        )


def likeness(pool: Pool) -> Array:
    """The correlation between the models' predictions, on a sample of the rows."""
    values = pool.test if pool.oof is None else pool.oof
    assert values is not None
    sample = values[:, :: max(1, values.size // _SAMPLE_VALUES)]
    if pool.task.kind in ("labels", "lists"):
        return np.array([(sample[:, :2000] == model[:2000]).mean((1, 2)) for model in sample])
    return between_models(sample)


def _unscored(pool: Pool) -> Inspection:
    rows = tuple(ModelRow(m.name, m.oof_source, m.test_source, note=m.left_out) for m in pool.models)
    notes, warnings = messages(pool.findings, "note"), messages(pool.findings, "warning")
    return Inspection(
        pool.task.kind, rows, pool.understood, notes, warnings, pool.names, likeness(pool), pool=pool
    )


def _error_correlation(problem: Problem) -> Array:
    count = max(100, _SAMPLE_VALUES // (problem.models * problem.columns))
    y = problem.rows().sample(count).of(problem.y)
    return between_models(problem.sample_values(count) - problem.task.as_columns(y))

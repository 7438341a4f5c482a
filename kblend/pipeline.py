"""From a pool to a blend: `combine`, `search` and `stack`."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from kblend import metrics
from kblend.assessment import Evidence, scored_summary, unscored_summary
from kblend.blend import Blend
from kblend.decisions.rules import Cuts, Likeliest, Rule
from kblend.errors import KblendError, unknown
from kblend.methods import FITTED, FUSERS, METHODS, options_of, planner
from kblend.methods.base import Candidate, Plan
from kblend.methods.fixed import check_options, fusion, meaning
from kblend.methods.fold_means import for_fold_means
from kblend.methods.fusers import Average
from kblend.methods.voting import VOTES
from kblend.metrics import Metric, MetricLike
from kblend.parallel import one_blas_thread, workers
from kblend.pool import Pool
from kblend.problem import Problem
from kblend.recipe import Recipe, as_classes
from kblend.shares import Fixed, Weights, fixed_weights
from kblend.task import Array, Form, Task
from kblend.validation import validate


def combine(
    pool: Pool,
    metric: MetricLike | None = None,
    method: str = "auto",
    *,
    weights: Weights = None,
    direction: str | None = None,
    metric_takes: str | None = None,
    seed: int = 0,
    time_limit: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    batch: bool = True,
    **options: Any,
) -> Blend:
    """Blend a pool's models, and score the whole procedure on held-out rows.

    `metric` is a name, or a function `f(y_true, y_pred)` with `direction="maximize"` or `"minimize"`.
    `weights` fixes a fuser's weights. `batch=False` makes each row's result independent of the other rows.
    Further keywords are the method's own options.
    """
    if not isinstance(pool, Pool):
        raise KblendError(
            f"combine takes a Pool, not a {type(pool).__name__}. Make one with kblend.load or Pool."
        )
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    check_options(method, options, options_of(method))
    if seed < 0 or (time_limit is not None and not time_limit > 0):
        raise KblendError("--seed must be 0 or more, and --time-limit more than 0 seconds.")
    deadline = None if time_limit is None else time.monotonic() + time_limit
    named = metrics.chosen(metric, direction, metric_takes)
    fixed = fixed_weights(pool, weights)
    if fixed.weights is not None and method in FITTED and method != "auto":
        raise KblendError(f"The {method} method finds its own weights. Drop --weights, or use --method mean.")
    with workers(jobs, scheduler):
        if pool.y is None:
            return _without_labels(pool, named, method, fixed, seed, batch, options)
        with one_blas_thread(solving=method in FITTED):
            return _with_labels(pool, named, method, fixed, seed, batch, options, deadline)


def search(pool: Pool, metric: MetricLike | None = None, **options: Any) -> Blend:
    """`combine` with an Optuna search around the direct solver's weights.

    Options: `trials`, `sampler`, `fuser`, `power`, `subset`, `max_models`, `negative`, `objective`,
    `storage` and `study`.
    """
    return combine(pool, metric, "optuna", **options)


def stack(pool: Pool, metric: MetricLike | None = None, **options: Any) -> Blend:
    """`combine` with one meta-model. Options: `meta` (a name or an estimator), `inputs` and `residual`."""
    return combine(pool, metric, "stack", **options)


def problem_of(pool: Pool, metric: Metric, seed: int) -> Problem:
    """The pool as a problem. Under a metric of classes, hard numeric labels become class columns."""
    assert pool.oof is not None and pool.y is not None
    oof, task = pool.oof, pool.task
    if task.kind == "regression" and len(task.targets) == 1 and metric.takes in metrics.OF_CLASSES:
        grades = np.unique(pool.y)
        if len(grades) <= len(pool.y) / 2 and all(np.isin(model, grades).all() for model in oof):
            classes = tuple(int(grade) if grade % 1 == 0 else grade for grade in grades.tolist())
            oof, task = as_classes(oof, grades), Task("multiclass", task.targets, classes)
    return Problem.of(pool, oof, task, metric, seed)


def _with_labels(
    pool: Pool,
    named: Metric | None,
    method: str,
    fixed: Fixed,
    seed: int,
    batch: bool,
    options: dict[str, Any],
    deadline: float | None,
) -> Blend:
    metric = named or metrics.assumed(pool.task, pool.layout.holds, _hard_labels(pool))
    problem = problem_of(pool, metric, seed)
    form: Form = "numbers" if problem.numeric else "scores"
    if metric.takes in ("labels", "grades", "lists"):
        form = "lists" if metric.takes == "lists" else "labels"
    writes = replace(problem.task, classes=problem.scorer.labels)
    if pool.test is not None:
        pool.layout.check(form, writes)
    if method in FUSERS or fixed.weights is not None:
        values = problem.source.values
        fused = fusion(
            method, values, pool.names, problem.task, fixed.weights, metric, seed, batch, **options
        )
        method = fused.method
        plan = Plan(
            [Candidate(method, lambda rows: fused.fitted)], decisions="plain" if method in VOTES else "needed"
        )
    else:
        plan = planner(method)(problem if batch else replace(problem, row_wise=True), **options)
    outcome = validate(problem, plan, deadline)
    if (
        method == "auto"
        and batch
        and pool.test is not None
        and not problem.loose
        and problem.task == pool.task
    ):
        average = outcome.tried[0].fitted
        outcome = replace(
            outcome, fitted=for_fold_means(problem, outcome.fitted, average, pool.test, pool.test_id_ranks)
        )
    grades = None if problem.task == pool.task else np.array(problem.task.classes, float)
    recipe = Recipe(pool.names, pool.task, writes, form, outcome.fitted, outcome.rule, grades)
    if fixed.public:
        kind = "rank" if metric.order_only else "log" if metric.logarithmic else "mean"
        mix = Average(kind, np.array([1 - sum(fixed.public.values()), *fixed.public.values()]))
        recipe = replace(recipe, public=tuple(fixed.public), public_mix=mix)
    summary = scored_summary(pool, problem, plan, outcome, recipe, method, assumed=named is None)
    problem.release()
    return Blend(recipe, summary, pool, Evidence(problem, outcome.scores, outcome.submitted), plan.study())


def _hard_labels(pool: Pool) -> bool:
    """Whether every model names one of several classes, where log loss would want a column for each."""
    assert pool.oof is not None
    return pool.task.kind == "multiclass" and bool(np.isin(pool.oof[:, :1000], (0, 1)).all())


def _without_labels(
    pool: Pool,
    metric: Metric | None,
    method: str,
    fixed: Fixed,
    seed: int,
    batch: bool,
    options: dict[str, Any],
) -> Blend:
    if method in FITTED and method != "auto":
        raise KblendError(
            f"The {method} method is fitted to OOF predictions and their labels, and there are none. "
            "Add --labels and --target, or choose a fuser such as --method mean."
        )
    assert pool.test is not None
    fused = fusion(method, pool.test, pool.names, pool.task, fixed.weights, metric, seed, batch, **options)
    form, writes, rule = _unfitted_decision(fused.task, pool.test, metric, fused.method)
    pool.layout.check(form, writes)
    recipe = Recipe(pool.names, pool.task, writes, form, fused.fitted, rule)
    return Blend(recipe, unscored_summary(pool, recipe, fused.method, metric), pool)


def _unfitted_decision(
    task: Task, values: Array, metric: Metric | None, method: str
) -> tuple[Form, Task, Rule]:
    if task.kind == "labels" or task.kind == "lists":
        return task.kind, task, Rule()
    if metric is None or metric.takes not in ("labels", "grades", "lists") or method in VOTES:
        return "numbers", task, Rule()
    means = meaning(task, values)
    if means == "classes":
        rule = Likeliest(np.ones(values.shape[2]), metric.top or 1)
        return "lists" if metric.top else "labels", Task("multiclass", classes=task.targets), rule
    if means == "numbers" or method == "rank" or metric.top:
        raise KblendError(
            f"{metric.name} scores labels, and without true labels there is no telling where to cut these "
            "values. Give OOF files and --labels, or drop --metric to write the fused values."
        )
    return "labels", Task("multilabel", task.targets, (0, 1)), Cuts(np.array([0.5]))

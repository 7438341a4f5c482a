"""Each model's own score."""

from collections.abc import Hashable

import numpy as np

from kblend.decisions import plain_rule
from kblend.gram import mean_squared_errors
from kblend.parallel import threaded
from kblend.problem import Problem, Rows
from kblend.task import Array


def single_merits(rows: Rows) -> Array:
    """Each model's merit on the rows, with the plain decision rule."""

    def compute() -> Array:
        problem, rule = rows.problem, plain_rule(rows.problem)
        source = problem.source
        assert source.order is not None
        # In the pool's order, so that reading each model is a scan and not a shuffle.
        at = slice(None) if len(rows) == len(problem.y) else np.sort(rows.of(source.order))
        truth = source.unordered(problem.truth)[at]
        weights = None if problem.weights is None else source.unordered(problem.weights)[at]

        def merit(values: Array) -> float:
            return problem.scorer.merit(truth, rule.apply(values[at].astype(float, copy=False)), weights)

        return np.array(threaded(merit, problem.source.values))

    return rows.problem.memo(_key(rows), compute)


def keep_merits_from_grams(problem: Problem) -> None:
    """Once the Gram matrices of numbers are known, spare `single_merits` its pass where the metric allows."""
    if problem.metric.mse_power and problem.weights is None:
        errors = [mean_squared_errors(problem.target(column)) for column in range(problem.y.shape[1])]
        merits = problem.scorer.sign * np.mean(np.power(errors, problem.metric.mse_power), 0)
        problem.memo(_key(problem.rows()), lambda: merits)


def _key(rows: Rows) -> Hashable:
    return ("singles", *((span.start, span.stop) for span in rows.spans))

"""Choose among cross-fitted candidates, from their held-out predictions alone."""

import numpy as np

from kblend.problem import Problem, Rows
from kblend.task import Array
from kblend.uncertainty import beats


def picked(problem: Problem, held_out: int | None, submitted: list[Array]) -> int:
    """The candidate to use for a fold, or for the test rows: a later one must beat the earlier beyond noise."""
    start = problem.edges[problem.scored_folds[0]]
    spans = tuple(span for span in problem.training(held_out).spans if span.start >= start)
    if not spans or len(submitted) == 1:
        return 0
    rows, winner = Rows(problem, spans), 0
    seen = [
        np.concatenate([values[span.start - start : span.stop - start] for span in spans])
        for values in submitted
    ]
    for at in range(1, len(seen)):
        if beats(rows, seen[at], seen[winner], 1):
            winner = at
    return winner


def shares(rows: Rows, scores: list[Array], priors: Array) -> Array:
    return priors / priors.sum()

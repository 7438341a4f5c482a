"""Choose among cross-fitted candidates, from their held-out predictions alone."""

import numpy as np

from kblend.decisions.rules import log_odds
from kblend.problem import Problem, Rows
from kblend.solver import Objective, Piece, Prior, minimise
from kblend.task import Array
from kblend.uncertainty import beats

_LEAST_SHARE = 0.05


def picked(problem: Problem, held_out: int | None, submitted: list[Array]) -> int:
    """The candidate for a fold, or for the test rows: a later one must beat the earlier beyond noise."""
    start = problem.edges[problem.scored_folds[0]]
    spans = tuple(span for span in problem.training(held_out).spans if span.start >= start)
    if not spans or len(submitted) == 1:
        return 0
    rows, winner = Rows(problem, spans), 0
    seen = [np.concatenate([values[s.start - start : s.stop - start] for s in spans]) for values in submitted]
    for at in range(1, len(seen)):
        if beats(rows, seen[at], seen[winner], 1):
            winner = at
    return winner


class Mixing:
    """Finds the mix of candidates with the least stand-in loss, pulled toward equal shares by about a nat."""

    def __init__(self, problem: Problem, scores: list[Array]) -> None:
        self.inputs = []  # for each target, (candidates, rows, columns) in the stand-in loss's space
        for t in range(problem.y.shape[1]):
            own = problem.target(t)
            columns = [values if own is problem else values[:, t : t + 1] for values in scores]
            spaced = (own.space.forward(values, 0) if own.numeric else log_odds(values) for values in columns)
            self.inputs.append(np.array([values.astype(np.float32) for values in spaced]))

    def shares(self, rows: Rows) -> Array:
        problem, count = rows.problem, len(self.inputs[0])
        pieces = [
            Piece(inputs[:, b.rows], problem.target(t).goal[b.rows], problem.target(t).loss_weights[b.rows])
            for t, inputs in enumerate(self.inputs)
            for b in rows.batches()
        ]
        equal = np.append(np.full(count, 1 / count), np.zeros(pieces[0].inputs.shape[2]))
        loss = problem.loss
        if problem.numeric:
            residuals = np.vstack([piece.scores(equal) - piece.y for piece in pieces])
            loss = loss.scaled_to(residuals, np.vstack([piece.weights for piece in pieces]))
        prior = Prior(equal, count * np.eye(len(equal)), non_negative=True, average=True)
        shares = minimise(Objective(pieces, loss), prior, equal)[:count]
        shares[shares < _LEAST_SHARE] = 0  # not worth its time and its place in the saved blend
        return shares / shares.sum()

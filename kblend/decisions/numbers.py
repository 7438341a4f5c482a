"""Fit the rules that leave numbers as numbers: calibration, clipping and snapping."""

import numpy as np

from kblend.decisions.rules import Bounds, Calibration, Rule, log_odds
from kblend.problem import Rows
from kblend.solver import Objective, Piece, Prior, minimise
from kblend.task import Array
from kblend.uncertainty import beats

_ROWS_FOR_EACH_VALUE = 5  # snapping needs values that recur


def calibration(rows: Rows, scores: Array) -> Calibration:
    problem = rows.problem
    piece = Piece(
        log_odds(scores)[None].astype(np.float32), rows.of(problem.goal), rows.of(problem.loss_weights)
    )
    identity = np.eye(scores.shape[1] + 1)
    theta = minimise(Objective([piece], problem.loss), Prior(identity[0], 3 * identity), identity[0])
    return Calibration(float(theta[0]), theta[1:])


def helpful_calibration(rows: Rows, scores: Array, plain: Rule) -> Rule:
    rule = calibration(rows, scores)
    return rule if beats(rows, rule.apply(scores), plain.apply(scores), 1) else plain


def helpful_bounds(rows: Rows, scores: Array, plain: Rule) -> Rule:
    """Clip to the labels' range, or snap to their values, where that scores better."""
    truth, rule, most = rows.truth, plain, len(rows) // _ROWS_FOR_EACH_VALUE
    options = [(Bounds(np.array([truth.min(), truth.max()], float)), 0.5)]
    # The head of continuous labels has too many values already, which spares sorting them all.
    if len(np.unique(truth[: most * 5 // 4])) <= most and 1 < len(values := np.unique(truth)) <= most:
        options.append((Bounds(values.astype(float), snap=True), 1.0))
    for option, errors in options:
        if beats(rows, option.apply(scores), rule.apply(scores), errors):
            rule = option
    return rule

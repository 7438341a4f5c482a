"""From scores to submitted values: the rule that a metric calls for."""

from typing import Literal

import numpy as np

from kblend.decisions import labels, numbers
from kblend.decisions.rules import Bounds, ByColumn, Cuts, Likeliest, Rule, midpoints
from kblend.problem import Problem, Rows
from kblend.task import Array

# "plain" submits the nearest label. "needed" tunes how scores become labels. "helpful" also calibrates,
# clips and snaps where that pays.
Effort = Literal["plain", "needed", "helpful"]
_MOST_VALUES = 150_000


def plain_rule(problem: Problem) -> Rule:
    """The rule that is fitted to nothing. It works on any number of targets."""
    scorer, takes = problem.scorer, problem.metric.takes
    if scorer.multiclass and takes in ("labels", "grades", "lists"):
        return Likeliest(np.ones(problem.columns), problem.metric.top or 1)
    if takes in ("labels", "grades"):
        return Cuts(midpoints(scorer.grades) if problem.numeric else np.array([0.5]))
    if takes == "probabilities":
        return Bounds(np.array([0.0, 1.0]), quiet=True)
    return Bounds(np.array([0.0, np.inf]), quiet=True) if problem.metric.logarithmic else Rule()


def is_fitted(problem: Problem, effort: Effort, calibrated: bool) -> bool:
    """Whether `fit_rule` has anything to learn from the scores."""
    takes = problem.metric.takes
    if takes in ("labels", "grades"):
        return effort != "plain"
    return effort == "helpful" and (problem.numeric or (takes == "probabilities" and not calibrated))


def sample_for_rule(rows: Rows) -> Rows:
    """A rule has few parameters, so a large sample serves as well as all rows."""
    most = max(30_000, _MOST_VALUES // rows.problem.columns)
    return rows if len(rows) < 1.1 * most else rows.sample(most)


def fit_rule(rows: Rows, scores: Array, effort: Effort, calibrated: bool) -> Rule:
    """The rule for these rows' scores."""
    problem = rows.problem
    if not is_fitted(problem, effort, calibrated):
        return plain_rule(problem)
    sample = sample_for_rule(rows)
    rows, scores = sample, rows.narrowed(scores, sample)
    targets = range(problem.y.shape[1])
    if len(targets) == 1:
        return _for_one_target(rows, scores, calibrated)
    if problem.metric.whole_table:
        return plain_rule(problem)
    return ByColumn(tuple(_for_one_target(rows.target(t), scores[:, t : t + 1], calibrated) for t in targets))


def _for_one_target(rows: Rows, scores: Array, calibrated: bool) -> Rule:
    problem, plain = rows.problem, plain_rule(rows.problem)
    if problem.metric.takes == "grades":
        return labels.kappa_cuts(rows, scores)
    if problem.metric.takes == "labels":
        if problem.numeric:
            return labels.tuned_cuts(rows, scores, Cuts(midpoints(problem.scorer.grades)))
        return (labels.class_multipliers if problem.scorer.multiclass else labels.threshold)(
            rows, scores, calibrated
        )
    return (numbers.helpful_bounds if problem.numeric else numbers.helpful_calibration)(rows, scores, plain)

"""Fit the rules that turn scores into labels.

Few rows make a tuned threshold noisy, so tuning aims at the score expected under calibrated probabilities,
and trusts the observed labels more as they grow in number.
"""

from collections.abc import Callable

import numpy as np

from kblend.decisions.numbers import calibration
from kblend.decisions.rules import Cuts, Likeliest, Rule, midpoints
from kblend.metrics.formulas import mean
from kblend.problem import Rows
from kblend.ranks import run_starts
from kblend.task import Array
from kblend.uncertainty import beats

_HALF_TRUST = 3000  # with this many rows in the rarest class, labels and probabilities count alike
_MOST_TUNED_CLASSES = 20
_FACTORS = np.exp([-0.6, -0.25, -0.1, 0.1, 0.25, 0.6])


def threshold(rows: Rows, scores: Array, calibrated: bool) -> Rule:
    scorer, tally = rows.problem.scorer, rows.problem.metric.tally
    if tally is None:
        return tuned_cuts(rows, scores, Cuts(np.array([0.5])))
    weights = np.ones(len(scores)) if rows.weights is None else rows.weights
    order = np.argsort(scores[:, 0])
    ordered = scores[order, 0]
    starts = run_starts(ordered)
    # Cut k calls the rows before starts[k] negative; the last cut calls every row so.
    negative = np.append(0, np.add.reduceat(weights[order], starts).cumsum())
    missed = np.append(
        0, np.add.reduceat((weights * _soft_labels(rows, scores, calibrated)[:, 0])[order], starts).cumsum()
    )
    hits = np.array([negative - missed, missed[-1] - missed]).T
    predicted = np.array([negative, negative[-1] - negative]).T
    actual = np.array([[negative[-1] - missed[-1], missed[-1]]])
    side = slice(1, None) if scorer.metric.over_labels and rows.problem.among_labels else slice(None)
    merits = tally(hits[:, side], predicted[:, side], actual[:, side])
    edges = np.concatenate([[min(ordered[0], 0) - 1e-9], ordered[starts], [max(ordered[-1], 1) + 1e-9]])
    return Cuts(midpoints(edges)[[merits.argmax()]])


def class_multipliers(rows: Rows, scores: Array, calibrated: bool) -> Rule:
    classes, tally = scores.shape[1], rows.problem.metric.tally
    weights = np.ones(len(scores)) if rows.weights is None else rows.weights
    soft = _soft_labels(rows, scores, calibrated) * weights[:, None]
    actual, every, by_class = soft.sum(0), np.arange(len(scores)), np.ascontiguousarray(scores.T)

    def merit(labels: Array) -> float:
        if tally is None:
            return rows.merit(labels[:, None])
        hits = np.bincount(labels, soft[every, labels], classes)
        return float(tally(hits, np.bincount(labels, weights, classes), actual))

    priors = np.maximum(actual / actual.mean(), 1e-4)
    starts = [priors**-power for power in (0, 0.25, 0.5, 0.75, 1)]
    merits = [merit((scores * start).argmax(1)) for start in starts]
    best, multipliers = max(merits), starts[int(np.argmax(merits))]
    for k in range(classes if classes <= _MOST_TUNED_CLASSES else 0):
        others = by_class * np.where(np.arange(classes) == k, 0, multipliers)[:, None]
        rival, bar = others.argmax(0), others.max(0)
        for trial in multipliers[k] * _FACTORS:
            if (found := merit(np.where(by_class[k] * trial > bar, k, rival))) > best + 1e-4:
                best, multipliers[k] = found, trial
    tuned, plain = Likeliest(multipliers / multipliers.mean()), Likeliest(np.ones(classes))
    return tuned if tally is not None or beats(rows, tuned.apply(scores), plain.apply(scores), 1) else plain


def kappa_cuts(rows: Rows, scores: Array) -> Rule:
    """Kappa is highest when the expected grade is stretched about its mean by 1 / kappa, then rounded."""
    scorer = rows.problem.scorer
    grades = scorer.grades if scorer.multiclass else None
    expected = scores[:, 0] if grades is None else scores @ grades
    y, ordered = scorer.grades[rows.truth[:, 0]], np.sort(scorer.grades)
    centre, y_centre = mean(expected, rows.weights), mean(y, rows.weights)
    covariance = mean((expected - centre) * (y - y_centre), rows.weights)
    rule, kappa = Cuts(midpoints(ordered), grades), 1.0
    if covariance <= 0:
        return rule
    slope = covariance / mean(np.square(expected - centre), rows.weights)
    for _ in range(4):
        rule = Cuts(centre + (midpoints(ordered) - y_centre) * kappa / slope, grades)
        kappa = max(rows.merit(rule.apply(scores)), 0.05)
    return tuned_cuts(rows, scores, rule, errors=3)


def tuned_cuts(rows: Rows, scores: Array, start: Cuts, errors: float = 1.5) -> Rule:
    """Move each cut-point while the metric improves, and keep the result only if the gain is beyond noise."""
    if len(start.points) > _MOST_TUNED_CLASSES:
        return start
    sample = rows.sample(30_000)
    values = rows.narrowed(scores if start.grades is None else scores @ start.grades[:, None], sample)
    labels = np.arange(len(start.points) + 1) if start.grades is None else np.argsort(start.grades)
    points = _climb(
        lambda cuts: sample.merit(labels[Cuts(cuts).apply(values)]), start.points, float(values.std()) or 1.0
    )
    tuned = Cuts(points, start.grades)
    return tuned if beats(rows, tuned.apply(scores), start.apply(scores), errors) else start


def _climb(merit: Callable[[Array], float], points: Array, spread: float) -> Array:
    best = merit(points)
    for step in spread * np.array([1, 0.5, 0.25, 0.1, 0.04]):
        for move in step * np.vstack([np.eye(len(points)), -np.eye(len(points))]):
            while (found := merit(np.sort(points + move))) > best:
                best, points = found, np.sort(points + move)
    return points


def _soft_labels(rows: Rows, scores: Array, calibrated: bool) -> Array:
    columns = scores.shape[1]
    observed = rows.truth == (np.arange(columns) if columns > 1 else 1)
    if scores.min() < -0.5 or scores.max() > 1.5:
        return observed.astype(float)
    probabilities = scores if calibrated else calibration(rows, scores).apply(scores)
    rarest = np.bincount(rows.truth[:, 0], minlength=2).min()
    trust = rarest / (rarest + _HALF_TRUST)
    return trust * observed + (1 - trust) * probabilities

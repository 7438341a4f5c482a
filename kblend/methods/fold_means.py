"""Adjust a blend for test predictions that are means of fold models.

Such a mean has the signal of one fold's model and less of its noise. Weights fitted to OOF predictions guard
against noise that is no longer there, so they trust the noisiest models too little.
"""

from dataclasses import dataclass

import numpy as np

from kblend.batches import Batch, Source, weighted_sum
from kblend.decisions.rules import log_odds
from kblend.methods.base import Fitted, PerTarget
from kblend.methods.linear import Linear
from kblend.problem import Problem
from kblend.saved import part
from kblend.spaces import LogOdds
from kblend.task import Array

_SAMPLE_VALUES = 500_000
_LEAST_MODELS = 3  # with two, there is no telling whose noise a difference is
_LEAST_ROWS_A_MODEL = 5
_MOST_NOISE_LOST = 0.8  # what a mean of five folds can lose
_MOST_DRIFT = 0.25  # of a spread
_RIDGE = 50.0  # nats


@part
class ForFoldMeans(Fitted):
    """A blend plus, for each target, a small change to the models' weights."""

    fitted: Fitted
    changes: tuple[Linear, ...]
    limits: Array  # the most that each change moved an OOF row, so that it amplifies no wild prediction

    calibrated = True
    linear = False

    @property
    def uses_features(self) -> bool:  # type: ignore[override]
        return self.fitted.uses_features

    def predict(self, batch: Batch) -> Array:
        scores = self.fitted.predict(batch)
        if len(self.changes) == 1:
            return self._changed(scores, 0, batch)
        return np.hstack(
            [self._changed(scores[:, [t]], t, batch.target(t)) for t in range(len(self.changes))]
        )

    def _changed(self, scores: Array, target: int, batch: Batch) -> Array:
        space, limit = self.changes[target].output, self.limits[target]
        change = self.changes[target].scores(batch).clip(-limit, limit)
        if not isinstance(space, LogOdds):
            return space.back(space.forward(scores, 0) + change)
        return space.back(log_odds(scores, floor=1e-15) + change)

    def model_weights(self) -> Array | None:
        weights = self.fitted.model_weights()
        return None if weights is None else weights + np.stack([c.weights for c in self.changes], 1)

    def describe(self) -> str:
        return self.fitted.describe()


def for_fold_means(
    problem: Problem, fitted: Fitted, average: Fitted, test: Array, id_ranks: Array | None
) -> Fitted:
    """The adjusted blend, or `fitted` if the test predictions do not look like fold means.

    `average` is the best weighted average. The change follows its weights, as a stack's are less steady.
    """
    # Sample weights say that the OOF rows are no plain sample of the test rows.
    if problem.models < _LEAST_MODELS or problem.weights is not None:
        return fitted
    most = max(_SAMPLE_VALUES // (problem.models * problem.columns), 4 * _LEAST_ROWS_A_MODEL * problem.models)
    step = -(-test.shape[1] // most)
    test = test[:, ::step] if id_ranks is None else test[:, np.argsort(id_ranks)[::step]]
    oof, y = problem.sample_values(most), problem.rows().sample(most).of(problem.y)
    averages = average.parts if isinstance(average, PerTarget) else (average,)
    changes, limits = [], []
    for t, own in enumerate(averages):
        assert isinstance(own, Linear)
        columns = slice(t, t + 1) if len(averages) > 1 else slice(None)
        changes.append(_change(own, oof[..., columns], test[..., columns], y[:, columns], len(problem.y)))
        seen = Batch(Source(oof[..., columns]), slice(0, len(y)))
        limits.append(np.abs(changes[-1].scores(seen)).max() if changes[-1].weights.any() else 0.0)
    return ForFoldMeans(fitted, tuple(changes), np.array(limits)) if any(limits) else fitted


@dataclass(frozen=True)
class _Spread:
    """How the models vary together, on the rows that tell the most about their weights."""

    scores: Array  # the average's, in its space
    curvature: float  # of log loss, for each row
    rows: float  # how many rows of equal weight would tell as much
    centres: Array  # (models, columns)
    covariance: Array

    @classmethod
    def of(cls, average: Linear, values: Array) -> "_Spread":
        inputs = average.space.forward_all(values)
        scores = average.scale * weighted_sum(average.weights, inputs) + average.intercepts
        if isinstance(average.space, LogOdds):
            p = average.space.back(scores)
            weights = p * (1 - p) + 1e-12
        else:  # a few rows on which some model is wild must not decide
            discord = inputs.std(0)
            weights = 1 / (1 + np.square(discord / (3 * np.median(discord) + 1e-12)))
        centres = np.einsum("mrc,rc->mc", inputs, weights / weights.sum(0))
        inputs -= centres[:, None]
        inputs *= np.sqrt(weights / weights.sum())
        flat, by_row = inputs.reshape(len(inputs), -1), weights.sum(1)
        rows = by_row.sum() ** 2 / (by_row @ by_row)
        return cls(scores, by_row.mean(), rows, centres, flat @ flat.T + 1e-9 * np.eye(len(flat)))

    def own_variances(self) -> Array:
        """Each model's variance that the other models do not explain."""
        return 1 / np.diag(np.linalg.inv(self.covariance)) / (1 - len(self.covariance) / self.rows)


def _change(average: Linear, oof: Array, test: Array, y: Array, rows: int) -> Linear:
    """One Newton step on the loss, once the lost noise is taken out of the models' covariance."""
    space, m = average.space, len(oof)
    fitted_on, used_on = _Spread.of(average, oof), _Spread.of(average, test)
    if isinstance(space, LogOdds):
        information = rows * fitted_on.curvature
    else:
        information = rows / (np.mean(np.square(fitted_on.scores - space.forward(y, 0))) + 1e-12)
    ridge = _RIDGE / information * (np.eye(m) - 1 / m)
    lost = _noise_lost(fitted_on, used_on, average.weights)
    weights = np.linalg.solve(fitted_on.covariance + ridge, lost * average.weights)
    return Linear(space, space, weights, average.scale, -average.scale * weights @ fitted_on.centres, False)


def _noise_lost(oof: _Spread, test: _Spread, weights: Array) -> Array:
    """For each model. All zero unless it is beyond chance, on test rows that are otherwise alike."""
    m = len(weights)
    if min(oof.rows, test.rows) < _LEAST_ROWS_A_MODEL * m or _drifts(oof, test, weights):
        return np.zeros(m)
    before, after = oof.own_variances(), test.own_variances()
    log_error = np.sqrt(3 / oof.rows + 3 / test.rows)  # of a ratio of variances, with somewhat heavy tails
    if not np.median(after / before) < np.exp(-0.1 - 3 * log_error):
        return np.zeros(m)
    return (before - after).clip(0, _MOST_NOISE_LOST * before)


def _drifts(oof: _Spread, test: _Spread, weights: Array) -> bool:
    """Whether the average has moved on the test rows, or some model has shifted or stretched against it."""
    spread = oof.scores.std(0).mean()
    moved = np.abs(test.scores.mean(0) - oof.scores.mean(0)).mean(), abs(test.scores.std(0).mean() - spread)
    gaps = np.eye(len(weights)) - weights
    offsets = np.square(gaps @ (test.centres - oof.centres)).mean(1)
    ours, theirs = (side.covariance @ weights for side in (oof, test))
    stretches = np.square(theirs / (weights @ theirs) - ours / (weights @ ours)) * (weights @ ours)
    variances = np.diag(gaps @ oof.covariance @ gaps.T)
    allowed = (_MOST_DRIFT**2 + 10 / oof.rows + 10 / test.rows) * np.maximum(variances, np.median(variances))
    return not (max(moved) < _MOST_DRIFT * spread and (offsets + stretches <= allowed).all())

"""Adjust a blend for test predictions that are means of fold models.

Such a mean has the signal of one fold's model and less of its noise. Weights fitted to OOF predictions guard
against noise that is no longer there, so they trust the noisiest models too little.
"""

from dataclasses import dataclass

import numpy as np

from kblend.batches import Batch, weighted_sum
from kblend.methods.base import Fitted, PerTarget
from kblend.methods.linear import Linear
from kblend.metrics.losses import logit
from kblend.problem import Problem
from kblend.saved import part
from kblend.spaces import LogOdds
from kblend.task import Array

_SAMPLE_VALUES = 20_000
_LEAST_MODELS = 3  # with two, there is no telling whose noise a difference is
_LEAST_ROWS_A_MODEL = 5
_MOST_NOISE_LOST = 0.8  # what a mean of five folds can lose
_MOST_DRIFT = 0.25  # of the blend's spread
_RIDGE = 50.0  # nats


@part
class ForFoldMeans(Fitted):
    """A blend plus, for each target, a small change to the models' weights."""

    fitted: Fitted
    changes: tuple[Linear, ...]

    calibrated = True

    @property
    def linear(self) -> bool:  # type: ignore[override]
        return self.fitted.linear

    @property
    def uses_features(self) -> bool:  # type: ignore[override]
        return self.fitted.uses_features

    def predict(self, batch: Batch) -> Array:
        scores = self.fitted.predict(batch)
        if len(self.changes) == 1:
            return _changed(scores, self.changes[0], batch)
        return np.hstack(
            [_changed(scores[:, [t]], change, batch.target(t)) for t, change in enumerate(self.changes)]
        )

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
    if problem.models < _LEAST_MODELS:
        return fitted
    most = max(_SAMPLE_VALUES // problem.columns, 4 * _LEAST_ROWS_A_MODEL * problem.models)
    step = -(-test.shape[1] // most)
    test = test[:, ::step] if id_ranks is None else test[:, np.argsort(id_ranks)[::step]]
    oof, y = problem.sample_values(most), problem.rows().sample(most).of(problem.y)
    averages = average.parts if isinstance(average, PerTarget) else (average,)
    changes = []
    for t, own in enumerate(averages):
        assert isinstance(own, Linear)
        columns = slice(t, t + 1) if len(averages) > 1 else slice(None)
        changes.append(_change(own, oof[..., columns], test[..., columns], y[:, columns], len(problem.y)))
    return ForFoldMeans(fitted, tuple(changes)) if any(c.weights.any() for c in changes) else fitted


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
    weights = np.linalg.solve(fitted_on.covariance + ridge, _noise_lost(fitted_on, used_on) * average.weights)
    return Linear(space, space, weights, average.scale, -average.scale * weights @ fitted_on.centres, False)


def _noise_lost(oof: _Spread, test: _Spread) -> Array:
    """For each model. All zero unless it is beyond chance, on test rows that are otherwise alike."""
    m, spread = len(oof.covariance), oof.scores.std(0).mean()
    drift = max(
        np.abs(test.scores.mean(0) - oof.scores.mean(0)).mean(), abs(test.scores.std(0).mean() - spread)
    )
    if min(oof.rows, test.rows) < _LEAST_ROWS_A_MODEL * m or not drift < _MOST_DRIFT * spread:
        return np.zeros(m)
    before, after = oof.own_variances(), test.own_variances()
    log_error = np.sqrt(3 / oof.rows + 3 / test.rows)  # of a ratio of variances, with somewhat heavy tails
    if not np.median(after / before) < np.exp(-0.1 - 3 * log_error):
        return np.zeros(m)
    return (before - after).clip(0, _MOST_NOISE_LOST * before)


def _changed(scores: Array, change: Linear, batch: Batch) -> Array:
    space = change.output
    if not isinstance(space, LogOdds):
        return space.back(space.forward(scores, 0) + change.scores(batch))
    odds = logit(scores) if scores.shape[1] == 1 else np.log(np.maximum(scores, 1e-300))
    return space.back(odds + change.scores(batch))

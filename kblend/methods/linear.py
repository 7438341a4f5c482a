"""Linear blends: the best weighted average, and the ridge stack around it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kblend.batches import Batch, weighted_sum
from kblend.gram import gram
from kblend.methods.base import Candidate, EachTarget, Fitted, JointCandidate, Plan, for_targets
from kblend.methods.fusers import Average, weighted_means
from kblend.methods.singles import keep_merits_from_grams
from kblend.metrics.losses import Loss, Squared
from kblend.parallel import on_cluster
from kblend.problem import Problem, Rows
from kblend.progress import progress
from kblend.saved import part
from kblend.solver import Objective, Piece, Prior, Quadratic, minimise
from kblend.spaces import LogOdds, Space
from kblend.task import Array

_CALIBRATION_RIDGE = 10.0  # nats: holds the scale near 1 and the intercepts near 0 when rows are few
_TIE_BREAK_RIDGE = 1e-3  # makes identical models share their weight
_FOREIGN_RIDGE = 0.02  # probabilities and ranks vary less than log-odds, so their weights must be larger
_SCALE_SAMPLE = 50_000


@part
class Linear(Fitted):
    """output.back(scale * sum(weight * input) + intercept), with the inputs in `space`."""

    space: Space
    output: Space
    weights: Array
    scale: float
    intercepts: Array
    average: bool  # the weights sum to 1; scale and intercepts are then only a calibration

    calibrated = True

    @property
    def theta(self) -> Array:
        return np.append(self.scale * self.weights, self.intercepts)

    def scores(self, batch: Batch) -> Array:
        """The blend before it leaves the output space."""

        def compute() -> Array:
            used = np.flatnonzero(self.weights)
            models = used if 0 < len(used) < len(self.weights) / 2 else slice(None)
            inputs, weights = batch.inputs(self.space, models), self.weights[models]
            return self.scale * weighted_sum(weights, inputs).astype(float) + self.intercepts

        return batch.memo(self, compute)

    def predict(self, batch: Batch) -> Array:
        return self.output.back(self.scores(batch))

    def model_weights(self) -> Array:
        total = self.weights.sum()  # on log-odds, the sum is only a calibration
        return self.weights[:, None] / (total if isinstance(self.output, LogOdds) and total > 0.2 else 1)

    def describe(self) -> str:
        if not self.average:
            return f"a linear stack in {self.space.name} space"
        calibration = ", then calibrated" if isinstance(self.output, LogOdds) else ""
        return f"a weighted average in {self.space.name} space{calibration}"


def weights_plan(problem: Problem, *, negative: bool = False) -> Plan:
    raw = problem.numeric and not problem.metric.logarithmic  # then the blend is read straight from the pool

    def fit(rows: Rows) -> Fitted:
        average = best_average(rows, negative)
        return Average("mean", average.weights) if raw else average

    def fit_all(problem: Problem, held_out: Sequence[int | None], deadline: float | None) -> list[Fitted]:
        by_target = []
        with progress("Cross-fitting", problem.y.shape[1]) as advance:
            for own in map(problem.target, range(problem.y.shape[1])):
                weights = [best_average(own.training(fold), negative).weights for fold in held_out]
                by_target.append(weighted_means(np.array(weights), own.source))
                advance()
        keep_merits_from_grams(problem)
        return [for_targets(parts) for parts in zip(*by_target, strict=True)]

    if raw and isinstance(problem.loss, Squared):  # fits cost nothing beside the passes over the rows
        notes = (
            ["One scan on this machine served all folds, so the cluster got no work."] if on_cluster() else []
        )
        return Plan([JointCandidate("weights", fit_all)], notes=lambda shares: notes)
    return Plan([Candidate("weights", EachTarget(fit))])


def best_average(rows: Rows, negative: bool = False) -> Linear:
    """The weighted average with the least stand-in loss, for one target."""
    return rows.memo(("average", negative), lambda: _best_average(rows, negative))


def _best_average(rows: Rows, negative: bool) -> Linear:
    problem, m = rows.problem, rows.problem.models
    space, equal = problem.space, np.append(np.full(m, 1 / m), np.zeros(problem.columns))
    prior = Prior(
        equal, _ridge(problem, _TIE_BREAK_RIDGE), non_negative=not negative, average=problem.numeric
    )
    if problem.numeric:
        prior = replace(prior, ridge=_TIE_BREAK_RIDGE * np.eye(m + 1))
        theta = minimise(objective(rows, space, Squared()), prior, equal)
        if not isinstance(problem.loss, Squared):
            for smoothing in (0.3, 0.03):
                loss = scaled_loss(rows, _linear(problem, space, theta), smoothing)
                theta = minimise(objective(rows, space, loss), prior, theta)
    else:
        theta = equal
        if len(rows) > 4 * _SCALE_SAMPLE:  # most of the way costs little on a sample
            theta = minimise(objective(rows.sample(_SCALE_SAMPLE // 2), space, problem.loss), prior, theta)
        theta = minimise(objective(rows, space, problem.loss), prior, theta)
    scale = float(theta[:m].sum())
    if scale < 1e-3:  # no model is of use: stay near the base rate, yet keep an order
        return Linear(space, space, equal[:m], 1e-3, theta[m:], True)
    return Linear(space, space, theta[:m] / scale, 1.0 if problem.numeric else scale, theta[m:], True)


def ridge_stack(
    rows: Rows, strength: float, space: Space | None = None, non_negative: bool = False, lasso: float = 0.0
) -> Linear:
    """Free weights and intercepts, pulled toward the best weighted average by `strength` nats."""
    problem = rows.problem
    space = space or problem.space

    def fit() -> Linear:
        average = best_average(rows)
        centre, ridge = average.theta, _ridge(problem, strength)
        if space is not problem.space:
            centre, ridge = 0 * centre, _FOREIGN_RIDGE * np.diag(np.diag(ridge))
        elif problem.numeric:
            ridge[-1, -1] = 1e-3  # a bias is cheap to learn, and a quantile needs one
        shared = rows.memo(("objective", space), lambda: objective(rows, space, scaled_loss(rows, average)))
        latest = rows.memo(("latest", space, non_negative), lambda: [centre])
        latest[0] = minimise(shared, Prior(centre, ridge, non_negative, lasso=lasso), latest[0])
        return _linear(problem, space, latest[0])

    return rows.memo(("ridge", strength, space, non_negative, lasso), fit)


def scaled_loss(rows: Rows, fitted: Linear, smoothing: float = 0.1) -> Loss:
    """The stand-in loss, in the units of the errors that `fitted` leaves."""
    problem, sample = rows.problem, rows.sample(_SCALE_SAMPLE)
    if not problem.numeric:
        return problem.loss
    residuals = np.vstack([fitted.scores(batch) for batch in sample.batches()]) - sample.of(problem.goal)
    return problem.loss.scaled_to(residuals, sample.of(problem.loss_weights), smoothing)


def objective(rows: Rows, space: Space, loss: Loss) -> Objective:
    """The loss of a linear blend of the models on these rows."""
    problem = rows.problem
    if isinstance(loss, Squared):
        moments = gram(rows, space) / loss.variance
        return Quadratic(moments[:-1, :-1], -moments[:-1, -1], problem.models)
    goal, weights = problem.goal, problem.loss_weights
    return Objective([Piece(b.inputs(space), goal[b.rows], weights[b.rows]) for b in rows.batches(2)], loss)


def _ridge(problem: Problem, strength: float) -> Array:
    """`strength` on differences between weights, and a light penalty on their sum and the intercepts."""
    m = problem.models
    ridge = _CALIBRATION_RIDGE * np.eye(m + problem.columns)
    ridge[:m, :m] = strength * (np.eye(m) - 1 / m) + _CALIBRATION_RIDGE
    return ridge


def _linear(problem: Problem, space: Space, theta: Array) -> Linear:
    return Linear(space, problem.space, theta[: problem.models], 1.0, theta[problem.models :], False)

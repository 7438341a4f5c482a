"""Methods that pick models by the metric: the best one, greedy selection and hill climbing."""

from functools import partial

import numpy as np

from kblend.batches import weighted_sum
from kblend.decisions import plain_rule
from kblend.errors import KblendError
from kblend.gram import gram
from kblend.methods.base import Candidate, EachTarget, Fit, Fitted, Plan
from kblend.methods.fusers import Average
from kblend.methods.linear import Linear
from kblend.methods.singles import single_merits
from kblend.metrics.losses import Squared
from kblend.problem import Problem, Rows
from kblend.task import Array
from kblend.uncertainty import improves

_SCREEN_ROWS = 40_000  # a large pool's moves are screened on these, and only the best few scored in full
_FINALISTS = 6
_STEPS = (0.5, 0.25, 0.1, 0.03, 0.01)


def best_plan(problem: Problem) -> Plan:
    return Plan([Candidate("best", best_single)], decisions="needed")


def greedy_plan(problem: Problem, *, rounds: int = 50, bags: int = 1) -> Plan:
    _require_positive(rounds=rounds, bags=bags)
    return Plan([Candidate("greedy", _by_target(problem, partial(_greedy, rounds=rounds, bags=bags)))])


def hill_plan(problem: Problem, *, rounds: int = 50, negative: bool = False) -> Plan:
    _require_positive(rounds=rounds)
    return Plan([Candidate("hill", _by_target(problem, partial(_hill, rounds=rounds, negative=negative)))])


def single(problem: Problem, model: int) -> Average:
    return Average("mean", np.eye(1, problem.models, model)[0])


def best_single(rows: Rows) -> Fitted:
    return single(rows.problem, int(single_merits(rows).argmax()))


class Mixer:
    """Scores moves from a weighted mean toward one model: (1 - step) * mean + step * model."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.space = rows, rows.problem.raw_space
        self.rule = plain_rule(rows.problem)
        self.inputs = rows.problem.source.inputs(self.space)

    def merits(self, weights: Array, models: Array, steps: Array) -> Array:
        """The merit of each move. Moves that screening rules out get -inf."""
        sample = self.rows if len(self.rows) <= 2 * _SCREEN_ROWS else self.rows.sample(_SCREEN_ROWS)
        merits = self._exact(sample, weights, models, steps)
        if sample is not self.rows:
            finalists = np.argsort(-merits, kind="stable")[:_FINALISTS]
            merits[:] = -np.inf
            merits[finalists] = self._exact(self.rows, weights, models[finalists], steps[finalists])
        return merits

    def _exact(self, rows: Rows, weights: Array, models: Array, steps: Array) -> Array:
        used = np.flatnonzero(weights)
        mean = np.concatenate(
            [
                weighted_sum(weights[used], self.inputs[used, s]) if len(used) else self.inputs[0, s]
                for s in rows.spans
            ]
        )
        merits = np.empty(len(models))
        for at, (model, step) in enumerate(zip(models, steps, strict=True)):
            moved = rows.of(self.inputs[model]) - mean
            moved *= step
            moved += mean
            merits[at] = rows.merit(self.rule.apply(self.space.back(moved.astype(float))))
        return merits


class SquaredMixer(Mixer):
    """Scores moves by squared error, from the Gram matrix, with no pass over the rows."""

    def __init__(self, rows: Rows) -> None:
        moments, m = gram(rows, rows.problem.raw_space), rows.problem.models
        self.errors = moments[:m, :m] - moments[:m, -1:] - moments[-1:, :m] + moments[-1, -1]

    def merits(self, weights: Array, models: Array, steps: Array) -> Array:
        cross, stay = self.errors @ weights, 1 - steps
        return -(
            stay**2 * (weights @ cross)
            + 2 * stay * steps * cross[models]
            + steps**2 * self.errors[models, models]
        )


def _mixer(rows: Rows) -> Mixer:
    """Label metrics jump from row to row, so selecting by them fits noise: squared error stands in."""
    problem, metric = rows.problem, rows.problem.metric
    squared = metric.takes in ("labels", "grades", "lists", "numbers") and isinstance(metric.loss, Squared)
    return SquaredMixer(rows) if squared and not problem.loose else Mixer(rows)


def _greedy(rows: Rows, rounds: int, bags: int) -> Fitted:
    """Caruana's selection with replacement. Each of several bags sees a random half of the models."""
    mixer, m, total = _mixer(rows), rows.problem.models, np.zeros(rows.problem.models)
    random = np.random.default_rng(rows.problem.seed)
    for _ in range(bags):
        models = np.arange(m) if bags == 1 else np.sort(random.permutation(m)[: (m + 1) // 2])
        weights = best = np.zeros(m)
        best_merit = -np.inf
        for size in range(1, rounds + 1):
            merits = mixer.merits(weights, models, np.full(len(models), 1 / size))
            weights = _moved(weights, models[merits.argmax()], 1 / size)
            if size == 1 or improves(merits.max(), best_merit):
                best, best_merit = weights, merits.max()
            if size < rounds and rows.clock.is_up():
                break
        total += best
        if rows.clock.rang:
            break
    return _average(rows.problem, total / total.sum())


def _hill(rows: Rows, rounds: int, negative: bool) -> Fitted:
    """Start from the best model, and take the best step toward or away from any model until none helps."""
    mixer, m = _mixer(rows), rows.problem.models
    merits = mixer.merits(np.zeros(m), np.arange(m), np.ones(m))
    weights, best = np.eye(1, m, int(merits.argmax()))[0], merits.max()
    sizes = list(_STEPS)
    for _ in range(rounds):
        while sizes and not rows.clock.is_up():
            models, steps = np.tile(np.arange(m), 2), np.repeat([sizes[0], -sizes[0]], m)
            allowed = negative | ((1 - steps) * weights[models] + steps >= 0)
            models, steps = models[allowed], steps[allowed]
            merits = mixer.merits(weights, models, steps)
            if improves(merits.max(), best):
                weights, best = _moved(weights, models[merits.argmax()], steps[merits.argmax()]), merits.max()
                break
            sizes.pop(0)
    return _average(rows.problem, weights)


def _moved(weights: Array, model: int, step: float) -> Array:
    moved = (1 - step) * weights
    moved[model] += step
    return moved


def _average(problem: Problem, weights: Array) -> Fitted:
    if problem.metric.logarithmic:  # in the space that the moves were scored in, which takes negatives as 0
        return Linear(problem.raw_space, problem.raw_space, weights, 1.0, np.zeros(1), True)
    return Average("mean", weights)


def _by_target(problem: Problem, fit: Fit) -> Fit:
    return fit if problem.metric.whole_table and problem.y.shape[1] > 1 else EachTarget(fit)


def _require_positive(**counts: int) -> None:
    for name, count in counts.items():
        if count < 1:
            raise KblendError(f"--{name} is {count}. Give 1 or more.")

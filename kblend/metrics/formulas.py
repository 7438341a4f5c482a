"""The metrics' formulas. Most take one column of truth, its predictions, and row weights or None."""

import numpy as np

from kblend.ranks import average_ranks, run_starts
from kblend.task import Array

Weights = Array | None
TINY = float(np.finfo(float).eps)


def mean(values: Array, weights: Weights) -> float:
    if weights is None:
        return float(values.mean())
    total = weights.sum()
    return float(np.einsum("i,i", values, weights) / total) if total else np.nan


def auc(y: Array, scores: Array, weights: Weights) -> float:
    if weights is not None:
        positives, negatives = _tally_by_score(y, scores, weights)
        pairs = positives.sum() * negatives.sum()
        return float(negatives @ (np.cumsum(positives) - positives / 2) / pairs) if pairs else np.nan
    labels = y > 0
    count = int(np.count_nonzero(labels))
    if count in (0, len(y)):
        return np.nan
    if scores.min() < 0:
        rank_sum = average_ranks(scores)[labels].sum()
    else:
        # A non-negative float sorts as its bits do, and its sign bit makes room for the label.
        keys = np.ascontiguousarray(scores, float).view(np.uint64) << 1
        keys |= labels
        keys.sort()
        rank_sum = np.flatnonzero(keys.astype(np.uint8) & 1 > 0).sum()
        mixed = np.flatnonzero(keys[1:] ^ keys[:-1] == 1) + 1
        tied_negatives = mixed - np.searchsorted(keys, keys[mixed - 1])
        tied_positives = np.searchsorted(keys, keys[mixed], "right") - mixed
        rank_sum = rank_sum - tied_negatives @ tied_positives / 2
    return float((rank_sum - count * (count - 1) / 2) / (count * (len(y) - count)))


def gini(y: Array, scores: Array, weights: Weights) -> float:
    return 2 * auc(y, scores, weights) - 1


def average_precision(y: Array, scores: Array, weights: Weights) -> float:
    if weights is None:
        hits = np.sort(scores[y > 0])
        found = len(hits) - np.searchsorted(hits, hits)
        return (
            float((found / (len(y) - np.searchsorted(np.sort(scores), hits))).mean()) if len(hits) else np.nan
        )
    positives, negatives = _tally_by_score(y, scores, weights)
    return mean(ratio(np.cumsum(positives), np.cumsum(positives + negatives)), positives)


def _tally_by_score(y: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    """The weight of positives and of negatives at each distinct score, highest first."""
    order = np.argsort(scores)[::-1]
    starts = run_starts(scores[order])
    positives = (weights * y)[order]
    return np.add.reduceat(positives, starts), np.add.reduceat(weights[order] - positives, starts)


def logloss(y: Array, probabilities: Array, weights: Weights) -> float:
    if probabilities.ndim == 2:
        of_truth = probabilities[np.arange(len(y)), y].astype(float, copy=False)
    else:
        of_truth = np.subtract(y == 0, probabilities, dtype=float)
        np.abs(of_truth, out=of_truth)
    of_truth.clip(TINY, 1 - TINY, out=of_truth)
    if weights is not None:
        return -mean(np.log(of_truth), weights)
    # Logs are slow, and a product of 16 clipped probabilities cannot underflow.
    rest = len(y) % 16
    return -float(
        np.log(of_truth[rest:].reshape(16, -1).prod(0)).sum() + np.log(of_truth[:rest]).sum()
    ) / len(y)


def brier(y: Array, probabilities: Array, weights: Weights) -> float:
    if probabilities.ndim == 1:
        return mse(y, probabilities, weights)
    squares = np.einsum("ij,ij->i", probabilities, probabilities, dtype=float)
    return mean(squares - 2 * probabilities[np.arange(len(y)), y] + 1, weights)


def mean_average_precision(y: Array, lists: Array, weights: Weights) -> float:
    return mean((lists == y[:, None]) @ (1 / np.arange(1, lists.shape[1] + 1)), weights)


def mse(y: Array, predicted: Array, weights: Weights) -> float:
    errors = np.subtract(predicted, y, dtype=float)
    if weights is None:
        return float(np.vecdot(errors, errors)) / len(y)
    return mean(np.square(errors, out=errors), weights)


def rmse(y: Array, predicted: Array, weights: Weights) -> float:
    return mse(y, predicted, weights) ** 0.5


def rmsle(y: Array, predicted: Array, weights: Weights) -> float:
    return rmse(np.log1p(y), np.log1p(np.maximum(predicted, 0), dtype=float), weights)


def mae(y: Array, predicted: Array, weights: Weights) -> float:
    errors = predicted - y
    return mean(np.abs(errors, out=errors), weights)


def medae(y: Array, predicted: Array, weights: Weights) -> float:
    errors = np.abs(predicted - y)
    if weights is None:
        return float(np.median(errors))
    order = np.argsort(errors)
    below = np.cumsum(weights[order])
    if not below[-1]:
        return np.nan
    middle = [np.searchsorted(below, below[-1] / 2, "left"), np.searchsorted(below, below[-1] / 2, "right")]
    return float(errors[order[middle]].mean())


def mape(y: Array, predicted: Array, weights: Weights) -> float:
    return mean(np.abs(predicted - y) / np.maximum(np.abs(y), TINY), weights)


def smape(y: Array, predicted: Array, weights: Weights) -> float:
    return mean(ratio(2 * np.abs(predicted - y), np.abs(y) + np.abs(predicted)), weights)


def rmspe(y: Array, predicted: Array, weights: Weights) -> float:
    return mean(np.square((predicted - y) / np.maximum(np.abs(y), TINY)), weights) ** 0.5


def pinball(y: Array, predicted: Array, weights: Weights, quantile: float) -> float:
    errors = y - predicted
    return mean(np.maximum(quantile * errors, (quantile - 1) * errors), weights)


def r2(y: Array, predicted: Array, weights: Weights) -> float:
    variance = _variance(y, weights)
    return 1 - mse(y, predicted, weights) / variance if variance else np.nan


def pearson(y: Array, predicted: Array, weights: Weights) -> float:
    if np.ptp(y) == 0 or np.ptp(predicted) == 0:
        return 0.0
    spread = (_variance(y, weights) * _variance(predicted, weights)) ** 0.5
    products = (y - mean(y, weights)) * (predicted - mean(predicted, weights))
    return mean(products, weights) / spread if spread else 0.0


def spearman(y: Array, predicted: Array, weights: Weights) -> float:
    return pearson(average_ranks(y), average_ranks(predicted), weights)


def qwk(y: Array, predicted: Array, weights: Weights) -> float:
    bias = mean(y, weights) - mean(predicted, weights)
    by_chance = _variance(y, weights) + _variance(predicted, weights) + bias**2
    return 1 - mse(y, predicted, weights) / by_chance if by_chance else np.nan


def _variance(values: Array, weights: Weights) -> float:
    return mean(np.square(values - mean(values, weights)), weights)


def ratio(above: Array, below: Array) -> Array:
    """above / below, and 0 where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)


# Label metrics are functions of three tallies whose last axis is the class. Leading axes score many
# thresholds at once.


def accuracy(hits: Array, predicted: Array, actual: Array) -> Array:
    return ratio(hits.sum(-1), actual.sum(-1))


def balanced_accuracy(hits: Array, predicted: Array, actual: Array) -> Array:
    return ratio(ratio(hits, actual).sum(-1), (actual > 0).sum(-1))


def f1(hits: Array, predicted: Array, actual: Array) -> Array:
    return ratio(2 * hits[..., -1], predicted[..., -1] + actual[..., -1])


def f1_macro(hits: Array, predicted: Array, actual: Array) -> Array:
    return ratio(ratio(2 * hits, predicted + actual).sum(-1), (predicted + actual > 0).sum(-1))


def f1_micro(hits: Array, predicted: Array, actual: Array) -> Array:
    return ratio(2 * hits.sum(-1), (predicted + actual).sum(-1))


def f1_weighted(hits: Array, predicted: Array, actual: Array) -> Array:
    return ratio((ratio(2 * hits, predicted + actual) * actual).sum(-1), actual.sum(-1))


def mcc(hits: Array, predicted: Array, actual: Array) -> Array:
    total = actual.sum(-1)
    spread = (total**2 - (predicted**2).sum(-1)) * (total**2 - (actual**2).sum(-1))
    return ratio(hits.sum(-1) * total - (predicted * actual).sum(-1), np.sqrt(np.maximum(spread, 0)))

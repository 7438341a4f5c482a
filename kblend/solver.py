"""Newton's method for a linear model under any stand-in loss, with a ridge and optional constraints."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kblend.batches import weighted_sum
from kblend.metrics.losses import Loss, Softmax
from kblend.task import Array

_HESSIAN_VALUES = 40_000
_CORRECTION_HESSIAN_VALUES = 10_000  # hundreds of inputs make it dear, and a firm ridge forgives its noise
_MOST_STEPS = 60


@dataclass(frozen=True)
class Piece:
    """Some rows of a design."""

    inputs: Array  # (inputs, rows, columns)
    y: Array  # (rows, 1)
    weights: Array  # (rows, 1)
    offset: Array | None = None  # (rows, columns) scores to start from

    def scores(self, theta: Array) -> Array:
        z = weighted_sum(theta[: len(self.inputs)], self.inputs) + theta[len(self.inputs) :].astype(
            np.float32
        )
        return z if self.offset is None else z + self.offset

    def head(self, rows: int) -> "Piece":
        offset = None if self.offset is None else self.offset[:rows]
        return Piece(self.inputs[:, :rows], self.y[:rows], self.weights[:rows], offset)


class Objective:
    """The summed loss as a function of theta: a weight for each input, then an intercept for each column."""

    def __init__(self, pieces: Sequence[Piece], loss: Loss) -> None:
        self.pieces, self.loss = pieces, loss
        self.rows = sum(len(piece.y) for piece in pieces)
        self.inputs = len(pieces[0].inputs)
        self.last_hessian: Array | None = None  # a head start for the next ridge strength

    def value_and_gradient(self, theta: Array) -> tuple[float, Array]:
        value, gradient = 0.0, np.zeros(len(theta))
        for piece in self.pieces:
            losses, slopes = self.loss.rows_and_slopes(piece.scores(theta), piece.y)
            slopes = (slopes * piece.weights).astype(piece.inputs.dtype, copy=False)
            value += (losses * piece.weights[:, 0]).sum(dtype=float)
            gradient[: self.inputs] += piece.inputs.reshape(self.inputs, -1) @ slopes.ravel()
            gradient[self.inputs :] += np.einsum("rc->c", slopes, dtype=float)
        return value, gradient

    def hessian(self, theta: Array) -> Array:
        """Estimated from a sample of the rows: it sets the speed of convergence, and not the answer."""
        columns, m = self.pieces[0].inputs.shape[2], self.inputs
        values = _HESSIAN_VALUES if self.pieces[0].offset is None else _CORRECTION_HESSIAN_VALUES
        share = min(1.0, max(values / columns, 20 * m) / self.rows)
        hessian = np.zeros((len(theta), len(theta)))
        for whole in self.pieces:
            piece = whole.head(max(1, round(share * len(whole.y))))
            # In float32, near-duplicate inputs get negative eigenvalues, which BFGS updates blow up.
            curvature = self.loss.curvature(piece.scores(theta), piece.y).astype(float)
            weights = piece.weights * (len(whole.y) / len(piece.y))
            roots = np.sqrt(curvature * weights)
            scaled = piece.inputs * roots
            flat = scaled.reshape(m, -1)
            hessian[:m, :m] += flat @ flat.T
            cross = np.einsum("mrc,rc->mc", scaled, roots)
            hessian[:m, m:] += cross
            hessian[m:, :m] += cross.T
            hessian[m:, m:] += np.diag(np.square(roots).sum(0))
            if isinstance(self.loss, Softmax):
                means = np.vstack([np.einsum("mrc,rc->mr", piece.inputs, curvature), curvature.T]) * np.sqrt(
                    weights.T
                )
                hessian -= means @ means.T
        return hessian


class Quadratic(Objective):
    """A loss that is exactly quadratic, so that fitting needs no pass over the rows."""

    def __init__(self, hessian: Array, slope_at_zero: Array, inputs: int) -> None:
        self.last_hessian = self._hessian = hessian
        self._slope, self.inputs, self.rows = slope_at_zero, inputs, 0

    def value_and_gradient(self, theta: Array) -> tuple[float, Array]:
        bent = self._hessian @ theta
        return float(theta @ (bent / 2 + self._slope)), bent + self._slope

    def hessian(self, theta: Array) -> Array:
        return self._hessian


@dataclass(frozen=True)
class Prior:
    """What the weights are held to. The penalty is half of (theta - centre)' ridge (theta - centre)."""

    centre: Array
    ridge: Array
    non_negative: bool = False
    average: bool = False  # the weights sum to 1, and there is no intercept
    lasso: float = 0.0  # the price of each unit of non-negative weight


def minimise(objective: Objective, prior: Prior, start: Array) -> Array:
    """The theta with the least loss plus penalty. `start` must meet the prior's constraints."""
    m = objective.inputs
    price = np.append(np.full(m, prior.lasso), np.zeros(len(start) - m))

    def penalty(theta: Array) -> tuple[float, Array]:
        pull = prior.ridge @ (theta - prior.centre)
        return float((theta - prior.centre) @ pull / 2 + price @ theta), pull + price

    theta = start
    value, gradient = objective.value_and_gradient(theta)
    if objective.last_hessian is None:
        objective.last_hessian = objective.hessian(theta)
    curvature = objective.last_hessian + prior.ridge
    enough = 1e-3 + 3e-8 * objective.rows  # nats; float32 sums cannot see less
    for _ in range(_MOST_STEPS):
        cost, pull = penalty(theta)
        step = _step(curvature, gradient + pull, theta, m, prior)
        promised = -(gradient + pull) @ step
        if promised < enough or isinstance(objective, Quadratic):
            theta = theta + step
            break
        for length in 0.3 ** np.arange(8):
            new_value, new_gradient = objective.value_and_gradient(theta + length * step)
            if new_value + penalty(theta + length * step)[0] < value + cost:
                break
        else:
            break
        step = length * step
        theta = theta + step
        if promised > 0.02 * objective.rows:  # a long way, so the curvature has changed
            objective.last_hessian = objective.hessian(theta)
            curvature = objective.last_hessian + prior.ridge
        else:
            curvature = _bfgs(curvature, step, new_gradient - gradient + prior.ridge @ step)
        value, gradient = new_value, new_gradient
    if prior.non_negative:
        theta[:m] = np.where(theta[:m] > 1e-7, theta[:m], 0)
    return theta


def _bfgs(hessian: Array, step: Array, change: Array) -> Array:
    bent = hessian @ step
    if min(step @ change, step @ bent) <= 1e-9:
        return hessian
    return hessian + np.outer(change, change / (step @ change)) - np.outer(bent, bent / (step @ bent))


def _step(hessian: Array, gradient: Array, theta: Array, m: int, prior: Prior) -> Array:
    """The best step under a quadratic model of the loss."""
    from scipy.linalg import cho_solve, solve_triangular
    from scipy.optimize import nnls

    if not (prior.non_negative or prior.average):
        return -cho_solve((_cholesky(hessian), True), gradient, check_finite=False)
    curve, slope = hessian[:m, :m], gradient[:m]
    if prior.average:
        follow, shift = np.zeros((len(theta) - m, m)), np.zeros(len(theta) - m)
        slope = slope - theta[:m] @ slope  # what all weights have in common cannot move an average
        curve = curve + 1e3 * np.median(np.diag(curve))  # adds a steep (sum of the step)^2
    else:  # intercepts are free, so they follow the weights
        follow = -np.linalg.solve(hessian[m:, m:], hessian[m:, :m])
        shift = -np.linalg.solve(hessian[m:, m:], gradient[m:])
        curve, slope = curve + hessian[:m, m:] @ follow, slope + hessian[:m, m:] @ shift
    root = _cholesky(curve)
    goal = root.T @ theta[:m] - solve_triangular(root, slope, lower=True, check_finite=False)
    if prior.non_negative:
        weights = nnls(root.T, goal, maxiter=30 * m + 100)[0]
    else:
        weights = solve_triangular(root.T, goal, check_finite=False)
    step = (weights / weights.sum() if prior.average else weights) - theta[:m]
    return np.append(step, shift + follow @ step)


def _cholesky(matrix: Array) -> Array:
    """The lower factor, of the nearest definite matrix if rounding has left this one indefinite."""
    sizes = np.abs(np.diag(matrix)) + 1e-6
    try:
        return np.linalg.cholesky(matrix + 1e-13 * np.diag(sizes))
    except np.linalg.LinAlgError:
        roots = np.sqrt(sizes)[:, None]
        values, vectors = np.linalg.eigh(matrix / roots / roots.T)
        values = np.maximum(np.abs(values), 1e-12 * max(np.abs(values).max(), 1))
        return roots * np.linalg.cholesky((vectors * values) @ vectors.T)

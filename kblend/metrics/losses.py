"""Smooth stand-ins for the metrics, in nats, so that one ridge strength means the same under each."""

from dataclasses import dataclass

import numpy as np

from kblend.task import Array


def sigmoid(z: Array) -> Array:
    return 1 / (1 + np.exp(-z.clip(-80, 80)))


def logit(p: Array, margin: float = 1e-15) -> Array:
    p = p.astype(float).clip(margin, 1 - margin)
    return np.log(p / (1 - p))


def class_sums(values: Array) -> Array:
    """The sum over the last axis, kept. Several times faster than `sum` when that axis is short."""
    return np.einsum("...c->...", values)[..., None]


def softmax(z: Array) -> Array:
    odds = np.exp(z - np.ascontiguousarray(z.T).max(0)[:, None])
    return odds / class_sums(odds)


class Loss:
    """A loss on (rows, columns) scores `z` and (rows, 1) targets."""

    @property
    def precision(self) -> float:
        """One over the square of a typical error in z."""
        return 1.0

    def rows_and_slopes(self, z: Array, y: Array) -> tuple[Array, Array]:
        """Each row's loss, and its gradient in z."""
        raise NotImplementedError

    def curvature(self, z: Array, y: Array) -> Array:
        raise NotImplementedError

    def scaled_to(self, residuals: Array, weights: Array, smoothing: float = 0.1) -> "Loss":
        """This loss in the units of a fit that left these residuals."""
        return self


class Logistic(Loss):
    def rows_and_slopes(self, z: Array, y: Array) -> tuple[Array, Array]:
        rows = np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))) - y * z
        return rows[:, 0], sigmoid(z) - y

    def curvature(self, z: Array, y: Array) -> Array:
        p = sigmoid(z)
        return p * (1 - p)


class Softmax(Loss):
    def rows_and_slopes(self, z: Array, y: Array) -> tuple[Array, Array]:
        slopes = softmax(z)
        truth = np.arange(len(z)), y[:, 0].astype(np.intp)
        rows = -np.log(np.maximum(slopes[truth], 1e-35))
        slopes[truth] -= 1
        return rows, slopes

    def curvature(self, z: Array, y: Array) -> Array:
        """The probabilities: the solver takes away their outer product."""
        return softmax(z)


@dataclass(frozen=True)
class Squared(Loss):
    variance: float = 1.0

    @property
    def precision(self) -> float:
        return 2 / self.variance

    def rows_and_slopes(self, z: Array, y: Array) -> tuple[Array, Array]:
        errors = z - y
        slopes = errors / self.variance
        return (errors * slopes)[:, 0] / 2, slopes

    def curvature(self, z: Array, y: Array) -> Array:
        return np.full_like(z, 1 / self.variance)

    def scaled_to(self, residuals: Array, weights: Array, smoothing: float = 0.1) -> Loss:
        return Squared(float(np.mean(weights * np.square(residuals, dtype=float))) + 1e-12)


@dataclass(frozen=True)
class Quantile(Loss):
    """Pinball loss with its corner rounded. At 0.5 it is absolute error."""

    quantile: float = 0.5
    spread: float = 1.0
    typical: float = 1.0
    corner: float = 0.1

    @property
    def precision(self) -> float:
        return 2 / self.spread**2

    def rows_and_slopes(self, z: Array, y: Array) -> tuple[Array, Array]:
        errors, tilt = z - y, 1 - 2 * self.quantile
        sizes = np.sqrt(errors * errors + self.corner**2)
        return (sizes + tilt * errors)[:, 0] / self.spread, (errors / sizes + tilt) / self.spread

    def curvature(self, z: Array, y: Array) -> Array:
        # Few rows lie in the corner itself, so a wider one gives a steadier estimate.
        width = self.typical / 2
        squares = np.square(z - y) + width**2
        return width**2 / self.spread / squares / np.sqrt(squares)

    def scaled_to(self, residuals: Array, weights: Array, smoothing: float = 0.1) -> Loss:
        sizes = np.abs(residuals)
        spread = float(np.mean(weights * sizes)) + 1e-6
        typical = max(float(np.median(sizes)), spread / 20)
        return Quantile(self.quantile, spread, typical, smoothing * typical)

"""The scales on which predictions are added up. All are set from predictions alone, so they leak no label."""

import numpy as np

from kblend.metrics.losses import class_sums, sigmoid, softmax
from kblend.saved import part
from kblend.task import Array

_SAMPLE = 20_000


class Space:
    name = "raw"

    def forward(self, values: Array, model: int, dtype: type = float) -> Array:
        """One model's (rows, columns) predictions on this scale, at least as precise as `dtype`."""
        raise NotImplementedError

    def forward_all(self, values: Array) -> Array:
        """(models, rows, columns) predictions on this scale, as float64."""
        return np.stack([self.forward(own, model) for model, own in enumerate(values)])

    def back(self, z: Array) -> Array:
        """Scores on this scale as predictions."""
        raise NotImplementedError


@part
class Values(Space):
    """Predictions, or their log1p, centred and scaled so that float32 keeps their differences."""

    centre: float
    spread: float
    logarithmic: bool

    @property
    def name(self) -> str:  # type: ignore[override]
        return "log1p" if self.logarithmic else "raw"

    @classmethod
    def of(cls, oof: Array, logarithmic: bool = False) -> "Values":
        plain = cls(0.0, 1.0, logarithmic).forward(_thinned(oof, 2000), 0).reshape(len(oof), -1)
        # Medians over models, so that one wild model does not set the scale.
        return cls(float(np.median(plain.mean(1))), float(np.median(plain.std(1))) or 1.0, logarithmic)

    def forward(self, values: Array, model: int, dtype: type = float) -> Array:
        if self.logarithmic:
            values = np.log1p(np.maximum(values, 0), dtype=float)
        z = np.subtract(values, self.centre, dtype=float)
        z *= 1 / self.spread
        return z

    def forward_all(self, values: Array) -> Array:
        return self.forward(values, 0)

    def back(self, z: Array) -> Array:
        values = z * self.spread + self.centre
        return np.expm1(values.clip(0, 700)) if self.logarithmic else values


@part
class LogOdds(Space):
    """Smoothed log-odds; for several classes, centred logs."""

    smoothing: Array  # for each model
    low: Array  # each model's range, where that is not [0, 1]
    high: Array

    name = "log-odds"

    @classmethod
    def of(cls, oof: Array) -> "LogOdds":
        sample = _thinned(oof, _SAMPLE).reshape(len(oof), -1)
        low, high = sample.min(1).astype(float), sample.max(1).astype(float)
        other_scale = (low < -0.5) | (high > 1.5)
        # Few rows cannot tell 0.001 from 0, and a forest's exact 0 only means "under one vote".
        smoothing = min(10 / oof.shape[1], 0.02) * min(1.0, 2 / oof.shape[2], 10 * _rarer_share(sample))
        saturated = ((sample <= 0) | (sample >= 1)).mean(1) > 0.01
        floor = np.where(saturated | other_scale, 2e-3 * min(1.0, 2 / oof.shape[2]), 1e-7)
        high = np.where(other_scale, np.maximum(high, low + 1e-9), 1.0)
        return cls(np.maximum(smoothing, floor), np.where(other_scale, low, 0.0), high)

    def forward(self, values: Array, model: int, dtype: type = float) -> Array:
        low, high, smoothing = self.low[model], self.high[model], self.smoothing[model]
        p = values if (low, high) == (0, 1) else (values - low) / (high - low)
        z = np.add(p, smoothing, dtype=float)
        if self.low[model] < 0 or high > 1 or p.min() < 0 or p.max() > 1:
            # Squeezed and not clipped, so that values beyond the range keep their order.
            beyond = p - p.clip(0, 1)
            z += smoothing * beyond / (2 * np.abs(beyond) + 0.1) - beyond
        if values.shape[1] > 1:
            z = np.log(z, dtype=dtype)
            return np.subtract(z, class_sums(z) / values.shape[1], out=z)
        z /= 1 + 2 * smoothing - z
        return np.log(z, dtype=dtype)

    def back(self, z: Array) -> Array:
        return softmax(z) if z.shape[1] > 1 else sigmoid(z)


@part
class Quantiles(Space):
    """Where a prediction falls among its model's OOF predictions, from 0 to 1: a rank that needs no batch."""

    knots: Array  # (models, columns, quantiles)

    name = "rank"

    @classmethod
    def of(cls, oof: Array) -> "Quantiles":
        ordered = np.sort(_thinned(oof, _SAMPLE).transpose(0, 2, 1).astype(float), axis=-1)
        return cls(ordered[..., np.linspace(0, ordered.shape[-1] - 1, 257).round().astype(int)])

    def forward(self, values: Array, model: int, dtype: type = float) -> Array:
        columns = []
        for column, knots in zip(values.T, self.knots[model], strict=True):
            distinct, first, count = np.unique(knots, return_index=True, return_counts=True)
            columns.append(np.interp(column, distinct, (first + (count - 1) / 2) / (len(knots) - 1)))
        return np.stack(columns, 1)


def _thinned(oof: Array, rows: int) -> Array:
    return np.ascontiguousarray(oof[:, :: -(-oof.shape[1] // rows)])


def _rarer_share(sample: Array) -> float:
    share = float(np.median(sample.mean(1)))
    return max(min(share, 1 - share), 1e-6)

"""Gaussian kernels around anchor rows (Nystroem): they learn where the linear stack errs, in any shape."""

from dataclasses import dataclass, replace

import numpy as np

from kblend.batches import Batch
from kblend.methods.corrections import Basis, Contrasts, Corrected, arcsinh, corrected
from kblend.problem import Rows
from kblend.saved import part
from kblend.task import Array

_ANCHORS = 300
_SETTLING_ROUNDS = 3
_FEATURE_SHARPNESS = 0.6
_HEIGHTS = (0.25, 10.0)  # a bump's height where the models agree, and its cap where one is wild


@dataclass(frozen=True)
class Shape:
    """What counts as near: the larger a sharpness, the narrower the bumps along those inputs."""

    level: float = 0.6  # the stack's score
    gaps: float = 0.6  # the models' differences from it
    evened: bool = False  # gives the smaller ways in which the models differ more of a say
    grows: bool = False  # bumps are higher where the models disagree more


_ROUND = Shape()
# Each with its ridge strength. No one of them wins on most tables, so held-out rows set their shares.
SHAPES = {
    "broad": (Shape(0.24, 0.24, grows=True), 0.4),
    "fine": (Shape(0.6, 1.8, evened=True), 0.7),
    "by level": (Shape(12.0, 0.3), 1.0),
}


@part
class Bumps(Basis):
    contrasts: Contrasts
    centre: Array
    spread: Array
    reach: Array  # how much each input counts in the distance
    anchors: Array  # (anchors, inputs)
    evening: Array | None = None  # (gaps, gaps)
    usual_gap: float | None = None  # if set, the bumps' height follows the size of the gaps
    height: float = 1.0

    name = "a kernel correction"

    @classmethod
    def of(cls, rows: Rows, shape: Shape) -> "Bumps":
        contrasts, columns = Contrasts.of(rows, equalised=True), rows.problem.columns
        table = rows.memo(
            "kernel sample", lambda: np.hstack([contrasts.table(b) for b in rows.sample(5000).batches()])
        )
        counts = np.array([columns, len(contrasts.directions) * columns, len(contrasts.feature_centres)])
        sharpness = np.array([shape.level, shape.gaps, _FEATURE_SHARPNESS])
        reach = np.sqrt(np.repeat(sharpness, counts) / np.repeat(counts, counts))[:, None]
        spread = np.ones((len(table), 1))
        spread[:columns] = table[:columns].std(1, keepdims=True, dtype=float) + 1e-6
        bumps = cls(contrasts, table.mean(1, keepdims=True, dtype=float), spread, reach, np.empty(0))
        standard = bumps._standard(table)
        if shape.evened:
            bumps = replace(bumps, evening=_evening(arcsinh(standard[bumps._gaps].astype(float))))
        if shape.grows:
            bumps = replace(bumps, usual_gap=float(np.median(_sizes(standard[bumps._gaps]))) + 1e-6)
            bumps = replace(bumps, height=float(np.mean(np.square(bumps._heights(standard))) ** -0.5))
        return replace(bumps, anchors=_anchors(bumps._points(standard)))

    def expand(self, batch: Batch) -> Array:
        standard = self._standard(self.contrasts.table(batch))
        lifts = 0 if self.usual_gap is None else np.log(self._heights(standard))
        closeness = _closeness(self.anchors, self._points(standard), lifts)
        return np.exp(closeness, out=closeness)[:, :, None]

    def ridge(self, size: int) -> Array:
        return np.exp(_closeness(self.anchors, self.anchors.T.astype(float))) + 1e-3 * np.eye(size)

    @property
    def _gaps(self) -> slice:
        return slice(
            len(self.contrasts.base.intercepts), len(self.centre) - len(self.contrasts.feature_centres)
        )

    def _standard(self, table: Array) -> Array:
        return (table - self.centre.astype(table.dtype)) / self.spread.astype(table.dtype)

    def _points(self, standard: Array) -> Array:
        if self.evening is not None:
            standard = standard.copy()
            standard[self._gaps] = self.evening.astype(standard.dtype) @ standard[self._gaps]
        return arcsinh(standard) * self.reach.astype(standard.dtype)

    def _heights(self, standard: Array) -> Array:
        least, most = _HEIGHTS
        return self.height * np.minimum(least + _sizes(standard[self._gaps]) / self.usual_gap, most)


def kernel(rows: Rows, strength: float, shape: Shape = _ROUND) -> Corrected:
    return corrected(rows, rows.memo(shape, lambda: Bumps.of(rows, shape)), strength, relative=True)


def _closeness(anchors: Array, points: Array, lifts: Array | int = 0) -> Array:
    """lifts - |anchor - point|^2 by one product, so that the large array is touched only once more."""
    anchors = anchors.astype(points.dtype)
    left = np.column_stack([2 * anchors, -np.square(anchors).sum(1), np.ones_like(anchors[:, 0])])
    return left @ np.vstack([points, np.ones_like(points[0]), lifts - np.square(points).sum(0)])


def _anchors(points: Array) -> Array:
    """Sampled rows, moved by a few rounds of k-means toward where the rows lie."""
    anchors = points[:, np.linspace(0, points.shape[1] - 1, min(_ANCHORS, points.shape[1])).astype(int)].T
    for _ in range(_SETTLING_ROUNDS):
        nearest = _closeness(anchors, points).argmax(0)
        sums = np.column_stack([np.bincount(nearest, values, len(anchors)) for values in points])
        anchors = (anchors + sums) / (1 + np.bincount(nearest, minlength=len(anchors))[:, None])
    return anchors.astype(np.float32, order="C")


def _evening(gaps: Array) -> Array:
    """Goes half way to whitening the gaps, and keeps their total variance."""
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(gaps)))
    variances = variances.clip(0) + 0.01 * variances.mean() + 1e-12
    return (directions * variances**-0.25).T * np.sqrt(variances.sum() / np.sqrt(variances).sum())


def _sizes(gaps: Array) -> Array:
    return np.sqrt(np.square(np.abs(gaps).clip(max=1e15)).mean(0))

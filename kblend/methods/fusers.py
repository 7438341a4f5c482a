"""Weighted averages of (models, rows, columns) predictions. They need no labels."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Literal

import numpy as np

from kblend.batches import Batch, Source, weighted_sum
from kblend.errors import KblendError
from kblend.methods.base import Fitted
from kblend.metrics.losses import class_sums, logit, sigmoid, softmax
from kblend.parallel import cores, threaded
from kblend.ranks import average_ranks
from kblend.saved import part
from kblend.spaces import Quantiles
from kblend.task import Array

Meaning = Literal["numbers", "probabilities", "classes"]  # "classes": each row's probabilities sum to 1
_EXPONENTS = {"geometric": 0.0, "harmonic": -1.0}
_BLOCK_ROWS = 4096
_MOST_KEPT_RANKS = 40


@part
class Average(Fitted):
    kind: str
    weights: Array  # they sum to 1
    meaning: Meaning = "numbers"
    power: float = 2.0
    quantiles: Quantiles | None = None  # in place of ranks within the batch

    batch_times = 16

    def predict(self, batch: Batch) -> Array:
        source = batch.source
        if self.kind != "rank" or source.order is None or np.count_nonzero(self.weights) > _MOST_KEPT_RANKS:
            return source.whole(self, self.fuse, batch.rows)

        def ranks(model: int) -> Array:  # kept, since a search tries many weights on the same ranks
            return source.memo(
                ("ranks", model), lambda: source.ordered(self._ranks(source.values[model], model))
            )

        used = np.flatnonzero(self.weights).tolist()
        return reduce(np.add, (self.weights[at] * ranks(at)[batch.rows] for at in used))

    def model_weights(self) -> Array:
        return self.weights[:, None]

    def describe(self) -> str:
        if np.count_nonzero(self.weights) == 1 and self.kind == "mean":
            return "one model alone"
        power = f"power-{self.power:.3g} mean"
        names = {
            "mean": "mean of raw values",
            "median": "median",
            "rank": "mean of ranks",
            "log": "log fusion",
            "power": power,
        }
        return f"the {'weighted ' if np.ptp(self.weights) else ''}{names.get(self.kind, self.kind + ' mean')}"

    def fuse(self, values: Array) -> Array:
        if self.kind == "rank":
            return self._sum(lambda model: self._ranks(values[model], model))
        if self.kind == "mean":
            if np.count_nonzero(self.weights) > len(values) / 3:
                return np.einsum("m,mrc->rc", self.weights, values)
            return self._sum(lambda model: values[model])
        if self.kind == "median":
            fused = self._median(values)
        elif self.kind == "log":
            fused = self._log(values)
        else:
            fused = self._power_mean(values, _EXPONENTS.get(self.kind, self.power))
        if self.meaning != "classes":
            return fused
        fused = np.where(class_sums(fused) > 0, fused, 1.0)
        return fused / class_sums(fused)

    def check(self, values: Array, names: tuple[str, ...]) -> None:
        """Refuse values for which this average is undefined."""
        if self.kind in ("mean", "median", "rank") or (self.kind == "power" and self.power == 1):
            return
        for model in np.flatnonzero(self.weights):
            if (least := values[model].min()) < 0:
                raise KblendError(
                    f"{names[model]} holds {least:g}, and the {self.kind} method is undefined below 0. "
                    "Use --method mean, median or rank."
                )

    def _sum(self, term: Callable[[int], Array]) -> Array:
        used = np.flatnonzero(self.weights)

        def terms() -> Iterator[Array]:
            for at in range(0, len(used), 4 * cores()):  # a few at a time, to bound memory
                yield from threaded(weighted, used[at : at + 4 * cores()])

        def weighted(model: int) -> Array:
            with np.errstate(divide="ignore", over="ignore"):
                return np.multiply(term(model), self.weights[model], dtype=float)

        each = terms()
        total = next(each)
        for values in each:
            total += values
        return total

    def _ranks(self, values: Array, model: int) -> Array:
        if self.quantiles is not None:
            return self.quantiles.forward(values, model)
        if len(values) == 1:
            return np.full(values.shape, 0.5)
        return np.stack([average_ranks(column) for column in values.T], 1) / (len(values) - 1)

    def _power_mean(self, values: Array, exponent: float) -> Array:
        if exponent == 0:
            return np.exp(self._sum(lambda model: np.log(values[model], dtype=float)))
        # In units of each cell's largest (or smallest) value, so that no power overflows.
        extreme = reduce(
            np.maximum if exponent > 0 else np.minimum, (values[m] for m in self.weights.nonzero()[0])
        )
        unit = np.where(extreme > 0, extreme, 1).astype(float)
        with np.errstate(divide="ignore"):
            return unit * self._sum(lambda model: (values[model] / unit) ** exponent) ** (1 / exponent)

    def _log(self, values: Array) -> Array:
        if self.meaning == "classes":
            return softmax(self._sum(lambda model: np.log(np.maximum(values[model], 1e-15), dtype=float)))
        if self.meaning == "probabilities":
            return sigmoid(self._sum(lambda model: logit(values[model])))
        return np.expm1(self._sum(lambda model: np.log1p(np.maximum(values[model], 0), dtype=float)))

    def _median(self, values: Array) -> Array:
        used = np.flatnonzero(self.weights)

        def of_rows(start: int) -> Array:
            cells = np.ascontiguousarray(np.moveaxis(values[used, start : start + _BLOCK_ROWS], 0, -1), float)
            if not np.ptp(self.weights[used]):
                cells.sort()
                return (cells[..., (len(used) - 1) // 2] + cells[..., len(used) // 2]) / 2
            order = cells.argsort()
            below = self.weights[used][order].cumsum(-1)
            middle = np.stack([(below > 0.5 - 1e-12).argmax(-1), (below > 0.5 + 1e-12).argmax(-1)], -1)
            return np.take_along_axis(cells, np.take_along_axis(order, middle, -1), -1).mean(-1)

        return np.concatenate(threaded(of_rows, range(0, values.shape[1], _BLOCK_ROWS)))


def weighted_means(weights: Array, source: Source) -> list[Average]:
    """A mean for each row of `weights`. One pass over the source computes them all, ready for its batches."""
    scores, used = np.empty((len(weights), *source.values.shape[1:])), np.flatnonzero(weights.any(0))
    padded = np.pad(weights[:, used], ((0, -len(weights) % 4), (0, 0)))  # BLAS is fastest in fours

    def fill(batch: Batch) -> None:
        values = source.values[used, batch.rows].astype(float, copy=False)
        scores[:, batch.rows] = weighted_sum(padded, values)[: len(weights)]

    threaded(fill, source.batches())
    means = [Average("mean", own) for own in weights]
    for mean, own in zip(means, scores, strict=True):
        source.keep(mean, own)
    return means


def meaning_of(values: Array) -> Meaning:
    """What predictions without labels appear to be."""
    if values.min() < 0 or values.max() > 1:
        return "numbers"
    adds_up = values.shape[2] > 1 and np.abs(class_sums(values) - 1).max() < 0.01
    return "classes" if adds_up else "probabilities"

"""Votes on labels, and the fusion of top-K lists."""

import numpy as np

from kblend.batches import Batch
from kblend.errors import KblendError
from kblend.methods.base import Fitted
from kblend.methods.fusers import Meaning
from kblend.parallel import threaded
from kblend.saved import part
from kblend.task import Array

VOTES = ("vote", "majority")
TIES = ("random", "first")
_ROWS = 8192
_EVEN = 1e-9  # 0.1 + 0.2 ties with 0.3


@part
class Vote(Fitted):
    """Plurality or absolute-majority voting on labels, or on each model's likeliest class."""

    weights: Array  # they sum to 1
    seed: int
    ties: str = "random"  # or "first": the label that sorts first
    majority: bool = False
    reject: float | None = None  # the label of a row without a majority
    fallback: int | None = None  # or the model whose label it takes
    meaning: Meaning = "numbers"  # "numbers" are labels already

    def predict(self, batch: Batch) -> Array:
        return batch.source.whole(
            self, lambda values: self.count(values, batch.source.id_ranks)[0], batch.rows
        )

    def model_weights(self) -> Array:
        return self.weights[:, None]

    def uses(self, models: int) -> Array:
        return (self.weights > 0) | (np.arange(models) == self.fallback)

    def describe(self) -> str:
        weighted = "weighted " if np.ptp(self.weights) else ""
        kind = f"a {weighted}{'majority' if self.majority else 'plurality'} vote"
        ties = (
            f"broken at random with seed {self.seed}" if self.ties == "random" else "given to the first label"
        )
        return kind if self.majority else f"{kind}, with ties {ties}"

    def count(self, values: Array, id_ranks: Array | None = None) -> tuple[Array, int]:
        """The winners, and how many were tied or rejected. Ties follow the rows' ids, not their order."""
        _, rows, columns = values.shape
        one_of = self.meaning == "classes"
        luck = np.random.default_rng(self.seed).random((rows, 1 if one_of else columns)) * (
            self.ties == "random"
        )
        luck = luck if id_ranks is None else luck[id_ranks]

        def of_rows(start: int) -> tuple[Array, int]:
            labels = values[:, start : start + _ROWS]
            if self.meaning != "numbers":
                labels = labels.argmax(2)[:, :, None] if one_of else labels > 0.5
            return self._elect(labels, luck[start : start + _ROWS])

        parts = threaded(of_rows, range(0, rows, _ROWS))
        winners, unsettled = np.concatenate([p[0] for p in parts]).astype(float), sum(p[1] for p in parts)
        if self.majority and unsettled and self.reject is None and self.fallback is None:
            raise KblendError(
                f"No label has over half the weight in {unsettled:,} of {rows:,} rows. "
                "Say what those rows get, with --reject LABEL or --fallback MODEL, or use --method vote."
            )
        return ((winners == np.arange(columns)).astype(float) if one_of else winners), unsettled

    def _elect(self, labels: Array, luck: Array) -> tuple[Array, int]:
        distinct = np.unique(labels)
        # Stand either every label, or each row's own votes, whichever are fewer.
        standing = distinct[:, None, None] if len(distinct) <= len(labels) else np.sort(labels, 0)
        support = np.stack([np.einsum("m,mrc->rc", self.weights, labels == label) for label in standing])
        standing = np.broadcast_to(standing, support.shape)
        support[1:][standing[1:] == standing[:-1]] = -1
        leaders = np.cumsum(support > support.max(0) - _EVEN, 0)
        winners = np.take_along_axis(standing, (leaders > luck * leaders[-1]).argmax(0)[None], 0)[0]
        if not self.majority:
            return winners, int((leaders[-1] > 1).sum())
        rejected = support.max(0) < 0.5 + _EVEN
        instead = labels[self.fallback] if self.fallback is not None else self.reject or 0
        return np.where(rejected, instead, winners), int(rejected.sum())


@part
class ByPosition(Fitted):
    """Top-K lists fused: a label earns weight / position from each list that holds it."""

    weights: Array
    top: int

    def predict(self, batch: Batch) -> Array:
        lists = batch.source.values[:, batch.rows].transpose(1, 0, 2).reshape(len(batch), -1).astype(np.intp)
        points = np.outer(self.weights, 1 / np.arange(1, batch.source.values.shape[2] + 1)).ravel()
        width, counted = lists.max() + 1, (lists >= 0) & (points > 0)
        cells, which = np.unique(
            (np.arange(len(lists))[:, None] * width + lists)[counted], return_inverse=True
        )
        totals = np.bincount(which, np.broadcast_to(points, lists.shape)[counted]).round(12)
        row, label = np.divmod(cells[np.lexsort((-totals, cells // width))], width)
        place = np.arange(len(row)) - np.searchsorted(row, row)
        fused = np.full((len(lists), self.top), -1.0)
        fused[row[place < self.top], place[place < self.top]] = label[place < self.top]
        return fused

    def model_weights(self) -> Array:
        return self.weights[:, None]

    def describe(self) -> str:
        return "the lists fused by position"

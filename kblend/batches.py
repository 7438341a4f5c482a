"""Predictions, handed to a fitted blend a few thousand rows at a time."""

import threading
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from kblend.parallel import cores, threaded, workers
from kblend.spaces import Space
from kblend.task import Array

Result = TypeVar("Result")
_BATCH_VALUES = 2**21


class Memo:
    """Results that are computed once, whichever thread asks first. A copy sent to a worker starts empty."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, Any] = {}

    def __call__(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        with self._locks.setdefault(key, threading.RLock()):
            if key not in self._results:
                self._results[key] = compute()
        return self._results[key]

    def clear(self) -> None:
        self._results.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()


class Source:
    """(models, rows, columns) predictions, with the rows' own features if there are any.

    With `order`, rows are read in that order and each space is kept as float32, ready for many fits.
    Without it, every batch is transformed on demand in float64, as written values are.
    """

    def __init__(
        self,
        values: Array,
        features: Array | None = None,
        order: Array | None = None,
        id_ranks: Array | None = None,
    ) -> None:
        self.values, self.features, self.order = values, features, order
        self.id_ranks = id_ranks  # each row's place among the sorted ids, where rows are not sorted already
        self.batch_rows = int(np.clip(_BATCH_VALUES // (len(values) * values.shape[2]), 1024, 8192))
        self.memo = Memo()
        self._cores = cores()

    def batches(self, start: int = 0, stop: int | None = None, times: int = 1) -> list["Batch"]:
        """`times` makes them larger, for work that keeps little for each row."""
        stop = self.values.shape[1] if stop is None else stop
        step = self.batch_rows * times
        return [Batch(self, slice(at, min(at + step, stop))) for at in range(start, stop, step)]

    def target(self, column: int) -> "Source":
        values = self.values[:, :, column : column + 1]
        return self.memo(("target", column), lambda: Source(values, self.features, self.order))

    def ordered(self, values: Array) -> Array:
        """Values that follow the pool's rows, in this source's order."""
        return values if self.order is None else values.take(self.order, 0)

    def unordered(self, values: Array) -> Array:
        """The inverse of `ordered`."""
        result = np.empty_like(values)
        result[slice(None) if self.order is None else self.order] = values
        return result

    def all_cores(self) -> AbstractContextManager[None]:
        """For work that all folds share: the other fits are waiting for it, so their cores are free."""
        return workers(self._cores)

    def inputs(self, space: Space, models: Array | slice = slice(None)) -> Array:
        """All rows in `space`, as float32. Only `models` are sure to be filled in."""
        inputs, filled, lock = self.memo(
            space,
            lambda: (
                np.empty(self.values.shape, np.float32),
                np.zeros(len(self.values), bool),
                threading.Lock(),
            ),
        )

        def fill(model: int) -> None:
            whole = np.empty(self.values.shape[1:], np.float32)
            for batch in self.batches(times=4):  # in pieces that stay in the processor's cache
                whole[batch.rows] = space.forward(self.values[model, batch.rows], model, np.float32)
            inputs[model] = self.ordered(whole)
            filled[model] = True

        if not filled[models].all():
            with lock, self.all_cores():
                threaded(fill, np.arange(len(filled))[models][~filled[models]])
        return inputs

    def whole(self, owner: Any, compute: Callable[[Array], Array], rows: slice) -> Array:
        """Some rows of `compute(values)`, which runs on all rows at once and is kept while `owner` lives."""
        result = self._memo_of(owner)(None, lambda: compute(self.values))
        return result[rows] if self.order is None else result.take(self.order[rows], 0)

    def keep(self, owner: Any, result: Array) -> None:
        """Give `whole` a result that was computed elsewhere."""
        self._memo_of(owner)(None, lambda: result)

    def _memo_of(self, owner: Any) -> Memo:
        memos: WeakKeyDictionary[Any, Memo] = self.memo("whole", WeakKeyDictionary)
        return memos.setdefault(owner, Memo())


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a source. Its memo lets candidates share work, and dies with it."""

    source: Source
    rows: slice
    memo: Memo = field(default_factory=Memo)

    def __len__(self) -> int:
        return self.rows.stop - self.rows.start

    def inputs(self, space: Space, models: Array | slice = slice(None)) -> Array:
        """(models, rows, columns) in `space`."""
        if self.source.order is not None:
            return self.source.inputs(space, models)[models, self.rows]
        return self.memo(space, lambda: space.forward_all(self.source.values[:, self.rows]))[models]

    @property
    def features(self) -> Array:
        """(rows, features), with no columns when the pool has none."""
        features, order = self.source.features, self.source.order
        if features is None:
            return np.empty((len(self), 0), np.float32)
        return features[self.rows if order is None else order[self.rows]]

    def target(self, column: int) -> "Batch":
        return self.memo(("target", column), lambda: Batch(self.source.target(column), self.rows))


def weighted_sum(weights: Array, inputs: Array) -> Array:
    """Sum (models, rows, columns) over models, for one weight vector or for a matrix with one in each row."""
    flat = weights.astype(inputs.dtype) @ inputs.reshape(len(inputs), -1)
    return flat.reshape(*weights.shape[:-1], *inputs.shape[1:])

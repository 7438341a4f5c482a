"""Gram matrices, from which every squared-error fit follows with no further pass over the rows."""

from functools import partial

import numpy as np

from kblend.parallel import threaded
from kblend.problem import Problem, Rows
from kblend.spaces import Space
from kblend.task import Array

_BLOCK_VALUES = 4096  # for each model: a block of a hundred models stays in the processor's cache
_MOST_FLOAT64_VALUES = 10**7
_SHARES = 8  # fixed, so that sums are added in one order whatever the number of cores


def gram(rows: Rows, space: Space) -> Array:
    """Weighted products of the models, a column of ones and the labels."""
    problem, folds = rows.problem, rows.problem.rows().spans
    if not all(span in folds for span in rows.spans):
        return _by_span(problem, space, rows.spans).sum(0)
    each = problem.memo(("gram", space), lambda: _by_span(problem, space, folds))
    return each[[folds.index(span) for span in rows.spans]].sum(0)


def _by_span(problem: Problem, space: Space, spans: tuple[slice, ...]) -> Array:
    """One scan of the pool in its own order, which sorts each block by span while it is in the cache.

    It multiplies the models' errors, which are small beside their values. So on a large pool float32 is
    precise enough within a block, and the blocks add up in float64.
    """
    source, size = problem.source, problem.models + 2
    assert source.order is not None
    span_of = np.full(len(problem.y), len(spans), np.uint8)
    for at, span in enumerate(spans):
        span_of[source.order[span]] = at
    y = source.unordered(problem.y)
    weighted = problem.weights is not None or problem.metric.relative
    roots = np.sqrt(source.unordered(problem.loss_weights), dtype=float) if weighted else None
    step = max(_BLOCK_VALUES // problem.columns, 256)

    @np.errstate(over="ignore", invalid="ignore")
    def scan(starts: Array, dtype: type) -> Array:
        totals = np.zeros((len(spans), size, size))
        for start in starts:
            block = slice(start, start + step)
            ends = np.cumsum(np.bincount(span_of[block], minlength=len(spans))[: len(spans)])
            picked = np.argsort(span_of[block], kind="stable")[: ends[-1]]
            labels = y[block] == np.arange(problem.columns) if problem.scorer.multiclass else y[block]
            labels = problem.raw_space.forward(labels, 0)
            stacked: Array = np.empty((size, len(picked), problem.columns), dtype)
            space.errors(source.values[:, block], labels, dtype).take(picked, 1, stacked[:-2], "clip")
            stacked[-2], stacked[-1] = 1, labels[picked]
            if roots is not None:
                stacked *= roots[block][picked].astype(dtype)
            parts = np.split(stacked.reshape(size, -1), ends[:-1] * problem.columns, 1)
            for total, part in zip(totals, parts, strict=True):
                total += part @ part.T
        return totals if dtype is float or np.isfinite(totals).all() else scan(starts, float)

    starts = np.arange(0, len(y), step)
    shares = np.array_split(starts, min(_SHARES if size < 300 else 2, len(starts)))
    dtype = np.float32 if source.values.size > _MOST_FLOAT64_VALUES else float
    with source.all_cores():
        products = np.sum(threaded(partial(scan, dtype=dtype), shares), 0)
    products[:, :-2] += products[:, -1:]  # from errors back to values
    products[:, :, :-2] += products[:, :, -1:]
    return products

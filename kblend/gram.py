"""Gram matrices, from which every squared-error fit follows with no further pass over the rows."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kblend.batches import Source
from kblend.parallel import threaded, together
from kblend.problem import Problem, Rows
from kblend.spaces import Space
from kblend.task import Array

_BLOCK_VALUES = 6000  # for each model: a block of a hundred models stays in the processor's cache
_STRIP_MODELS = 50  # whose float64 errors are held at once
_MOST_FLOAT64_VALUES = 10**7
_LEAST_FLOAT32_UNIT = 1e-9  # the squares of smaller errors would underflow
_LANES = 8  # float32 values in a vector register: BLAS is fastest on a multiple
_SHARES = 8  # fixed, so that sums are added in one order whatever the number of cores


class _Sums(NamedTuple):
    grams: Array  # one for each span
    squared_errors: Array  # of each model on all the pool's rows, in float64 and without weights


def gram(rows: Rows, space: Space) -> Array:
    """Weighted products of the models, a column of ones and the labels."""
    problem, folds = rows.problem, rows.problem.rows().spans
    if not all(span in folds for span in rows.spans):
        return _by_span(problem, space, rows.spans).grams.sum(0)
    return _by_fold(problem, space).grams[[folds.index(span) for span in rows.spans]].sum(0)


def mean_squared_errors(problem: Problem) -> Array:
    """Each model's, on all rows and without weights: a by-product of the folds' Gram matrices."""
    return _by_fold(problem, problem.raw_space).squared_errors / len(problem.y)


def _by_fold(problem: Problem, space: Space) -> _Sums:
    return problem.memo(("gram", space), lambda: _by_span(problem, space, problem.rows().spans))


def _by_span(problem: Problem, space: Space, spans: tuple[slice, ...]) -> _Sums:
    """One scan of the pool in its own order, which sorts each block by span while it is in the cache.

    It multiplies the models' errors, which are small beside their values. So on a large pool float32 is
    precise enough within a block, and the blocks add up in float64.
    """
    source, m, columns = problem.source, problem.models, problem.columns
    with source.all_cores():
        y, span_of, raw = together(
            lambda: source.unordered(problem.y), lambda: _span_of(source, spans), lambda: problem.raw_space
        )
    weighted = problem.weights is not None or problem.metric.relative
    roots = np.sqrt(source.unordered(problem.loss_weights), dtype=float) if weighted else None
    step, width = max(_BLOCK_VALUES // columns, 256), m + 2 + -(m + 2) % _LANES
    as_saved = not raw.logarithmic and space is raw  # then a subtraction will do, and units are mended last
    unit = raw.spread if as_saved else 1.0

    @np.errstate(over="ignore", invalid="ignore")
    def scan(starts: Array, dtype: type) -> _Sums:
        sums = _Sums(np.zeros((len(spans), width, width)), np.zeros(m))
        table: Array = np.ones((min(step, len(y)), columns, width), dtype)
        sorted_table, room = np.empty_like(table), np.empty((min(m, _STRIP_MODELS), len(table), columns))
        for start in starts:
            block = slice(start, start + step)
            labels = problem.task.as_columns(y[block])
            values, goal = source.values[:, block], raw.forward(labels, 0)
            if not as_saved:
                values, labels = space.forward_all(values), goal
            sums.squared_errors[:] += _write_errors(values, labels, table[: len(goal), :, :m], room)
            table[: len(goal), :, m + 1] = goal
            edges = [0, *np.bincount(span_of[block], minlength=len(spans))[: len(spans)].cumsum()]
            picked = np.argsort(span_of[block], kind="stable")[: edges[-1]]
            by_span = table.take(picked, 0, sorted_table[: len(picked)], "clip")
            if roots is not None:
                by_span *= roots[block][picked, None].astype(dtype)
            for total, (first, last) in zip(sums.grams, pairwise(edges), strict=True):
                part = by_span[first:last].reshape(-1, width)
                total += part.T @ part
        return sums if dtype is float or np.isfinite(sums.grams).all() else scan(starts, float)

    starts = np.arange(0, len(y), step)
    shares = np.array_split(starts, min(_SHARES if m < 300 else 2, len(starts)))
    large = source.values.size > _MOST_FLOAT64_VALUES and unit > _LEAST_FLOAT32_UNIT
    with source.all_cores():
        parts = threaded(partial(scan, dtype=np.float32 if large else float), shares)
    grams, squared_errors = (np.sum(each, 0) for each in zip(*parts, strict=True))
    grams = grams[:, : m + 2, : m + 2]
    for lines in grams, grams.transpose(0, 2, 1):  # from errors back to values
        lines[:, :m] = lines[:, :m] / unit + lines[:, -1:]
    return _Sums(grams, squared_errors)


def _write_errors(values: Array, labels: Array, table: Array, room: Array) -> Array:
    """Fill a (rows, columns, models) table with errors. Returns each model's float64 sum of squares."""
    squares = np.empty(len(values))
    for first in range(0, len(values), len(room)):
        strip = slice(first, first + len(room))
        errors = np.subtract(
            values[strip], labels, out=room[: len(values) - first, : len(table)], dtype=float
        )
        flat = errors.reshape(len(errors), -1)
        squares[strip] = np.vecdot(flat, flat)
        table[..., strip] = errors.transpose(1, 2, 0)
    return squares


def _span_of(source: Source, spans: tuple[slice, ...]) -> Array:
    """For each of the pool's rows, the number of its span; for a row outside them, their count."""
    assert source.order is not None
    numbers = np.full(len(source.order), len(spans), np.uint8)
    for at, span in enumerate(spans):
        numbers[source.order[span]] = at
    return numbers

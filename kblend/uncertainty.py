"""How much of a difference between two sets of predictions is noise."""

import numpy as np

from kblend.problem import Rows
from kblend.task import Array

_DRAW_ROWS = 20_000
_RUN, _LEAST_RUNS = 32, 600


def merits_on_draws(rows: Rows, submitted: Array, draws: int = 48) -> Array:
    """The merit on random parts of the rows, scaled so that its spread is the standard error on all rows.

    Every call on the same rows uses the same parts, so differences are paired. This works for any metric.
    """
    parts, run, scale = rows.memo(("draws", draws), lambda: _draw(rows, draws))

    def merit(at: Array) -> float:
        weights = None if rows.weights is None else _runs(rows.weights, at, run)
        return rows.problem.scorer.merit(_runs(rows.truth, at, run), _runs(submitted, at, run), weights)

    merits = np.array([merit(at) for at in parts])
    return scale * np.where(np.isfinite(merits), merits, np.nan)


def standard_error(first: Array, second: Array) -> float:
    """Of the difference between two results of `merits_on_draws`; infinite where rows are too few to tell."""
    differences = (first - second)[np.isfinite(first - second)]
    return float(differences.std(ddof=1)) if len(differences) > 3 else np.inf


def improves(merit: float, best: float) -> bool:
    """Whether a merit is higher by more than rounding."""
    return bool(merit > best and not np.isclose(merit, best, rtol=1e-8, atol=0))


def beats(rows: Rows, challenger: Array, incumbent: Array, errors: float) -> bool:
    """Whether the challenger's merit is higher by more than this many standard errors."""
    ahead, behind = rows.merit(challenger), rows.merit(incumbent)
    if not improves(ahead, behind):
        return False
    noise = standard_error(merits_on_draws(rows, challenger, 16), merits_on_draws(rows, incumbent, 16))
    return behind == -np.inf or ahead - behind > errors * noise


def _draw(rows: Rows, draws: int) -> tuple[list[Array], int, float]:
    """The numbers of each part's runs, the rows in a run, and the scale of the merits."""
    random, count, groups = np.random.default_rng(rows.problem.seed), len(rows), rows.problem.groups
    share = min(0.5, _DRAW_ROWS / count)
    codes = None if groups is None else np.unique(rows.of(groups), return_inverse=True)[1]
    units = count if codes is None else int(codes.max()) + 1
    size = max(1, round(share * units))
    # Rows are shuffled already, so on a large pool short runs will do.
    run = _RUN if codes is None and size >= _RUN * _LEAST_RUNS else 1
    parts = []
    for _ in range(draws):
        if run > 1:
            at = random.choice(units // run, size // run, replace=False)
        else:
            at = np.sort(random.choice(units, size, replace=False, shuffle=False))
        if codes is not None:  # rows of one group err together
            at = np.flatnonzero(np.isin(codes, at, kind="table"))
        parts.append(at)
    return parts, run, (size / max(units - size, 1)) ** 0.5


def _runs(values: Array, at: Array, run: int) -> Array:
    """The runs of consecutive rows with these numbers."""
    whole = values[: len(values) // run * run].reshape(-1, run, *values.shape[1:])
    return whole.take(at, 0).reshape(-1, *values.shape[1:])

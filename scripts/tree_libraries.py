"""Compare scikit-learn's boosted trees, which `--meta gbdt` uses, with LightGBM in their place.

    pip install '.[peers]'
    python scripts/tree_libraries.py CACHE_FOLDER

Both get the same inputs, depth, learning rate and early stopping. LightGBM starts from the stack's scores.
"""

import argparse
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
from benchmarks.timing import header, row, timed
from comparison.contests import SCORE_METRICS, SIZES, Contest, contests
from comparison.tables import TABLES, predictions

from kblend.batches import Batch, Source
from kblend.methods.base import Fit, Fitted
from kblend.methods.corrections import Contrasts
from kblend.methods.trees import trees
from kblend.metrics import resolve
from kblend.parallel import one_blas_thread
from kblend.pipeline import problem_of
from kblend.problem import Rows
from kblend.task import Array

_SETTINGS = {
    "learning_rate": 0.08, "max_depth": 4, "max_bin": 63, "min_data_in_leaf": 30, "num_threads": 1,
    "feature_fraction_bynode": 0.5, "lambda_l2": 10, "early_stopping_round": 10, "verbose": -1,
}  # fmt: skip


@dataclass
class Boosted(Fitted):
    contrasts: Contrasts
    booster: lightgbm.Booster

    def predict(self, batch: Batch) -> Array:
        base, change = (
            self.contrasts.base,
            self.booster.predict(self.contrasts.table(batch).T, raw_score=True),
        )
        return base.output.back(base.scores(batch) + np.reshape(change, (len(batch), -1)))


def with_lightgbm(rows: Rows) -> Boosted:
    problem, contrasts = rows.problem, Contrasts.of(rows, equalised=True)
    table = np.hstack([contrasts.table(batch) for batch in rows.batches()]).T
    start = np.vstack([contrasts.base.scores(batch) for batch in rows.batches()]).squeeze()
    y, held = rows.of(problem.goal)[:, 0], np.arange(len(rows)) % 5 == 0
    objective = problem.metric.name if problem.numeric else problem.task.kind
    fit, check = (lightgbm.Dataset(table[at], y[at], init_score=start[at]) for at in (~held, held))
    settings = _SETTINGS | {"objective": objective, "num_class": problem.columns}
    return Boosted(contrasts, lightgbm.train(settings, fit, 120, valid_sets=[check]))


def measured(contest: Contest, fit: Fit) -> tuple[float, float]:
    """The lift on test rows, and the seconds that the fit took."""
    pool = contest.pool()
    assert pool.test is not None
    with one_blas_thread(solving=True):
        seconds, fitted = timed(fit, problem_of(pool, resolve(contest.metric), 0).rows())
    scores = np.vstack([fitted.predict(batch) for batch in Source(pool.test).batches()]).squeeze()
    return contest.lift(contest.error(contest.y_test, scores)), seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cache", type=Path)
    cache = parser.parse_args().cache
    cache.mkdir(parents=True, exist_ok=True)
    chosen = [
        contest
        for table in TABLES
        for contest in contests(table, predictions(table, cache))
        if contest.size == next(iter(SIZES)) and contest.metric in SCORE_METRICS
    ]
    kinds = np.array([contest.kind for contest in chosen])
    header("mean lift, %", "all", *np.unique(kinds), "seconds a fit")
    libraries: dict[str, Fit] = {"scikit-learn": partial(trees, boosted=True), "LightGBM": with_lightgbm}
    for name, fit in libraries.items():
        lifts, seconds = np.array([measured(contest, fit) for contest in chosen]).T
        row([name, lifts.mean(), *(lifts[kinds == kind].mean() for kind in np.unique(kinds)), seconds.mean()])


if __name__ == "__main__":
    main()

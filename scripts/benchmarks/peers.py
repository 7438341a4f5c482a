"""kblend against AutoGluon's ensemble selection, hillclimbers and scikit-learn's logistic regression."""

import contextlib
import io
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

import kblend
from benchmarks.data import Data, generate
from benchmarks.timing import command, header, repeated, row, timed
from kblend.methods import planner
from kblend.metrics import resolve
from kblend.parallel import one_blas_thread
from kblend.pipeline import problem_of

ROUNDS, TIMED_ROUNDS = 25, 2
TASKS: dict[str, tuple[str, str, Any]] = {
    "auc": ("binary", "roc_auc", sk.roc_auc_score),
    "logloss": ("binary", "log_loss", sk.log_loss),
    "rmse": ("regression", "root_mean_squared_error", sk.root_mean_squared_error),
}


def autogluon(data: Data, kind: str, metric: str, rounds: int) -> Any:
    from autogluon.core.metrics import get_metric
    from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection

    return EnsembleSelection(rounds, kind, get_metric(metric, kind)).fit(list(data.oof.values()), data.y)


def autogluon_seconds(data: Data, kind: str, metric: str, rounds: int = TIMED_ROUNDS) -> float:
    """For its 25 rounds. Each round does the same work, so a few are timed and scaled."""
    autogluon(generate(kind, 300, 3, 7 if kind == "multiclass" else 1), kind, metric, 1)  # imports
    return median(repeated(autogluon, data, kind, metric, rounds)) * ROUNDS / rounds


def hillclimbers_step_seconds(data: Data, metric: str) -> float:
    """For its first step, which tries 50 weights on each model: timed on one model and scaled."""
    from hillclimbers import climb_hill, partial

    table = pd.DataFrame(dict(list(data.oof.items())[:2]))
    objective = "maximize" if metric == "auc" else "minimize"
    with contextlib.redirect_stdout(io.StringIO()):
        arguments = pd.DataFrame({"y": data.y}), table, table, "y", objective, partial(TASKS[metric][2])
        return timed(climb_hill, *arguments, plot_hill=False)[0] * (len(data.oof) - 1)


def one_greedy_fit(pool: kblend.Pool, metric: str) -> None:
    problem = problem_of(pool, resolve(metric), 0)
    with one_blas_thread():  # as in combine
        planner("greedy")(problem, rounds=ROUNDS).candidates[0].fit(problem.rows())  # type: ignore[union-attr]


def speed(scale: float) -> None:
    columns = [_measured(metric, round(750_000 * scale)) for metric in TASKS]
    for titles in (list(columns[0])[:3], "times faster than the peer"), (list(columns[0])[3:], "measured"):
        header(titles[1], "AUC", "log loss", "RMSE")
        for title in titles[0]:
            row([title, *(column.get(title, "") for column in columns)])
        print()


def _measured(metric: str, rows: int) -> dict[str, float]:
    kind, its_name, _ = TASKS[metric]
    data = generate(kind, rows, 100)
    peer, pool = autogluon_seconds(data, kind, its_name), data.pool()
    kblend.combine(generate(kind, 300, 3).pool(), metric, "weights")  # imports
    calls = repeated(kblend.combine, pool, metric, "weights")
    weights, greedy = median(calls), median(repeated(one_greedy_fit, pool, metric))
    # Files come after the brief timings, which the system's clean-up of gigabytes would disturb.
    with tempfile.TemporaryDirectory() as scratch:
        data.write(Path(scratch))
        reading = timed(lambda: [pd.read_csv(path)["pred"] for path in Path(scratch).glob("*/*.csv")])[0]
        whole, peak = command(Path(scratch), f"combine oof/*.csv --metric {metric}")
    figures = {
        "`weights` on a loaded pool, with its CV": peer / weights,
        "the whole default command": (reading + peer) / whole,
        "`greedy`, one fit of 25 rounds": peer / greedy,
        "peak memory of the command / predictions as float64": peak / (8 * 100 * (rows + len(data.y_test))),
        "kblend `weights`, s": weights,
        "its first call, s": calls[0],
        "kblend command, s": whole,
        "kblend `greedy`, s": greedy,
        "AutoGluon, 25 rounds, s": peer,
        "pandas reading the files, s": reading,
        "hillclimbers, one step, s": hillclimbers_step_seconds(data, metric),
    }
    if kind == "binary":
        odds = logit(np.column_stack(list(data.oof.values())))
        figures["`LogisticRegression`, one fit, s"] = timed(
            LogisticRegression(max_iter=1000).fit, odds, data.y
        )[0]
    return figures


def quality(scale: float) -> None:
    """Scores on the OOF rows that both were fitted to, at a size where the peer runs all its rounds."""
    header("metric", "AutoGluon", "greedy", "weights", "auto")
    for metric, (kind, its_name, score) in TASKS.items():
        data = generate(kind, round(60_000 * scale), 100)
        its = score(data.y, autogluon(data, kind, its_name, ROUNDS).predict_proba(list(data.oof.values())))
        pool = data.pool()
        ours = [kblend.combine(pool, metric, "greedy", rounds=ROUNDS).fit_score]
        ours += [kblend.combine(pool, metric, method).fit_score for method in ("weights", "auto")]
        row([metric, *(f"{value:.6f}" for value in (its, *ours))])


def many_classes(scale: float) -> None:
    data = generate("multiclass", round(750_000 * scale), 135, 7, dtype=np.float32)
    with tempfile.TemporaryDirectory() as scratch:
        data.write(Path(scratch))
        seconds, peak = command(Path(scratch), "combine oof/*.csv")
    peer = autogluon_seconds(data, "multiclass", "log_loss", 1)
    header("kblend, files to submission, s", "peak GB", "AutoGluon without reading, s", "times faster")
    row([seconds, peak / 1e9, peer, peer / seconds])

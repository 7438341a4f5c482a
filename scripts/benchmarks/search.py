"""The Optuna search against the usual notebook cell, and the samplers against each other."""

import numpy as np
import optuna
from sklearn.metrics import roc_auc_score

import kblend
from benchmarks.data import Data, generate
from benchmarks.timing import header, row, timed
from kblend.task import Array


def usual_notebook(data: Data, trials: int) -> float:
    """A weight in [0, 1] for each model, searched by TPE."""
    table = np.column_stack(list(data.oof.values()))

    def objective(trial: optuna.Trial) -> float:
        weights = np.array([trial.suggest_float(name, 0, 1) for name in data.oof])
        return float(roc_auc_score(data.y, table @ (weights / weights.sum())))

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, trials)
    return study.best_value


def shortfall_cost(y: Array, predicted: Array) -> float:
    """Predicting too little costs eight times as much as predicting too much."""
    errors = predicted - y
    return float(np.maximum(errors, -8 * errors).mean())


def against_the_notebook(scale: float) -> None:
    kblend.search(generate("binary", 300, 3).pool(), trials=2)  # imports
    header(
        "models",
        "notebook, 1,000 trials: OOF AUC",
        "seconds",
        "kblend trials",
        "OOF AUC",
        "seconds, with CV",
        "times faster",
    )
    for models in 20, 100:
        data = generate("binary", round(100_000 * scale), models)
        its_seconds, its_score = timed(usual_notebook, data, 1000)
        for trials in 50, 200:
            seconds, blend = timed(kblend.search, data.pool(), "auc", trials=trials)
            row(
                [
                    models,
                    f"{its_score:.6f}",
                    its_seconds,
                    trials,
                    f"{blend.fit_score:.6f}",
                    seconds,
                    its_seconds / seconds,
                ]
            )


def samplers(scale: float) -> None:
    """Held-out asymmetric cost after the default number of trials, as a mean over three pools."""
    header("sampler", "5 models", "20 models", "100 models", "seconds")
    pools = [
        [generate("regression", round(5000 * scale), m, seed=s).pool() for s in range(3)]
        for m in (5, 20, 100)
    ]

    def cost(pool: kblend.Pool, sampler: str) -> float | None:
        options = {"trials": 1} if sampler == "start" else {"sampler": sampler}
        return kblend.search(pool, shortfall_cost, direction="minimize", keep_search=True, **options).cv_score

    for sampler in "start", "local", "cmaes", "tpe", "random":
        seconds, costs = timed(
            lambda name=sampler: np.array([[cost(p, name) for p in each] for each in pools])
        )
        row([sampler, *(f"{mean:.4f}" for mean in costs.mean(1)), seconds / costs.size])

"""What competitors use today. Each takes a contest and returns its submission, or None if it cannot run."""

import contextlib
import io
from collections.abc import Callable
from functools import partial

import numpy as np
import optuna
import pandas as pd
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, QuantileRegressor, RidgeCV

from comparison.contests import Contest
from kblend.task import Array

_AUTOGLUON_NAMES = {"auc": "roc_auc", "logloss": "log_loss", "qwk": "rmse"}


def autogluon(contest: Contest) -> Array:
    """100 rounds of ensemble selection, then its threshold tuning, or a temperature for log loss."""
    from autogluon.core.calibrate import calibrate_decision_threshold
    from autogluon.core.metrics import get_metric
    from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection

    metric = get_metric(_AUTOGLUON_NAMES.get(contest.metric, contest.metric), contest.kind)
    selection = EnsembleSelection(100, contest.kind, metric).fit(list(contest.oof), contest.y)
    oof, test = (selection.predict_proba(list(values)) for values in (contest.oof, contest.test))
    if contest.kind == "binary" and contest.metric in ("accuracy", "f1"):
        return (test > calibrate_decision_threshold(contest.y, oof, metric, verbose=False)).astype(int)
    if contest.metric == "logloss":  # its own temperature fit needs PyTorch; this finds the same minimum
        best = minimize_scalar(lambda t: contest.error(contest.y, _tempered(oof, t)), bounds=(0.2, 5))
        return _tempered(test, best.x)
    return contest.untuned(test)


def hillclimbers(contest: Contest, negative: bool = False) -> Array | None:
    import hillclimbers as package

    def error(y: pd.Series, scores: pd.Series) -> float:
        return contest.error(y.to_numpy(), contest.untuned(scores.to_numpy()))

    if contest.kind == "multiclass":
        return None
    tables = pd.DataFrame({"y": contest.y}), pd.DataFrame(contest.oof.T), pd.DataFrame(contest.test.T)
    arguments = *(table.rename(columns=str) for table in tables), "y", "minimize", package.partial(error)
    with contextlib.redirect_stdout(io.StringIO()):
        return contest.untuned(package.climb_hill(*arguments, negative_weights=negative, plot_hill=False))


def sklearn_stack(contest: Contest) -> Array:
    """The final estimators that scikit-learn's stacking uses by default."""
    if contest.kind == "regression":
        return contest.untuned(RidgeCV().fit(contest.oof.T, contest.y).predict(contest.test.T))
    model = LogisticRegression(max_iter=1000).fit(_wide(contest.oof), contest.y)
    return contest.untuned(_probabilities(model, _wide(contest.test)))


def optuna_notebook(contest: Contest) -> Array:
    """A weight in [0, 1] for each model, and 300 TPE trials."""

    def objective(trial: optuna.Trial) -> float:
        weights = [trial.suggest_float(name, 0, 1) for name in contest.names]
        return contest.error(contest.y, contest.untuned(np.average(contest.oof, 0, weights)))

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, 300)
    return contest.untuned(np.average(contest.test, 0, [study.best_params[name] for name in contest.names]))


def winners_recipe(contest: Contest) -> Array:
    """Logistic regression on log-odds, ridge or least absolute deviations, with a tuned decision rule."""
    if contest.kind == "regression":
        mean, spread = contest.y.mean(), contest.y.std()
        x, x_test = (contest.oof.T - mean) / spread, (contest.test.T - mean) / spread
        model = QuantileRegressor(alpha=1e-3) if contest.metric == "mae" else RidgeCV(np.logspace(-2, 3, 11))
        model.fit(x, (contest.y - mean) / spread)
        oof, test = model.predict(x) * spread + mean, model.predict(x_test) * spread + mean
        return _with_tuned_cuts(contest, oof, test) if contest.metric == "qwk" else test
    x, x_test = (_wide(logit(values.clip(1e-6, 1 - 1e-6))) for values in (contest.oof, contest.test))
    balance = "balanced" if contest.metric == "balanced_accuracy" else None
    model = LogisticRegressionCV(
        Cs=np.logspace(-3, 1, 5), scoring="neg_log_loss", class_weight=balance, max_iter=300
    )
    model.fit(x, contest.y)
    oof, test = _probabilities(model, x), _probabilities(model, x_test)
    if contest.metric == "f1":
        return test > min(np.arange(0.02, 0.98, 0.01), key=lambda cut: contest.error(contest.y, oof > cut))
    return contest.untuned(test)


PEERS: dict[str, Callable[[Contest], Array | None]] = {
    "plain mean": lambda contest: contest.untuned(contest.test.mean(0)),
    "Optuna notebook": optuna_notebook,
    "hillclimbers": hillclimbers,
    "hillclimbers, negative weights": partial(hillclimbers, negative=True),
    "AutoGluon": autogluon,
    "scikit-learn stack": sklearn_stack,
    "winners' recipe": winners_recipe,
}


def _with_tuned_cuts(contest: Contest, oof: Array, test: Array) -> Array:
    grades = np.unique(contest.y)

    def graded(scores: Array, cuts: Array) -> Array:
        return grades[np.searchsorted(np.sort(cuts), scores)]

    start = (grades[1:] + grades[:-1]) / 2
    return graded(
        test,
        minimize(lambda cuts: contest.error(contest.y, graded(oof, cuts)), start, method="Nelder-Mead").x,
    )


def _tempered(p: Array, temperature: float) -> Array:
    p = p.clip(1e-15, 1 - 1e-15)
    return softmax(np.log(p) / temperature, 1) if p.ndim == 2 else expit(logit(p) / temperature)


def _wide(values: Array) -> Array:
    return np.moveaxis(values, 0, 1).reshape(values.shape[1], -1)


def _probabilities(model: LogisticRegression, x: Array) -> Array:
    p = model.predict_proba(x)
    return p[:, 1] if p.shape[1] == 2 else p

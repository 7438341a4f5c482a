"""What every method must do, and the fitted ones against slow references."""

import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog, minimize
from scipy.special import expit
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression, Ridge

import kblend
from kblend.methods import FITTED, METHODS
from kblend.methods.stacking import METAS
from kblend.metrics import METRICS

OPTIONS = {
    "optuna": {"trials": 12},
    "majority": {"fallback": "m0"},
    "greedy": {"rounds": 12},
    "hill": {"rounds": 8},
}
VARIANTS = [(method, OPTIONS.get(method, {})) for method in METHODS] + [
    ("stack", {"meta": meta}) for meta in METAS
]
VARIANTS += [
    ("stack", {"inputs": "rank"}),
    ("stack", {"meta": "et", "residual": False}),
    ("greedy", {"bags": 3, "rounds": 6}),
]
NUMBER_METRICS = [name for name, metric in METRICS.items() if metric.takes == "numbers"] + ["pinball@0.8"]
CLASS_METRICS = [name for name, metric in METRICS.items() if metric.takes != "numbers"]


@pytest.mark.parametrize(("method", "options"), VARIANTS, ids=str)
def test_order_and_cores_change_nothing_and_a_saved_blend_predicts_alike(method, options, tmp_path):
    oof, test, y, _ = pools.arrays(rows=250)
    blend = kblend.combine(kblend.Pool(oof=oof, test=test, y=y), "auc", method, **options)
    reordered = kblend.Pool(oof=dict(reversed(oof.items())), test=test, y=y)
    again = kblend.combine(reordered, "auc", method, jobs=1, **options)
    assert (blend.cv_score, blend.weights) == (again.cv_score, again.weights)
    assert_array_equal(blend.predict(), again.predict())
    loaded = kblend.Blend.load(blend.save(tmp_path / "b.blend.json"))
    assert_array_equal(loaded.predict(test), blend.predict())
    assert (loaded.cv_score, loaded.weights) == (blend.cv_score, blend.weights)


@pytest.mark.parametrize("method", [method for method in FITTED if method != "best"])
@pytest.mark.parametrize("kind", pools.KINDS)
def test_fitted_methods_beat_the_best_model_on_every_task(kind, method, tmp_path):
    oof, test, y, _ = pools.arrays(kind, rows=900)
    blend = kblend.combine(kblend.Pool(oof=oof, test=test, y=y), method=method, **OPTIONS.get(method, {}))
    assert blend.summary.gain > 0
    assert blend.predict().shape == test["m0"].shape
    assert_array_equal(kblend.Blend.load(blend.save(tmp_path / "b.json")).predict(test), blend.predict())


@pytest.mark.parametrize(
    ("kind", "metric"),
    [("regression", name) for name in NUMBER_METRICS]
    + [("binary", name) for name in CLASS_METRICS]
    + [("multiclass", name) for name in [*CLASS_METRICS, "map@2"] if name != "f1"]
    + [("multilabel", "f1_macro"), ("multilabel", "f1_micro"), ("graded", "qwk"), ("graded", "accuracy")],
)
def test_auto_gains_under_every_metric_with_sample_weights(kind, metric):
    pool = pools.pool(kind, rows=1400, models=5, sample_weight=np.arange(1400) % 3 + 1.0)
    assert kblend.combine(pool, metric).summary.gain > 0


@pytest.mark.parametrize("method", FITTED)
@pytest.mark.parametrize("kind", ["binary", "regression"])
def test_one_model_or_copies_of_it_score_as_that_model(kind, method):
    oof, test, y, _ = pools.arrays(kind)
    for names in ("a", "abc"):
        pool = kblend.Pool(oof=dict.fromkeys(names, oof["m0"]), test=dict.fromkeys(names, test["m0"]), y=y)
        blend = kblend.combine(pool, method=method, **OPTIONS.get(method, {}))
        assert blend.cv_score == pytest.approx(blend.summary.best_score, rel=0.03)
        assert np.corrcoef(blend.predict(), test["m0"])[0, 1] > 0.97


@pytest.mark.parametrize("method", FITTED)
def test_constant_models_give_a_finite_blend(method):
    y = np.arange(300) % 2
    pool = kblend.Pool(
        oof={"a": np.full(300, 0.5), "b": np.full(300, 0.4)}, test={"a": [0.5], "b": [0.4]}, y=y
    )
    assert 0.35 < kblend.combine(pool, "logloss", method, **OPTIONS.get(method, {})).predict()[0] < 0.6


def test_squared_error_weights_match_a_general_solver():
    oof, _, y, _ = pools.arrays("regression", models=6)
    oof["m5"] = 2 * oof["m4"] - y + np.random.default_rng(0).normal(size=len(y))
    table = np.column_stack(list(oof.values()))
    for negative, bounds in (False, [(0, 1)] * 6), (True, None):
        exact = minimize(
            lambda w: np.mean((table @ w - y) ** 2), np.full(6, 1 / 6), bounds=bounds,
            constraints={"type": "eq", "fun": lambda w: w.sum() - 1}, tol=1e-14,
        ).x  # fmt: skip
        blend = kblend.combine(kblend.Pool(oof=oof, y=y), "rmse", "weights", negative=negative)
        assert_allclose(list(blend.weights.values()), exact, atol=1e-3)
    assert min(blend.weights.values()) < 0


def test_absolute_error_weights_come_close_to_a_linear_program():
    oof, _, y, _ = pools.arrays("regression", rows=300)
    table, eye = np.column_stack(list(oof.values())), np.eye(300)
    equations = np.block([[table, eye, -eye], [np.ones(4), np.zeros(600)]])
    least = linprog(np.r_[np.zeros(4), np.ones(600) / 300], A_eq=equations, b_eq=np.r_[y, 1]).fun
    weights = list(kblend.combine(kblend.Pool(oof=oof, y=y), "mae", "weights").weights.values())
    assert np.abs(table @ weights - y).mean() == pytest.approx(least, rel=1e-3)


def test_log_loss_weights_come_close_to_logistic_regression():
    oof, _, y, _ = pools.arrays(rows=5000)
    odds = np.column_stack([np.log(p / (1 - p)) for p in oof.values()])
    exact = sk.log_loss(y, LogisticRegression(C=1e6).fit(odds, y).predict_proba(odds))
    blend = kblend.combine(kblend.Pool(oof=oof, y=y), "logloss", "weights")
    assert blend.fit_score == pytest.approx(exact, abs=2e-4)
    assert sum(blend.weights.values()) == pytest.approx(1)


def test_greedy_matches_a_plain_loop():
    oof, _, y, _ = pools.arrays("regression", models=5)
    table, chosen, history = np.array(list(oof.values())), [], []
    for _ in range(10):
        errors = [sk.mean_absolute_error(y, table[[*chosen, model]].mean(0)) for model in range(5)]
        chosen.append(int(np.argmin(errors)))
        history.append(min(errors))
    kept = chosen[: np.argmin(np.round(history, 9)) + 1]
    blend = kblend.combine(kblend.Pool(oof=oof, y=y), "mae", "greedy", rounds=10)
    assert_allclose(list(blend.weights.values()), np.bincount(kept, minlength=5) / len(kept))


def test_a_zero_weight_is_explained():
    oof, _, y, _ = pools.arrays("regression")
    oof["worse"] = y + 2 * (oof["m0"] - y)
    blend = kblend.combine(kblend.Pool(oof=oof, y=y), "rmse", "weights")
    assert {model.name: model.note for model in blend.summary.models}["worse"] == "covered by m0"


def nonlinear(rows):
    """Each of two models is right on one side of a threshold, so no fixed weights suit both."""
    random = np.random.default_rng(0)
    y, (first, second) = random.normal(size=rows), random.normal(size=(2, rows))
    return {"a": y + first * np.where(y > 0, 0.1, 0.7), "b": y + second * np.where(y > 0, 0.7, 0.1)}, y


@pytest.mark.parametrize(
    "options",
    [{"method": "auto"}, *({"method": "stack", "meta": m} for m in ("gated", "kernel", "gbdt", "et"))],
    ids=str,
)
def test_non_linear_blends_find_what_weights_cannot(options):
    oof, y = nonlinear(2000)
    pool = kblend.Pool(oof=oof, y=y)
    assert kblend.combine(pool, "rmse", **options).cv_score < 0.92 * kblend.stack(pool, "rmse").cv_score


@pytest.mark.parametrize(
    "options", [{"method": "auto"}, {"method": "stack"}, {"method": "stack", "meta": "gbdt"}], ids=str
)
def test_features_reach_the_meta_model(options, tmp_path):
    oof, test, y, y_test = pools.arrays("regression", rows=800)
    extra, test_extra = np.split(np.random.default_rng(1).normal(size=(950, 2)), [800])
    pool = kblend.Pool(oof=oof, test=test, y=y + extra[:, 0], features=extra, test_features=test_extra)
    blend = kblend.combine(pool, "rmse", **options)
    assert sk.root_mean_squared_error(y_test + test_extra[:, 0], blend.predict()) < 0.85
    loaded = kblend.Blend.load(blend.save(tmp_path / "b.json"))
    assert_array_equal(loaded.predict(test, test_features=test_extra), blend.predict())
    with pytest.raises(kblend.KblendError, match="features"):
        loaded.predict(test)


def test_lasso_drops_useless_models():
    oof, _, y, _ = pools.arrays(rows=2000)
    noise = {f"noise{at}": expit(np.random.default_rng(at + 1).normal(size=2000)) for at in range(8)}
    weights = kblend.stack(kblend.Pool(oof=oof | noise, y=y), "logloss", meta="lasso").weights
    assert min(weights.values()) == 0
    assert max(weights[name] for name in noise) < 0.1 < min(weights[name] for name in oof)


@pytest.mark.parametrize(
    ("kind", "estimator"), [("multiclass", LogisticRegression()), ("regression", Ridge())]
)
def test_an_estimator_stacks_and_says_that_it_cannot_be_saved(kind, estimator, tmp_path):
    blend = kblend.stack(pools.pool(kind, rows=900), meta=estimator)
    assert blend.summary.gain > 0
    assert blend.summary.weight_kind == "contribution"
    assert sum(blend.weights.values()) == pytest.approx(1)
    assert blend.write(tmp_path / "out.csv").exists()
    for attempt in (
        lambda: blend.save(tmp_path / "b.json"),
        lambda: kblend.Blend.load(tmp_path / "out.blend.json"),
    ):
        with pytest.raises(kblend.KblendError, match="pickle"):
            attempt()


def test_hard_labels_can_be_stacked():
    oof, test, y, _ = pools.arrays("multiclass", rows=1500, models=7)
    for labels in np.array([10, 20, 30]), np.array(["a", "b", "c"]):
        hard = [{name: labels[p.argmax(1)] for name, p in each.items()} for each in (oof, test)]
        blend = kblend.stack(kblend.Pool(oof=hard[0], test=hard[1], y=labels[y]), "accuracy")
        assert blend.summary.gain > 0
        assert set(blend.predict()) == set(labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "gredy"}, "Did you mean greedy"),
        ({"method": "mean", "rounds": 3}, "means nothing to the mean method"),
        ({"method": "weights", "weights": [1, 1, 1, 1]}, "finds its own weights"),
        ({"method": "mean", "weights": {"m0": 1}}, "none for m1"),
        ({"metric": "map@3"}, "binary task"),
        ({"method": "rank", "metric": "logloss"}, "lose the scale"),
    ],
)
def test_options_that_do_not_apply_are_refused(options, message):
    with pytest.raises(kblend.KblendError, match=message):
        kblend.combine(pools.pool(), **options)

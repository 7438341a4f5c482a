import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, TimeSeriesSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from kblend import BlendClassifier, BlendRegressor, KblendError
from kblend.methods import METHODS

QUICK = ["linear", "tree:max_depth=3"]


@parametrize_with_checks(
    [
        BlendClassifier([LogisticRegression(), DecisionTreeClassifier(max_depth=3)], cv=2),
        BlendRegressor([Ridge(), DecisionTreeRegressor(max_depth=3)], cv=2),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def split(table):
    return table[["a", "b", "c"]], table.y


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_predicts_each_row_alone(numbers, method, task):
    X, y = split(numbers[task])
    options = {"optuna": {"trials": 3}, "majority": {"fallback": "linear"}}.get(method)
    model = BlendClassifier(QUICK, method=method, metric="accuracy", method_options=options, cv=2).fit(X, y)
    labels, probabilities = model.predict(X), model.predict_proba(X)
    assert np.mean(labels == y) > 0.7
    np.testing.assert_allclose(probabilities.sum(1), 1)
    for row in range(0, 150, 40):
        assert model.predict(X[row : row + 1])[0] == labels[row]
        np.testing.assert_allclose(model.predict_proba(X[row : row + 1])[0], probabilities[row], atol=1e-6)


def test_oof_follows_the_splitter(numbers):
    X, y = split(numbers["regression"])
    cv = KFold(3, shuffle=True, random_state=1)
    model = BlendRegressor({"m": Ridge()}, method="mean", cv=cv, refit=True).fit(X, y)
    expected = cross_val_predict(Ridge(), X, y, cv=cv)
    np.testing.assert_allclose(model.oof_["m"][:, 0], expected)
    assert model.cv_score_ == pytest.approx(np.sqrt(np.mean((expected - y) ** 2)))
    np.testing.assert_allclose(model.predict(X), Ridge().fit(X, y).predict(X))
    with pytest.raises(KblendError, match="at most once"):
        BlendRegressor(QUICK, cv=ShuffleSplit(random_state=0)).fit(X, y)


@pytest.mark.parametrize(("options", "held"), [({"holdout": 0.3}, 45), ({"cv": TimeSeriesSplit(4)}, 120)])
def test_splits_that_hold_out_only_some_rows(numbers, options, held):
    X, y = split(numbers["regression"])
    model = BlendRegressor(QUICK, **options).fit(X, y)
    assert np.isfinite(model.oof_["linear"]).sum() == held
    assert model.score(X, y) > 0.8


def test_groups_stay_whole(numbers):
    groups = np.arange(150) // 10
    folds = BlendRegressor(QUICK).fit(*split(numbers["regression"]), groups=groups).folds_
    assert not np.ptp(folds.reshape(15, 10), axis=1).any()


def test_pipeline_and_grid_search(numbers):
    blender = BlendRegressor([("ridge", Ridge()), ("tree", "tree:max_depth=1")], cv=2)
    grid = {"blendregressor__ridge__alpha": [1e6, 1], "blendregressor__method": ["mean", "weights"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), blender), grid, cv=2, error_score="raise")
    best = search.fit(*split(numbers["regression"])).best_params_
    assert best == {"blendregressor__ridge__alpha": 1, "blendregressor__method": "weights"}
    assert blender.set_params(tree="knn").estimators[1] == ("tree", "knn")
    with pytest.raises(KblendError, match="needs an estimator"):
        blender.set_params(tree__max_depth=2)


def test_text_frames_and_sparse_matrices(messy, numbers):
    X = pl.DataFrame({name: list(messy[name]) for name in ("colour", "review")})
    model = pickle.loads(pickle.dumps(BlendClassifier(QUICK).fit(X[:120], messy.bought[:120])))
    assert model.score(X[120:], messy.bought[120:]) > 0.95
    dense, y = split(numbers["binary"])
    matrix = sparse.csr_array(dense.to_numpy())
    assert BlendClassifier([LogisticRegression()]).fit(matrix, y).score(matrix, y) > 0.8


def test_a_regressor_stays_one_on_two_values(numbers):
    X, y = split(numbers["binary"])
    predicted = BlendRegressor(QUICK).fit(X, np.where(y == "yes", 30, 10)).predict(X)
    assert predicted.mean() == pytest.approx(20, abs=3)

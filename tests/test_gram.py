"""The scan behind squared-error fits."""

import numpy as np
import pools
import pytest
from sklearn import metrics as sk

import kblend
from kblend.gram import gram
from kblend.metrics import resolve
from kblend.pipeline import problem_of
from kblend.spaces import Quantiles


@pytest.fixture(params=["float64", "float32"])
def precision(request, monkeypatch):
    """Small blocks and strips, so that a small pool has several and a short last one."""
    monkeypatch.setattr("kblend.gram._BLOCK_VALUES", 300)
    monkeypatch.setattr("kblend.gram._STRIP_MODELS", 3)
    if request.param == "float32":
        monkeypatch.setattr("kblend.gram._MOST_FLOAT64_VALUES", 0)
    return {"float64": 1e-12, "float32": 1e-5}[request.param]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("kind", "metric", "ranks"),
    [
        ("regression", "rmse", False),
        ("regression", "rmse", True),
        ("regression", "rmsle", False),
        ("multiclass", "accuracy", False),
    ],
)
def test_the_scan_equals_a_plain_product(kind, metric, ranks, weighted, precision):
    weights = np.random.default_rng(0).uniform(0, 2, 1000) if weighted else None
    pool = pools.pool(kind, rows=1000, models=7, sample_weight=weights)
    problem = problem_of(pool, resolve(metric), 0)
    space = Quantiles.of(pool.oof) if ranks else problem.raw_space
    for rows in problem.rows(), problem.training(1), problem.training(1).sample(300):
        at, y = rows.of(problem.source.order), rows.of(problem.y)
        goal = problem.raw_space.forward(y == np.arange(3) if kind == "multiclass" else y, 0)
        table = np.stack([*space.forward_all(pool.oof[:, at]), np.ones(goal.shape), goal])
        expected = np.einsum("arc,brc,r->ab", table, table, rows.of(problem.loss_weights)[:, 0])
        assert gram(rows, space) == pytest.approx(expected, abs=precision * expected.max())


@pytest.mark.parametrize("kind", ["regression", "targets"])
@pytest.mark.parametrize(
    ("metric", "score"), [("rmse", sk.root_mean_squared_error), ("mse", sk.mean_squared_error)]
)
@pytest.mark.parametrize("extra", [None, "sample_weight", "time"])
def test_the_models_scores_keep_float64_precision(kind, metric, score, extra, precision):
    oof, _, y, _ = pools.arrays(kind, rows=700, models=7)
    column = np.arange(1.0, 701)
    pool = kblend.Pool(oof=oof, y=y, folds=7, **({extra: column} if extra else {}))
    scored = slice(100 if extra == "time" else 0, None)
    weights = column if extra == "sample_weight" else None
    for model in kblend.combine(pool, metric, "weights").summary.models:
        expected = score(y[scored], oof[model.name][scored], sample_weight=weights)
        assert model.score == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(("wild", "unit"), [(0, 1), (1e25, 1), (0, 1e-25), (0, 1e-8), (0, 1e25)])
def test_a_large_pools_float32_products_give_the_same_weights(wild, unit, monkeypatch):
    oof, _, y, _ = pools.arrays("regression", rows=20_000, models=5)
    oof["near"] = oof["m0"] + 0.01 * np.random.default_rng(0).normal(size=len(y))
    oof["m4"][7] += wild
    exact = kblend.combine(kblend.Pool(oof=oof, y=y, keep="m4"), "rmse", "weights")
    monkeypatch.setattr("kblend.gram._MOST_FLOAT64_VALUES", 0)
    pool = kblend.Pool(oof={name: unit * values for name, values in oof.items()}, y=unit * y, keep="m4")
    fast = kblend.combine(pool, "rmse", "weights")
    assert fast.cv_score / unit == pytest.approx(exact.cv_score, rel=1e-7)
    assert fast.weights == pytest.approx(exact.weights, abs=1e-3)

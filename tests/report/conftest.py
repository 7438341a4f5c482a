"""Small seeded results of every kind, each built once."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import kblend

ROWS, TEST_ROWS = 300, 100
AWKWARD = (
    "<script>alert(1)</script>",
    "$\\frac{1$ & \"q\" 'r'",
    "模型一",
    "模型二",
    "model",
    *(f"{'a_long_shared_start_' * 4}{seed}{'_and_a_long_end' * 4}" for seed in (1, 2)),
)


def make_pool(kind="binary", names=("a", "b", "c"), rows=ROWS, test=True, labels=None, **options):
    rng = np.random.default_rng(0)
    columns = {"multiclass": 3, "multilabel": 2, "targets": 2}.get(kind, 1)
    signal = rng.normal(size=(rows + TEST_ROWS, columns))
    y = signal + rng.normal(scale=0.5, size=signal.shape)
    values = signal + rng.normal(size=(len(names), *signal.shape)) * rng.uniform(0.4, 1, (len(names), 1, 1))
    if kind == "multiclass":
        y, values = y.argmax(1), np.exp(values) / np.exp(values).sum(2, keepdims=True)
    elif kind in ("binary", "multilabel"):
        y, values = (y > 0).astype(int), 1 / (1 + np.exp(-2 * values))
    elif kind in ("grades", "hard"):
        y, values = y.round().clip(-2, 2) + 2, values + 2
        values = values.round().clip(0, 4) if kind == "hard" else values
    y = y.squeeze() if labels is None else np.array(labels)[y.squeeze()]
    values = values[..., 0] if columns == 1 else values
    return kblend.Pool(
        oof=dict(zip(names, values[:, :rows], strict=True)),
        test=dict(zip(names, values[:, rows:], strict=True)) if test else None,
        y=y[:rows],
        **options,
    )


def unlabelled(*choices):
    rng = np.random.default_rng(0)
    return kblend.Pool(test={name: rng.choice(choices, 50) if choices else rng.random(50) for name in "abc"})


def one_class_fold():
    y = make_pool().y[:, 0]
    return make_pool(folds=np.where((y == 0) & (np.arange(ROWS) < 60), 0, 1 + np.arange(ROWS) % 2))


def left_out():
    pool = make_pool()
    oof, test = (dict(zip(pool.names, side[..., 0], strict=True)) for side in (pool.oof, pool.test))
    oof["flat"], test["flat"], test["public"] = np.full(ROWS, 0.5), np.full(TEST_ROWS, 0.5), test["a"] ** 2
    return kblend.Pool(oof=oof, test=test, y=pd.Series(pool.y[:, 0], name="<b>$y$</b>"))


def quick(pool, metric=None, method="weights", **options):
    return kblend.combine(pool, metric, method, jobs=1, **options)


CASES = {
    "binary": lambda: quick(make_pool(), method="auto"),
    "multiclass": lambda: quick(make_pool("multiclass"), "accuracy"),
    "multilabel": lambda: quick(make_pool("multilabel")),
    "regression": lambda: quick(make_pool("regression", sample_weight=np.arange(ROWS) % 3 + 0.5)),
    "targets": lambda: quick(make_pool("targets", time=np.arange(ROWS))),
    "grades": lambda: quick(make_pool("grades"), "qwk"),
    "hard": lambda: quick(make_pool("hard"), "accuracy"),
    "single": lambda: quick(make_pool(names=("only",), test=False)),
    "undefined": lambda: quick(one_class_fold()),
    "left out": lambda: quick(left_out(), weights={"public": 0.2}),
    "search": lambda: quick(make_pool(), "logloss", "optuna", trials=8),
    "awkward": lambda: quick(make_pool(names=AWKWARD, labels=("<i>no", "<i>yes"))),
    "many": lambda: quick(make_pool("regression", [f"m{at}" for at in range(300)]), method="mean"),
    "scores": lambda: quick(unlabelled(), method="mean"),
    "labels": lambda: quick(unlabelled("cat", "dog", "eel"), method="vote"),
    "lists": lambda: quick(unlabelled("a b c", "b c d", "d a b"), "map@3", "auto"),
    "inspect": lambda: kblend.inspect(make_pool(), ablation=True, jobs=1),
    "inspect left out": lambda: kblend.inspect(left_out()),
    "inspect undefined": lambda: kblend.inspect(one_class_fold()),
    "inspect labels": lambda: kblend.inspect(unlabelled("cat", "dog")),
}


@pytest.fixture(scope="session")
def result():
    return cache(lambda case: CASES[case]())


@pytest.fixture(scope="session")
def page(result, tmp_path_factory):
    return cache(lambda case: result(case).report(tmp_path_factory.mktemp("page") / "report.html"))


@pytest.fixture(params=CASES)
def case(request):
    return request.param


@pytest.fixture
def loaded(result, tmp_path):
    return kblend.Blend.load(result("binary").save(tmp_path / "saved.blend.json"))


@pytest.fixture
def pool_of():
    return make_pool
